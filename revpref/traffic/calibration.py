"""From a planner's files and traffic counts to a calibrated twin."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, cast

import numpy as np
import pandas as pd

from revpref.answers.data import Data, lone_group
from revpref.answers.learning import Learning
from revpref.core.learners.base import working_twin
from revpref.core.learners.cautions import add_cautions
from revpref.core.observations import Observations, seen_cells
from revpref.support.arrays import Array, Seed
from revpref.support.errors import InputError, counted, warn
from revpref.support.files import PathLike
from revpref.support.options import Real, about, checked
from revpref.tables.table import Decimal
from revpref.traffic import gmns, network_files
from revpref.traffic.agent import Gap, RoutingAgent, Weight, traffic_of
from revpref.traffic.counts import read_counts, without_dead_counters
from revpref.traffic.elastic import Elasticity
from revpref.traffic.fit_cautions import worse_than_plan
from revpref.traffic.learner import Latency, LearnedElasticity, TripsSpread
from revpref.traffic.network import Flows, network_of
from revpref.traffic.network_files import routing_agent

GOOD_GEH = 5.0
_BUSIEST_HOUR = 10_000
"""About what five lanes of motorway carry."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Calibration:
    """A calibrated twin, and how well it fits counters that it did not see.

    The GEH statistic of a modelled hourly flow m and a count c is sqrt(2 (m - c)^2 / (m + c)). Modellers usually ask
    that it be below 5 for 85% of the counts.

    Attributes
    ----------
    twin : RoutingAgent
        Calibrated to all the counters.
    fit : DataFrame
        A row each for the plan and the twin, on the held-out and the fitted counters: the share of counts with
        ``geh_below_5``, their ``mean_geh``, the ``relative_error`` (absolute errors over counts, both summed) and the
        ``relative_rmse``. The twin in these rows saw the fitted counters only.
    counters : DataFrame
        Per counter: whether it was ``held_out``, its mean ``count``, the mean flow by the ``plan`` and by that
        ``twin``, and the twin's mean ``geh`` and ``relative_error``.
    reading : tuple of str
        How the counts were understood.
    trips : DataFrame
        Per ``origin`` and ``destination``: the twin's untolled ``trips``, and those in the ``plan``.

    Examples
    --------
    >>> plan = rp.RoutingAgent([("a", "b", {"latency": [1, 1]}), ("a", "b", {"latency": [2, 1]})], {("a", "b"): 3})
    >>> rp.analysis.calibrate(plan, pd.DataFrame({"link": ["a->b"], "count": [2]})).fit["model"].tolist()
    ['plan', 'twin']
    """

    twin: RoutingAgent
    fit: pd.DataFrame
    counters: pd.DataFrame = field(repr=False)
    reading: tuple[str, ...] = field(repr=False)
    trips: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)


@checked
def read_network(
    network: PathLike,
    trips: PathLike,
    *,
    nodes: PathLike | None = None,
    zones: Iterable[Any] = (),
    toll_weight: Weight = 0.0,
    distance_weight: Weight = 0.0,
    gap: Gap = 1e-10,
    encoding: str | None = None,
    length_unit: gmns.LengthUnit = None,
    speed_unit: gmns.SpeedUnit = None,
    capacity_per: gmns.CapacityPer = None,
    elasticity: Elasticity = 0.0,
) -> RoutingAgent:
    """Read a planner's model from files. All node names become text.

    Parameters
    ----------
    network : path
        Links in TNTP, GraphML, GMNS or a plain table.
    trips : path
        A TNTP file, a table of origin, destination and trips, or a matrix with a row per origin.
    nodes : path, optional
        Positions for the map, and for GMNS each zone's node. A ``node.csv`` beside GMNS links is the default.
    zones : iterable, optional
        More nodes that no path passes through.
    toll_weight, distance_weight : float
        What a unit of a TNTP file's toll column, and of its length column, adds to a link's cost.
    gap : float
        The relative gap that every equilibrium must reach.
    encoding : str, optional
        How the tables are encoded, if not in UTF-8.
    length_unit : {"m", "km", "mi", "ft"}, optional
    speed_unit : {"kph", "mph", "m/s"}, optional
        The units of GMNS links, in place of those in their ``config.csv``.
    capacity_per : {"lane", "link"}, optional
        What their ``capacity`` is for. By default it is a lane, or in a file from osm2gmns the link.
    elasticity : float
        How the trips fall with their cost, as in ``rp.RoutingAgent``.

    Returns
    -------
    RoutingAgent

    Examples
    --------
    >>> pd.DataFrame({"from": ["a"], "to": ["b"], "latency": [5]}).to_csv("links.csv", index=False)
    >>> pd.DataFrame({"origin": ["a"], "destination": ["b"], "trips": [3]}).to_csv("trips.csv", index=False)
    >>> rp.analysis.read_network("links.csv", "trips.csv").domain
    Flows(1 links, 1 origin-destination pairs)
    """
    for name, path in (("network", network), ("trips", trips)):
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"should be a file's path, not a {type(path).__name__}. Save a table with to_csv.", name)
    weights = {"toll_weight": toll_weight, "distance_weight": distance_weight}
    units = gmns.Units(length_unit, speed_unit, capacity_per)
    plan = network_and_reading(Path(network), Path(trips), nodes, zones, weights, units, gap, encoding)[0]
    plan.elasticity = elasticity
    return plan


