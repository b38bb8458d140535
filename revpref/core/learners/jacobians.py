"""How a fitted gradient moves with its parameters, in a form whose cost does not multiply goods by parameters.

A parameter moves one good directly, and all goods along a direction that it shares with others. Rounds come last.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from revpref.support.arrays import Array

FEW_GOODS = 10
"""Up to here the whole Jacobian is the quicker."""


class Spillover(NamedTuple):
    """The parameters from ``first`` on, one for each row of ``sizes``, move all goods along ``direction``."""

    first: int
    sizes: Array
    direction: Array

    @property
    def parameters(self) -> slice:
        return slice(self.first, self.first + len(self.sizes))


@dataclass(frozen=True)
class Jacobian:
    """Parameter p moves good ``goods[p]`` by ``direct[p]``, beside its spillovers."""

    dimension: int
    goods: Array
    direct: Array
    spillovers: tuple[Spillover, ...] = ()

    @classmethod
    def of_each_good(cls, direct: Array, *spillovers: tuple[Array, Array]) -> Self:
        """Return that of one parameter for each good. A spillover is their sizes, and its direction."""
        d = len(direct)
        return cls(d, np.arange(d), direct, tuple(Spillover(0, *spillover) for spillover in spillovers))

    @classmethod
    def along_one(cls, sizes: Array, direction: Array) -> Self:
        """Return that of parameters which only spill over, all in one direction."""
        return cls(len(direction), np.zeros(len(sizes), int), 0 * sizes, (Spillover(0, sizes, direction),))

    @classmethod
    def stacked(cls, parts: list[Self]) -> Self:
        firsts = np.cumsum([0] + [len(part.goods) for part in parts])
        spillovers: list[Spillover] = []
        for first, part in zip(firsts, parts):
            for one in part.spillovers:
                one = one._replace(first=first + one.first)
                last = spillovers[-1] if spillovers else None
                # Joining neighbours that share their direction saves a pass over all parameters in ``gram``.
                if last and last.direction is one.direction and last.parameters.stop == one.first:
                    one = spillovers.pop()._replace(sizes=np.vstack([last.sizes, one.sizes]))
                spillovers.append(one)
        goods = np.concatenate([part.goods for part in parts])
        return cls(parts[0].dimension, goods, np.vstack([part.direct for part in parts]), tuple(spillovers))

    def with_directions(self, change: Callable[[Array], Array]) -> Self:
        """Pass the directions through ``change``, which takes them by spillover, good and round."""
        changed = change(self._directions())
        spillovers = tuple(one._replace(direction=new) for one, new in zip(self.spillovers, changed))
        return replace(self, spillovers=spillovers)

    def _directions(self) -> Array:
        directions = np.empty((len(self.spillovers), self.dimension, self.direct.shape[1]))
        for row, one in zip(directions, self.spillovers):
            row[:] = one.direction
        return directions

    def dense(self) -> Array:
        """Return it by parameter, good and round."""
        whole = np.zeros((len(self.goods), self.dimension, self.direct.shape[1]))
        whole[np.arange(len(self.goods)), self.goods] = self.direct
        for one in self.spillovers:
            whole[one.parameters] += one.sizes[:, None] * one.direction
        return whole

    def moment(self, field: Array) -> Array:
        """Return J' times ``field``, which is by good and round."""
        moment = np.einsum("pt,pt->p", self.direct, field[self.goods])
        for one in self.spillovers:
            moment[one.parameters] += one.sizes @ np.sum(one.direction * field, axis=0)
        return moment

    def gram(self, scales: Array, coupling: Array) -> Array:
        """Return J'S C S J summed over rounds, where S is a round's ``scales`` by good, and C is ``coupling``."""
        direct = self.direct * scales[self.goods]
        directions = self._directions() * scales
        half = (direct @ direct.T) * coupling[np.ix_(self.goods, self.goods)] / 2
        for k, one in enumerate(self.spillovers):
            coupled = coupling @ directions[k]
            overlaps = np.einsum("sgt,gt->st", directions[k:], coupled)
            overlaps[0] /= 2
            along = coupled[self.goods]
            along *= direct
            for other, overlap in zip(self.spillovers[k:], overlaps):
                along[other.parameters] += other.sizes * overlap
            half[one.parameters] += one.sizes @ along.T
        return half + half.T
