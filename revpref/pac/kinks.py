"""Finding the kinks of an agent that cannot name them. At a kink, the price is only one of many right gradients."""

from collections.abc import Callable
from typing import Any

import numpy as np

from revpref.core.agents.base import Model, model_of
from revpref.support.arrays import Array

_STEP = 1e-3
_STUCK = 1e-5
"""A choice with an elasticity below this does not move."""
_ROUNDING = 1e-7
_SAMPLED_RESPONSES = 400
_LEAST_SAMPLE = 10


def hidden_kinks(
    model: Model, prices: Array, choices: Array, dimensions: Array, basis: Callable[[int], Array]
) -> Array:
    """Mark the draws at which some change of prices, in the directions of the ``basis``, leaves the choice as it is."""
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
