"""Best responses: minimise a convex f(x) - s.x over a region, by the quickest method that fits."""

import numpy as np

from revpref.numerics import ellipsoid, newton
from revpref.numerics.black_box import BlackBox
from revpref.numerics.conjugate import ConjugateForm
from revpref.numerics.convex import Convex, MaxOfPlanes
from revpref.numerics.planar import planar_choices
from revpref.numerics.regions import BoxRegion, HullRegion, Polyhedron, Region
from revpref.support.arrays import EPS, Array, in_blocks, row_dots, show
from revpref.support.errors import InputError, SolverError, UnboundedError, warn

_GROWTH, _FARTHEST = 30.0, 1e15  # The factor by which a fence moves out, and where the optimum counts as infinite.
_FEASIBLE = 1e-9
_SAME_CHOICE = 1e-11
_EXPLOSIVE = 1e20
_RIVAL_SHARES = 0.999, 0.03, 0.001  # How far towards each end of the domain a rival choice is tried.
_VISIBLE_EFFECT = 1e-8
"""A good's effect on the value must stand this far above rounding for its best amount to be exact."""
_RELATIVE_NOISE, _ABSOLUTE_NOISE = 1e-8, 1e-13
"""How much better a rival may seem than the optimum through rounding alone."""


def best_choices(function: Convex, domain: Region, slopes: Array) -> Array:
    """Return a checked minimiser per row of ``slopes``, with infinities where there is none."""
    if not len(slopes):
        return slopes.copy()
    with np.errstate(all="ignore"):  # Infinite slopes and values at the edge of a domain are expected.
        if isinstance(function, MaxOfPlanes) and not function.curvature and isinstance(domain, HullRegion | Polyhedron):
            choices = planar_choices(function, domain, slopes)
            return function.preferred(slopes, choices, lambda x: domain.contains(x, _FEASIBLE))
        if not isinstance(domain, Polyhedron):
            raise InputError("only a function made of planes can be optimised over a hull of choices")
        if isinstance(function, ConjugateForm):
            return function.choices(domain, slopes)
        choices = function.closed_form(slopes, domain.lower, domain.upper)
        if not isinstance(domain, BoxRegion):
            choices[~(np.isfinite(choices).all(axis=1) & domain.contains(choices, 0.0))] = np.nan
        if len(open_rows := np.flatnonzero(np.isnan(choices).any(axis=1))):
            search = _search if domain.bounded and not _explodes(function, domain) else _search_outwards
            choices[open_rows] = search(function, domain, slopes[open_rows])
            # One kink found again and again must be one choice, or its last digits look like irrational moves.
            if np.all(np.ptp(choices, axis=0) <= _SAME_CHOICE * np.abs(choices).max(axis=0)):
                choices[:] = choices[0]
    return choices


def refuse_unbounded(choices: Array, prices: Array) -> None:
    if np.isinf(choices).any():
        row = np.argmax(np.isinf(choices).any(axis=1))
        raise UnboundedError(
            f"at prices {show(prices[row])} the best response is unbounded. "
            "Bound the domain (max_quantity in a scenario) or change the prices."
        )


def _explodes(function: Convex, domain: Polyhedron) -> bool:
    """Say whether a user's function is too large in the middle of a generous box to start from there."""
    if not (isinstance(function, BlackBox) and isinstance(domain, BoxRegion)):
        return False
    generous = np.any(domain.upper - domain.lower > _GROWTH)
    return bool(generous and not abs(function.convex_value(domain.centre[None])[0]) < _EXPLOSIVE)


def _search_outwards(function: Convex, domain: Polyhedron, slopes: Array) -> Array:
    """Fence a vast domain in, and move the fence out wherever the optimum leans on it."""
    choices = np.full(slopes.shape, np.inf)
    home = np.clip(0.0, domain.lower, domain.upper) if domain.bounded else domain.centre
    fenced = np.isinf(domain.upper - domain.lower) | domain.bounded
    pending = [(np.arange(len(slopes)), np.full(domain.dimension, _GROWTH))]
    while pending:
        rows, growth = pending.pop()
        reach = np.where(fenced, growth * np.maximum(np.abs(home), 1.0), np.inf)
        lower = np.maximum(domain.lower, home - reach)
        upper = np.minimum(domain.upper, home + reach)
        optima = _search(function, domain.clipped(lower, upper), slopes[rows])
        leaning = (lower > domain.lower) & (optima < lower + reach / 100)
        leaning |= (upper < domain.upper) & (optima > upper - reach / 100)
        for pattern in np.unique(leaning, axis=0):
            alike = np.all(leaning == pattern, axis=1)
            if not pattern.any():
                choices[rows[alike]] = optima[alike]
            elif domain.bounded or growth[pattern].max() < _FARTHEST:
                pending.append((rows[alike], np.where(pattern, growth * _GROWTH, growth)))
    return choices


