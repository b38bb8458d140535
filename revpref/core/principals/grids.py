"""Prices on a grid: evenly spaced levels of each good, and a number for each combination of them."""

import math
from collections.abc import Sequence
from decimal import Decimal

import numpy as np

from revpref.core.prices import PriceBox, joined_box
from revpref.support.arrays import Array
from revpref.support.errors import InputError

MOST_VALUES = 50_000_000


class PriceGrid:
    """A good whose price cannot move by itself has one level."""

    def __init__(self, box: PriceBox, levels: int | Array) -> None:
        self.box = box
        self.counts = np.where(box.widths > 0, levels, 1)
        self.size = math.prod(self.counts.tolist())
        self.steps = np.where(self.counts > 1, box.widths / np.maximum(self.counts - 1, 1), 1.0)
        self._strides = np.cumprod(np.r_[1, self.counts[:-1]])

    def prices(self, numbers: Array) -> Array:
        levels = numbers[:, None] // self._strides % self.counts
        highest = (levels > 0) & (levels == self.counts - 1)
        return self.box.nearest(np.where(highest, self.box.upper, self.box.lower + levels * self.steps))

    def numbers(self, prices: Array) -> Array:
        """Return the nearest combination to each row."""
        levels = np.rint((prices - self.box.lower) / self.steps)
        return np.minimum(np.maximum(levels, 0), self.counts - 1).astype(int) @ self._strides


def market_grid(own: PriceGrid, parts: Sequence[tuple[Array, PriceGrid | PriceBox | None]]) -> PriceGrid:
    """Return the grid on which a principal reads all prices, from each owner's goods and what it is known to post.

    A rival with no grid of its own is read at as many levels as ``own`` has, and one with no limits over its range.
    """
    counts = np.ones(sum(len(goods) for goods, _ in parts), int)
    boxes = []
    for goods, known in parts:
        if known is None:
            known = PriceBox(np.full(len(goods), own.box.lower.min()), np.full(len(goods), own.box.upper.max()))
        grid = known if isinstance(known, PriceGrid) else PriceGrid(known, own.counts.max())
        counts[goods] = grid.counts
        boxes.append((goods, grid.box))
    return PriceGrid(joined_box(boxes), counts)


def refuse_large_table(values: int, what: str) -> None:
    if values > MOST_VALUES:
        raise InputError(
            f"{what} make a table of {count_text(values)} values, or {count_text(values * 8 // 10**6)} MB, which is "
            f"over the limit of {MOST_VALUES:,}. Use fewer levels, or let goods share a price with only.",
            "levels",
        )


def count_text(count: int) -> str:
    return f"{count:,}" if count < 10**18 else f"{Decimal(count):.1e}"
