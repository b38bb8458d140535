"""Choosing the method: a formula, then a linear program or Newton's method, then the ellipsoid method."""

import numpy as np

from revpref.domains import Box, Domain, Hull, Polyhedron
from revpref.functions import Function, PiecewiseLinear
from revpref.functions.piecewise import Tangents
from revpref.numerics.black_box import BlackBox
from revpref.numerics.response import ellipsoid, interior, projected
from revpref.numerics.response.planar import planar_choices
from revpref.support.arrays import EPS, Array, in_blocks, row_dots, show
from revpref.support.errors import InputError, SolverError, UnboundedError, warn

_GROWTH = 30.0
_FARTHEST = 1e15


def best_choices(function: Function, domain: Domain, slopes: Array) -> Array:
    """Return a checked minimiser per row of ``slopes``, with infinities where there is none."""
    if not len(slopes):
        return slopes.copy()
    with np.errstate(all="ignore"):  # Infinite slopes and values at the edge of a domain are expected.
        if isinstance(function, PiecewiseLinear) and not function.curvature and isinstance(domain, Hull | Polyhedron):
            return _own_points_first(function, domain, slopes, planar_choices(function, domain, slopes))
        if not isinstance(domain, Polyhedron):
            raise InputError(f"{type(function).__name__} cannot be optimised over {domain}")
        choices = function._closed_form(slopes, domain.lower, domain.upper)
        if not isinstance(domain, Box):
            choices[~(np.isfinite(choices).all(axis=1) & domain._contains(choices, 0.0))] = np.nan
        if len(open_rows := np.flatnonzero(np.isnan(choices).any(axis=1))):
            search = _search if domain._bounded and not _explodes(function, domain) else _search_outwards
            choices[open_rows] = search(function, domain, slopes[open_rows])
            # One kink found again and again must be one choice, or its last digits look like irrational moves.
            if np.all(np.ptp(choices, axis=0) <= 1e-11 * np.abs(choices).max(axis=0)):
                choices[:] = choices[0]
    return choices


def _own_points_first(function: Function, domain: Domain, slopes: Array, choices: Array) -> Array:
    """At an observed price a whole piece of a fitted function is best. Answer with the observed choice."""
    if isinstance(function, Tangents):
        rows = np.flatnonzero(np.isin(slopes[:, 0], function._tilts[:, 0]) & np.isfinite(choices).all(axis=1))
        own = {tuple(tilt): point for tilt, point in zip(function._tilts, function.points)} if len(rows) else {}
        for row in rows:
            if (point := own.get(tuple(slopes[row]))) is not None and domain.contains(point):
                rise = np.diff(function._convex_value(np.array([choices[row], point])))[0]
                if rise - slopes[row] @ (point - choices[row]) <= 1e-9 * abs(rise):
                    choices[row] = point
    return choices


def refuse_unbounded(choices: Array, prices: Array) -> None:
    for row in np.flatnonzero(np.isinf(choices).any(axis=1)):
        raise UnboundedError(
            f"at prices {show(prices[row])} the best response is unbounded. "
            "Bound the domain (max_quantity in a scenario) or change the prices."
        )


def _explodes(function: Function, domain: Polyhedron) -> bool:
    """Say whether a user's function is too large in the middle of a generous box to start from there."""
    generous = (
        isinstance(function, BlackBox) and isinstance(domain, Box) and np.any(domain.upper - domain.lower > _GROWTH)
    )
    return bool(generous and not abs(function._convex_value(domain._centre[None])[0]) < 1e20)


def _search_outwards(function: Function, domain: Polyhedron, slopes: Array) -> Array:
    """Fence a vast domain in, and move the fence out wherever the optimum leans on it."""
    choices = np.full(slopes.shape, np.inf)
    home = np.clip(0.0, domain.lower, domain.upper) if domain._bounded else domain._centre
    fenced = np.isinf(domain.upper - domain.lower) | domain._bounded
    pending = [(np.arange(len(slopes)), np.full(domain.dimension, _GROWTH))]
    while pending:
        rows, growth = pending.pop()
        reach = np.where(fenced, growth * np.maximum(np.abs(home), 1.0), np.inf)
        lower, upper = np.maximum(domain.lower, home - reach), np.minimum(domain.upper, home + reach)
        found = _search(function, domain._clipped(lower, upper), slopes[rows])
        leaning = ((lower > domain.lower) & (found < lower + reach / 100)) | (
            (upper < domain.upper) & (found > upper - reach / 100)
        )
        for pattern in np.unique(leaning, axis=0):
            alike = np.all(leaning == pattern, axis=1)
            if not pattern.any():
                choices[rows[alike]] = found[alike]
            elif domain._bounded or growth[pattern].max() < _FARTHEST:
                pending.append((rows[alike], np.where(pattern, growth * _GROWTH, growth)))
    return choices


