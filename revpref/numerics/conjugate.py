"""Choices, values and gradients of an agent that is known by its surplus S, a convex function of slopes.

Without constraints, the choice at slopes s is the gradient of S there. With constraints N x <= c, it is the gradient
at the virtual slopes s - N'm, where the multipliers m >= 0 minimise S(s - N'm) + c.m.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from revpref.numerics.convex import Convex
from revpref.numerics.regions import Polyhedron, SimplexRegion
from revpref.support.arrays import Array, in_blocks, row_dots
from revpref.support.errors import SolverError

_MOST_STEPS = 2000
_FINE_STEPS = 40
"""After this many steps, what is acceptable will do."""
_MOST_GUESSES = 4
_EXACT, _ACCEPTABLE = 1e-13, 1e-9
"""How far a choice is from meeting its constraints, as a share of its size: the aim, and what passes the check."""
_ROUNDING = 1e-14
_FIRST_DAMPING = 1e-3
_NEARLY_MET = 1e-3  # Below this miss, a step that halves it is good whatever the values say.
_FAR = 30.0  # Slopes are far from the data if they bring this many times the choice at zero.


class Sum(Convex):
    shape = "convex"

    def __init__(self, terms: Sequence[Convex]) -> None:
        self.terms = terms

    def convex_value(self, x: Array) -> Array:
        return np.add.reduce([term.convex_value(x) for term in self.terms])

    def convex_gradient(self, x: Array) -> Array:
        return np.add.reduce([term.convex_gradient(x) for term in self.terms])

    def convex_hessian(self, x: Array) -> Array:
        return np.add.reduce([term.convex_hessian(x) for term in self.terms])

    def hessian_times(self, x: Array, directions: Array) -> Array:
        return functools.reduce(np.add, (term.hessian_times(x, directions) for term in self.terms))


@dataclass(frozen=True)
class Constraints:
    """``normals x <= limits``, or equal to them where ``equal``. Limits are the same for all rounds, or a row each."""

    normals: Array
    limits: Array
    equal: Array

    @classmethod
    def of(cls, region: Polyhedron, unit: Array) -> Self:
        """Measure each good in its ``unit``. The lower bounds come first, then the upper, then all else."""
        axes, fixed = np.eye(len(unit)), region.lower == region.upper
        upper = np.where(fixed | isinstance(region, SimplexRegion), np.inf, region.upper)  # Others imply these.
        normals = np.vstack([-axes, axes, region.rows, region.level_rows]) * unit
        lengths = np.linalg.norm(normals, axis=1)
        limits = np.r_[-region.lower, upper, region.limits, region.levels] / lengths
        equal = np.r_[fixed, np.zeros(len(unit) + len(region.limits), bool), np.ones(len(region.levels), bool)]
        return cls(normals / lengths[:, None], limits, equal)


class Response(NamedTuple):
    choices: Array
    virtual: Array
    multipliers: Array


def respond(
    surplus: Convex,
    constraints: Constraints,
    slopes: Array,
    start: Array | None = None,
    *,
    accuracy: float = _EXACT,
    steps: int = _MOST_STEPS,
) -> Response:
    """Find the multipliers of all rounds at once, by Newton steps that are damped round by round."""
    normals, equal = constraints.normals, constraints.equal
    multipliers = _start(surplus, constraints, slopes) if start is None else start.copy()
    limits = np.broadcast_to(constraints.limits, multipliers.shape)
    virtual = slopes - multipliers @ normals
    choices = surplus.convex_gradient(virtual)
    damping = np.full(len(slopes), _FIRST_DAMPING)
    rows = np.arange(len(slopes))

    def misses(rows: Array, choices: Array, multipliers: Array) -> tuple[Array, Array]:
        slack = limits[rows] - choices @ normals.T
        missed = np.where(equal | (multipliers > 0) | (slack < 0), np.abs(slack), 0.0)
        return slack, np.max(missed / (1 + np.abs(choices) @ np.abs(normals.T)), axis=1)

    for count in range(steps):
        slack, missed = misses(rows, choices[rows], multipliers[rows])
        left = ~(missed <= (accuracy if count < _FINE_STEPS else max(accuracy, _ACCEPTABLE)))
        rows, slack, missed = rows[left], slack[left], missed[left]
        if not len(rows):
            return Response(choices, virtual, multipliers)
        here, held = virtual[rows], multipliers[rows]
        step = _step(surplus, constraints, here, slack, held, damping[rows] * missed)
        there = here - step @ normals  # Not from the slopes: if those are huge, that would lose the digits.
        moved = surplus.convex_gradient(there)
        paid = row_dots(step, np.where(step != 0, limits[rows], 0.0))
        # By convexity, a step that still descends at its end has gained. Others must show a gain in value.
        good = paid + row_dots(moved, there - here) <= 0
        good |= (missed < _NEARLY_MET) & (misses(rows, moved, held + step)[1] < missed / 2)
        if len(doubtful := np.flatnonzero(~good)):
            reached = surplus.convex_value(there[doubtful]) + paid[doubtful]
            good[doubtful] = reached < surplus.convex_value(here[doubtful])
        good &= step.any(axis=1)
        taken = rows[good]
        virtual[taken], choices[taken], multipliers[taken] = there[good], moved[good], (held + step)[good]
        damping[rows] = np.where(good, damping[rows] / 10, np.maximum(10 * damping[rows], _FIRST_DAMPING))
    raise SolverError("found no prices at which the fitted surplus function meets the constraints.")


def _start(surplus: Convex, constraints: Constraints, slopes: Array) -> Array:
    """Far from the data S is steep, and Newton's method slow. There, let the bounds bring the slopes back to zero."""
    d = slopes.shape[1]
    multipliers = np.zeros((len(slopes), len(constraints.limits)))
    usual = 1 + np.abs(surplus.convex_gradient(0 * slopes[:1])).max()
    far = np.abs(surplus.convex_gradient(slopes)).max(axis=1) > _FAR * usual
    capped = np.isfinite(constraints.limits[d : 2 * d])
    if np.all(capped | constraints.equal[:d]):
        multipliers[far, :d] = np.where(capped, np.maximum(-slopes[far], 0), -slopes[far])
        multipliers[far, d : 2 * d] = np.maximum(slopes[far], 0) * capped
    return multipliers


