"""Objective (3) of the paper, measured on what choices can identify, against the truth."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from scipy.optimize import nnls
from scipy.special import betaincinv

from revpref.core.agents.base import Agent, Model, goods_of, model_of
from revpref.core.domains import region_of
from revpref.core.functions.piecewise import PiecewiseLinear
from revpref.core.observations import Observations, for_goods, on_sale
from revpref.numerics.regions import Polyhedron
from revpref.support.arrays import Array, row_dots
from revpref.support.errors import InputError, RevprefError, counted, warn
from revpref.support.labels import check_same_order, rows_of
from revpref.support.options import Real, about, checked

Epsilon = Annotated[Real, about("A gradient this far from the truth, or farther, is a miss.", gt=0)]
Confidence = Annotated[Real, about("The probability that a bound holds.", gt=0, lt=1)]
_TIE, _TIE_AT_ZERO = 1e-10, 1e-14
_MOSTLY = 0.8
_FEW_DRAWS = 20
_STEP = 1e-3
_STUCK = 1e-5
"""A choice with an elasticity below this does not move."""
_ROUNDING = 1e-7
_SAMPLED_RESPONSES = 400
_LEAST_SAMPLE = 10


@dataclass(frozen=True, kw_only=True)
class Score:
    """How far a twin is from the true agent. ``rp.pac.score`` returns it.

    Attributes
    ----------
    gradient_rmse
        The root mean square length of the gradient error, in the directions that the choice identifies.
    miss_rate, miss_rate_upper
        The share of draws whose gradient error is ``epsilon`` or more, and its one-sided Clopper-Pearson bound.
    response_rmse
        The root mean square distance between predicted and true choices.
    identified_dimension
        The mean number of directions that a test choice identifies.
    draws
        The number of test draws at which gradients were scored. With none, the gradient figures are NaN.
    value_rmse
        The root mean square error of the hidden function at the test choices, less its mean. NaN without one.

    Examples
    --------
    >>> truth, twin = (rp.Buyer(rp.functions.Quadratic([1], [top], shape="concave"), rp.Box(0, 9)) for top in (5, 5.2))
    >>> found = rp.pac.score(twin, truth, [[1], [2], [3]])
    >>> found.miss_rate, found.draws
    (1.0, 3)
    """

    gradient_rmse: float
    miss_rate: float
    miss_rate_upper: float
    response_rmse: float
    identified_dimension: float
    draws: int
    value_rmse: float = np.nan


def miss_rate_upper(misses: int, trials: int, confidence: float) -> float:
    return 1.0 if misses == trials else float(betaincinv(misses + 1, trials - misses, confidence))


def root_mean_square(lengths: Array) -> float:
    return float(np.sqrt(np.mean(lengths**2))) if len(lengths) else np.nan


def measured(what: str, errors: Callable[[], Array]) -> Array:
    """Return some errors, or else none, with the reason."""
    try:
        return errors()
    except RevprefError as error:
        warn(f"{what} are not scored: {error}")
        return np.zeros(0)


def gradients_of(twin: Agent, choices: Array) -> Array:
    model = model_of(twin)
    if not (model.has_function or model.own("gradient") or model.members):
        raise InputError(f"{type(twin).__name__} only responds, and has no {model.kind.function_name} or gradient.")
    return twin.gradient(choices) if len(choices) else choices


def with_all_on_sale(seen: Observations) -> Observations:
    """Where a good was not on sale, its price of 0 is not what the choice answered."""
    whole = on_sale(seen).all(axis=1)
    if not whole.any():
        raise InputError("give at least one round in which every good was on sale")
    if not whole.all():
        warn(f"{counted(int(np.sum(~whole)), 'round')} not scored, since some good was not on sale.")
    return seen if whole.all() else seen[np.flatnonzero(whole)]


class TestSet:
    """Noiseless test draws, with what each identifies worked out once for any number of twins."""

    def __init__(self, agent: Agent, prices: Array, choices: Array, counts: Array | None = None) -> None:
        """Predicted choices are judged where ``counts`` is true, or else everywhere."""
        if not len(prices):
            raise InputError("give at least one test price")
        self.agent, self.prices, self.choices, self.counts = agent, prices, choices, counts
        self.model = model_of(agent)
        self.truth = self.model.kind.revealed_gradients(prices)
        self.free_goods = self.model.free_goods(choices)
        self.kinks: dict[Any, Array] = {}
        self.dimensions = np.full(len(prices), np.nan)
        self.scored = np.zeros(len(prices), bool)
        """The draws at which a gradient can be judged."""
        try:
            self._identify()
        except RevprefError as error:
            warn(f"gradients are not scored, since the true ones are unknown: {error}")

    def _identify(self) -> None:
        model, prices, choices = self.model, self.prices, self.choices
        if self.free_goods is not None:  # A budget takes one direction away.
            self.dimensions = np.maximum(self.free_goods.sum(axis=1) - model.kind.ordinal, 0)
        else:
            self.bases = [model.free_directions(*draw) for draw in zip(prices, choices)]
            self.dimensions = np.array([basis.shape[1] for basis in self.bases])
        corners = {row: model.subgradients(choices[row]) for row in np.flatnonzero(self.dimensions)}
        self.kinks = {row: kink for row, kink in corners.items() if kink is not None}

        def basis(row: int) -> Array:
            return self._identified(row, np.eye(prices.shape[1]))

        hidden = hidden_kinks(model, prices, choices, self.dimensions, basis)
        hidden[list(self.kinks)] = False
        self.scored = (self.dimensions > 0) & ~hidden
        if hidden.any():
            warn(
                f"gradients are not scored at {'some' if self.scored.any() else 'the'} test choices, which lie on "
                f"kinks of {type(self.agent).__name__}. Many gradients are right there, and it does not say which."
            )

    def _identified(self, row: Any, vectors: Array) -> Array:
        return vectors @ self.bases[row] if self.free_goods is None else vectors[..., self.free_goods[row]]

    def gradient_errors(self, twin: Agent) -> Array:
        """Return the distance to the true subdifferential, for each draw that is scored."""
        self._check(twin)
        if not self.scored.any() or model_of(twin).only_responds:
            return np.zeros(0)
        gradients = gradients_of(twin, self.choices)
        if self.model.kind.ordinal and self.free_goods is not None:
            return direction_errors(gradients, self.prices, self.free_goods, self.kinks)[self.scored]
        if self.free_goods is not None:
            errors = np.linalg.norm(np.where(self.free_goods, gradients - self.truth, 0), axis=1)
        else:
            errors = np.array([np.linalg.norm(miss @ basis) for miss, basis in zip(gradients - self.truth, self.bases)])
        for row, corners in self.kinks.items():
            if np.isfinite(errors[row]):
                errors[row] = min(errors[row], _distance_to_hull(self._identified(row, corners - gradients[row])))
        return errors[self.scored]

    def response_errors(self, twin: Agent) -> Array:
        predicted, agent = model_of(twin).respond_as_in(self.prices, self.choices), self.agent
        if np.isnan(predicted).any():
            raise InputError(f"{type(twin).__name__}.respond gives NaN at some test prices.")
        errors = np.linalg.norm((predicted - self.choices) * (1 if self.counts is None else self.counts), axis=1)
        if _is_planar(agent) and not self.model.kind.ordinal:
            # At a piece's own price a whole region is best, so a prediction is right if the regions meet.
            slopes = model_of(agent).kind.slopes(self.prices)
            errors[_as_good(agent, slopes, predicted, self.choices)] = 0.0
            if _is_planar(twin):
                errors[_as_good(twin, slopes, self.choices, predicted)] = 0.0
        return errors if self.counts is None else errors[self.counts.any(axis=1)]

    @cached_property
    def levels(self) -> Array:
        return self.model.chosen_levels(self.prices, self.choices)

    def value_errors(self, twin: Agent) -> Array:
        """Choices reveal a function only up to a constant, so the mean error does not count."""
        if self.model.kind.ordinal or not (self.model.has_function and model_of(twin).has_function):
            return np.zeros(0)
        errors = model_of(twin).level(self.choices) - self.levels
        return errors - errors.mean() if np.isfinite(errors).all() else np.zeros(0)

    def score(self, twin: Agent, epsilon: float, confidence: float) -> Score:
        self._check(twin)
        errors = measured("gradients", lambda: self.gradient_errors(twin))
        misses, trials = int(np.sum(~(errors < epsilon))), len(errors)
        response_rmse = root_mean_square(measured("choices", lambda: self.response_errors(twin)))
        spread = np.linalg.norm(self.choices.std(axis=0))
        on_kinks = trials > _FEW_DRAWS and len(self.kinks) > _MOSTLY * trials
        if on_kinks and misses < (1 - _MOSTLY) * trials and response_rmse > max((1 - _MOSTLY) * spread, _TIE):
            warn(
                "nearly all test choices lie on kinks, where many gradients count as right. So the gradient scores "
                "say little here: judge by response_rmse."
            )
        return Score(
            gradient_rmse=root_mean_square(errors),
            miss_rate=misses / trials if trials else np.nan,
            miss_rate_upper=miss_rate_upper(misses, trials, confidence) if trials else np.nan,
            response_rmse=response_rmse,
            identified_dimension=float(self.dimensions.mean()),
            draws=trials,
            value_rmse=root_mean_square(measured("values", lambda: self.value_errors(twin))),
        )

    def _check(self, twin: Agent) -> None:
        if (
            not isinstance(twin, Agent)
            or twin.kind != self.agent.kind
            or model_of(twin).domain.dimension != self.prices.shape[1]
        ):
            raise InputError(
                f"the twin must be a {self.agent.kind} agent with {self.prices.shape[1]} goods, not {twin!r:.80}"
            )
        check_same_order("twin", goods_of(twin), self.model.goods)


def _is_planar(agent: Agent) -> bool:
    planar = isinstance(agent.function, PiecewiseLinear) and not agent.function.curvature
    return planar and isinstance(region_of(agent.domain), Polyhedron)


def _as_good(agent: Agent, slopes: Array, rivals: Array, best: Array) -> Array:
    rise = model_of(agent).kind.sign * (model_of(agent).level(rivals) - model_of(agent).level(best))
    return (rise - row_dots(slopes, rivals - best) <= _TIE * np.abs(rise) + _TIE_AT_ZERO) & agent.domain.contains(
        rivals
    )


def _distance_to_hull(points: Array) -> float:
    """Return the least length of a mix of ``points``, by Lawson and Hanson's reduction to NNLS."""
    size = np.abs(points).max() or 1.0
    weights, _ = nnls(np.vstack([points.T / size, np.ones(len(points))]), np.eye(points.shape[1] + 1)[-1])
    return float(np.linalg.norm(weights @ points) / weights.sum())