def network_and_reading(
    network: Path,
    trips: Path,
    nodes: PathLike | None,
    zones: Iterable[Any],
    weights: dict[str, float],
    units: gmns.Units,
    gap: float,
    encoding: str | None,
) -> tuple[RoutingAgent, list[str]]:
    def beside(name: str) -> Path | None:
        return path if (path := network.with_name(name)).is_file() else None

    links = network_files.read_links(network, *filter(None, map(beside, gmns.BESIDE)), units=units, encoding=encoding)
    demand = network_files.read_demand(trips, encoding)
    nodes = nodes or (
        beside("node.csv") if isinstance(links, gmns.Links) and (links.ids or demand.between_zones) else None
    )
    places = network_files.read_nodes(Path(nodes), encoding) if nodes else network_files.Nodes()

    def make(edges: list[Any], amounts: Any, barred: tuple[str, ...]) -> RoutingAgent:
        return RoutingAgent(edges, amounts, zones=barred, gap=gap)

    plan = routing_agent(make, links, demand, places, zones=zones, **weights)
    domain = cast("Flows", plan.domain)
    centroids = {zone for zone in domain.zones if str(zone).startswith(network_files.CENTROID)}
    connectors = sum(not centroids.isdisjoint(link) for link in domain.links[len(links.rows) :])
    added = domain.dimension - len(links.rows) - connectors
    trips_by_pair = network_of(domain).roads.amounts
    back = f", of which {added:,} are the way back of a two-way link" if added else ""
    reading = [
        " ".join([f"Read {network}: {counted(domain.dimension, 'link')}{back}.", *links.notes]),
        f"Read {trips}: {trips_by_pair.sum():,.6g} trips between {counted(len(trips_by_pair), 'pair')} of "
        "different nodes.",
    ]
    if connectors:
        zones_joined = counted(len(centroids), "zone")
        reading.append(f"{connectors:,} of the links take no time, and join a centroid to the nodes of {zones_joined}.")
    if nodes:
        reading.append(f"Read {nodes}: the positions of {counted(len(places.positions), 'node')}.")
    return plan, reading