def _gathered(marked: Array) -> Array:
    """Return each round's marked constraints, and then others, so that all rounds have as many. Most mark few."""
    return np.argsort(~marked, axis=1, kind="stable")[:, : np.count_nonzero(marked, axis=1).max()]


def _among(coupling: Array, free: Array, damping: Array | float) -> Array:
    """Return N H N' among the ``free`` constraints, and the identity among the others."""
    system = coupling * (free[:, :, None] & free[:, None, :])
    diagonal = np.einsum("nkk->nk", system)
    diagonal += np.where(free, damping + _ROUNDING * diagonal, 1.0)
    return system


def _step(
    surplus: Convex, constraints: Constraints, virtual: Array, slack: Array, multipliers: Array, damping: Array
) -> Array:
    """Return Newton's step, solved again with each multiplier that it would take below zero held at zero."""
    free = constraints.equal | (multipliers > 0) | (slack < 0)
    rows, step = np.arange(len(slack)), np.zeros(slack.shape)
    used = rows[:, None], _gathered(free)
    normals, free, slack = constraints.normals[used[1]], free[used], slack[used]
    coupling = surplus.hessian_times(virtual, normals) @ normals.mT
    least = np.where(constraints.equal, -np.inf, -multipliers)[used]
    moves = np.zeros(slack.shape)
    for _ in range(_MOST_GUESSES):
        pinned = np.where(free[rows], 0.0, least[rows])
        pull = slack[rows] + np.einsum("nij,nj->ni", coupling[rows], pinned)
        system = _among(coupling[rows], free[rows], damping[rows, None])
        moves[rows] = np.linalg.solve(system, np.where(free[rows], -pull, pinned)[:, :, None])[:, :, 0]
        below = free & (moves < least)
        free &= ~below
        if not len(rows := np.flatnonzero(below.any(axis=1))):
            break
    step[used] = np.maximum(moves, least)
    return step


