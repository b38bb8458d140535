"""Questions to a routing twin: the flows at new tolls, the best tolls, and where to count next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, NamedTuple, cast

import numpy as np
import pandas as pd

from revpref.answers.outlook import Confidence
from revpref.answers.twins import twins_in
from revpref.core.agents.base import repeat_cautions
from revpref.core.prices import price_box
from revpref.support.arrays import Array, Seed
from revpref.support.errors import InputError, warn
from revpref.support.labels import per_good
from revpref.support.options import Whole, about, checked
from revpref.tables.table import Decimal
from revpref.traffic.agent import RoutingAgent, traffic_of
from revpref.traffic.counts import read_tolls
from revpref.traffic.elastic import surplus_changes
from revpref.traffic.equilibrium import Solved
from revpref.traffic.links import link_mask
from revpref.traffic.maps import RoadMap, draw_maps
from revpref.traffic.network import Flows, Network, network_of
from revpref.traffic.paths import pair_trips
from revpref.traffic.twin import LatencyTwin, propose
from revpref.traffic.variants import Outcome, count_units

Draws = Annotated[Whole, about("How many plausible models the intervals come from.", ge=20, le=10_000)]
_IDENTIFIED = 0.5
_UNITS = {"travel_time": "trips x time", "saving": "share of the untolled travel time", "revenue": "trips x toll"}
_ELASTIC_UNITS = {"stay_home": "trips", "surplus": "trips x toll", "welfare": "trips x toll"}


@dataclass(frozen=True, eq=False, kw_only=True)
class Forecast:
    """The traffic at one set of tolls. Only a twin from ``Latency`` has intervals; another agent's are NaN.

    Attributes
    ----------
    links : DataFrame
        Per ``link``: its ``toll``, its ``flow`` with ``lower`` and ``upper`` bounds, the ``change`` from no tolls and
        the travel ``time``. ``counted`` marks the counters. ``identified`` is true where the data have at least halved
        the uncertainty about the link's time; the other links are left open, and rest mainly on the prior.
    totals : DataFrame
        The ``estimate``, ``lower`` and ``upper`` bound of ``travel_time``, of its ``saving`` as a share of that
        without tolls, and of toll ``revenue``. With elastic trips it also has those who ``stay_home``, and the changes
        in travellers' ``surplus`` and in ``welfare``, which is surplus plus revenue. ``attrs["units"]`` has the units.
    note : str
        Why no tolls were chosen, or how a file of tolls was read.
    domain : Flows
        The network.
    trips : DataFrame or None
        With elastic trips, per ``origin`` and ``destination``: the ``trips`` made, those who ``stay_home`` with
        ``lower`` and ``upper`` bounds, a trip's ``untolled_cost`` and its ``cost``, and the change in ``surplus``.
    cautions : tuple of str
        The twin's.

    Examples
    --------
    >>> city = rp.RoutingAgent([("a", "b", {"latency": [1, 1]}), ("a", "b", {"latency": [2, 1]})], {("a", "b"): 3})
    >>> float(rp.analysis.flows(city).totals.loc["travel_time", "estimate"].round(6))
    9.0
    """

    links: pd.DataFrame = field(repr=False)
    totals: pd.DataFrame
    note: str = ""
    domain: Flows = field(repr=False)
    trips: pd.DataFrame | None = field(default=None, repr=False)
    cautions: tuple[str, ...] = ()

    def plot(self) -> Any:
        """Map the flows and counters and, if there are tolls, those and the change that they make.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> city = rp.RoutingAgent([("a", "b", {"latency": 1})], {("a", "b"): 3})
        >>> rp.analysis.flows(city).plot().savefig("map.png")
        """
        flows, tolls, changes, counted = (self.links[name].to_numpy() for name in ("flow", "toll", "change", "counted"))
        roads = RoadMap(
            links=self.domain.links,
            positions=network_of(self.domain).places,
            flows=flows,
            tolls=tolls,
            changes=changes,
            counted=counted,
        )
        return draw_maps([roads])


@checked
def flows(
    twin: Any,
    tolls: Any = 0.0,
    *,
    confidence: Confidence = 0.9,
    draws: Draws = 100,
    seed: Seed = 0,
    decimal: Decimal = None,
    encoding: str | None = None,
) -> Forecast:
    """Forecast the flows and the total travel time at some tolls, with intervals.

    Parameters
    ----------
    twin : RoutingAgent or path
        A twin from ``calibrate`` or ``Latency``, or any routing agent.
    tolls : float, array_like, mapping, DataFrame or path
        A toll per link, or one for all; ``{link: toll}``; or a table of ``link`` (or ``from`` and ``to``) and ``toll``.
        Links that are not named have none.
    confidence : float
        The probability that each interval should hold.
    draws, seed : int
        The intervals come from the equilibria of this many plausible models, drawn with this seed.
    decimal, encoding : str, optional
        A file's decimal mark if it leaves that open, and its encoding if that is not UTF-8.

    Returns
    -------
    Forecast

    Examples
    --------
    >>> city = rp.RoutingAgent([("a", "b", {"latency": [1, 1]}), ("a", "b", {"latency": [2, 1]})], {("a", "b"): 3})
    >>> rp.analysis.flows(city, {"a->b": 1}).links["change"].round(6).tolist()
    [-0.5, 0.5]
    """
    repeat_cautions(twin := routing_twin(twin))
    domain, note = cast(Flows, twin.domain), ""
    if isinstance(tolls, Mapping) or (isinstance(tolls, pd.Series) and not pd.api.types.is_integer_dtype(tolls.index)):
        names = ["->".join(map(str, link)) if isinstance(link, tuple) else link for link, _ in tolls.items()]
        table = pd.DataFrame({"link": names, "toll": [toll for _, toll in tolls.items()]})
        tolls = read_tolls(table, domain, None, None)[0]
    elif isinstance(tolls, pd.DataFrame | str) or hasattr(tolls, "__fspath__"):
        tolls, note = read_tolls(tolls, domain, decimal, encoding)
    tolls = per_good("tolls", tolls, traffic_of(twin).goods)
    return replace(_forecast(twin, tolls, confidence, draws, np.random.default_rng(seed)), note=note)


@checked
def tolls(
    twin: Any,
    *,
    high: Any,
    low: Any = 0.0,
    only: Sequence[str | Sequence[str]] | None = None,
    confidence: Confidence = 0.9,
    draws: Draws = 100,
    seed: Seed = 0,
) -> Forecast:
    """Find the tolls that minimise total travel time. Choose none, and warn, if the data cannot show a gain.

    With elastic trips they maximise welfare instead: travellers' surplus plus revenue.

    Parameters
    ----------
    twin : RoutingAgent or path
        A twin from ``calibrate`` or ``Latency``, or any routing agent, which is then taken as certain.
    high, low : float or array_like
        The limits of the tolls: one number, or one per entry of ``only``.
    only : list, optional
        The links to toll, by name. Those in an inner list share one toll, as a cordon's do.
    confidence : float
        Tolls are chosen only if an interval of this probability puts their gain above 0.
    draws, seed : int
        The intervals come from the equilibria of this many plausible models, drawn with this seed.

    Returns
    -------
    Forecast
        The traffic at the chosen tolls. Unless they reach the system optimum, they are the best local ones found.

    Examples
    --------
    >>> city = rp.RoutingAgent([("a", "b", {"latency": [1, 1]}), ("a", "b", {"latency": [2, 1]})], {("a", "b"): 3})
    >>> rp.analysis.tolls(city, high=3, only=["a->b"]).links["toll"].round(3).tolist()
    [0.5, 0.0]
    """
    repeat_cautions(twin := routing_twin(twin))
    box = price_box(low, high, [only] if isinstance(only, str) else only, traffic_of(twin).goods)
    note = ""
    if isinstance(twin, LatencyTwin):
        judges = twin.posterior.draws(draws, rng := np.random.default_rng(seed))
        proposal = propose(twin, box, None, judges, confidence, rng)
        chosen = proposal.tolls if proposal.is_shown else proposal.fallback
        if not proposal.is_shown:
            warn(note := f"The choice is {proposal.fallback_name}: {proposal.doubt}.")
    else:
        chosen = traffic_of(twin).best_prices(box, None).prices
    return replace(_forecast(twin, chosen, confidence, draws, np.random.default_rng(seed)), note=note)


@checked
def counters(
    twin: Any,
    *,
    count: Annotated[Whole, about("How many counters to place.", ge=1)] = 5,
    draws: Draws = 200,
    seed: Seed = 0,
) -> pd.DataFrame:
    """Suggest where the next counters would most reduce the uncertainty about all the flows.

    Each is chosen given those before it, and is assumed to be read in as many rounds as the twin has seen.

    Parameters
    ----------
    twin : RoutingAgent or path
        A twin from ``calibrate`` or ``Latency``.
    count : int
        The most counters to place.
    draws, seed : int
        The uncertainty is that among this many plausible models, drawn with this seed.

    Returns
    -------
    DataFrame
        Best first: the ``link``, its mean ``flow``, that flow's standard ``deviation``, and the share of the variance
        of all flows that is ``removed`` by this counter and those before it.

    Examples
    --------
    >>> links = [(a, b, {"latency": [1, 1]}) for a, b in ("ab", "ab", "bc", "bc")]
    >>> plan = rp.RoutingAgent(links, {("a", "c"): 4}, counted=["a->b"])
    >>> twin = rp.learners.Latency(prior=plan, noise=0.01, trips_spread=0).learn(plan.observe([[0, 0, 0, 0]]))
    >>> rp.analysis.counters(twin, count=1)["link"][0][:4]
    'b->c'
    """
    if not isinstance(twin := routing_twin(twin), LatencyTwin):
        raise InputError("only a twin from Latency or calibrate knows what its counts leave open", "twin")
    repeat_cautions(twin)
    evidence, uncounted = twin.evidence, ~twin.evidence.counted
    usual, strays = twin.posterior.strays(draws if uncounted.any() else 2, np.random.default_rng(seed))
    errors = evidence.noise * count_units(usual, usual.mean()) / np.sqrt(evidence.rounds)
    deviations, total, rows = np.linalg.norm(strays, axis=0), np.sum(strays**2), []
    for _ in range(min(count, int(uncounted.sum()))):
        # The flows' covariance is strays' strays. Counting a link takes one rank from it, as in a Kalman filter.
        variances = np.sum(strays**2, axis=0) + errors**2
        gains = np.sum(strays * (strays @ strays.T @ strays), axis=0) / variances * uncounted
        if gains.max() <= 1e-6 * total:
            break
        link = int(np.argmax(gains))
        own, uncounted[link] = strays[:, link], False
        strays = strays - np.outer(own, own @ strays) / (variances[link] + errors[link] * np.sqrt(variances[link]))
        rows.append((traffic_of(twin).goods[link], usual[link], deviations[link], 1 - np.sum(strays**2) / total))
    return pd.DataFrame(rows, columns=["link", "flow", "deviation", "removed"])


def routing_twin(given: Any) -> RoutingAgent:
    """Take a twin from its file or folder, or from twins by group if there is only one."""
    twin = twins_in(given)
    if isinstance(twin, Mapping) and len(twin) == 1:
        (twin,) = twin.values()
    if not isinstance(twin, RoutingAgent) or not isinstance(getattr(twin, "domain", None), Flows):
        raise InputError(f"should be one routing agent on a network, such as calibrate makes, not {twin!r:.60}", "twin")
    return twin


def _forecast(twin: RoutingAgent, tolls: Array, confidence: float, draws: int, rng: np.random.Generator) -> Forecast:
    traffic = traffic_of(twin)
    flows, untolled = twin.respond([tolls, 0 * tolls])
    solved = traffic.equilibrium(tolls) if twin.elasticity else None
    made = untolled_trips = np.zeros(0)
    if solved is not None and solved.curves is not None:
        made, untolled_trips = pair_trips(solved.paths), solved.curves.trips
    after = _state(twin, tolls, flows, made)
    before = _state(twin, 0 * tolls, untolled, untolled_trips)
    figures = _figures(tolls, after, before)
    drawn: dict[str, Array] = {}
    counted = np.zeros(len(tolls), bool) if twin.counted is None else link_mask("counted", twin.counted, traffic.goods)
    identified = np.ones(len(tolls), bool)
    if isinstance(twin, LatencyTwin):
        models = twin.posterior.draws(draws, rng)
        drawn_after = _drawn_states(twin, models, tolls)
        drawn = _figures(tolls, drawn_after, _drawn_states(twin, models, 0 * tolls) if tolls.any() else drawn_after)
        counted = twin.evidence.counted
        identified = twin.posterior.doubt_left(flows) <= _IDENTIFIED

    def interval(name: str) -> dict[str, Any]:
        if not drawn:
            return {"lower": np.nan, "upper": np.nan}
        lower, upper = np.quantile(drawn[name], [(1 - confidence) / 2, (1 + confidence) / 2], axis=0)
        return {"lower": np.minimum(lower, figures[name]), "upper": np.maximum(upper, figures[name])}

    links = {"link": traffic.goods, "toll": tolls, "flow": flows} | interval("flows")
    time = twin.travel_times(flows) if traffic.has_link_times else np.nan
    links |= {"change": flows - untolled, "time": time, "counted": counted, "identified": identified}
    units = _UNITS | (_ELASTIC_UNITS if twin.elasticity else {})
    totals = pd.DataFrame([{"estimate": figures[name]} | interval(name) for name in units], list(units), dtype=float)
    totals.attrs["units"] = units
    return Forecast(
        links=pd.DataFrame(links),
        totals=totals,
        domain=cast(Flows, twin.domain),
        trips=None if solved is None else _trips(traffic.network, solved, interval("stay_home_by_pair")),
        cautions=tuple(twin.cautions),
    )


class _State(NamedTuple):
    """The traffic at one toll vector: by one model, or with a row per drawn one."""

    flows: Array
    travel_time: Any
    social_cost: Any
    trips: Array
    """Per pair, if they are elastic."""


def _state(twin: RoutingAgent, tolls: Array, flows: Array, trips: Array) -> _State:
    social_cost = traffic_of(twin).social_costs(tolls[None], flows[None])[0]
    return _State(flows, twin.total_latency(flows), social_cost, trips)


def _drawn_states(twin: LatencyTwin, models: Array, tolls: Array) -> _State:
    variants, shipper = twin.posterior.variants, twin.behaviour == "shipper"

    def state(model: Array, outcome: Outcome) -> _State:
        trips = pair_trips(outcome.solved.paths) if twin.elasticity else np.zeros(0)
        time = variants.travel_time(model, outcome, shipper)
        return _State(outcome.flows, time, variants.social_cost(model, outcome, shipper), trips)

    return _State(*map(np.array, zip(*twin.posterior.measured(models, tolls, state))))


def _figures(tolls: Array, after: _State, before: _State) -> dict[str, Array]:
    revenue, welfare = after.flows @ tolls, before.social_cost - after.social_cost
    return {
        "flows": after.flows,
        "travel_time": after.travel_time,
        "saving": 1 - after.travel_time / np.maximum(before.travel_time, 1e-300),
        "revenue": revenue,
        "stay_home_by_pair": before.trips - after.trips,
        "stay_home": np.sum(before.trips - after.trips, axis=-1),
        "surplus": welfare - revenue,
        "welfare": welfare,
    }


def _trips(network: Network, solved: Solved, interval: dict[str, Any]) -> pd.DataFrame:
    assert solved.curves is not None
    origins, destinations = network.pair_names
    trips = pair_trips(solved.paths)
    made = {"origin": origins, "destination": destinations, "trips": trips, "stay_home": solved.curves.trips - trips}
    costs = {"untolled_cost": solved.curves.costs, "cost": solved.pair_costs}
    return pd.DataFrame(made | interval | costs | {"surplus": surplus_changes(solved.curves, solved.pair_costs)})
