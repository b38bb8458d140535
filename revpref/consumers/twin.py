"""The consumer that ``Utility`` returns: its utility under any covariates, and the others that are plausible."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from revpref.consumers.agent import Consumer
from revpref.consumers.layer_fits import LayerEstimate, Layout
from revpref.consumers.layers import Layers
from revpref.consumers.tastes import TasteMix
from revpref.core.conditions import Conditions
from revpref.core.covariates import Covariates
from revpref.core.domains import Domain
from revpref.core.functions.base import Function
from revpref.core.observations import Observations
from revpref.storage.codecs import Codec
from revpref.support.arrays import Array, numbers
from revpref.tables.sales import Source

EXACT = 1e-6
"""Below this error in the budget shares, the choices have no noise."""


@dataclass(frozen=True, eq=False)
class TasteEstimate:
    """Equally likely mixes of tastes. Each array has a first axis of draws, and then is as ``TasteMix`` takes it."""

    tastes: Array
    weights: Array
    subsistence: Array
    typical_prices: Array
    describes: bool = True
    """Whether they are single homothetic tastes, whose parameters describe the twin."""
    with_needs: "TasteEstimate | None" = None
    """If they are homothetic, tastes with subsistence that also fit. Only those say how the budget may matter."""

    shrunk: ClassVar[float] = 1.0

    @classmethod
    def stored(cls, describes: bool, with_needs: Any = None, **arrays: Any) -> "TasteEstimate":
        checked = {name: numbers(name, array) for name, array in arrays.items()}
        return cls(**checked, describes=describes, with_needs=with_needs)

    def plausible(self, values: Mapping[str, Array]) -> list[TasteMix]:
        draws = zip(self.tastes, self.weights, self.subsistence)
        return [TasteMix(*draw, self.typical_prices) for draw in draws]


class UtilityTwin(Consumer):
    """It chooses under the ``covariates`` that it was given, and otherwise under the usual ones."""

    observations: Observations

    def __init__(
        self,
        function: Function,
        budget: Any,
        domain: Domain | None,
        estimate: TasteEstimate | LayerEstimate,
        observations: Observations,
        covariates: Covariates | None = None,
        source: Source | None = None,
    ) -> None:
        super().__init__(function, budget, domain=domain)
        self.estimate, self.observations, self.covariates, self.source = estimate, observations, covariates, source

    def given(self, covariates: Any) -> "UtilityTwin":
        """Return the ordinary, exactly rational consumer that this twin is under one round's covariates.

        Parameters
        ----------
        covariates : mapping
            By name, one value, or one per good. A warning names any that are left out, and says what was assumed.

        Returns
        -------
        Consumer
            A twin that keeps these values.

        Examples
        --------
        >>> prices, child = np.random.default_rng(0).uniform(1, 2, (40, 2)), np.arange(40) % 2
        >>> choices = np.c_[2 + 3 * child, 8 - 3 * child] / prices
        >>> seen = rp.Observations(prices=prices, choices=choices, kind="consumer", covariates={"child": child})
        >>> rp.learners.Utility().learn(seen).given({"child": 1}).respond([1, 1]).round(1)
        array([5., 5.])
        """
        return under(self, conditions_of(self).one_round(covariates))


def with_interval(twin: Consumer, own: Array, drawn: Any, confidence: float) -> Array:
    """Return a figure, and the ends of an interval that holds it too, from its values under the plausible utilities."""
    if not isinstance(twin, UtilityTwin) or not len(drawn):
        return np.array([own, np.nan * own, np.nan * own])
    ends = np.quantile(drawn, [(1 - confidence) / 2, (1 + confidence) / 2], axis=0, method="weibull")
    lower, upper = own + (ends - own) / twin.estimate.shrunk
    return np.array([own, np.minimum(lower, own), np.maximum(upper, own)])


def income_effects_hidden(twin: Consumer) -> bool:
    """Say whether a twin may be homothetic only because noise hides anything more."""
    if not isinstance(twin, UtilityTwin) or not isinstance(twin.estimate, TasteEstimate):
        return False
    return not twin.estimate.subsistence.any() and twin.diagnostics["share_error"] >= EXACT


def needy_utilities(twin: Any) -> list[TasteMix]:
    """For such a twin, return the utilities with subsistence that also fit. Too few rounds leave none."""
    return twin.estimate.with_needs.plausible({}) if twin.estimate.with_needs else []


def conditions_of(twin: UtilityTwin) -> Conditions:
    if not isinstance(estimate := twin.estimate, LayerEstimate):
        return Conditions(twin.observations, (), Covariates(), None)
    return Conditions(twin.observations, estimate.terms, estimate.usual, twin.covariates, estimate.made)


def under(twin: UtilityTwin, values: Mapping[str, Array]) -> UtilityTwin:
    """Return a twin under one round of checked covariates."""
    situated = copy.copy(twin)
    if isinstance(twin.estimate, LayerEstimate) and values:
        situated.covariates = conditions_of(twin).completed(values)
        situated.function = twin.estimate.utility(situated.covariates)
    return situated


CODECS = (
    Codec("Layers", Layers, "log_weights powers knots sharpness typical_prices"),
    Codec("LayerLayout", Layout, "knots sharpness typical_prices terms", Layout.stored),
    Codec("LayerEstimate", LayerEstimate, "layout parameters root usual made", LayerEstimate.stored),
    Codec(
        "TasteEstimate",
        TasteEstimate,
        "tastes weights subsistence typical_prices describes",
        TasteEstimate.stored,
        optional="with_needs",
    ),
    Codec("UtilityTwin", UtilityTwin, "function budget domain estimate observations", optional="covariates source"),
)
