"""What every domain offers."""

from typing import Any

import numpy as np

from revpref.numerics.regions import Region
from revpref.support.arrays import Array
from revpref.support.labels import Goods, each_row, numbered


class Domain:
    """A convex set of choices, inside the box from ``lower`` to ``upper``."""

    lower: Array
    upper: Array
    _region: Region
    _labels: Goods | None = None
    """The goods' names, if the domain knows them."""

    @property
    def dimension(self) -> int:
        """The number of goods."""
        return len(self.lower)

    def contains(self, x: Any, *, tolerance: float = 1e-9) -> Any:
        """Say whether a choice, or each of many, is feasible up to a relative ``tolerance``.

        Parameters
        ----------
        x
            One choice ``(d,)``, or many ``(n, d)``. Where the goods have names, labels are matched to them.
        tolerance
            How far a constraint may be broken, as a share of its size.

        Returns
        -------
        bool or ndarray
            One answer per choice.

        Examples
        --------
        >>> rp.Simplex(2).contains([[0.3, 0.7], [0.3, 0.8]]).tolist()
        [True, False]
        """
        goods = self._labels or numbered(self.dimension)
        return each_row("x", x, goods, lambda rows: self._region.contains(rows, tolerance))

    def _adopt(self, region: Region) -> None:
        self._region, self.lower, self.upper = region, region.lower, region.upper


def region_of(domain: Domain) -> Region:
    return domain._region  # noqa: SLF001


def labels_in(domain: Domain) -> Goods | None:
    return domain._labels  # noqa: SLF001


def same_domain(one: Domain, other: Domain) -> bool:
    """Say whether two domains were given alike."""
    ours, theirs = ({key: value for key, value in vars(domain).items() if key[0] != "_"} for domain in (one, other))
    return ours.keys() == theirs.keys() and all(
        np.array_equal(value, theirs[key]) if isinstance(value, np.ndarray) else value == theirs[key]
        for key, value in ours.items()
    )
