"""Property tests of consumers: random ones, and that they spend their budget, have no money illusion and pass GARP."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from hypothesis import strategies as st

from revpref.checks.properties import Trial, Violation, check_cycles, levels_along, rounds_shown
from revpref.checks.strategies import FAMILIES, SEEDS
from revpref.consumers.agent import Consumer, ConsumerModel
from revpref.consumers.families import DisappointmentAversion, StoneGeary
from revpref.core.agents.base import Agent, model_of
from revpref.core.functions.piecewise import LogSumExp
from revpref.core.functions.quadratic import Quadratic
from revpref.core.observations import Observations
from revpref.support.arrays import Array, row_dots, show
from revpref.support.errors import SolverError

_INFLATION = 2.5
_LOOP_STEPS = 240


class BudgetTrial(Trial):
    """One consumer at one list of prices. Budgets run from its usual one to twice that."""

    model: ConsumerModel

    def run(self, *, cycles: bool = True) -> None:
        rng = np.random.default_rng(np.frombuffer(self.prices.tobytes()[:64], np.uint32))
        budgets = self.model.usual_budget * (1 + (np.arange(len(self.prices)) % 5) / 4)
        lines = [self._budget_line(*budget, rng) for budget in zip(self.prices, budgets)]
        if self.model.has_function:  # First, because a faulty utility also derails the default response.
            self._check_utility(lines[0])
        self.choices = np.array([self._spend(*budget) for budget in zip(self.prices, budgets)])
        self.seen = Observations(prices=self.prices, choices=self.choices, kind="consumer")
        self._check_feasibility()
        self._check_spending(budgets)
        self._check_homogeneity(budgets)
        if self.model.has_function:
            for row, line in enumerate(lines):
                self._check_best(row, budgets[row], line)
        check_cycles(self.seen, self.tolerance)

    @classmethod
    def sweep(cls, agent: Agent, low: Array, high: Array, tolerance: float, rng: np.random.Generator) -> None:
        if model_of(agent).own("respond"):
            check_compensated_paths(agent, low, high, tolerance, rng)

    @classmethod
    def draws_around_respond(cls, agent: Agent) -> bool:
        """With a range of budgets, ``respond`` spends the middle one."""
        return np.size(getattr(agent, "budget", 1.0)) == 1

    def _spend(self, price: Array, budget: float) -> Array:
        try:
            return self._called("respond", lambda given: self.model.answer(given, budget), price, price.shape)
        except SolverError as error:
            cause = "preferences are not convex: a mix of two bundles must be as good as the worse of them."
            raise Violation("Optimality", f"At prices {show(price)}: {error}", cause) from None

    def _budget_line(self, price: Array, budget: float, rng: np.random.Generator) -> Array:
        """Return bundles that cost the budget, along a line: with two goods, the whole of it."""
        ends = np.eye(2) if len(price) == 2 else rng.dirichlet(np.full(len(price), 0.5), 2)
        shares = np.linspace(ends[0], ends[1], 21)
        line = self.domain.lower + shares * (budget - price @ self.domain.lower) / price
        return line[self.domain.contains(line, 0.0)]

    def _noise(self, levels: Array) -> float:
        finite = levels[np.isfinite(levels)]
        return float(self.tolerance * np.ptp(finite) + 1e-11 * np.abs(finite).max()) if len(finite) else 0.0

    def _check_utility(self, line: Array) -> None:
        """Along a line, a quasi-concave function rises and then falls."""
        levels = levels_along(self._method("utility"), line)
        if not np.isfinite(levels).any():
            return
        peak = line[np.nanargmax(levels)]
        self._called("utility", self._method("utility"), peak, ())
        dips = np.minimum(np.fmax.accumulate(levels), np.fmax.accumulate(levels[::-1])[::-1]) - levels
        if dips[at := np.nanargmax(dips)] > self._noise(levels):
            before, after = np.nanargmax(levels[:at]), at + np.nanargmax(levels[at:])
            evidence = (
                f"The utility is {levels[before]:.8g} at {show(line[before])} and {levels[after]:.8g} at "
                f"{show(line[after])}, but {levels[at]:.8g} at {show(line[at])}, which lies between."
            )
            raise Violation("Curvature", evidence, "the utility must be quasi-concave; check its signs and exponents.")

    def _check_spending(self, budgets: Array) -> None:
        costs = row_dots(self.prices, self.choices)
        if abs(costs / budgets - 1)[row := np.argmax(abs(costs / budgets - 1))] > self.tolerance:
            evidence = f"{rounds_shown(self.seen, [row])} That costs {costs[row]:.8g}, of a budget of {budgets[row]:g}."
            raise Violation("Budget spent", evidence, "respond ignores the budget, or its shares do not add up to 1.")

    def _check_homogeneity(self, budgets: Array) -> None:
        trials = (
            ("Repeatability", 1.0, "Asked again", "respond draws random numbers or keeps state."),
            ("Homogeneity", _INFLATION, f"With prices and budget times {_INFLATION}", "respond has money illusion."),
        )
        for row in {0, len(budgets) - 1}:
            for name, factor, how, cause in trials:
                again = self._spend(factor * self.prices[row], factor * budgets[row])
                # Values alone locate a smooth optimum to half their digits.
                if np.abs(again - self.choices[row]) @ self.prices[row] > np.sqrt(self.tolerance) * budgets[row]:
                    raise Violation(name, f"{rounds_shown(self.seen, [row])} {how}, it is {show(again)}.", cause)

    def _check_best(self, row: int, budget: float, line: Array) -> None:
        price, choice = self.prices[row], self.choices[row]
        rivals = np.vstack([choice, line, choice + 0.01 * (line - choice)])
        if self.model.own("respond"):
            rivals = np.vstack([rivals, self.model.solve(price[None], budget)])
        utility = self._method("utility")
        levels = levels_along(utility, rivals)
        richer = levels_along(utility, choice[None] * (1 + 10 * self.tolerance))[0]
        if np.isfinite(levels).any() and np.nanmax(levels) > np.fmax(levels[0], richer) + self._noise(levels):
            best = np.nanargmax(levels)
            evidence = (
                f"{rounds_shown(self.seen, [row])} But {show(rivals[best])} costs the same, and has utility "
                f"{levels[best]:.8g} against {levels[0]:.8g}."
            )
            raise Violation("Optimality", evidence, "respond does not maximise the consumer's own utility.")
        if self.model.own("gradient") and np.all(choice > self.domain.lower):
            self._check_gradient(choice, float(np.abs(levels[np.isfinite(levels)]).max(initial=0)))


def check_compensated_paths(agent: Agent, low: Array, high: Array, tolerance: float, rng: np.random.Generator) -> None:
    """Move prices in small steps, each time with a budget that just buys the last choice, and test GARP on the way.

    Lines show demand that rises with its compensated price. Loops show substitution effects that are not symmetric.
    """
    model = model_of(agent)
    assert isinstance(model, ConsumerModel)
    for prices in (*Trial.price_lines(low, high, rng), *_loops(low, high, rng)):
        choices, budget = np.empty(prices.shape), model.usual_budget
        for row, price in enumerate(prices):
            budget = price @ choices[row - 1] * (1 + tolerance) if row else budget
            choices[row] = model.answer(price.copy(), budget)
            if abs(price @ choices[row] / budget - 1) > tolerance:
                evidence = f"At prices {show(price)} the choice is {show(choices[row])}, for a budget of {budget:g}."
                raise Violation("Budget spent", evidence, "respond treats some prices apart.")
        check_cycles(Observations(prices=prices, choices=np.maximum(choices, 0), kind="consumer"), tolerance)


def _loops(low: Array, high: Array, rng: np.random.Generator) -> Iterator[Array]:
    angles = np.linspace(0, 2 * np.pi, _LOOP_STEPS)[:, None]
    for _ in range(3 if len(low) > 2 else 0):
        loop = low + (high - low) * (0.5 + 0.45 * np.cos(angles + rng.uniform(0, 2 * np.pi, len(low))))
        yield from (loop, loop[::-1])


@st.composite
def consumers(draw: st.DrawFn, goods: int | None = None) -> Consumer:
    """Consumers of every built-in family, with a fixed budget or a range of them.

    Parameters
    ----------
    goods
        How many goods there are; by default, a few.

    Returns
    -------
    SearchStrategy
        It draws instances of ``Consumer``.

    Examples
    --------
    >>> from hypothesis import find
    >>> find(rp.testing.consumers(2), lambda person: True).kind
    'consumer'
    """
    goods = goods or draw(st.integers(2, 4))
    family: Any = draw(st.sampled_from((*FAMILIES, StoneGeary, DisappointmentAversion)))
    utility = family.random(goods, seed=draw(SEEDS), shape="concave")
    least = draw(st.integers(1, 10))
    if isinstance(utility, Quadratic):  # Such a consumer is sated somewhere, so keep it well short of there.
        return Consumer(utility, 0.4 * float(np.min(utility.linear / np.abs(utility.matrix).max(axis=1))))
    if isinstance(utility, LogSumExp):  # Its curvature would sate it too.
        utility = LogSumExp(utility.slopes, utility.intercepts, shape="concave")
    if isinstance(utility, StoneGeary) and draw(st.booleans()):  # Affordable at prices up to 3.
        utility = StoneGeary(utility.exponents, -utility.subsistence / (4 * goods))
    return Consumer(utility, [least, least * draw(st.integers(1, 3))])
