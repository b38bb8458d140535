"""The buyer that ``Logit`` returns: a menu under any covariates, and the tastes that the data leave plausible."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from revpref.answers.ranges import Span
from revpref.core.agents.base import Model
from revpref.core.conditions import Conditions
from revpref.core.covariates import Covariates
from revpref.core.domains import one_unit
from revpref.core.observations import Observations
from revpref.menus.agents import MenuBuyer, Picks
from revpref.menus.menu import Menu
from revpref.menus.specification import PRICE, Specification
from revpref.menus.tastes import Beliefs
from revpref.storage.codecs import Codec
from revpref.support.arrays import Array
from revpref.tables.sales import Source

_TASTES = 512
"""How many stand for a person's posterior, or for a population."""
_POPULATIONS = 128
_NO_SPREAD = 1e-100
"""A coefficient that all share keeps a trace of spread, so that its covariance has a root."""


@dataclass(frozen=True, eq=False)
class LogitEstimate:
    """The ``beliefs`` are about the one taste that all are taken to share, a population's mean, or a person's own."""

    about: Literal["everyone", "population", "person"]
    specification: Specification
    beliefs: Beliefs
    usual: Covariates
    span: Span
    """Of all the rounds that it rests on, which for a person are also the others'."""
    variety: Array | None = None
    """For a population, a triangular root of the covariance of its people's tastes."""
    classical: Array | None = None
    """The standard errors that hold if the plain model is true."""

    @classmethod
    def stored(cls, variety: Any = None, classical: Any = None, **others: Any) -> "LogitEstimate":
        variety, classical = (None if table is None else np.array(table, float) for table in (variety, classical))
        return cls(**others, variety=variety, classical=classical)

    def tastes(self) -> Array:
        """Return those that the twin's chances are a mean over, by coefficient and taste."""
        return self.beliefs.draws(_TASTES) if self.about == "person" else self._around(self.beliefs.centre)

    def plausible(self, count: int) -> Array:
        """Return about ``count`` equally likely truths, each with its ``tastes``, or fewer if those are many."""
        if self.variety is None:
            return self.beliefs.draws(count).T[:, :, None]
        return np.array([self._around(centre) for centre in self.beliefs.draws(min(count, _POPULATIONS)).T])

    def _around(self, centre: Array) -> Array:
        if self.variety is None:
            return centre[:, None]
        return Beliefs.normal(centre, self.variety, self.beliefs.flattest).draws(_TASTES)


class LogitTwin(MenuBuyer):
    """Its mean choice is each good's chance, under the ``covariates`` that it was given and otherwise the usual ones.

    Attributes
    ----------
    coefficients : DataFrame
        By name, each one's ``estimate`` and ``standard_error``. The plain logit adds White's ``robust_error``, and a
        population adds the standard deviation between people, as ``spread``.
    population : Buyer or None
        After ``pool``, the twin of a person of whom nothing is known, and so of the whole market.
    """

    def __init__(
        self,
        estimate: LogitEstimate,
        observations: Observations,
        population: "LogitTwin | None" = None,
        covariates: Covariates | None = None,
        source: Source | None = None,
    ) -> None:
        self.estimate, self.observations, self.population = estimate, observations, population
        self.covariates, self.source = covariates, source
        self.goods = tuple(estimate.specification.goods)

    @cached_property
    def domain(self) -> Any:  # type: ignore[override]
        return one_unit(len(self.estimate.specification.goods), self.estimate.specification.outside)

    @cached_property
    def function(self) -> Menu:  # type: ignore[override]
        """It is made on first use, since a large panel has a twin for every person."""
        specification, tastes = self.estimate.specification, self.estimate.tastes()
        goods, scales = len(specification.goods), -1 / tastes[PRICE]
        columns = specification.columns(np.zeros((1, goods)), conditions_of(self).completed({}))[0]
        values = columns @ tastes[: specification.linear] * scales
        return Menu(np.eye(specification.options, goods), values.T, scales, "concave", specification.nests(tastes))

    @property
    def coefficients(self) -> pd.DataFrame:
        estimate = self.estimate
        columns = {"estimate": estimate.beliefs.centre, "standard_error": estimate.beliefs.deviations}
        if estimate.classical is not None:
            columns |= {"standard_error": estimate.classical, "robust_error": estimate.beliefs.deviations}
        if estimate.variety is not None:
            spreads = np.linalg.norm(estimate.variety, axis=1)
            columns["spread"] = np.where(spreads > _NO_SPREAD, spreads, 0.0)
        return pd.DataFrame(columns, pd.Index(estimate.specification.names, name="coefficient"))

    def given(self, covariates: Any) -> "LogitTwin":
        """Return the ordinary, exactly rational buyer that this twin is under one round's covariates.

        Parameters
        ----------
        covariates : mapping
            By name, one value for all goods, or one per good. A warning names any that are left out, and says what
            was assumed for them.

        Returns
        -------
        Buyer
            A twin that keeps these values.

        Examples
        --------
        >>> rng = np.random.default_rng(0)
        >>> prices, shown = rng.uniform(1, 3, (4000, 2)), rng.integers(2, size=(4000, 2))
        >>> picks = np.eye(2)[np.argmax(shown - prices + rng.gumbel(size=(4000, 2)), axis=1)]
        >>> seen = rp.Observations(prices=prices, choices=picks, kind="buyer", covariates={"shown": shown})
        >>> rp.learners.Logit().learn(seen).given({"shown": [1, 0]}).respond([3, 2]).round(1)
        array([0.5, 0.5])
        """
        return under(self, conditions_of(self).one_round(covariates))

    def __repr__(self) -> str:
        estimate = self.estimate
        return f"LogitTwin({estimate.about}, {estimate.specification.options} options)"

    def _as_model(self) -> Model:
        return _LearnedPicks(self, self._kind)


class _LearnedPicks(Picks):
    outlook = "logit"


def conditions_of(twin: LogitTwin) -> Conditions:
    return Conditions(twin.observations, twin.estimate.specification.terms, twin.estimate.usual, twin.covariates)


def under(twin: LogitTwin, values: Mapping[str, Array]) -> LogitTwin:
    """Return a twin under one round of checked covariates."""
    situated = copy.copy(twin)
    situated.covariates = conditions_of(twin).completed(values)
    vars(situated).pop("function", None)
    return situated


def _span(goods: Any, least: Any, most: Any, usual: Any, always_on_sale: Any, bought: Any) -> Span:
    least, most, usual = np.array([least, most, usual], float)
    return Span(tuple(goods), least, most, usual, np.array(always_on_sale, bool), np.array(bought, bool))


CODECS = (
    Codec("Specification", Specification, "goods outside terms products segments", Specification.stored),
    Codec("Beliefs", Beliefs, "means roots weights flattest", Beliefs.stored),
    Codec("Span", Span, "goods least most usual always_on_sale bought", _span),
    Codec(
        "LogitEstimate",
        LogitEstimate,
        "about specification beliefs usual span",
        LogitEstimate.stored,
        optional="variety classical",
    ),
    Codec("LogitTwin", LogitTwin, "estimate observations", optional="population covariates source"),
)