def _search(function: Function, domain: Polyhedron, slopes: Array) -> Array:
    if isinstance(function, BlackBox):
        return np.array([_search_black_box(function, domain, slope) for slope in slopes])
    choices = np.full(slopes.shape, np.nan)
    size = (domain.dimension + 2 * len(domain._rows)) * (domain.dimension + 2 * len(domain._rows) + 40)
    if not function._kinked and isinstance(domain, Box) and np.all(domain.lower > function._least):
        choices = in_blocks(lambda rows: projected.minimize(function, domain, rows), size, slopes)
    if not function._kinked and (left := np.isnan(choices).any(axis=1)).any():
        choices[left] = in_blocks(lambda rows: interior.minimize(function, domain, rows), size, slopes[left])
    for row in np.flatnonzero(np.isnan(choices).any(axis=1)):
        choices[row] = ellipsoid.minimize(function, domain, slopes[row], exact=True)
    return choices


def _search_black_box(function: BlackBox, domain: Polyhedron, slope: Array) -> Array:
    function.forget_steps()
    choice = interior.minimize(function, domain, slope[None])[0]
    if np.isnan(choice).any():
        choice = ellipsoid.minimize(function, domain, slope, exact=function.has_gradient)
        if isinstance(domain, Box) and not function.has_gradient:
            choice = _sharpened(function, domain, slope, choice)
        if not function.has_gradient:
            _warn_of_rounding(function, domain, slope, choice)
    _confirm(function, domain, slope, choice)
    return choice


def _warn_of_rounding(function: BlackBox, domain: Polyhedron, slope: Array, choice: Array) -> None:
    stakes = np.abs(slope) * (domain.upper - domain.lower)
    rounding = EPS * abs(function._convex_value(domain._nudged(choice)[None])[0])
    for good in np.flatnonzero((stakes > 0) & (rounding > 1e-8 * stakes))[:1]:
        warn(
            f"entry {good} of the best response is inexact: its whole effect is near the rounding error of the "
            "function's value. Drop any large constant, or define gradient."
        )


def _sharpened(function: BlackBox, box: Box, slope: Array, choice: Array) -> Array:
    """Values locate a smooth optimum to half their digits, so redo the goods that have no kink by Newton."""
    smooth = ~function.kinked_goods(choice)
    if not smooth.any():
        return choice
    face = Box(np.where(smooth, box.lower, choice), np.where(smooth, box.upper, choice))
    sharper = interior.minimize(function, face, slope[None])[0]
    return choice if np.isnan(sharper).any() else sharper


def _confirm(function: BlackBox, domain: Polyhedron, slope: Array, choice: Array) -> None:
    """Local conditions prove nothing if the user's function is not convex, so try rivals near and far."""
    start = domain._nudged(choice)
    axes = np.eye(domain.dimension, dtype=bool)
    ends = np.vstack([np.where(axes, domain.lower, start), np.where(axes, domain.upper, start)])
    ends = np.vstack([ends[domain._contains(ends, 0.0)], domain._landmarks])
    rivals = np.vstack([start + share * (ends - start) for share in (0.999, 0.03, 0.001)])
    own, values = function._convex_value(start[None])[0], function._convex_value(rivals)
    gains = own - values + (rivals - start) @ slope
    size = abs(own) + np.abs(values) + row_dots(np.abs(rivals) + np.abs(start), np.abs(slope))
    noise = 1e-8 * size + 1e-13 * min(np.abs(values[np.isfinite(values)]).max(initial=0), 1.0)
    for rival in rivals[gains > noise]:
        doubt = ", or its gradient is wrong" if function.has_gradient else ""
        raise SolverError(
            f"cannot find the optimum: the search ended at {show(choice)}, but {show(rival)} is better. "
            f"The function is probably not {function.shape}{doubt}. `revpref check` can tell."
        )