def _search(function: Convex, domain: Polyhedron, slopes: Array) -> Array:
    if isinstance(function, BlackBox):
        return np.array([_search_black_box(function, domain, slope) for slope in slopes])
    choices = np.full(slopes.shape, np.nan)
    size = (domain.dimension + 2 * len(domain.rows)) * (domain.dimension + 2 * len(domain.rows) + 40)
    if not function.kinked and isinstance(domain, BoxRegion):
        choices = in_blocks(lambda rows: newton.minimize_on_box(function, domain, rows), size, slopes)
    if not function.kinked and (left := np.isnan(choices).any(axis=1)).any():
        choices[left] = in_blocks(lambda rows: newton.minimize(function, domain, rows), size, slopes[left])
    for row in np.flatnonzero(np.isnan(choices).any(axis=1)):
        choices[row] = ellipsoid.minimize(function, domain, slopes[row], exact=True)
    return choices


def _search_black_box(function: BlackBox, domain: Polyhedron, slope: Array) -> Array:
    function.forget_steps()
    choice = newton.minimize(function, domain, slope[None])[0]
    if np.isnan(choice).any():
        choice = ellipsoid.minimize(function, domain, slope, exact=function.has_gradient)
        if not function.has_gradient:
            if isinstance(domain, BoxRegion):
                choice = _sharpened(function, domain, slope, choice)
            _warn_of_rounding(function, domain, slope, choice)
    _confirm(function, domain, slope, choice)
    return choice


def _warn_of_rounding(function: BlackBox, domain: Polyhedron, slope: Array, choice: Array) -> None:
    spending = np.abs(slope) * (domain.upper - domain.lower)
    rounding = EPS * abs(function.convex_value(domain.nudged(choice)[None])[0])
    if (lost := (spending > 0) & (rounding > _VISIBLE_EFFECT * spending)).any():
        warn(
            f"entry {np.argmax(lost)} of the best response is inexact: its whole effect is near the rounding error "
            "of the function's value. Drop any large constant, or define gradient."
        )


def _sharpened(function: BlackBox, box: BoxRegion, slope: Array, choice: Array) -> Array:
    """Values locate a smooth optimum to half their digits, so redo the goods that have no kink by Newton."""
    smooth = ~function.kinked_goods(choice)
    if not smooth.any():
        return choice
    face = BoxRegion(np.where(smooth, box.lower, choice), np.where(smooth, box.upper, choice))
    sharper = newton.minimize(function, face, slope[None])[0]
    return choice if np.isnan(sharper).any() else sharper


def _confirm(function: BlackBox, domain: Polyhedron, slope: Array, choice: Array) -> None:
    """Local conditions prove nothing if the user's function is not convex, so try rivals near and far."""
    start = domain.nudged(choice)
    axes = np.eye(domain.dimension, dtype=bool)
    ends = np.vstack([np.where(axes, domain.lower, start), np.where(axes, domain.upper, start)])
    ends = np.vstack([ends[domain.contains(ends, 0.0)], domain.landmarks])
    rivals = np.vstack([start + share * (ends - start) for share in _RIVAL_SHARES])
    at_choice = function.convex_value(start[None])[0]
    values = function.convex_value(rivals)
    gains = at_choice - values + (rivals - start) @ slope
    size = abs(at_choice) + np.abs(values) + row_dots(np.abs(rivals) + np.abs(start), np.abs(slope))
    noise = _RELATIVE_NOISE * size + _ABSOLUTE_NOISE * min(np.abs(values[np.isfinite(values)]).max(initial=0), 1.0)
    if (better := gains > noise).any():
        rival = rivals[np.argmax(better)]
        doubt = ", or its gradient is wrong" if function.has_gradient else ""
        raise SolverError(
            f"cannot find the optimum: the search ended at {show(choice)}, but {show(rival)} is better. "
            f"The function is probably not {function.shape}{doubt}. `revpref check` can tell."
        )
