"""Running the properties under Hypothesis, and reporting the smallest failure."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import hypothesis
import numpy as np
from hypothesis import strategies as st

from revpref.checks.changes import USUAL_STUDY, check_random_choice, rounds_of, with_members
from revpref.checks.properties import Violation, check_cycles, trial_for
from revpref.checks.strategies import prices
from revpref.core.agents.base import Agent, model_of
from revpref.core.agents.mixtures import Market, Population
from revpref.core.agents.subclasses import overrides
from revpref.core.observations import Observations
from revpref.support.arrays import Array, show
from revpref.support.errors import InputError, warn
from revpref.support.labels import per_good
from revpref.support.options import Real, Whole, about, checked

_MOST_SHRINKS = 150


def assert_rationalizable(observations: Observations, *, tolerance: float = 1e-9) -> None:
    """Raise AssertionError, showing a worst cycle, unless a rational agent could have chosen so.

    Parameters
    ----------
    observations
        Rounds of any kind of agent. A consumer's must pass GARP, and any other's be cyclically monotone.
    tolerance
        The share of spending that a cycle may lose to rounding.

    Returns
    -------
    None
        It returns only if the rounds are rational.

    Examples
    --------
    >>> rp.testing.assert_rationalizable(rp.Observations(prices=[4, 6], choices=[6, 4], kind="buyer"))
    """
    __tracebackhide__ = True
    check_cycles(observations, tolerance)


def _loops(agent: Agent, lower: Array, upper: Array) -> st.SearchStrategy[Array]:
    """Draw prices round an ellipse. A slight rotation in demand shows only on a long, smooth cycle."""
    goods = agent.domain.dimension

    def loop(seed: int) -> Array:
        rng = np.random.default_rng(seed)
        radius = rng.choice([0.5, 0.25, 0.05])
        angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
        phases = (
            rng.permutation(goods) * np.pi / goods + rng.uniform(0, 0.2, goods) + np.pi * rng.integers(2, size=goods)
        )
        shares = rng.uniform(radius, 1 - radius, goods) + radius * np.cos(angles[:, None] + phases)
        return lower + (upper - lower) * np.round(shares, 3)

    return st.integers(0, 2**32 - 1).map(loop)


@checked
def check_agent(
    agent: Agent,
    *,
    low: Any = 1.0,
    high: Any = 3.0,
    examples: Annotated[Whole, about("How many lists of prices to try.", ge=1)] = 25,
    tolerance: Annotated[Real, about("The share of spending that an answer may lose to rounding.", gt=0)] = 1e-7,
    seed: Annotated[Whole, about("Seeds the search.", ge=0)] = 0,
) -> None:
    """Test that ``agent`` behaves rationally at prices from ``low`` to ``high``.

    Checks shapes, feasibility, repeatability, inputs left unchanged, curvature, a supplied gradient and optimality.
    A consumer must also spend its budget, ignore a change of currency and pass GARP; other kinds must obey the law
    of demand and cyclic monotonicity. Random prices are followed by a dense sweep of each price, and of each amount.
    A subclass's ``random_choice`` must have ``respond`` as its mean, and its ``in_round`` is checked in several rounds.

    Parameters
    ----------
    agent
        An agent of any kind. A market or population is checked member by member.
    low, high
        The range of prices: one number, or one per good.
    examples
        How many lists of random prices to try.
    tolerance
        The share of spending that an answer may lose to rounding.
    seed
        Seeds the search.

    Returns
    -------
    None
        It returns only if every check passes, and otherwise raises AssertionError with a shrunk counterexample.

    Examples
    --------
    >>> rp.testing.check_agent(rp.Consumer(rp.functions.CobbDouglas([0.4, 0.6])), examples=3)
    """
    __tracebackhide__ = True
    if not isinstance(agent, Agent):
        raise InputError(f"check_agent takes an instance of an agent, such as a Buyer, not {agent!r:.60}")
    # A member's fault is easier to read than its trace in the sum, and a mean of budgets obeys no axiom.
    if type(agent) in (Market, Population) or (isinstance(agent, Population) and model_of(agent).kind.ordinal):
        for member in model_of(agent).members:
            check_agent(member, low=low, high=high, examples=examples, tolerance=tolerance, seed=seed)
        return
    low, high = (per_good(name, side, model_of(agent).labels) for name, side in (("low", low), ("high", high)))
    name = type(agent).__name__
    if model_of(agent).has_function or model_of(agent).own("respond") or not overrides(agent, "in_round"):
        _check_as_it_is(agent, name, low, high, examples, tolerance, seed)
    tried = np.linspace(low, high, 3)
    for part in with_members(agent):
        with _blamed(name := type(part).__name__):
            if not overrides(part, "in_round"):
                check_random_choice(part, tried, seed)
            for round, then in rounds_of(part, tried, np.sqrt(tolerance)):
                try:
                    with _blamed(when := f"{name} in round {round}"):
                        _check_as_it_is(then, when, low, high, 1 + examples // 5, tolerance, seed + round)
                        check_random_choice(then, tried[[round % len(tried)]], seed)
                except AssertionError as failure:
                    if round <= USUAL_STUDY:
                        raise
                    warn(f"a study must stop before round {round}. {failure}")


@contextmanager
def _blamed(name: str) -> Iterator[None]:
    try:
        yield
    except Violation as error:
        raise AssertionError(f"{name}: {error}") from None


def _check_as_it_is(
    agent: Agent, name: str, low: Array, high: Array, examples: int, tolerance: float, seed: int
) -> None:
    __tracebackhide__ = True
    lists = st.lists(prices(model_of(agent).domain.dimension, low=low, high=high), min_size=1, max_size=4).map(np.array)
    with _blamed(name):
        for strategy, count in ((lists, examples), (_loops(agent, low, high), 1 + examples // 8)):
            if failure := _smallest_failure(agent, strategy, count, tolerance, seed):
                raise failure
        trial_for(agent).sweep(agent, low, high, tolerance, np.random.default_rng(seed))


def _smallest_failure(agent: Agent, strategy: Any, examples: int, tolerance: float, seed: int) -> Exception | None:
    failures: list[tuple[Array, Exception]] = []
    attempts = 0

    def attempt(rows: Array) -> Exception | None:
        try:
            trial_for(agent)(agent, rows, tolerance).run()
        except Exception as error:
            failures.append((rows, error))
            return error
        return None

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=examples,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    @hypothesis.given(strategy)
    def rational(rows: Array) -> None:
        nonlocal attempts
        attempts += bool(failures)
        if attempts > (_MOST_SHRINKS if len(rows) <= 4 else 0):
            raise _Enough
        assert attempt(rows) is None

    try:
        rational()
    except (Exception, _Enough):  # Hypothesis also objects to an agent that fails only sometimes.
        if not failures:
            raise
    if not failures:
        return None
    rows, error = min(reversed(failures), key=lambda failure: (len(failure[0]), failure[0].sum()))
    for row in reversed(range(len(rows))):  # A loop shrinks by losing its rounds.
        if len(rows) > 1 and (simpler := attempt(fewer := np.delete(rows, row, axis=0))):
            rows, error = fewer, simpler
    if not isinstance(error, Violation):
        error.add_note(f"at prices {', '.join(map(show, rows))}")
    return error


class _Enough(BaseException):
    """Ends Hypothesis's shrinking, which can take minutes on a slow agent."""
