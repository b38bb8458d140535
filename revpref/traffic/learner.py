"""Learning link latencies from tolls and traffic counts: with a plan or without, and from exact or noisy counts."""

from dataclasses import dataclass
from typing import Annotated, Any, cast

import numpy as np

from revpref.core.agents.base import Agent
from revpref.core.agents.kind import Kind
from revpref.core.learners.base import BuiltInLearner
from revpref.core.learners.cautions import add_cautions
from revpref.core.observations import Observations
from revpref.support import limits
from revpref.support.arrays import Array, vector
from revpref.support.display import Status
from revpref.support.errors import InputError, LearningError, warn
from revpref.support.options import Numbers, Real, about
from revpref.traffic import priors
from revpref.traffic.agent import ROUTING, Behaviour, RoutingAgent
from revpref.traffic.count_fit import LEAST_NOISE, SMALL_LINKS, TIME_SPREAD, CountFit, Counts
from revpref.traffic.exact_fit import exact_fit, least_gap
from revpref.traffic.latencies import Beckmann
from revpref.traffic.network import Flows, flows_with, network_of, part_of_flows
from revpref.traffic.posterior import Evidence, Prior, Variants
from revpref.traffic.twin import LatencyTwin

Spread = Annotated[Real, about("With a prior: the relative error expected of its capacities.", gt=0, le=1)]
DemandSpread = Annotated[
    Real, about("The relative error expected of each origin's trips. At 0 they are taken as exact.", ge=0, le=1)
]
CountNoise = Annotated[
    Real | None, about("The relative error of a count, if it is known; by default it is estimated.", gt=0, le=1)
]
_EXACT_IMBALANCE = 1e-3
_POOR_GAP, _CLEAR_GAIN = 2e-4, 0.7
_PLAN_RATE, _VAGUE_RATE = 0.1, 0.01
_MOST_MIXED_TERMS = 6000
_POOR_FIT = 0.25
_SURPRISING_SPREADS = 2.0


@dataclass(frozen=True, kw_only=True)
class Latency(BuiltInLearner):
    """Learns each link's latency from tolls and counts, knowing the network and its trips.

    Counts may be noisy, and need not cover every link. The twin knows its own uncertainty: see
    ``rp.analysis.flows``.

    Parameters
    ----------
    powers : sequence of float
        Without a prior, each latency is a nonnegative mix of these powers of its flow. 0 and 1 are always among them.
    behaviour : {"selfish", "shipper"}
        How the traffic chooses its routes. A prior that is a shipper makes the twin one too.
    prior : RoutingAgent, optional
        The planner's model, whose capacities and free-flow times are then calibrated. With it, tolls need not vary.
    spread : float
        The relative error expected of the prior's capacities: the standard deviation of their logarithms.
    demand_spread : float
        The same for the trips from each origin. At 0 they are taken as exact.
    noise : float, optional
        The relative error of a count. By default it is estimated.

    Examples
    --------
    >>> def roads(capacity):
    ...     bridge, tunnel = {"free_flow_time": 4, "capacity": capacity}, {"free_flow_time": 5, "capacity": 10}
    ...     return rp.RoutingAgent([("a", "b", bridge), ("a", "b", tunnel)], {("a", "b"): 30})
    >>> seen = roads(12).observe(np.zeros((5, 2)))
    >>> twin = rp.learners.Latency(prior=roads(8)).learn(seen)
    >>> np.allclose(twin.respond([0, 0]), seen.choices[0], rtol=1e-3)
    True
    """

    powers: Annotated[Numbers, about("The powers of flow to mix. 0 and 1 are always among them.")] = (0, 1, 2, 4)
    behaviour: Behaviour = "selfish"
    prior: Annotated[Any, about("The planner's model to calibrate; in a scenario, a routing agent's name.")] = None
    spread: Spread = 0.25
    demand_spread: DemandSpread = 0.0
    noise: CountNoise = None

    _masks = ("counted",)
    _prior_is_agent = True

    def _learns(self, kind: Kind) -> bool:
        return kind is ROUTING

    def __post_init__(self) -> None:
        super().__post_init__()
        if vector("powers", self.powers).min() < 0 or self._powers.max() > 20:
            raise InputError("must lie between 0 and 20", "powers")
        if self.prior is not None:
            if not (isinstance(self.prior, RoutingAgent) and isinstance(getattr(self.prior, "domain", None), Flows)):
                raise InputError(f"should be a routing agent on a network, not {self.prior!r:.60}", "prior")
            if self.behaviour == "shipper" and self.prior.behaviour != "shipper":
                raise InputError("the plan is of a selfish crowd. Make it a shipper too.", "prior")

    @property
    def _powers(self) -> Array:
        return np.union1d([0.0, 1.0], self.powers)

    def _check_fits(self, kind: str, goods: int) -> None:
        super()._check_fits(kind, goods)
        if self.prior is None:
            limits.LATENCY_WEIGHTS.check(goods * len(self._powers))
        limits.CALIBRATED_FACTORS.check(2 * goods)
        if self.prior is not None and (planned := self.prior.domain.dimension) != goods:
            raise InputError(f"the plan is for another network: it has {planned:,} links, not {goods:,}.", "prior")

    def _learn(self, seen: Observations) -> Agent:
        if not isinstance(seen.domain, Flows):
            network = "rp.Flows(links, demand)" if self.prior is None else "plan.domain"
            raise InputError(f"Latency needs the network: give the observations domain={network}.")
        if np.nanmin(seen.choices) < 0 and (self.prior is not None or seen.counted is not None):
            raise InputError("a count is below 0. Mark a missing one in counted.", "choices")
        if not np.nansum(seen.choices) > 0:
            raise LearningError("every count is 0, so there is nothing to learn from.")
        if self.prior is not None:
            return from_plan(seen, self.prior, self.spread, self.demand_spread, self.noise)
        self._need_rounds(seen, 2)
        if not np.ptp(seen.prices, axis=0).any():
            raise LearningError(
                "the tolls never change, so nothing fixes the scale of the latencies. Vary them, or give a prior."
            )
        return from_nothing(seen, self._powers, self.behaviour, self.demand_spread, self.noise)


