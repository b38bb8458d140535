"""Finding the kinks of an agent that cannot name them. At a kink, the price is only one of many right gradients."""

from collections.abc import Callable
from typing import Any

import numpy as np

from revpref.core.agents.base import Model, model_of
from revpref.support.arrays import Array

_STEP = 1e-3
_STUCK = 1e-5
"""A choice with an elasticity below this does not move."""
_SAMPLED_RESPONSES = 400
_LEAST_SAMPLE = 10


def hidden_kinks(
    model: Model, prices: Array, choices: Array, dimensions: Array, basis: Callable[[int], Array]
) -> Array:
    """Mark the draws at which some change of prices, in the directions of the ``basis``, leaves the choice as it is."""
    kinked, rows = np.zeros(len(prices), bool), np.flatnonzero(dimensions)

    def sticks(row: Any) -> bool:
        return _sticks(model, prices[row], choices[row], basis(row), dimensions[row])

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


def _sticks(model: Model, price: Array, choice: Array, basis: Array, dimension: int) -> bool:
    """A consumer's budget follows the prices, so that it can just afford the same choice."""
    sizes = np.abs(price) @ np.abs(basis)
    steps = _STEP * basis.T * np.where(sizes > 0, sizes, 1.0)[:, None]
    moved = model.respond_as_in(np.vstack([price + steps, price - steps]), np.tile(choice, (2 * len(steps), 1)))
    ahead, behind = np.split(moved, 2)
    elasticities = (ahead - behind) / np.where(choice != 0, np.abs(choice), np.inf) / (2 * _STEP)
    return bool(np.linalg.svd(elasticities, compute_uv=False)[dimension - 1] < _STUCK)
