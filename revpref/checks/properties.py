"""The properties of a rational agent, tested on one list of prices, and the dense sweeps that find narrow faults."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from revpref.core.agents.base import FEASIBLE, Agent, model_of
from revpref.core.agents.kind import KINDS
from revpref.core.functions.base import Custom
from revpref.core.observations import Observations
from revpref.numerics.regions import BoxRegion, HullRegion, Polyhedron, SimplexRegion
from revpref.numerics.responses import best_choices
from revpref.support.arrays import Array, row_dots, show
from revpref.support.errors import InputError, SolverError, UnboundedError
from revpref.support.subjects import Offers

_STEPS, _MOST_GOODS = 200, 50
_FEW_GOODS = 4
_TRIALS = Offers("trials")
_LEAST_TWIST = 0.005
NOT_OPTIMAL = "respond does not optimise the agent's own function: a wrong formula, income effects, or a corner."
_CHARM_ENDINGS = np.array([0.0, 0.01, 0.03, 0.05, 0.1])


class Violation(AssertionError):
    def __init__(self, name: str, evidence: str, cause: str) -> None:
        super().__init__(f"{name} fails.\n  {evidence}\n  Likely cause: {cause}")


def rounds_shown(seen: Observations, rows: Any) -> str:
    lines = [f"At prices {show(seen.prices[row])} the choice is {show(seen.choices[row])}." for row in rows]
    return "\n  ".join(lines if len(lines) <= 12 else [*lines[:6], f"And so on round a loop of {len(lines)}."])


def check_cycles(seen: Observations, tolerance: float) -> None:
    if (violation := KINDS[seen.kind].violation(seen, tolerance)) is None:
        return
    if KINDS[seen.kind].ordinal:
        waste = f"Each could have afforded the next one's choice, saving {violation[1]:.6g} a round on average."
        cause = "no one utility fits: demand rises with a compensated price, or substitution is not symmetric."
        raise Violation("GARP", f"{rounds_shown(seen, violation[0])}\n  {waste}", cause)
    # Choices that differ by rounding alone give the relative tolerance nothing to be relative to.
    rows, gain = violation
    moved = np.ptp(seen.choices[rows], axis=0) > 0
    if gain > tolerance * np.abs(seen.prices[rows] * seen.choices[rows])[:, moved].sum(axis=1).max():
        loss = f"Passing these choices round would gain {gain:.6g} a round (rows {rows!s:.80})."
        cause = "the choices maximise no one function: cross-price effects are not symmetric, as with income effects."
        raise Violation("Cyclic monotonicity", f"{rounds_shown(seen, rows)}\n  {loss}", cause)


class Trial:
    """One agent at one list of prices. Points to test its function at are mixes of choices and samples."""

    steps, most_goods = _STEPS, _MOST_GOODS
    heights: tuple[float, ...] = (0.5, 0.1, 0.9)
    """Where in their range a sweep of one price holds the others."""

    def __init__(self, agent: Agent, prices: Array, tolerance: float) -> None:
        self.agent, self.prices, self.tolerance = agent, prices, tolerance
        self.model = model = model_of(agent)
        self.kind, self.domain = model.kind, model.region
        self.slopes = self.kind.slopes(prices)

    def run(self, *, cycles: bool = True) -> None:
        has_function = self.model.has_function
        samples = self._samples() if has_function else np.zeros((0, self.domain.dimension))
        self._check_function(samples)  # First, because a faulty function also derails the default response.
        self.choices = np.array([self._response(price) for price in self.prices])
        self.seen = Observations(prices=self.prices, choices=self.choices, kind=self.agent.kind)
        self.money = float(row_dots(np.abs(self.prices), np.abs(self.choices)).max())
        self._check_feasibility()
        self._check_repeatability()
        if has_function:
            if not len(samples):
                self._check_function(self.choices)
            self._check_optimality(samples)
        elif self.model.own("gradient"):
            self._check_revealed_gradient()
        self._check_law_of_demand()
        if cycles:
            check_cycles(self.seen, self.tolerance)

    @classmethod
    def sweep(cls, agent: Agent, low: Array, high: Array, tolerance: float, rng: np.random.Generator) -> None:
        """Look closely at what the user wrote. A response that revpref solves for is as sound as the function."""
        model = model_of(agent)
        if not model.has_function:  # With a function, a rotation already fails optimality.
            for loop in _twisted_loops(agent, low, high, rng):
                check_cycles(Observations(prices=loop, choices=agent.respond(loop), kind=agent.kind), tolerance)
        check_curvature(agent, agent.respond((low + high) / 2), tolerance, rng)
        for line in cls.price_lines(low, high, rng) if model.own("respond") else ():
            for rows in suspects(agent, line, tolerance):
                cls(agent, rows, tolerance).run()

    @classmethod
    def draws_around_respond(cls, agent: Agent) -> bool:
        """Say whether ``respond`` is to be the mean of the agent's random choices."""
        return True

    @classmethod
    def price_lines(cls, low: Array, high: Array, rng: np.random.Generator) -> Iterator[Array]:
        """Yield tables of prices in which one good's price rises, while the others stay low, middling or high."""
        goods = rng.permutation(np.flatnonzero(low < high))[: cls.most_goods]
        for height in cls.heights if len(goods) <= _FEW_GOODS else cls.heights[:1]:
            others = low + (high - low) * (height + rng.uniform(-0.1, 0.1, len(low)))
            for good in goods:
                rising = price_steps(float(low[good]), float(high[good]), cls.steps, rng)
                yield np.where(np.arange(len(low)) == good, rising[:, None], others)

    def _samples(self) -> Array:
        if not isinstance(self.domain, Polyhedron | HullRegion) or not self.domain.bounded:
            return np.zeros((0, self.domain.dimension))
        rng = np.random.default_rng(np.frombuffer(self.prices.tobytes()[:64], np.uint32))
        if isinstance(self.domain, Polyhedron) and len(self.domain.rows):  # Drawing from a polytope is slow.
            return rng.dirichlet(np.full(8, 0.3), 3) @ self.domain.landmarks
        return self.domain.sample(3, rng)

    def _called(self, name: str, method: Callable[[Array], Any], point: Array, shape: tuple[int, ...]) -> Array:
        given = point.copy()
        result = method(given)
        if not np.array_equal(given, point):
            evidence = f"{name} changed its argument from {show(point)} to {show(given)}."
            raise Violation("Inputs left unchanged", evidence, "an in-place operation such as *=; work on a copy.")
        try:
            answer = np.array([] if result is None else result, float)
        except (TypeError, ValueError):
            answer = np.zeros(0)
        if (answer.shape != shape and not answer.size == 1 == np.prod(shape)) or np.isnan(answer).any():
            wanted = f"{shape[0]} numbers" if shape else "one number"
            evidence = f"At {show(point)}, {name} returned {result!r:.80}, not {wanted}."
            raise Violation(
                "Shape", evidence, "a missing return, sum or entry, or a NaN. It is called with one vector."
            )
        return answer.reshape(shape)

    def _method(self, name: str) -> Callable[[Array], Any]:
        return self.model.own(name) or getattr(self.agent, name)

    def _response(self, price: Array) -> Array:
        try:
            return self._called("respond", self._method("respond"), price, price.shape)
        except (SolverError, UnboundedError) as error:
            cause = f"the {self.kind.function_name} is not {self.kind.shape} everywhere, or the domain is open."
            raise Violation("Optimality", f"At prices {show(price)}: {error}", cause) from None

    def _convex(self, points: Array) -> Array:
        name = self.kind.function_name
        with np.errstate(all="ignore"):
            return self.kind.sign * np.array([self._called(name, self._method(name), point, ()) for point in points])

    def _check_function(self, points: Array) -> None:
        name = self.kind.function_name
        for one, other in itertools.pairwise(points):
            line = one + np.array([0, 0.49, 0.5, 0.51, 1])[:, None] * (other - one)
            levels = self._convex(line)
            if not np.isfinite(levels).all():
                continue
            noise = self.tolerance * np.ptp(levels) + 1e-9 * np.abs(levels).max()
            if abs(self._convex(line[2:3])[0] - levels[2]) > noise:
                raise Violation(
                    "Repeatability", f"Two calls of {name} at {show(line[2])} differ.", "randomness or stored state."
                )
            for ends in ([0, 4], [1, 3]):
                if levels[2] > levels[ends].mean() + noise:
                    own = self.kind.sign * levels
                    evidence = (
                        f"The {name} is {own[ends[0]]:.8g} at {show(line[ends[0]])} and {own[ends[1]]:.8g} at "
                        f"{show(line[ends[1]])}, but {own[2]:.8g} halfway between."
                    )
                    raise Violation(
                        "Curvature", evidence, f"the {name} must be {self.kind.shape}; check its signs and exponents."
                    )
            if self.model.own("latency"):
                self._called("latency", self._method("latency"), line[2], one.shape)
            if self.model.own("gradient"):
                self._check_gradient(line[2], float(np.abs(levels).max()))

    def _check_gradient(self, point: Array, size: float) -> None:
        """A subgradient lies between the backward and forward differences, at kinks too."""
        given = self._called("gradient", self._method("gradient"), point, point.shape)
        room = np.minimum(np.minimum(point - self.domain.lower, self.domain.upper - point), np.abs(point) + 1)
        here = self._convex(point[None])[0]
        for good in np.flatnonzero(room > 0)[:50]:
            step = 1e-4 * room[good] * (np.arange(len(point)) == good)
            behind, ahead = (self._convex(np.array([point - step, point + step])) - here) / step[good] * [-1, 1]
            noise = 1e-5 * (abs(behind) + abs(ahead)) + 1e-13 * size / step[good]
            if not min(behind, ahead) - noise <= self.kind.sign * given[good] <= max(behind, ahead) + noise:
                name, measured = self.kind.function_name, self.kind.sign * (behind + ahead) / 2
                evidence = (
                    f"At {show(point)}, gradient gives {given[good]:.6g} for entry {good}; the {name} has "
                    f"slope {measured:.6g}."
                )
                raise Violation(
                    "Gradient",
                    evidence,
                    f"a slip in the formula. It must be the {name}'s own gradient, without prices.",
                )

    def _check_feasibility(self) -> None:
        for row, choice in enumerate(self.choices):
            if not np.isfinite(choice).all() or not self.domain.contains(choice[None], FEASIBLE)[0]:
                evidence = f"{rounds_shown(self.seen, [row])} That is outside {self.agent.domain}."
                raise Violation(
                    "Feasibility", evidence, "respond ignores a bound or constraint; corners need clipping."
                )

    def _check_repeatability(self) -> None:
        cause = "respond draws random numbers or keeps state. Use noise or random_choice, and in_round for change."
        for row in (0, len(self.prices) - 1):
            again = self._response(self.prices[row])
            if np.abs(again - self.choices[row]).max() > self.tolerance * np.abs(again).max():
                evidence = f"{rounds_shown(self.seen, [row])} Asked again, it is {show(again)}."
                raise Violation("Repeatability", evidence, cause)

    def _check_optimality(self, samples: Array) -> None:
        rivals = np.vstack([self.choices, samples])
        if self.model.own("respond") and isinstance(self.domain, Polyhedron):
            try:
                best = best_choices(self.model.form(numerical=True), self.domain, self.slopes)
                rivals = np.vstack([rivals, best[np.isfinite(best).all(axis=1)]])
                if isinstance(self.domain, BoxRegion) and np.isfinite(best[0]).all():
                    # Moving one good at a time shows a fault in a good too small to matter to the total.
                    rivals = np.vstack([rivals, np.where(np.eye(len(best[0]), dtype=bool)[:50], best[0], rivals[0])])
            except (SolverError, InputError) as error:
                raise Violation("Optimality", f"The response cannot be verified: {error}", NOT_OPTIMAL) from None
        levels = self._convex(rivals)
        totals = levels - self.slopes @ rivals.T
        rounding = 1e-11 * np.abs(levels[np.isfinite(levels)]).max(initial=0)
        for row, total in enumerate(totals):
            spending = ((np.abs(rivals[row]) + np.abs(rivals)) * (rivals != rivals[row])) @ np.abs(self.slopes[row])
            rival = int(np.argmin(total + self.tolerance * spending))
            if total[row] - total[rival] > self.tolerance * spending[rival] + rounding:
                evidence = (
                    f"{rounds_shown(self.seen, [row])} But {show(rivals[rival])} is better by "
                    f"{total[row] - total[rival]:.6g}."
                )
                raise Violation("Optimality", evidence, NOT_OPTIMAL)

    def _check_revealed_gradient(self) -> None:
        for row, (price, choice) in enumerate(zip(self.prices, self.choices)):
            gradient = self._called("gradient", self._method("gradient"), choice, choice.shape)
            miss = (gradient - self.kind.revealed_gradients(price)) @ self.model.free_directions(price, choice)
            if np.linalg.norm(miss) > np.sqrt(self.tolerance) * np.linalg.norm(price):
                evidence = f"{rounds_shown(self.seen, [row])} But there gradient gives {show(gradient)}."
                raise Violation("Gradient", evidence, "respond and gradient describe different agents.")

    def _check_law_of_demand(self) -> None:
        together = row_dots(self.slopes[:, None] - self.slopes, self.choices[:, None] - self.choices)
        if together.min() < -2 * self.tolerance * self.money:
            pair = np.unravel_index(np.argmin(together), together.shape)
            evidence = f"{rounds_shown(self.seen, pair)}\n  The choice moved towards what became less attractive."
            raise Violation(
                "The law of demand",
                evidence,
                "income effects, as under a fixed budget (see rp.Consumer), or a sign error.",
            )


