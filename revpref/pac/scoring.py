"""Objective (3) of the paper, measured on what choices can identify."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from scipy.optimize import nnls
from scipy.special import betaincinv

from revpref.agents import Agent
from revpref.domains import Box, Polyhedron
from revpref.functions import PiecewiseLinear
from revpref.observations import Observations
from revpref.support.arrays import Array, row_dots, table
from revpref.support.errors import InputError
from revpref.support.options import Real, about, check

Epsilon = Annotated[Real, about("A gradient this far from the truth, or farther, is a miss.", gt=0)]
Confidence = Annotated[Real, about("The probability that a bound holds.", gt=0, lt=1)]


@dataclass(frozen=True, kw_only=True)
class Score:
    gradient_rmse: float
    """The root mean square length of the gradient error, in the directions that the choice identifies."""
    miss_rate: float
    miss_rate_upper: float
    """The one-sided Clopper-Pearson bound."""
    response_rmse: float
    """The root mean square distance between predicted and true choices."""
    identified_dimension: float
    draws: int
    """Test draws that identify anything. With none, the gradient figures are NaN."""


def miss_rate_upper(misses: int, trials: int, confidence: float) -> float:
    return 1.0 if misses == trials else float(betaincinv(misses + 1, trials - misses, confidence))


def root_mean_square(lengths: Array) -> float:
    return float(np.sqrt(np.mean(lengths**2))) if len(lengths) else np.nan


class TestSet:
    """Noiseless test draws, with what each identifies worked out once for any number of twins."""

    def __init__(self, agent: Agent, prices: Array, choices: Array) -> None:
        if not len(prices):
            raise InputError("give at least one test price")
        self.agent, self.prices, self.choices = agent, prices, choices
        self.truth = agent._kind.revealed_gradients(prices)
        self.free_goods: Array | None = None
        if isinstance(agent.domain, Box) and type(agent)._free_directions is Agent._free_directions:
            self.free_goods = ~np.logical_or(*agent.domain._at_bounds(choices))
            self.dimensions = self.free_goods.sum(axis=1)
        else:
            self.bases = [agent._free_directions(*draw) for draw in zip(prices, choices)]
            self.dimensions = np.array([basis.shape[1] for basis in self.bases])
        corners = {row: agent._subgradients(choices[row]) for row in np.flatnonzero(self.dimensions)}
        self.kinks = {row: found for row, found in corners.items() if found is not None}

    def _identified(self, row: Any, vectors: Array) -> Array:
        return vectors @ self.bases[row] if self.free_goods is None else vectors[..., self.free_goods[row]]

    def gradient_errors(self, twin: Agent) -> Array:
        """Return the distance to the true subdifferential, for each draw that identifies anything."""
        self._check(twin)
        gradients = twin.gradient(self.choices)
        if self.free_goods is not None:
            errors = np.linalg.norm(np.where(self.free_goods, gradients - self.truth, 0), axis=1)
        else:
            errors = np.array([np.linalg.norm(miss @ basis) for miss, basis in zip(gradients - self.truth, self.bases)])
        for row, corners in self.kinks.items():
            if np.isfinite(errors[row]):
                errors[row] = min(errors[row], _distance_to_hull(self._identified(row, corners - gradients[row])))
        return errors[self.dimensions > 0]

    def response_errors(self, twin: Agent) -> Array:
        predicted, agent = twin.respond(self.prices), self.agent
        errors = np.linalg.norm(predicted - self.choices, axis=1)
        if _is_planar(agent):
            # At a piece's own price a whole region is best, so a prediction is right if the regions meet.
            slopes = agent._kind.slopes(self.prices)
            errors[_as_good(agent, slopes, predicted, self.choices)] = 0.0
            if _is_planar(twin):
                errors[_as_good(twin, slopes, self.choices, predicted)] = 0.0
        return errors

    def score(self, twin: Agent, epsilon: float, confidence: float) -> Score:
        errors = self.gradient_errors(twin)
        misses, trials = int(np.sum(~(errors < epsilon))), len(errors)
        return Score(
            gradient_rmse=root_mean_square(errors),
            miss_rate=misses / trials if trials else np.nan,
            miss_rate_upper=miss_rate_upper(misses, trials, confidence) if trials else np.nan,
            response_rmse=root_mean_square(self.response_errors(twin)),
            identified_dimension=float(self.dimensions.mean()),
            draws=trials,
        )

    def _check(self, twin: Agent) -> None:
        if (
            not isinstance(twin, Agent)
            or twin.kind != self.agent.kind
            or twin._domain.dimension != self.prices.shape[1]
        ):
            raise InputError(
                f"the twin must be a {self.agent.kind} agent with {self.prices.shape[1]} goods, not {twin!r:.80}"
            )
        if twin._names != self.agent._names and set(twin._names) == set(self.agent._names):
            raise InputError(f"the twin's goods {twin._names} are in another order than {self.agent._names}")


def _is_planar(agent: Agent) -> bool:
    planar = isinstance(agent.function, PiecewiseLinear) and not agent.function.curvature
    return planar and isinstance(agent.domain, Polyhedron)


def _as_good(agent: Agent, slopes: Array, rivals: Array, best: Array) -> Array:
    rise = agent._kind.sign * (agent._level(rivals) - agent._level(best))
    return (rise - row_dots(slopes, rivals - best) <= 1e-10 * np.abs(rise) + 1e-14) & agent.domain.contains(rivals)


def _distance_to_hull(points: Array) -> float:
    """Return the least length of a mix of ``points``, by Lawson and Hanson's reduction to NNLS."""
    size = np.abs(points).max() or 1.0
    weights, _ = nnls(np.vstack([points.T / size, np.ones(len(points))]), np.eye(points.shape[1] + 1)[-1])
    return float(np.linalg.norm(weights @ points) / weights.sum())


def test_set_of(agent: Agent, test: Any) -> TestSet:
    if isinstance(test, Observations):
        test = test._for_goods(agent._names)
        return TestSet(agent, test.prices, agent.respond(test.prices) if agent._noisy else test.choices)
    prices = table("test_prices", agent._ordered(test), agent._domain.dimension)
    return TestSet(agent, prices, agent.respond(prices))


def score(
    twin: Agent, agent: Agent, test_prices: Any, *, epsilon: Epsilon = 0.1, confidence: Confidence = 0.95
) -> Score:
    """Compare a twin with the true agent at prices that no learner saw.

    ``test_prices`` may also be ``Observations`` from a probe, whose choices are then the test points.
    """
    check(score, locals())
    if not isinstance(agent, Agent):
        raise InputError(f"should be the true agent, not {agent!r:.60}", "agent")
    return test_set_of(agent, test_prices).score(twin, epsilon, confidence)
