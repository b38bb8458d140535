"""A routing twin that knows how sure it is, and its tolls, which are adopted only if they surely gain."""

from dataclasses import dataclass
from functools import cached_property, partial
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
from revpref.traffic.posterior import GAP, Evidence, Posterior, stored_evidence
from revpref.traffic.tolls import saving_per_toll
from revpref.traffic.variants import Variants, count_units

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
        self,
        function: Beckmann,
        domain: Flows,
        behaviour: Behaviour,
        gap: float | None,
        evidence: Evidence,
        elasticity: float | None = None,
    ) -> None:
        super().__init__(behaviour=behaviour, gap=gap, elasticity=elasticity)
        configure(self, function, domain)
        if evidence.spreads.shape != function.coefficients.shape:
            raise InputError("is about other latencies", "evidence")
        self.evidence = evidence

    @cached_property
    def posterior(self) -> Posterior:
        return Posterior(Variants(network_of(self.domain), self.function, self.elasticity), self.evidence)

    def _as_model(self) -> Model:
        return _Learned(self, self._kind, self._links)

    def __getstate__(self) -> dict[str, Any]:
        """The posterior can take hundreds of megabytes, and follows from the rest."""
        return {key: value for key, value in vars(self).items() if key != "posterior"}


@dataclass(frozen=True, eq=False)
class Proposal:
    """Gains are shares of the social cost at the ``fallback``: no tolls, or the nearest that the limits allow."""

    tolls: Array
    fallback: Array
    gain: float
    """By the twin."""
    least_gain: float
    """The lower end of its interval."""
    is_elastic: bool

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
            aim = "raises the twin's welfare" if self.is_elastic else "shortens the twin's total travel time"
            return f"none was found within the limits that {aim}"
        gain = "raise welfare by {:.2%} of the cost of travel" if self.is_elastic else "save {:.2%} of travel time"
        return (
            f"the best tolls would {gain.format(self.gain)} by the twin, but the counts also allow a loss "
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
    social_cost = partial(posterior.variants.social_cost, shipper=twin.behaviour == "shipper")
    fallback = box.nearest(np.zeros(box.dimension))

    def by_the_twin(tolls: Array) -> float:
        return float(traffic_of(twin).social_costs(tolls[None], twin.respond(tolls[None]))[0])

    before, untolled = posterior.measured(judges, fallback, social_cost), by_the_twin(fallback)

    def judged(tolls: Array) -> Proposal:
        gains = 1 - np.divide(posterior.measured(judges, tolls, social_cost), before)
        least_gain = float(np.quantile(gains, (1 - confidence) / 2))
        return Proposal(tolls, fallback, 1 - by_the_twin(tolls) / untolled, least_gain, bool(twin.elasticity))

    first = judged(traffic_of(twin).best_prices(box, hints).prices)
    if rng is None or first.is_settled or first.gain <= _ROUNDING:
        return first
    hedged = judged(_best_on_average(twin, box, first.tolls, 0.01 * untolled, rng))
    return hedged if hedged.is_shown or (not first.is_shown and hedged.gain > _ROUNDING) else first


def _best_on_average(twin: LatencyTwin, box: PriceBox, start: Array, size: float, rng: np.random.Generator) -> Array:
    """The twin's own best tolls exploit its errors. Those for many drawn models at once cannot."""
    variants, shipper = twin.posterior.variants, twin.behaviour == "shipper"
    draws = twin.posterior.draws(max(4, min(_AVERAGED_MODELS, _AVERAGED_CELLS // box.dimension)), rng)
    draws[:, variants.places.misfits] = 0  # The slopes know nothing of it.
    latest = [twin.posterior.central(start)] * len(draws)

    def with_slope(tolls: Array) -> tuple[float, Array]:
        def one(k: int) -> tuple[float, Array]:
            latest[k] = variants.solve(draws[k], tolls, GAP, latest[k])
            slope = saving_per_toll(variants.network, variants.latencies(draws[k]), latest[k].solved, tolls, shipper)
            return variants.social_cost(draws[k], latest[k], shipper), slope

        costs, slopes = zip(*variants.all(one, len(draws)))
        return -float(np.mean(costs)), np.mean(slopes, axis=0)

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
        flows = np.array(posterior.measured(models, tolls, lambda _, outcome: outcome.solved.flows[counted]))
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


def _part(agent: RoutingAgent, key: str) -> Any:
    return (agent.elasticity or None) if key == "elasticity" else getattr(agent, key)


CODECS = (
    Codec("Beckmann", Beckmann, "coefficients powers capacities"),
    Codec(
        "Flows", Flows, "links demand zones", _flows, optional="closed positions ids fixed_costs", part=part_of_flows
    ),
    Codec("RoutingAgent", RoutingAgent, "function domain behaviour gap", ROUTING.twin, "counted elasticity", _part),
    Codec("LatencyTwin", LatencyTwin, "function domain behaviour gap evidence", optional="elasticity", part=_part),
    Codec(
        "Evidence",
        Evidence,
        "tolls precisions rounds noise spreads demand_spread pooled",
        stored_evidence,
        optional="growth_spread trips_spread misfit_spread capacity_spread elasticity_spread outliers misfits"
        " shifting_misfit",
    ),
)
