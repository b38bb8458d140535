"""A routing twin that knows how sure it is, and its tolls, which are adopted only if they surely gain."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from revpref.core.agents.base import Model, configure
from revpref.core.prices import PriceBox, climb
from revpref.core.principals.advice import strayed
from revpref.core.principals.rounds import Game
from revpref.storage.codecs import Codec
from revpref.support.arrays import Array
from revpref.support.errors import InputError, warn
from revpref.traffic.agent import ROUTING, Behaviour, RoutingAgent, Traffic, traffic_of
from revpref.traffic.latencies import Beckmann
from revpref.traffic.network import Flows, flows_with, network_of, part_of_flows
from revpref.traffic.posterior import GAP, Evidence, Posterior, Variants, count_units, total_time
from revpref.traffic.tolls import time_saved_per_toll

_AVERAGED_MODELS = 12
_AVERAGED_CELLS = 2500  # Links times models: the search solves each model a hundred times.
_SLIGHT_DOUBT = 0.02
_ROUNDING = 1e-6
_CONFIDENCE, _JUDGES = 0.9, 60
_MODELS, _CANDIDATES = 6, 6
_PROBED_SHARE = 1 / 3


class LatencyTwin(RoutingAgent):
    """An ordinary routing agent, with the evidence that it was learned from."""

    function: Beckmann

    def __init__(
        self, function: Beckmann, domain: Flows, behaviour: Behaviour, gap: float | None, evidence: Evidence
    ) -> None:
        super().__init__(behaviour=behaviour, gap=gap)
        configure(self, function, domain)
        if evidence.spreads.shape != function.coefficients.shape:
            raise InputError("is about other latencies", "evidence")
        self.evidence = evidence

    @cached_property
    def posterior(self) -> Posterior:
        variants = Variants(network_of(self.domain), self.function, self.evidence.demand_spread > 0)
        return Posterior(variants, self.evidence)

    def _as_model(self) -> Model:
        return _Learned(self, self._kind, self._links)

    def __getstate__(self) -> dict[str, Any]:
        """The posterior can take hundreds of megabytes, and follows from the rest."""
        return {key: value for key, value in vars(self).items() if key != "posterior"}


@dataclass(frozen=True, eq=False)
class Proposal:
    """Gains are shares of the total travel time at the ``fallback``: no tolls, or the nearest that the limits allow."""

    tolls: Array
    fallback: Array
    gain: float
    """By the twin."""
    least_gain: float
    """The lower end of its interval."""

    @property
    def is_shown(self) -> bool:
        return self.least_gain > _ROUNDING

    @property
    def is_settled(self) -> bool:
        return self.gain - self.least_gain <= _SLIGHT_DOUBT * self.gain + _ROUNDING

    @property
    def fallback_name(self) -> str:
        return "the tolls nearest to 0 that are allowed" if self.fallback.any() else "no tolls"

    @property
    def doubt(self) -> str:
        if self.gain <= _ROUNDING:
            return "none was found within the limits that shortens the twin's total travel time"
        return (
            f"the best tolls would save {self.gain:.2%} of travel time by the twin, but the counts also allow a loss "
            f"of {-min(self.least_gain, 0):.2%}. More rounds or more counters would settle it"
        )


def propose(
    twin: LatencyTwin,
    box: PriceBox,
    hints: Array | None,
    judges: Array,
    confidence: float,
    rng: np.random.Generator | None,
) -> Proposal:
    """``judges`` are drawn models that have no part in the search, so that it cannot flatter the gain.

    Without ``rng`` the tolls are the twin's own best, which are much quicker to find and will do for a trial.
    """
    posterior = twin.posterior
    shipper = twin.behaviour == "shipper"
    fallback = box.nearest(np.zeros(box.dimension))
    before = posterior.outcomes(judges, fallback, shipper)[1]
    untolled = twin.total_latency(twin.respond(fallback))

    def judged(tolls: Array) -> Proposal:
        gains = 1 - posterior.outcomes(judges, tolls, shipper)[1] / before
        gain = 1 - twin.total_latency(twin.respond(tolls)) / untolled
        return Proposal(tolls, fallback, float(gain), float(np.quantile(gains, (1 - confidence) / 2)))

    first = judged(traffic_of(twin).best_prices(box, hints).prices)
    if rng is None or first.is_settled or first.gain <= _ROUNDING:
        return first
    hedged = judged(_best_on_average(twin, box, first.tolls, 0.01 * untolled, rng))
    return hedged if hedged.is_shown or (not first.is_shown and hedged.gain > _ROUNDING) else first


def _best_on_average(twin: LatencyTwin, box: PriceBox, start: Array, size: float, rng: np.random.Generator) -> Array:
    """The twin's own best tolls exploit its errors. Those for many drawn models at once cannot."""
    variants, shipper = twin.posterior.variants, twin.behaviour == "shipper"
    draws = twin.posterior.draws(max(4, min(_AVERAGED_MODELS, _AVERAGED_CELLS // box.dimension)), rng)
    latest = [twin.posterior.central(start)] * len(draws)

    def with_slope(tolls: Array) -> tuple[float, Array]:
        def one(k: int) -> tuple[float, Array]:
            latest[k] = variants.solve(draws[k], tolls, GAP, latest[k])
            own = variants.latencies(draws[k])
            time = total_time(variants.network, own, latest[k].flows, shipper)
            return time, time_saved_per_toll(variants.network, own, latest[k], shipper)

        times, slopes = zip(*variants.all(one, len(draws)))
        return -float(np.mean(times)), np.mean(slopes, axis=0)

    return climb(with_slope, start, box, size).prices


class _Learned(Traffic):
    agent: LatencyTwin

    def next_prices(self, game: Game, box: PriceBox, jitter: float, count: int, rng: np.random.Generator) -> Array:
        """Return the tolls that an optimising principal posts in the next ``count`` rounds, or fewer."""
        twin, hints = self.agent, game.history.prices[-count:]
        # Its own stream, so that weighing the doubt leaves the tolls as they were where there is none.
        doubts = rng.spawn(1)[0]
        last = game.rounds is not None and count == game.left
        judges = twin.posterior.draws(_JUDGES, doubts)
        proposal = propose(twin, box, hints, judges, _CONFIDENCE, doubts if last and count == 1 else None)
        if proposal.is_settled and proposal.is_shown:
            return strayed(proposal.tolls, box, jitter, game, count, rng)
        if last and count == 1:
            if not proposal.is_shown:
                warn(f"the principal ends on {proposal.fallback_name}: {proposal.doubt}.")
            return (proposal.tolls if proposal.is_shown else proposal.fallback)[None]
        count -= last  # The last round's tolls are the answer, and should rest on all the others.
        tolls = strayed(proposal.tolls, box, jitter, game, count, rng)
        if jitter and not proposal.is_settled:
            probes = int(np.ceil(_PROBED_SHARE * count)) if proposal.is_shown else count
            tolls[:probes] = [most_telling(twin, box, proposal.tolls, doubts) for _ in range(probes)]
        return tolls


def most_telling(twin: LatencyTwin, box: PriceBox, near: Array, rng: np.random.Generator) -> Array:
    """Return the tolls, of several tried, at which models that fit the data so far disagree most about the counts.

    They disagree most where some open an unused route and others do not, so such tolls identify that route.
    """
    posterior, counted = twin.posterior, twin.evidence.counted
    models = posterior.draws(_MODELS, rng)

    def disagreement(tolls: Array) -> float:
        flows = posterior.outcomes(models, tolls)[0][:, counted]
        errors = twin.evidence.noise * count_units(flows.mean(axis=0), flows.mean() + np.finfo(float).tiny)
        return float(np.sum(np.log1p(np.linalg.svd((flows - flows.mean(axis=0)) / errors, compute_uv=False) ** 2)))

    # Each candidate moves a share of the tolls to one end of their range.
    moved = rng.random((_CANDIDATES, box.dimension)) < np.linspace(0.3, 1, _CANDIDATES)[:, None]
    ends = np.where(rng.random(moved.shape) < 0.5, box.lower, box.upper)
    return max(box.nearest(np.where(moved, ends, near)), key=disagreement)


def _tuples(item: Any) -> Any:
    """JSON has no tuples, and node names may be tuples."""
    return tuple(map(_tuples, item)) if isinstance(item, list) else item


def _flows(links: Any, demand: Any, **options: Any) -> Flows:
    return flows_with(_tuples(links), _tuples(demand), **{key: _tuples(value) for key, value in options.items()})


CODECS = (
    Codec("Beckmann", Beckmann, "coefficients powers capacities"),
    Codec(
        "Flows", Flows, "links demand zones", _flows, optional="closed positions ids fixed_costs", part=part_of_flows
    ),
    Codec("RoutingAgent", RoutingAgent, "function domain behaviour gap", ROUTING.twin, optional="counted"),
    Codec("LatencyTwin", LatencyTwin, "function domain behaviour gap evidence"),
    Codec("Evidence", Evidence, "tolls precisions rounds noise spreads demand_spread pooled"),
)