class PushBack(NamedTuple):
    """When the gradient of S moves by v, binding constraints take ``pushes' coupling^-1 normals v`` off the choice."""

    rounds: Array
    """Those in which a constraint binds. The other parts have an entry for each."""
    normals: Array
    pushes: Array
    coupling: Array

    @classmethod
    def at(cls, surplus: Convex, constraints: Constraints, virtual: Array, binding: Array) -> Self:
        rounds = np.flatnonzero(binding.any(axis=1))
        used = _gathered(binding)[rounds]
        binding = binding[rounds[:, None], used]
        normals = constraints.normals[used] * binding[:, :, None]
        pushes = surplus.hessian_times(virtual[rounds], normals) if len(rounds) else normals
        return cls(rounds, normals, pushes, _among(pushes @ normals.mT, binding, 1e-12))

    def passed(self, moves: Array) -> Array:
        """Reduce the moves, which are by case, good and round, to what is left of them. This works in place."""
        held = moves[:, :, self.rounds].T
        # Solving for the fewer columns is the quicker.
        if len(moves) < moves.shape[1]:
            reactions = np.linalg.solve(self.coupling, self.normals @ held)
        else:
            reactions = np.linalg.solve(self.coupling, self.normals) @ held
        moves[:, :, self.rounds] = (held - self.pushes.mT @ reactions).T
        return moves

    def pulled(self, forces: Array) -> Array:
        """Apply the transpose of that map to each round's row."""
        reactions = np.linalg.solve(self.coupling, self.pushes @ forces[self.rounds, :, None])
        pulled = forces.copy()
        pulled[self.rounds] -= (self.normals.mT @ reactions)[:, :, 0]
        return pulled


class ConjugateForm(Convex):
    """f(x) = max over s of s.x - scale * S((s - origin) / unit). S must be strongly convex, so that f is finite."""

    surplus: Convex
    origin: Array
    unit: Array
    scale: float

    def choices(self, region: Polyhedron, slopes: Array) -> Array:
        """Return the minimisers of f(x) - slopes.x over the region."""
        d, size = len(self.unit), self.scale / self.unit
        constraints = Constraints.of(region, size)

        def solve(z: Array) -> Array:
            response = respond(self.surplus, constraints, z)
            choices = np.where(response.multipliers[:, :d] > 0, region.lower, response.choices * size)
            choices = np.where(response.multipliers[:, d : 2 * d] > 0, region.upper, choices)
            return np.clip(choices, region.lower, region.upper)

        return in_blocks(solve, constraints.normals.size, (slopes - self.origin) / self.unit)

    def _standard_slopes(self, x: Array) -> Array:
        def solve(wanted: Array) -> Array:
            exactly = Constraints(np.eye(d), wanted, equal=np.ones(d, bool))
            return respond(self.surplus, exactly, slopes=0 * wanted, start=0 * wanted).virtual

        d = len(self.unit)
        return in_blocks(solve, d**2, x * self.unit / self.scale)

    def convex_value(self, x: Array) -> Array:
        z = self._standard_slopes(x)
        return row_dots(self.origin + z * self.unit, x) - self.scale * self.surplus.convex_value(z)

    def convex_gradient(self, x: Array) -> Array:
        return self.origin + self._standard_slopes(x) * self.unit

    def convex_hessian(self, x: Array) -> Array:
        inverses = np.linalg.inv(self.surplus.convex_hessian(self._standard_slopes(x)))
        return inverses * np.outer(self.unit, self.unit) / self.scale
