"""From a finished fit to its twin: the adjusted trips, the evidence, the diagnostics and the cautions."""

from dataclasses import replace
from typing import Any

import numpy as np

from revpref.core.learners.cautions import add_cautions
from revpref.support.arrays import Array
from revpref.traffic import fit_cautions, priors
from revpref.traffic.agent import Behaviour
from revpref.traffic.count_errors import Counts
from revpref.traffic.count_fit import CountFit
from revpref.traffic.linear_model import Prior
from revpref.traffic.network import Flows, flows_with, network_of, part_of_flows
from revpref.traffic.posterior import Evidence
from revpref.traffic.trips import TripColumns
from revpref.traffic.twin import LatencyTwin

_WEAKEST_ELASTICITY = -0.001


def evidence_of(counts: Counts, weights: list[Array], noise: float, prior: Prior) -> Evidence:
    precisions = [weight.sum(axis=0) / noise**2 for weight in weights]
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


def calibrated_twin(fit: CountFit, observed: Flows, plan: Any, behaviour: Behaviour) -> LatencyTwin:
    variants, counts, prior = fit.variants, fit.counts, fit.doubts()
    planned_trips = variants.network.roads.amounts
    trips = planned_trips * variants.trip_factors(fit.parameters)
    domain = _twin_domain(observed, plan and plan.domain, trips)
    evidence = evidence_of(counts, fit.weights(fit.outcomes), fit.noise, prior)
    if fit.estimated:
        misfits = fit.parameters[variants.places.misfits].copy()
        evidence = replace(evidence, misfits=misfits, shifting_misfit=fit.shifting_share * fit.noise)
    latencies = variants.latencies(fit.parameters, counts.tolls.min(axis=0))
    behaviour, gap = (behaviour, None) if plan is None else (plan.behaviour, plan.gap)
    elasticity = variants.elasticity(fit.parameters)
    if prior.elasticity_spread:  # Some plausible models are elastic, so tolls must be judged by welfare.
        elasticity = min(elasticity, _WEAKEST_ELASTICITY)
    twin = LatencyTwin(latencies, domain, behaviour, gap, evidence, elasticity)
    growth = float(trips.sum() / planned_trips.sum())
    diagnostics = {"relative_residual": fit.residual, "count_noise": fit.noise}
    if fit.estimated:
        diagnostics |= {"trips_growth": growth - 1, "trips_spread": prior.trips_spread, "misfit": evidence.misfit}
    if prior.elasticity_spread:
        diagnostics["elasticity_error"] = fit.shown_elasticity(prior.elasticity_spread)[1]
    twin.diagnostics = diagnostics
    add_cautions(
        twin,
        fit_cautions.unexplained(fit),
        fit_cautions.other_trips(fit, growth),
        fit_cautions.faulty_counters(fit),
        fit_cautions.far_from_plan(fit),
    )
    return twin


def _twin_domain(domain: Flows, planned: Flows | None, trips: Array) -> Flows:
    """Return the observed network with these trips, and with whatever more the plan's files said of it."""
    network = network_of(domain)
    details = {name: part_of_flows(domain, name) for name in ("positions", "ids", "fixed_costs")}
    in_plan = {} if planned is None else _from_the_plan(planned, domain)
    inherited = {name: detail for name, detail in in_plan.items() if detail and not details[name]}
    if not inherited and np.array_equal(trips, network.roads.amounts):
        return domain
    demand = TripColumns(*network.pair_names, trips.tolist())
    return flows_with(domain.links, demand, zones=domain.zones, closed=domain.closed, **details | inherited)
