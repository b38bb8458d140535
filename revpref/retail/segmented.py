"""The twin of a category that is too large to fit whole: one ``Demand`` twin for each of its segments."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from revpref.answers.twins import ask_parts
from revpref.core.agents.base import Agent, Model, goods_of, model_of
from revpref.core.agents.quasilinear import Buyer
from revpref.core.domains import Box
from revpref.core.observations import Observations
from revpref.retail.twin import DemandTwin
from revpref.storage.codecs import Codec
from revpref.support.arrays import Array
from revpref.tables.sales import Source


class SegmentedTwin(Buyer):
    """A buyer whose value is a sum over segments, so that no price moves the sales of another segment."""

    def __init__(
        self,
        names: Sequence[str],
        twins: Sequence[DemandTwin],
        observations: Observations,
        source: Source | None = None,
    ) -> None:
        self.names, self.twins, self.observations, self.source = list(names), list(twins), observations, source
        self.goods = observations.goods or ()
        self.domain = Box(np.zeros(len(self.goods)), np.inf)
        places = {good: place for place, good in enumerate(self.goods)}
        self.places = [np.array([places[good] for good in goods_of(twin)]) for twin in twins]

    def given(self, covariates: Any) -> "SegmentedTwin":
        """Return this twin under one round's covariates, as ``DemandTwin.given`` does."""
        situated = copy.copy(self)
        situated.twins = list(ask_parts(DemandTwin.given, self, {"covariates": covariates}).values())
        return situated

    @property
    def mean(self) -> bool | None:
        return self.twins[0].mean

    def __repr__(self) -> str:
        return f"SegmentedTwin({self.domain.dimension} goods in {len(self.twins)} segments)"

    def _as_model(self) -> Model:
        return _Segments(self, self._kind)


class _Segments(Model):
    agent: SegmentedTwin
    has_function = True

    @property
    def parts(self) -> dict[str, tuple[Array, Agent]]:
        agent, source = self.agent, self.agent.source
        parts: dict[str, tuple[Array, Agent]] = {}
        for name, own, twin in zip(agent.names, agent.places, map(copy.copy, agent.twins)):
            if source:
                costs = None if source.costs is None else np.array(source.costs, float)[own]
                twin.source = replace(source, costs=costs)
            parts[name] = own, twin
        return parts

    @property
    def remembers_prices(self) -> bool:
        return any(model_of(twin).remembers_prices for twin in self.agent.twins)

    def _side_by_side(self, rows: Array, compute: Callable[[DemandTwin, Array], Array]) -> Array:
        whole = np.zeros(rows.shape)
        for own, twin in zip(self.agent.places, self.agent.twins):
            whole[:, own] = compute(twin, rows[:, own])
        return whole

    def solve(self, prices: Array) -> Array:
        return self._side_by_side(prices, DemandTwin.respond)

    def gradient(self, x: Array) -> Array:
        return self._side_by_side(x, DemandTwin.gradient)

    def given_level(self, x: Array) -> Array:
        return np.sum([twin.value(x[:, own]) for own, twin in zip(self.agent.places, self.agent.twins)], axis=0)

    def subgradients(self, choice: Array) -> Array | None:
        return None


CODECS = (Codec("SegmentedTwin", SegmentedTwin, "names twins observations", optional="source"),)
