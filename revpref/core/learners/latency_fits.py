"""The ways from counts to a routing twin: with a plan or without, and from exact counts or noisy ones."""

from typing import cast

import numpy as np

from revpref.agents.latency_twin import LatencyTwin
from revpref.agents.routing import Behaviour, RoutingAgent
from revpref.core.learners import latency_priors as priors
from revpref.core.learners.calibration import LEAST_NOISE, SMALL_LINKS, TIME_SPREAD, CountFit
from revpref.core.learners.counts import Counts
from revpref.core.learners.gap_descent import least_gap
from revpref.core.learners.latency_exact import exact_fit
from revpref.core.observations import Observations
from revpref.domains.flows import Flows, network_of
from revpref.support import limits
from revpref.support.arrays import Array
from revpref.support.errors import warn
from revpref.support.progress import Status
from revpref.traffic.evidence import Evidence
from revpref.traffic.latencies import Beckmann
from revpref.traffic.variants import Prior, Variants

_EXACT_IMBALANCE = 1e-3
_POOR_GAP, _CLEAR_GAIN = 2e-4, 0.7
_PLAN_RATE, _VAGUE_RATE = 0.1, 0.01
_MOST_MIXED_TERMS = 6000
_POOR_FIT = 0.25
_SURPRISING_SPREADS = 2.0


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
    with Status() as status:
        fit = CountFit(Variants(network_of(domain), centre, demand_spread > 0), prior, Counts(seen), noise, status)
        if domain.dimension > SMALL_LINKS and _are_exact(seen, demand_spread, noise):
            delays = _PLAN_RATE * prior.spreads * centre.coefficients * (centre.powers > 0)
            fit.finish(
                _first_fit(seen, (centre, delays), (centre, _PLAN_RATE * prior.spreads * centre.coefficients), status)
            )
        else:
            fit.run()
            _warn_if_far_from_plan(fit)
    return _calibrated_twin(seen, fit, plan.behaviour, plan.gap, planned)


def _warn_if_far_from_plan(fit: CountFit) -> None:
    moved = np.sum((fit.parameters / fit.prior.deviations(len(fit.parameters))) ** 2)
    if moved > _SURPRISING_SPREADS**2 * max(fit.fitted, 3):
        warn(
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
    noise, flows = max(residual, LEAST_NOISE), [counts.counts[rounds[0]] for rounds in counts.rounds]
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
    imbalance, through = (
        seen.choices @ network.incidence.T - network.arrivals,
        seen.choices**2 @ abs(network.incidence.T),
    )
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


def _calibrated_twin(
    seen: Observations, fit: CountFit, behaviour: Behaviour, gap: float | None = None, planned: Flows | None = None
) -> LatencyTwin:
    domain, variants, counts = cast("Flows", seen.domain), fit.variants, fit.counts
    positions = domain.positions or (planned and planned.positions)
    if variants.by_origin or positions != domain.positions:
        scaled = (
            variants.network.with_demand(variants.demand_factors(fit.parameters))
            if variants.by_origin
            else variants.network
        )
        demand = [(*trip[:2], amount) for trip, amount in zip(domain.demand, scaled.roads.amounts.tolist())]
        domain = Flows(domain.links, demand, zones=domain.zones, closed=domain.closed, positions=positions)
    flows = [solved.flows for solved in fit.solved]
    latencies = variants.latencies(fit.parameters, counts.tolls.min(axis=0))
    twin = LatencyTwin(latencies, domain, behaviour, gap, _evidence(counts, flows, fit.noise, fit.prior))
    residual = counts.relative_error(flows)
    twin.diagnostics = {"relative_residual": residual, "count_noise": fit.noise}
    if residual > _POOR_FIT:
        warn(f"the twin misses the counts by {residual:.0%}. Check that trips and counts cover the same hours.")
    return twin