def test_set_of(agent: Agent, test: Any) -> TestSet:
    if isinstance(test, Observations):
        test = with_all_on_sale(for_goods(test, goods_of(agent)))
        exact = not model_of(agent).noisy and test.counted is None
        return TestSet(agent, test.prices, test.choices if exact else agent.respond(test.prices), test.counted)
    prices = rows_of("test_prices", test, model_of(agent).labels)
    return TestSet(agent, prices, model_of(agent).respond(prices))


@checked
def score(
    twin: Agent, agent: Agent, test_prices: Any, *, epsilon: Epsilon = 0.1, confidence: Confidence = 0.95
) -> Score:
    """Compare a twin with the true agent at prices that no learner saw.

    Parameters
    ----------
    twin, agent
        The learned agent, and the true one.
    test_prices
        A row of prices per draw, or ``Observations`` from a probe, whose choices are then the test points. If
        some links were not counted in them, choices are judged on the others.
    epsilon
        A gradient this far from the truth, or farther, is a miss.
    confidence
        The probability that the bound on the miss rate holds.

    Returns
    -------
    Score
        The errors in gradients, choices and values, and the miss rate with its bound.

    Examples
    --------
    >>> truth, twin = (rp.Buyer(rp.functions.Quadratic([1], [top], shape="concave"), rp.Box(0, 9)) for top in (5, 5.2))
    >>> found = rp.pac.score(twin, truth, [[1], [2], [3]])
    >>> round(found.gradient_rmse, 6), round(found.response_rmse, 6)
    (0.2, 0.2)
    """
    if not isinstance(agent, Agent):
        raise InputError(f"should be the true agent, not {agent!r:.60}", "agent")
    return test_set_of(agent, test_prices).score(twin, epsilon, confidence)


