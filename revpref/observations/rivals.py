"""What a seller can learn when rivals price the other goods, and it sees only its own sales."""

from dataclasses import replace

import numpy as np

from revpref.observations.record import Observations, domain_of, part_of
from revpref.support.arrays import Array, spread

_RIDGE = 1e-6


def rival_prices(seen: Observations) -> Array:
    """Return the prices that rivals are expected to keep: their means over the last tenth of the rounds."""
    return seen.prices[-max(len(seen) // 10, 1) :].mean(axis=0)


def at_rival_prices(seen: Observations, own: Array, held: Array) -> Observations:
    """Return the sales of its ``own`` goods as they would have been, had the other prices always been ``held``.

    Their effect is taken as linear, and measured beside a quadratic in its own prices. It is measured only on
    rounds in which a good was off its bounds, since sales of 0 hide how much lower they would have gone.
    """
    mine = part_of(seen, own)
    away = (seen.prices - held) / spread(seen.prices)
    others = np.delete(away, own, axis=1)
    design = np.column_stack([others, np.ones(len(seen)), away[:, own], away[:, own] ** 2])
    domain, choices = domain_of(mine), mine.choices.copy()
    for sales, lower, upper in zip(choices.T, domain.lower, domain.upper):
        free = (sales > lower) & (sales < upper)
        if free.sum() > design.shape[1]:
            gram = design[free].T @ design[free]
            effects = np.linalg.solve(gram + _RIDGE * np.eye(len(gram)), design[free].T @ sales[free])
            fitted, moved = design @ effects, others @ effects[: others.shape[1]]
            hidden = np.where(sales <= lower, np.minimum(fitted, lower), np.maximum(fitted, upper))
            sales[:] = np.clip(np.where(free, sales, hidden) - moved, lower, upper)
    return replace(mine, choices=choices)
