"""The likelihood of picks under a nested logit, with its slopes and its information, a block of rounds at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from revpref.core.observations import Observations, covariates_of, on_sale
from revpref.menus.menu import Nests, log_chances
from revpref.menus.specification import OUT_OF_REACH, Specification
from revpref.support.arrays import Array

_BLOCK = 200_000
"""The numbers in one table of a block, which then stays in the processor's cache."""
_MOST_KEPT = 20_000_000
"""The columns are made anew on each pass if they hold more numbers than this."""


class Moments(NamedTuple):
    """By round or by person, each a mean over tastes. The information is Fisher's."""

    log_likelihood: Array
    scores: Array
    information: Array


class Block(NamedTuple):
    """Some rounds. The ``columns`` of each are measured from those of its pick."""

    rows: slice
    columns: Array
    available: Array
    picked: Array

    def utilities(self, tastes: Array) -> Array:
        utilities = self.columns @ tastes[..., : self.columns.shape[2], :]
        utilities[~self.available] = OUT_OF_REACH
        return utilities

    def of_picks(self, by_option: Array) -> Array:
        return by_option[np.arange(len(self.picked)), self.picked]

    def log_chances(self, tastes: Array, nests: Nests | None) -> Array:
        """Return that of each round's pick, by round and taste."""
        return self.of_picks(log_chances(self.utilities(tastes), nests).overall)

    def moments(self, tastes: Array, nests: Nests | None) -> Moments:
        """Take ``tastes`` by coefficient and taste, or by round as well."""
        if nests is not None:
            return self._nested_moments(tastes, nests)
        utilities, count = self.utilities(tastes), tastes.shape[-1]
        top = utilities.max(axis=1, keepdims=True)
        chances = np.exp(utilities - top, out=utilities)
        totals = chances.sum(axis=1, keepdims=True)
        chances /= totals
        expected = chances.mT @ self.columns
        squares = (self.columns * chances.mean(axis=2, keepdims=True)).mT @ self.columns
        log_likelihood = -np.mean(top + np.log(totals), axis=(1, 2))
        return Moments(log_likelihood, -expected.mean(axis=1), squares - expected.mT @ expected / count)

    def summed(self, tastes: Array, nests: Nests | None) -> Moments:
        """For one taste, return each round's moments, but the information of all together, which is far quicker."""
        if nests is not None:
            moments = self._nested_moments(tastes, nests)
            return moments._replace(information=moments.information.sum(axis=0))
        # With the rounds last, sums over the few options run along whole rows.
        logs = log_chances(np.ascontiguousarray(self.utilities(tastes).T)).overall[0].T
        chances = np.exp(logs)
        expected = (chances[:, None] @ self.columns)[:, 0]
        roots = (self.columns * np.sqrt(chances)[:, :, None]).reshape(-1, expected.shape[1])
        return Moments(self.of_picks(logs), -expected, roots.T @ roots - expected.T @ expected)

    def _nested_moments(self, tastes: Array, nests: Nests) -> Moments:
        """A dissimilarity acts as the coefficient of minus the log chance within its nest."""
        overall, within, _ = log_chances(self.utilities(tastes), nests)
        columns = np.broadcast_to(self.columns[:, :, None], (*overall.shape, self.columns.shape[2]))
        columns = np.concatenate([columns, -within[..., None] * nests.members.T[:, None]], axis=3)
        chances = np.exp(overall)[..., None]
        scores = columns - np.sum(chances * columns, axis=1, keepdims=True)
        for members, dissimilarity in zip(nests.members, nests.dissimilarities):
            own = columns[:, members]
            expected = np.sum(np.exp(within[:, members, :, None]) * own, axis=1, keepdims=True)
            scores[:, members] += (own - expected) * (1 / dissimilarity[..., None] - 1)
        roots = (scores * np.sqrt(chances / overall.shape[2])).reshape(len(scores), -1, scores.shape[3])
        return Moments(self.of_picks(overall).mean(axis=1), self.of_picks(scores).mean(axis=1), roots.mT @ roots)


@dataclass(frozen=True)
class Likelihood:
    """Of the rounds ``seen``, in coefficients that the ``basis`` turns into those of the specification.

    ``tastes`` is how many of them a round is asked about at once.
    """

    specification: Specification
    seen: Observations
    basis: Array
    tastes: int = 1

    def blocks(self) -> Iterator[Block]:
        size = len(self.seen) * self.specification.options * self.specification.linear
        return iter(self._kept) if size <= _MOST_KEPT else self._made()

    @cached_property
    def _kept(self) -> list[Block]:
        return list(self._made())

    def _made(self) -> Iterator[Block]:
        seen, specification, available = self.seen, self.specification, on_sale(self.seen)
        count, options, linear = specification.count, specification.options, specification.linear
        widest = max(options, count) * max(count, self.tastes)
        step = max(1, _BLOCK // (options * count * self.tastes if specification.nest_names else widest))
        for start in range(0, len(seen), step):
            rows = slice(start, start + step)
            picked = picks_in(seen.choices[rows])
            columns = specification.columns(seen.prices[rows], covariates_of(seen).in_rounds(rows))
            columns -= columns[np.arange(len(picked)), picked, None]
            columns = (columns.reshape(-1, linear) @ self.basis[:linear, :linear]).reshape(columns.shape)
            offered = np.ones(columns.shape[:2], bool)
            offered[:, : available.shape[1]] = available[rows]
            yield Block(rows, columns, offered, picked)

    def total(self, coefficients: Array) -> tuple[Moments, Array]:
        """Return the moments of all rounds together, and the sum of the squares of their scores."""
        count = len(coefficients)
        log_likelihood, scores = np.zeros(()), np.zeros(count)
        information, squares = np.zeros((2, count, count))
        tastes = coefficients[:, None]
        for block in self.blocks():
            moments = block.summed(tastes, self.specification.nests(tastes))
            log_likelihood += moments.log_likelihood.sum()
            scores += moments.scores.sum(axis=0)
            information += moments.information
            squares += moments.scores.T @ moments.scores
        return Moments(log_likelihood, scores, information), squares


def picks_in(choices: Array) -> Array:
    """Return each round's option. Buying nothing comes after the goods."""
    return np.where(choices.any(axis=1), choices.argmax(axis=1), choices.shape[1])
