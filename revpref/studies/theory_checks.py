"""The ``pac`` section of a scenario: theorems' bounds, and the measurements to set beside them."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import numpy as np

from revpref import pac
from revpref.core.agents.base import Agent, model_of
from revpref.core.functions.base import convex_form
from revpref.core.observations import Observations
from revpref.core.principals.base import design_of
from revpref.functions import PiecewiseLinear
from revpref.learners import Learner, Piecewise, Regularized, Separable
from revpref.numerics.regions import BoxRegion
from revpref.pac.sizes import miss_rate_bound
from revpref.principals import Principal, Probe, Random
from revpref.studies.settings import Checks, Scoring
from revpref.support.errors import InputError, RevprefError, warn

_LEAST_TEST_SIZE = 10
_MOST_NEEDED_SIZE = 10  # Times the rounds that were played.
_LEAST_STABILITY_ROUNDS = 4


def refuse_misfits(checks: Checks, learner: Learner, principal: Principal, agent: Agent) -> None:
    if not isinstance(principal, Random | Probe):
        raise InputError("these checks need independent rounds. Let the learner watch only random or probe principals.")
    if checks.bound:
        _theorem(learner, principal, agent, epsilon=1.0)
    if checks.stability and not isinstance(learner, Regularized):
        raise InputError("the lecture's theorems are about the regularized learner", "stability")
    if checks.error_split and not (isinstance(learner, Piecewise) and learner.loss == "hinge"):
        raise InputError("needs a piecewise learner with loss: hinge", "error_split")


def _theorem(learner: Learner, principal: Principal, agent: Agent, epsilon: float) -> tuple[Any, dict[str, float]]:
    """Return the theorem whose conditions hold, and its givens."""
    truth = agent.function
    if not isinstance(principal, Probe) or principal.mislabel or model_of(agent).noisy or truth is None:
        raise InputError("Theorems 2 to 4 need a probe, no noise or mislabelling, and a built-in function", "bound")
    region = design_of(principal, agent).probed
    if isinstance(learner, Separable) and convex_form(truth).separable and isinstance(region, BoxRegion):
        spans = np.abs(truth.gradient(region.upper) - truth.gradient(region.lower))
        if not np.isfinite(spans).all():
            raise InputError("Theorem 2 needs bounded gradients. Give the probe a low above 0.", "bound")
        widest = float(spans.max()) or epsilon
        return "separable", {"goods": region.dimension, "gradient_range": widest, "epsilon": epsilon}
    pieces = len(truth.slopes) if isinstance(truth, PiecewiseLinear) and not truth.curvature else np.inf
    if isinstance(learner, Piecewise) and learner.loss == "exact" and pieces <= learner.pieces:
        return "piecewise_values" if principal.values else "piecewise", {"pieces": learner.pieces}
    raise InputError(
        "no theorem applies. It takes a separable learner and truth on a box, or an exact piecewise learner "
        "with at least the truth's pieces.",
        "bound",
    )


def measure(
    checks: Checks, scoring: Scoring, learner: Any, principal: Principal, agent: Agent, twin: Agent,
    seen: Observations, last: bool, rng: np.random.Generator,
) -> dict[str, Any]:  # fmt: skip
    """Return the metrics asked for at one checkpoint. Sample sizes come at the ``last`` one only."""
    draw = functools.partial(principal.interact, agent)
    goal: dict[str, Any] = {"epsilon": scoring.epsilon, "confidence": scoring.confidence}
    metrics: dict[str, Any] = {}
    if checks.bound:
        theorem, given = _theorem(learner, principal, agent, scoring.epsilon)
        metrics["miss_rate_bound"] = miss_rate_bound(theorem, len(seen), scoring.confidence, **given)
        if last:
            size = pac.sample_size(theorem, confidence=scoring.confidence, miss_rate=checks.miss_rate, **given)
            metrics["theorem_size"] = size
    if checks.certificate:
        metrics["certified_miss_rate"] = pac.certify(twin, draw(checks.certificate, seed=rng), **goal).miss_rate_upper
    repeats: dict[str, Any] = {
        "trials": checks.trials,
        "test_size": max(scoring.test_size, _LEAST_TEST_SIZE),
        "seed": rng,
    }
    if checks.needed_size and last:
        most = _MOST_NEEDED_SIZE * len(seen)
        with _unless_impossible("needed_size"):
            needed = pac.needed_size(learner, agent, draw, miss_rate=checks.miss_rate, most=most, **goal, **repeats)
            metrics |= {
                "needed_size": needed.size,
                "needed_size_lower": needed.lower,
                "needed_size_upper": needed.upper,
            }
    if checks.stability and len(seen) >= _LEAST_STABILITY_ROUNDS:
        with _unless_impossible("stability"):
            metrics |= asdict(pac.stability(learner, draw, len(seen), **repeats))
    if checks.error_split:
        with _unless_impossible("error_split"):
            split = asdict(pac.error_split(learner, seen, draw(scoring.test_size, seed=rng)))
            metrics |= {"piece_error": split.pop("error")} | {f"{part}_error": value for part, value in split.items()}
    return {name: value for name, value in metrics.items() if value is not None}


@contextmanager
def _unless_impossible(check: str) -> Iterator[None]:
    try:
        yield
    except RevprefError as error:
        warn(f"{check} is left out: {error}")
