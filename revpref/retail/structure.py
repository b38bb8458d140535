"""Finding which goods go together: segments of close substitutes, and baskets of complements."""

from collections.abc import Callable

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from revpref.retail.errors import PriceEffects
from revpref.retail.fit import Regression
from revpref.retail.system import DemandSystem
from revpref.support.arrays import Array
from revpref.support.errors import warn

_MOST_BASKETS = 5
_CLEAR_PULL = 2.5
"""In standard errors."""
_BETTER = 0.85
"""A basket stays if it leaves at most this share of its goods' errors."""
_NOTHING = 1e-12
_CLEAR_CONTRAST, _CONTRAST_PER_GOOD = 9.0, 2.5
"""Segments must explain this much, in squared standard errors, since the best of many groupings is taken."""


def with_segments(fit: Regression, is_small: Callable[[DemandSystem], bool]) -> Regression:
    """Nest the goods that gain more from each other's prices than the fit allows, if that is clear and helps."""
    if (goods := fit.panel.goods) < 3:
        return fit
    errors, needed = fit.errors(), _CLEAR_CONTRAST + goods * max(_CONTRAST_PER_GOOD, np.log(goods))
    missed, contrast = _best_grouping(PriceEffects.of(fit, errors))
    if contrast < needed:
        return fit
    # A fit without segments can mimic one of them, which then shows in the sales but not in the errors.
    whole = _best_grouping(PriceEffects.of(fit, fit.disturbances.log_sales()))[0]
    systems = [fit.system.changed(segments=segments) for segments in np.unique([missed, whole], axis=0)]
    if not (nested := [fit.with_system(system) for system in systems if is_small(system)]):
        warn("the goods seem to fall into segments, but the data are too large to learn those. Give segments.")
        return fit

    def gain(richer: Regression) -> float:
        before, after = (np.sum(fit.disturbances.whitened(side) ** 2, axis=0) for side in (errors, richer.errors()))
        return fit.panel.available.sum(axis=0) @ np.log((before + _NOTHING) / (after + _NOTHING)) / fit.redundancy

    best = max(nested, key=gain)
    return best if gain(best) > needed / 2 else fit


def _best_grouping(effects: PriceEffects) -> tuple[Array, float]:
    """Join goods by their mutual effects, and cut where those within and between segments differ most clearly."""
    pairs = np.triu_indices(len(effects.slopes), 1)
    precisions = effects.errors**-2.0
    weights = (precisions + precisions.T)[pairs]
    mutual = (precisions * effects.slopes + (precisions * effects.slopes).T)[pairs] / weights
    mutual -= np.average(mutual, weights=weights)
    scores = mutual * np.sqrt(weights)
    tree = hierarchy.linkage(scores.max() - scores, "average")
    groupings = hierarchy.cut_tree(tree).T[1:-1]

    def contrast(segments: Array) -> float:
        within = squareform(segments[:, None] == segments, checks=False)
        pull, share = (weights * mutual)[within].sum(), weights[within].sum() / weights.sum()
        return max(pull, 0.0) ** 2 / max(weights.sum() * share * (1 - share), 1e-300)

    best = max(groupings, key=contrast)
    return best, contrast(best)


def with_baskets(fit: Regression, is_small: Callable[[DemandSystem], bool]) -> Regression:
    """Add a basket for goods that each sell less when the others are dear."""
    panel = fit.panel
    for _ in range(_MOST_BASKETS):
        errors = fit.errors()
        pulls = -PriceEffects.of(fit, errors).scores
        mutual = np.minimum(pulls, pulls.T) * (1 - np.eye(len(pulls)))
        if mutual.max() <= _CLEAR_PULL:
            break
        pair = list(np.unravel_index(mutual.argmax(), mutual.shape))
        members = mutual[pair].min(axis=0) > _CLEAR_PULL
        members[pair] = True
        system = fit.system.changed(baskets=[*fit.system.baskets, members])
        if not is_small(system):
            warn("some goods look like complements, but the data are too large to fit that. Use fewer goods.")
            break
        richer = fit.with_system(system)
        before, after = (np.abs(panel.stacked(side)[:, members]).sum() for side in (errors, richer.errors()))
        if not after < _BETTER * before:
            break
        fit = richer
    return fit