def price_steps(low: float, high: float, steps: int, rng: np.random.Generator) -> Array:
    """Return round prices from ``low`` to ``high``, and some just below whole numbers, as shops set them."""
    decade = 10.0 ** np.floor(np.log10((high - low) / steps) + 1e-9)
    step = decade * next(size for size in (1, 2, 5, 10) if size * decade * steps >= (high - low) * (1 - 1e-9))
    wholes = np.ceil(rng.uniform(low, high, (steps // 25, 1)))
    prices = np.r_[np.arange(np.floor(low / step), high / step + 1) * step, (wholes - _CHARM_ENDINGS).ravel()]
    return np.unique(np.clip(np.round(prices, max(2, -int(np.log10(decade)) + 1)), low, high))


def suspects(agent: Agent, prices: Array, tolerance: float) -> Iterator[Array]:
    """Yield the one or two rows of a line of prices that come nearest to breaking each property."""
    model = model_of(agent)
    choices, slopes = agent.respond(prices), model.kind.slopes(prices)
    if (
        not (feasible := np.isfinite(choices).all(axis=1)).all()
        or not (feasible := model.region.contains(choices, FEASIBLE)).all()
    ):
        yield prices[[np.argmin(feasible)]]
        return
    worth = slopes @ choices.T
    gains = [worth + worth.T - np.diag(worth) - np.diag(worth)[:, None]]
    if model.has_function and model.kind.polyhedral:
        totals = worth - model.kind.sign * model.level(choices)
        gains.append(totals - np.diag(totals)[:, None])
    for gain in gains:
        pair = np.unravel_index(np.argmax(np.nan_to_num(gain)), gain.shape)
        if gain[pair] > tolerance * row_dots(np.abs(prices), np.abs(choices)).min():
            yield prices[sorted(pair)]


def levels_along(function: Callable[[Array], float], points: Array) -> Array:
    """Return a user's function at each point, and NaN where it has no value, as x log x has none at 0."""

    def level(point: Array) -> float:
        try:
            return float(np.ravel(function(point.copy()))[0])
        except (ArithmeticError, ValueError):
            return np.nan

    with np.errstate(all="ignore"):
        levels = np.array([*map(level, points)])
    return np.where(np.isfinite(levels), levels, np.nan)


def check_curvature(agent: Agent, typical: Array, tolerance: float, rng: np.random.Generator) -> None:
    """Test a user's value or cost from bound to bound in each good, where a fixed cost shows as a jump."""
    model = model_of(agent)
    region, name = model.region, model.kind.function_name
    if not isinstance(region, Polyhedron) or not (model.own(name) or isinstance(agent.function, Custom)):
        return
    middle = region.centre if region.bounded else (region.centre + typical) / 2
    for good in rng.permutation(region.dimension)[:_MOST_GOODS]:
        way = np.eye(region.dimension)[good] - (middle if isinstance(region, SimplexRegion) else 0)
        if not way[good] or region.lower[good] == region.upper[good]:
            continue
        sides = np.array([region.lower[good], region.upper[good]])
        reach = 2 * (abs(middle[good]) + 1) * np.array([-1, 1])
        first, last = np.where(np.isfinite(sides), sides, middle[good] + reach)
        amounts = np.linspace(first, last, _STEPS + 1)
        points = np.clip(middle + np.outer((amounts - middle[good]) / way[good], way), region.lower, region.upper)
        points[:, good] = amounts
        points = points[region.contains(points, 1e-12)]
        levels = levels_along(model.own(name) or model.function().value, points)
        bulges = model.kind.sign * (levels[1:-1] - (levels[:-2] + levels[2:]) / 2)
        if not np.isfinite(bulges).any():
            continue
        noise = tolerance * (np.nanmax(levels) - np.nanmin(levels)) + 1e-9 * np.nanmax(np.abs(levels))
        if bulges[at := np.nanargmax(bulges)] > noise:
            evidence = (
                f"The {name} is {levels[at]:.8g} at {show(points[at])} and {levels[at + 2]:.8g} at "
                f"{show(points[at + 2])}, but {levels[at + 1]:.8g} halfway between."
            )
            cause = f"the {name} must be {model.kind.shape}, with no jump such as a fixed cost; check its signs too."
            raise Violation("Curvature", evidence, cause)


def _twisted_loops(agent: Agent, lower: Array, upper: Array, rng: np.random.Generator) -> Iterator[Array]:
    """Yield loops of prices in the plane where cross-price effects are least symmetric, fine enough to show it."""
    goods = agent.domain.dimension
    for radius in (0.3, 0.1, 0.1, 0.1):
        centre = lower + (upper - lower) * rng.uniform(radius, 1 - radius, goods)
        axes = np.diag(radius * (upper - lower))[rng.permutation(goods)[:50]]
        ahead = agent.respond(centre + axes / 10)
        behind = agent.respond(centre - axes / 10)
        effects = model_of(agent).kind.slopes(axes) @ (ahead - behind).T
        bends, turns = effects + effects.T, effects - effects.T
        levels, directions = np.linalg.eigh(bends)
        if not np.isfinite(levels).all() or levels.max() <= 0:
            continue
        if levels[0] < 0:  # Demand rises with some mix of prices, as when a worker cares for the level of all pay.
            yield from (centre + np.outer([-reach, reach], directions[:, 0] @ axes) for reach in (0.1, 1.0))
        whitening = directions / np.sqrt(np.maximum(levels, 1e-4 * levels.max()))
        plane, twists, _ = np.linalg.svd(whitening.T @ turns @ whitening)
        if twists[0] > _LEAST_TWIST:  # A polygon of n corners shows a twist above tan(pi / n).
            angles = np.linspace(0, 2 * np.pi, 4 + int(2 * np.pi / twists[0]), endpoint=False)
            shares = np.column_stack([np.cos(angles), np.sin(angles)]) @ (whitening @ plane[:, :2]).T
            yield centre + shares / np.abs(shares).max() @ axes


def trial_for(agent: Agent) -> type[Trial]:
    return _TRIALS.get(agent.kind, Trial)