def from_plan(
    seen: Observations, plan: RoutingAgent, spread: float, demand_spread: float, noise: float | None
) -> LatencyTwin:
    domain, planned = cast("Flows", seen.domain), cast("Flows", plan.domain)
    centre = priors.planned_latencies(plan, priors.link_order(planned, domain))
    limits.CALIBRATED_FACTORS.check(
        centre.coefficients.size + (demand_spread > 0) * len(network_of(domain).roads.origins)
    )
    if not priors.same_trips(domain, planned):
        warn("the plan's trips differ from those in the observations' domain, which are the ones used.")
    # An error in capacity enters each term raised to its power.
    prior = Prior(
        np.where(np.arange(centre.powers.shape[1]), np.maximum(centre.powers, 0.5) * spread, TIME_SPREAD), demand_spread
    )
    far = None
    with Status() as status:
        fit = CountFit(Variants(network_of(domain), centre, demand_spread > 0), prior, Counts(seen), noise, status)
        if domain.dimension > SMALL_LINKS and _are_exact(seen, demand_spread, noise):
            delays = _PLAN_RATE * prior.spreads * centre.coefficients * (centre.powers > 0)
            fit.finish(
                _first_fit(seen, (centre, delays), (centre, _PLAN_RATE * prior.spreads * centre.coefficients), status)
            )
        else:
            fit.run()
            far = _far_from_plan(fit)
    twin = _calibrated_twin(seen, fit, plan.behaviour, plan.gap, planned)
    add_cautions(twin, far)
    return twin


def _far_from_plan(fit: CountFit) -> str | None:
    moved = np.sum((fit.parameters / fit.prior.deviations(len(fit.parameters))) ** 2)
    if moved <= _SURPRISING_SPREADS**2 * max(fit.fitted, 3):
        return None
    return (
        "the counts move the plan much further than its spread allows, so the intervals are too narrow. "
        "Check the trips and the counts' units, or raise spread or demand_spread."
    )


def from_nothing(
    seen: Observations, powers: Array, behaviour: Behaviour, demand_spread: float, noise: float | None
) -> LatencyTwin:
    domain, counts = cast("Flows", seen.domain), Counts(seen)
    network = network_of(domain)
    # Memory grows with the square of the terms, so a very large network keeps only the constant and the steepest.
    mixed = powers if domain.dimension * len(powers) <= _MOST_MIXED_TERMS else powers[[0, -1]]
    limits.CALIBRATED_FACTORS.check(domain.dimension * len(mixed) + (demand_spread > 0) * len(network.roads.origins))
    with Status() as status:
        if not _are_exact(seen, demand_spread, noise):
            centre = priors.vague_latencies(seen, mixed, 0.3, 0.3, 0.03)
            prior = Prior(np.where(centre.powers, 1.0, 0.5), demand_spread, pooled=True)
            fit = CountFit(Variants(network, centre, demand_spread > 0), prior, counts, noise, status)
            fit.run()
            return _calibrated_twin(seen, fit, behaviour)
        if domain.dimension > SMALL_LINKS:
            centre = _first_fit(seen, _vague_start(seen, powers[[0, -1]]), _vague_start(seen, mixed), status)
            fit = CountFit(Variants(network, centre), _loose(centre), counts, None, status)
            fit.finish(centre)
            return _calibrated_twin(seen, fit, behaviour)
        latencies, residual = exact_fit(seen, network, powers, status)
    noise = max(residual, LEAST_NOISE)
    flows = [counts.counts[rounds[0]] for rounds in counts.rounds]
    twin = LatencyTwin(latencies, domain, behaviour, None, _evidence(counts, flows, noise, _loose(latencies)))
    twin.diagnostics = {"relative_residual": residual}
    return twin