@checked
def calibrate(
    plan: RoutingAgent,
    counts: Data,
    *,
    holdout: Annotated[Real, about("The share of counters to score on.", ge=0, lt=1)] = 0.2,
    spread: float = 0.25,
    demand_spread: float = 0.0,
    noise: float | None = None,
    seed: Seed = 0,
    decimal: Decimal = None,
    encoding: str | None = None,
    sum_lines: bool = False,
    trips_spread: TripsSpread = None,
    elasticity: LearnedElasticity = None,
) -> Calibration:
    """Calibrate a planner's model to traffic counts, and score it on counters that it did not see.

    Parameters
    ----------
    plan : RoutingAgent
        The planner's model, such as ``read_network`` returns.
    counts : path, DataFrame, Observations or a dict of one
        A row per link and round, with the columns ``link`` (or ``from`` and ``to``), ``count`` and, where needed,
        ``toll`` and ``round``. A link with no row has no toll and no count.
    holdout : float
        The share of the counters, drawn at random, to score on. The twin is then calibrated again, to all of them.
    spread, demand_spread, noise : float
        As in ``rp.learners.Latency``: the relative errors of a capacity, of an origin's trips and of a count.
    seed : int
        Seeds the choice of counters to hold out.
    decimal, encoding : str, optional
        The file's decimal mark if it leaves that open, and its encoding if that is not UTF-8.
    sum_lines : bool
        Add up the lines of one link in one round, such as those of its lanes or its classes of vehicle.
    trips_spread : float, optional
        The relative error of each pair's trips, beside a growth in all of them. By default it is estimated. At 0 the
        trips are exact.
    elasticity : float or "learn", optional
        How the trips fall with their cost. By default it is the plan's. If that is 0, it is learned where tolled
        counts clearly show that trips fall.

    Returns
    -------
    Calibration

    Examples
    --------
    >>> plan = rp.RoutingAgent([("a", "b", {"latency": [1, 1]}), ("a", "b", {"latency": [2, 1]})], {("a", "b"): 3})
    >>> counts = pd.DataFrame({"round": [1, 2, 3], "link": "a->b", "count": [1.79, 1.8, 1.81]})
    >>> rp.analysis.calibrate(plan, counts).twin.respond([0, 0]).round(1)
    array([1.8, 1.2])
    """
    learner = Latency(
        prior=plan,
        spread=spread,
        demand_spread=demand_spread,
        noise=noise,
        trips_spread=trips_spread,
        elasticity=elasticity,
    )
    if plan is None:
        raise InputError("give the planner's model, such as rp.analysis.read_network returns", "plan")
    assert isinstance(plan.domain, Flows)
    if isinstance(counts, Observations | Mapping):
        seen, reading = lone_group(counts, "counts"), ""
    else:
        seen, reading = read_counts(counts, plan.domain, decimal, encoding, sum_lines)
    seen = without_dead_counters(seen, plan)
    cells = seen_cells(seen)
    links = np.flatnonzero(cells.any(axis=0))
    out = np.zeros(cells.shape[1], bool)
    held_out = min(int(np.ceil(holdout * len(links))), len(links) - 1)
    out[np.random.default_rng(seed).permutation(links)[:held_out]] = True
    twin = learner.learn(seen)
    tested = working_twin(learner, replace(seen, counted=cells & ~out)) if out.any() else twin
    assert isinstance(twin, RoutingAgent)
    tolls, rows = np.unique(seen.prices, axis=0, return_inverse=True)
    names, frame = list(seen.goods or ()), pd.DataFrame(tolls, columns=seen.goods)
    planned = pd.DataFrame(plan.respond(frame), columns=traffic_of(plan).goods)[names].to_numpy()
    modelled = {"plan": planned[rows.ravel()], "twin": tested.respond(tolls)[rows.ravel()]}
    parts = {"held out": cells & out, "fitted": cells & ~out}
    fit = [
        {"counters": part, "model": model, "links": int(mask.any(axis=0).sum())} | _fit(flows[mask], seen.choices[mask])
        for part, mask in parts.items()
        for model, flows in modelled.items()
        if mask.any()
    ]

    def means(values: Array) -> Array:
        return np.mean(values[:, links], axis=0, where=cells[:, links])

    counters = pd.DataFrame({"link": np.array(names)[links], "held_out": out[links], "count": means(seen.choices)})
    counters = counters.assign(**{model: means(flows) for model, flows in modelled.items()})
    counters["geh"] = means(geh(modelled["twin"], seen.choices))
    counters["relative_error"] = means(abs(modelled["twin"] - seen.choices)) / counters["count"].replace(0, np.nan)
    sentences = [reading] if reading else []
    if counters["count"].max() > _BUSIEST_HOUR:
        sentences.append(
            "The counts look like those of more than an hour. GEH is for hourly flows, so judge by the errors."
        )
    misses = {model: means(abs(flows - seen.choices))[out[links]] for model, flows in modelled.items()}
    if caution := worse_than_plan(misses["twin"], misses["plan"]):
        add_cautions(twin, caution)
        warn(caution)
    trips = _adjusted_trips(cast("Flows", seen.domain), cast("Flows", twin.domain))
    return Calibration(twin=twin, fit=pd.DataFrame(fit), counters=counters, reading=tuple(sentences), trips=trips)


def _adjusted_trips(planned: Flows, adjusted: Flows) -> pd.DataFrame:
    origins, destinations = network_of(planned).pair_names
    amounts = {"trips": network_of(adjusted).roads.amounts, "plan": network_of(planned).roads.amounts}
    return pd.DataFrame({"origin": origins, "destination": destinations} | amounts)


def geh(modelled: Array, counts: Array) -> Array:
    return np.abs(modelled - counts) * np.sqrt(2 / np.maximum(modelled + counts, 1e-12))


def _fit(modelled: Array, counts: Array) -> dict[str, float]:
    statistics = geh(modelled, counts)
    errors = modelled - counts
    mean = counts.mean() or np.nan
    return {
        "geh_below_5": float(np.mean(statistics < GOOD_GEH)),
        "mean_geh": float(statistics.mean()),
        "relative_error": float(np.abs(errors).mean() / mean),
        "relative_rmse": float(np.sqrt(np.mean(errors**2)) / mean),
    }


class CountLearning(Learning):
    usual_learner = Latency