def _directions(vectors: Array) -> Array:
    """Scale rows to length 1. Infinite entries outweigh all others, and a row of zeros stays as it is."""
    infinite = np.isinf(vectors)
    vectors = np.where(infinite.any(axis=-1, keepdims=True), np.sign(vectors) * infinite, vectors)
    vectors = vectors / np.maximum(np.abs(vectors).max(axis=-1, keepdims=True), np.finfo(float).tiny)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1.0)


def direction_errors(gradients: Array, prices: Array, bought: Array, kinks: dict[Any, Array]) -> Array:
    """Return the distance between the directions of gradient and price, over the goods bought.

    At a kink it is the distance to the nearest direction that the true subgradients span.
    """
    directions = _directions(np.where(bought, gradients, 0.0))
    errors = np.linalg.norm(directions - _directions(prices * bought), axis=1)
    for row, corners in kinks.items():
        if np.isfinite(errors[row]):
            cone = _directions(np.where(bought[row], corners, 0.0)).T
            errors[row] = min(
                errors[row], np.linalg.norm(directions[row] - _directions(cone @ nnls(cone, directions[row])[0]))
            )
    return errors


def hidden_kinks(
    model: Model, prices: Array, choices: Array, dimensions: Array, basis: Callable[[int], Array]
) -> Array:
    """Mark the draws at which some change of prices, in the directions of the ``basis``, leaves the choice as it is.

    This finds the kinks of an agent that cannot name them. At a kink, the price is only one of many right gradients.
    """
    kinked, rows = np.zeros(len(prices), bool), np.flatnonzero(dimensions)

    # A large amount that moves little is judged by how far it ever moves, unless that is mere rounding.
    spans = np.ptp(choices, axis=0)
    scales = np.where(spans > _ROUNDING * np.abs(choices), np.minimum(spans, np.abs(choices)), np.abs(choices))

    def sticks(row: Any) -> bool:
        slopes = _slopes(model, prices[row], choices[row], basis(row))
        elasticities = slopes / np.where(scales[row] > 0, scales[row], np.inf)
        return bool(np.linalg.svd(elasticities, compute_uv=False)[dimensions[row] - 1] < _STUCK)

    sample = rows[: max(_LEAST_SAMPLE, _SAMPLED_RESPONSES // (2 * prices.shape[1]))]
    if (model.kind.polyhedral or model.kind.ordinal) and _may_hide_kinks(model) and any(map(sticks, sample)):
        kinked[rows] = [*map(sticks, rows)]
    return kinked


def _may_hide_kinks(model: Model) -> bool:
    """A function names its own kinks, but a sum of agents does not name those of its members."""
    if not model.members:
        return not model.has_function
    members = [*map(model_of, model.members)]
    forms = (member.form() for member in members if not member.members)
    return any(map(_may_hide_kinks, members)) or any(form.kinked or form.from_user for form in forms)


def _slopes(model: Model, price: Array, choice: Array, basis: Array) -> Array:
    """Return how a choice moves with relative changes of price. A consumer's budget follows, to afford the same."""
    sizes = np.abs(price) @ np.abs(basis)
    steps = _STEP * basis.T * np.where(sizes > 0, sizes, 1.0)[:, None]
    moved = model.respond_as_in(np.vstack([price + steps, price - steps]), np.tile(choice, (2 * len(steps), 1)))
    ahead, behind = np.split(moved, 2)
    return (ahead - behind) / (2 * _STEP)
