"""A test of separability: noise leaves residuals that other goods cannot predict, so look for ones that they can."""

import numpy as np
from scipy import linalg, special

from revpref.support.arrays import Array

_FALSE_ALARMS = 1e-6
_ENOUGH_ROUNDS = 2_000
_FEW_GOODS = 8
"""Up to this many goods, each is tested against all. Of more, correlations pick a few suspects and their rivals."""
_SUSPECTS = 2
_LEFT_UNEXPLAINED = 0.7


def dependent_good(z: Array, residuals: Array, independent: bool) -> int | None:
    """Return a good whose residuals move with the other goods' standardised choices ``z``, by an F test."""
    d = z.shape[1]
    every = max(1, len(z) // max(_ENOUGH_ROUNDS, 8 * d))
    z, residuals = z[::every], residuals[::every]
    counts = np.count_nonzero(residuals, axis=0)
    sizes = np.sqrt(np.sum(residuals**2, axis=0) / np.maximum(counts, 1))
    goods = np.flatnonzero((counts >= d + 4) & (sizes >= (1e-6 if independent else 0.05)))
    pulls = np.ones((len(goods), d))
    if d > _FEW_GOODS and len(goods):
        errors, powers = residuals[:, goods], (z, z**2 - 1)
        pulls = np.sum([_t_squares(left, right) for left in (errors, errors * z[:, goods]) for right in powers], 0)
        pulls[np.arange(len(goods)), goods] = 0
        suspects = np.unique([np.argsort(score)[-_SUSPECTS:] for score in (pulls.sum(axis=1), pulls.max(axis=1))])
        goods, pulls = goods[suspects], pulls[suspects]
    for good, pull in zip(goods, pulls):
        rows = residuals[:, good] != 0
        amounts, errors, closest = (
            z[rows, good, None],
            residuals[rows, good],
            z[rows][:, np.argsort(pull)[-_FEW_GOODS:]],
        )
        own, curved = np.vander(amounts[:, 0], 4), np.c_[closest, closest**2]
        selections = special.comb(d, min(d, _FEW_GOODS))
        for rivals, tried in ((z[rows], d), (np.c_[curved, amounts * curved], d * selections)):
            if _explains(own, rivals, errors, _FALSE_ALARMS / tried):
                return int(good)
    return None


def _t_squares(left: Array, right: Array) -> Array:
    return (left.T @ right) ** 2 / np.maximum(np.outer(np.sum(left**2, axis=0), np.mean(right**2, axis=0)), 1e-300)


def _explains(known: Array, rivals: Array, errors: Array, significance: float) -> bool:
    (narrow, few), (wide, many) = (_regression(design, errors) for design in (known, np.c_[known, rivals]))
    if not (few < many < len(errors) and wide < _LEFT_UNEXPLAINED * narrow):
        return False
    return bool(special.betainc((len(errors) - many) / 2, (many - few) / 2, wide / narrow) < significance)


def _regression(design: Array, targets: Array) -> tuple[float, int]:
    weights, _, rank, _ = linalg.lstsq(design.T @ design, targets @ design, cond=1e-12, lapack_driver="gelsy")
    return float(np.sum((targets - design @ weights) ** 2)), int(rank)
