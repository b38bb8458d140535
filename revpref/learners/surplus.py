"""A convex surplus function of prices, fitted so that its gradient is the mean of noisy choices."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, cast

import numpy as np

from revpref.agents.base import Agent
from revpref.agents.kinds import slopes_of
from revpref.domains.base import region_of
from revpref.functions.conjugate import Conjugate
from revpref.learners.base import BuiltInLearner, bounded_domain, shape_of, twin_of
from revpref.learners.choice_errors import ChoiceErrors
from revpref.learners.smooth import smooth_twin
from revpref.learners.surplus_model import Frame
from revpref.learners.surplus_search import search
from revpref.learners.units import paired_units, without_copies
from revpref.numerics.conjugate import Constraints
from revpref.numerics.polyhedra import Polyhedron, SimplexRegion
from revpref.observations.record import Observations
from revpref.support.arrays import row_dots
from revpref.support.errors import SolverError
from revpref.support.options import Whole, about

_EXACT, _NEARLY_EXACT = 1e-5, 0.08
"""Between these relative residuals, the errors may be the model's and not noise."""
_COMPARED = 500


def _surplus_twin(seen: Observations, seed: int) -> Agent:
    domain, x, slopes = bounded_domain(seen), seen.choices, slopes_of(seen)
    region, d = cast(Polyhedron, region_of(domain)), x.shape[1]
    simplex = isinstance(region, SimplexRegion)
    choice_unit, slope_unit = (np.full(d, side.mean()) if simplex else side for side in paired_units(x, slopes))
    # In these units, a good's choices and slopes have one spread, and the surplus has curvature near 1.
    scale = float(np.mean(choice_unit * slope_unit))
    origin, unit = slopes.mean(axis=0), np.sqrt(scale * slope_unit / choice_unit)
    z, y, spreads, size = (slopes - origin) / unit, x * unit / scale, slope_unit / unit, scale / unit
    paid = np.all(slopes < 0, axis=0) & (not simplex)
    frame = Frame.of(y.mean(axis=0), region.lower / size, spreads, np.where(paid, -origin / unit, np.nan))
    sampled = simplex and bool(np.all(x.max(axis=1) == 1))
    data = ChoiceErrors.of(z, y, Constraints.of(region, size), spreads, sampled=sampled)
    best = search(data, frame, np.random.default_rng(seed))
    function = Conjugate(origin, unit, scale, best.model.terms, shape=shape_of(seen))
    residual = data.relative_residual(best.model)
    return twin_of(seen.kind, function, domain, effective_parameters=best.freedom, relative_residual=residual)


def _monotone(seen: Observations) -> bool:
    """Say whether every two rounds could be a rational agent's exact choices."""
    x, slopes = (side - side.mean(axis=0) for side in (seen.choices, slopes_of(seen)))
    gains = row_dots(x, slopes) - slopes @ x.T
    return bool((gains + gains.T).min() >= -_EXACT * np.abs(gains).max())


def _choice_error(twin: Agent, seen: Observations) -> float:
    """Estimate the relative error on new rounds from that on some of these, by generalised cross-validation."""
    some, unit = seen[:: -(-len(seen) // _COMPARED)], paired_units(seen.choices, seen.prices)[0]
    left = 1 - 2 * twin.diagnostics["effective_parameters"] / seen.choices.size
    error = np.sqrt(np.mean(((twin.respond(some.prices) - some.choices) / unit) ** 2))
    return float(error / left) if left > 0 else np.inf


@dataclass(frozen=True, kw_only=True)
class Surplus(BuiltInLearner):
    """Learns from noisy choices, by fitting a convex function of prices whose gradient is the mean choice.

    The twin is exactly rational and keeps to the domain. Its value or cost is the conjugate of that function.

    Parameters
    ----------
    seed : int
        Seeds the starting values.

    Examples
    --------
    >>> shopper = rp.Buyer(rp.functions.Log([6, 4]), noise=0.3)
    >>> seen = rp.principals.Random(low=1, high=3).interact(shopper, 2000, seed=0)
    >>> twin = rp.learners.Surplus().learn(seen)
    >>> twin.respond([2, 2]).round(1), shopper.respond([2, 2])
    (array([2., 1.]), array([2., 1.]))
    """

    seed: Annotated[Whole, about("Seeds the starting values.", ge=0)] = 0

    _parametric = True
    _estimates_mean = True

    def _learn(self, seen: Observations) -> Agent:
        self._need_rounds(seen, 3)
        seen = without_copies(seen)
        twin = _surplus_twin(seen, self.seed)
        if _EXACT < twin.diagnostics["relative_residual"] < _NEARLY_EXACT and _monotone(
            seen[:: -(-len(seen) // _COMPARED)]
        ):
            # Without noise, a fit of the value or cost itself is as sound, and is sometimes far closer.
            with suppress(SolverError):
                rival = smooth_twin(seen, self.seed)
                if (error := _choice_error(rival, seen)) < _choice_error(twin, seen) / 2:
                    rival.diagnostics = {**rival.diagnostics, "relative_residual": error}
                    return rival
        return twin