def _loose(fitted: Beckmann) -> Prior:
    return Prior(np.where(fitted.powers, 0.5, 0.25), pooled=True)


def _are_exact(seen: Observations, demand_spread: float, noise: float | None) -> bool:
    """Counts on every link that balance at every node have next to no error."""
    if seen.counted is not None or demand_spread or (noise or 0) > _EXACT_IMBALANCE:
        return False
    network = network_of(cast("Flows", seen.domain))
    imbalance = seen.choices @ network.incidence.T - network.arrivals
    through = seen.choices**2 @ abs(network.incidence.T)
    return bool(np.sum(imbalance**2) <= _EXACT_IMBALANCE**2 * through.sum())


def _vague_start(seen: Observations, powers: Array) -> tuple[Beckmann, Array]:
    start = priors.vague_latencies(seen, powers, 0.12, 0.02, 0.005)
    return start, _VAGUE_RATE * priors.toll_unit(seen) * np.where(start.powers, 2, 1)


def _first_fit(
    seen: Observations, simple: tuple[Beckmann, Array], richer: tuple[Beckmann, Array], status: Status
) -> Beckmann:
    """Flows seldom pin down every term on every link, so the richer start and rates serve only if others fall short."""
    network = network_of(cast("Flows", seen.domain))
    fitted, gap = least_gap(network, seen, *simple, status)
    refitted, new_gap = least_gap(network, seen, *richer, status) if gap > _POOR_GAP else (fitted, gap)
    return refitted if new_gap < _CLEAR_GAIN * gap else fitted


def _evidence(counts: Counts, flows: list[Array], noise: float, prior: Prior) -> Evidence:
    precisions = [counts.weights(group, own, noise).sum(axis=0) / noise**2 for group, own in enumerate(flows)]
    return Evidence(
        tolls=counts.tolls, precisions=np.array(precisions), rounds=len(counts.counts), noise=noise, **vars(prior)
    )


def _from_the_plan(planned: Flows, domain: Flows) -> dict[str, Any]:
    """Return what the plan's files said of its links, in the order of those observed."""
    order = priors.link_order(planned, domain)
    costs = part_of_flows(planned, "fixed_costs")
    fixed_costs = costs and [costs[link] for link in order]
    ids = part_of_flows(planned, "ids") if np.all(np.diff(order) > 0) else None
    return {"positions": planned.positions, "ids": ids, "fixed_costs": fixed_costs}


def _calibrated_twin(
    seen: Observations, fit: CountFit, behaviour: Behaviour, gap: float | None = None, planned: Flows | None = None
) -> LatencyTwin:
    domain, variants, counts = cast("Flows", seen.domain), fit.variants, fit.counts
    details = {name: part_of_flows(domain, name) for name in ("positions", "ids", "fixed_costs")}
    inherited = {} if planned is None else _from_the_plan(planned, domain)
    if (inherited := {name: own for name, own in inherited.items() if own and not details[name]}) or variants.by_origin:
        scaled = (
            variants.network.with_demand(variants.demand_factors(fit.parameters))
            if variants.by_origin
            else variants.network
        )
        demand = [(*trip[:2], amount) for trip, amount in zip(domain.demand, scaled.roads.amounts.tolist())]
        domain = flows_with(domain.links, demand, zones=domain.zones, closed=domain.closed, **details | inherited)
    flows = [solved.flows for solved in fit.solved]
    latencies = variants.latencies(fit.parameters, counts.tolls.min(axis=0))
    twin = LatencyTwin(latencies, domain, behaviour, gap, _evidence(counts, flows, fit.noise, fit.prior))
    residual = counts.relative_error(flows)
    twin.diagnostics = {"relative_residual": residual, "count_noise": fit.noise}
    if residual > _POOR_FIT:
        add_cautions(
            twin, f"the twin misses the counts by {residual:.0%}. Check that trips and counts cover the same hours."
        )
    return twin
