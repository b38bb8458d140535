"""Format 1, spelt out: one codec per stored thing. Decoding builds only these classes, and runs no other code."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from revpref import functions
from revpref.consumers.agent import Consumer
from revpref.consumers.tastes import TasteMix
from revpref.core.agents.base import Agent, configure
from revpref.core.agents.derived import Drifting
from revpref.core.agents.mixtures import Market, Population
from revpref.core.agents.quasilinear import BUYER, Buyer, ContractAgent
from revpref.core.covariates import Covariates, Term
from revpref.core.domains import Box, Hull, Polytope, Simplex
from revpref.core.functions.learned import ComplementIndex, Conjugate, PriceIndex, Ridges, Splines
from revpref.core.functions.piecewise import Tangents
from revpref.core.observations import Observations
from revpref.retail.system import DemandSystem, LogitSurplus
from revpref.retail.twin import DemandTwin, Estimate
from revpref.support.errors import InputError
from revpref.tables.sales import Source
from revpref.traffic.agent import ROUTING, RoutingAgent
from revpref.traffic.latencies import Beckmann
from revpref.traffic.network import Flows
from revpref.traffic.posterior import Evidence
from revpref.traffic.twin import LatencyTwin


@dataclass(frozen=True)
class Codec:
    """How one class is stored. Its name and keys belong to the format, whatever becomes of the class."""

    name: str
    stores: type
    keys: str
    """Attributes that are written, and passed back by keyword."""
    build: Callable[..., Any] | None = None
    """What takes them, if not the class itself."""
    optional: str = ""
    """Keys that are left out while they are None, and that earlier files lack."""


def _tuples(item: Any) -> Any:
    """JSON has no tuples, and node names may be tuples."""
    return tuple(map(_tuples, item)) if isinstance(item, list) else item


def _flows(links: Any, demand: Any, **options: Any) -> Flows:
    return Flows(_tuples(links), _tuples(demand), **{key: _tuples(value) for key, value in options.items()})


def _contract_agent(function: Any, domain: Any, outcomes: Any = None) -> ContractAgent:
    return ContractAgent(function, domain, outcomes=outcomes)


def _consumer(function: Any, budget: Any, domain: Any, observations: Any = None) -> Consumer:
    consumer = Consumer(function, budget, domain=domain)
    consumer.observations = observations
    return consumer


CODECS = (
    Codec("Quadratic", functions.Quadratic, "matrix linear shape"),
    Codec("Log", functions.Log, "weights"),
    Codec("Power", functions.Power, "weights exponent"),
    Codec("CES", functions.CES, "weights rho degree scale"),
    Codec("CobbDouglas", functions.CobbDouglas, "exponents scale"),
    Codec("Leontief", functions.Leontief, "requirements degree scale"),
    Codec("StoneGeary", functions.StoneGeary, "exponents subsistence scale"),
    Codec("DisappointmentAversion", functions.DisappointmentAversion, "probabilities risk_aversion disappointment"),
    Codec("TasteMix", TasteMix, "tastes weights subsistence typical_prices"),
    Codec("PiecewiseLinear", functions.PiecewiseLinear, "slopes intercepts curvature shape"),
    Codec("LogSumExp", functions.LogSumExp, "slopes intercepts curvature shape"),
    Codec("Tangents", Tangents, "points gradients heights curvature shape", optional="labels"),
    Codec("Ridges", Ridges, "origin unit linear root ridges amplitudes planes height shape"),
    Codec("PriceIndex", PriceIndex, "unit logarithmic offsets rates power size"),
    Codec("ComplementIndex", ComplementIndex, "unit weights rates power size"),
    Codec("Conjugate", Conjugate, "origin unit scale terms shape"),
    Codec("Splines", Splines, "knots slopes shape"),
    Codec("Beckmann", Beckmann, "coefficients powers capacities"),
    Codec("LogitSurplus", LogitSurplus, "size appeal sensitivity loyalty decay", optional="baskets"),
    Codec("Box", Box, "lower upper"),
    Codec("Simplex", Simplex, "dimension"),
    Codec("Polytope", Polytope, "matrix limits lower upper"),
    Codec("Hull", Hull, "points"),
    Codec(
        "Observations", Observations, "prices choices kind domain values goods", optional="available counted covariates"
    ),
    Codec("Flows", Flows, "links demand zones", _flows, optional="closed positions"),
    Codec("Buyer", Buyer, "function domain", BUYER.twin),
    Codec("Consumer", Consumer, "function budget domain", _consumer, optional="observations"),
    Codec("ContractAgent", ContractAgent, "function domain", _contract_agent, optional="outcomes"),
    Codec("DemandTwin", DemandTwin, "surplus observations", optional="estimate mean covariates source"),
    Codec("Covariates", Covariates, "names tables", Covariates.of),
    Codec("Term", Term, "name form at centre scale span"),
    Codec("DemandSystem", DemandSystem, "price quantity diverts baskets"),
    Codec(
        "Estimate",
        Estimate,
        "system terms bought parameters lift root overshoot usual made scatter cushion identified misfit",
    ),
    Codec("Source", Source, "group by good round prices cost costs rounds"),
    Codec("RoutingAgent", RoutingAgent, "function domain behaviour gap", ROUTING.twin, optional="counted"),
    Codec("LatencyTwin", LatencyTwin, "function domain behaviour gap evidence"),
    Codec("Evidence", Evidence, "tolls precisions rounds noise spreads demand_spread pooled"),
    Codec("Market", Market, "buyers"),
    Codec("Population", Population, "agents weights"),
    Codec("Drifting", Drifting, "of rate shift at", lambda of, **change: Drifting(of, **change)),
)
_BY_NAME = {codec.name: codec for codec in CODECS}
_BY_CLASS = {codec.stores: codec for codec in CODECS}
_INFINITIES = {np.inf: "inf", -np.inf: "-inf"}


def encoded(thing: Any) -> Any:
    if isinstance(thing, np.ndarray):
        return thing.tolist() if np.isfinite(thing).all() else encoded(thing.tolist())
    if isinstance(thing, list | tuple):
        return [encoded(item) for item in thing]
    if isinstance(thing, float):
        return None if np.isnan(thing) else _INFINITIES.get(thing, thing)
    if thing is None or isinstance(thing, str | int | np.integer):
        return thing.item() if isinstance(thing, np.generic) else thing
    if (codec := _BY_CLASS.get(type(thing))) is None:
        raise InputError(
            f"{type(thing).__name__} cannot be saved: it is defined by code. "
            "Built-in agents, twins and fitted functions can."
        )
    keys = [*codec.keys.split(), *(key for key in codec.optional.split() if getattr(thing, key) is not None)]
    stored = {"class": codec.name} | {key: encoded(getattr(thing, key)) for key in keys}
    if isinstance(thing, Agent):
        diagnostics = {key: encoded(value) for key, value in thing.diagnostics.items() if value == value}
        stored["agent"] = {"goods": encoded(thing.goods), "noise": thing.noise, "diagnostics": diagnostics}
    return stored


def decoded(stored: Any) -> Any:
    if isinstance(stored, list) and stored and isinstance(stored[0], dict):
        return [decoded(item) for item in stored]
    if not isinstance(stored, dict):
        return stored
    codec = _BY_NAME[stored["class"]]
    keys = [*codec.keys.split(), *(key for key in codec.optional.split() if key in stored)]
    if unknown := stored.keys() - {"class", "agent", *keys}:
        raise ValueError(f"{codec.name} has no {min(unknown)}")
    thing = (codec.build or codec.stores)(**{key: decoded(stored[key]) for key in keys})
    if isinstance(thing, Agent):
        common = stored["agent"]
        configure(thing, goods=common["goods"], noise=common["noise"])
        thing.diagnostics = {key: float(value) for key, value in common["diagnostics"].items()}
    return thing
