"""Learning link latencies from tolls and traffic counts: with a plan or without, and from exact or noisy counts."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, cast

import numpy as np

from revpref.core.agents.base import Agent
from revpref.core.agents.kind import Kind
from revpref.core.learners.base import BuiltInLearner
from revpref.core.learners.cautions import add_cautions
from revpref.core.observations import Observations
from revpref.support import limits
from revpref.support.arrays import Array, vector
from revpref.support.compiled import one_blas_thread
from revpref.support.display import Status
from revpref.support.errors import InputError, LearningError, warn
from revpref.support.options import Numbers, Real, about
from revpref.traffic import fit_cautions, priors
from revpref.traffic.agent import ROUTING, Behaviour, RoutingAgent
from revpref.traffic.calibrated import calibrated_twin, evidence_of
from revpref.traffic.count_errors import Counts
from revpref.traffic.count_fit import LEAST_NOISE, SMALL_LINKS, TIME_SPREAD, CountFit
from revpref.traffic.elastic import Elasticity
from revpref.traffic.error_sizes import USUAL_SIZES
from revpref.traffic.exact_fit import exact_fit, least_gap
from revpref.traffic.latencies import Beckmann
from revpref.traffic.linear_model import Prior
from revpref.traffic.network import Flows, network_of
from revpref.traffic.twin import LatencyTwin
from revpref.traffic.variants import Variants

Spread = Annotated[Real, about("With a prior: the relative error expected of its capacities.", gt=0, le=1)]
DemandSpread = Annotated[
    Real, about("The relative error expected of each origin's trips, beside that of each pair's.", ge=0, le=1)
]
TripsSpread = Annotated[
    Real | None,
    about("The relative error of each pair's trips. By default it is estimated; at 0 they are exact.", ge=0, le=2),
]
LearnedElasticity = Annotated[
    Elasticity | Literal["learn"] | None,
    about("How trips fall with cost. By default the plan's, or else learned if tolled counts clearly show one."),
]
CountNoise = Annotated[
    Real | None, about("The relative error of a count, if it is known; by default it is estimated.", gt=0, le=1)
]
_EXACT_IMBALANCE = 1e-3
_POOR_GAP, _CLEAR_GAIN = 2e-4, 0.7
_PLAN_RATE, _VAGUE_RATE = 0.1, 0.01
_MOST_MIXED_TERMS = 6000
_EXACT_RESIDUAL, _EXACT_RESIDUAL_IF_LARGE = 0.01, 0.1
_SHARED_SPREAD = 0.4
"""Of the spread: an error in all capacities at once. Delay is convex in them, so even unbiased errors add one."""
_USUAL_ELASTICITY, _ELASTICITY_SPREAD = -0.3, 0.3
_CLEAR_SCORE, _LEAST_ELASTICITY = 3.0, 0.03


@dataclass(frozen=True, kw_only=True)
class Latency(BuiltInLearner):
    """Learns each link's latency from tolls and counts, knowing the network and roughly its trips.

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
        The same for an error that all the trips from one origin share.
    noise : float, optional
        The relative error of a count. By default it is estimated.
    trips_spread : float, optional
        The relative error of each pair's trips, beside a growth in all of them. By default it is estimated. At 0
        there is neither.
    elasticity : float or "learn", optional
        As in ``rp.RoutingAgent``. By default it is the prior's. If that is 0, it is learned where tolled counts
        clearly show that trips fall.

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
    trips_spread: TripsSpread = None
    elasticity: LearnedElasticity = None

    _masks = ("counted",)
    _prior_is_agent = True

    def _learns(self, kind: Kind) -> bool:
        return kind is ROUTING

    def __post_init__(self) -> None:
        super().__post_init__()
        if vector("powers", self.powers).min() < 0 or _powers_of(self).max() > 20:
            raise InputError("must lie between 0 and 20", "powers")
        if self.prior is not None:
            if not (isinstance(self.prior, RoutingAgent) and isinstance(getattr(self.prior, "domain", None), Flows)):
                raise InputError(f"should be a routing agent on a network, not {self.prior!r:.60}", "prior")
            if self.behaviour == "shipper" and self.prior.behaviour != "shipper":
                raise InputError("the plan is of a selfish crowd. Make it a shipper too.", "prior")

    def _check_fits(self, kind: str, goods: int) -> None:
        super()._check_fits(kind, goods)
        if self.prior is None:
            limits.LATENCY_WEIGHTS.check(goods * len(_powers_of(self)))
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
        if self.prior is None:
            self._need_rounds(seen, 2)
            if not np.ptp(seen.prices, axis=0).any():
                raise LearningError(
                    "the tolls never change, so nothing fixes the scale of the latencies. Vary them, or give a prior."
                )
        else:
            priors.link_order(self.prior.domain, seen.domain)
            if not priors.same_trips(seen.domain, self.prior.domain):
                warn("the plan's trips differ from those in the observations' domain, which are the ones used.")
        if self.elasticity == "learn" and not seen.prices.any():
            raise LearningError("no round has a toll, so the counts cannot show the elasticity. State it.")
        with Status() as status, one_blas_thread():
            if not _are_exact(self, seen):
                return _from_counts(self, seen, status)
            twins = [_from_exact_counts(self, seen, status)]
            # Counts also balance where trips are wrong by as much in both directions.
            usual = _EXACT_RESIDUAL if seen.domain.dimension <= SMALL_LINKS else _EXACT_RESIDUAL_IF_LARGE
            if twins[0].diagnostics["relative_residual"] > usual:
                twins.append(_from_counts(self, seen, status))
        return min(twins, key=lambda twin: twin.diagnostics["relative_residual"])


def _from_exact_counts(learner: Latency, seen: Observations, status: Status) -> LatencyTwin:
    """Take the trips as right, and fit the latencies as closely as they can be."""
    domain, counts = cast("Flows", seen.domain), Counts(seen)
    network, is_large = network_of(domain), domain.dimension > SMALL_LINKS
    if learner.prior is not None:
        centre, prior = _before_counts(learner, seen)
        fit = CountFit(Variants(network, centre), prior, counts, learner.noise, status)
        if is_large:
            rates = _PLAN_RATE * prior.spreads * centre.coefficients
            fit.finish(_first_fit(seen, (centre, rates * (centre.powers > 0)), (centre, rates), status))
        else:
            fit.run()
        return _calibrated_twin(learner, seen, fit)
    powers = _powers_of(learner)
    if is_large:
        starts = _vague_start(seen, powers[[0, -1]]), _vague_start(seen, _mixed_powers(learner, domain))
        centre = _first_fit(seen, *starts, status)
        fit = CountFit(Variants(network, centre), _loose(centre), counts, None, status)
        fit.finish(centre)
        return _calibrated_twin(learner, seen, fit)
    latencies, residual = exact_fit(seen, network, powers, status)
    noise = max(residual, LEAST_NOISE)
    weights = [counts.weights(group, counts.counts[rounds[0]], noise) for group, rounds in enumerate(counts.rounds)]
    evidence = evidence_of(counts, weights, noise, Prior(_loose(latencies).spreads))
    twin = LatencyTwin(latencies, domain, learner.behaviour, None, evidence)
    twin.diagnostics = {"relative_residual": residual}
    return twin


def _from_counts(learner: Latency, seen: Observations, status: Status) -> LatencyTwin:
    """Estimate the errors in the trips too. Trips keep their elasticity unless tolled counts clearly show another."""
    network, counts = network_of(cast("Flows", seen.domain)), Counts(seen)
    centre, prior = _before_counts(learner, seen)
    sizes = USUAL_SIZES if learner.trips_spread != 0 else {"misfit_spread": USUAL_SIZES["misfit_spread"]}
    stated_size = {"trips_spread": learner.trips_spread} if learner.trips_spread else {}
    estimated = tuple(name for name in sizes if name not in stated_size)

    def fitted(elasticity: float, spread: float) -> CountFit:
        start = replace(prior, elasticity_spread=spread, **cast("dict[str, Any]", sizes | stated_size))
        fit = CountFit(Variants(network, centre, elasticity), start, counts, learner.noise, status, estimated)
        fit.run()
        return fit

    if learner.elasticity == "learn":
        return _calibrated_twin(learner, seen, fitted(_USUAL_ELASTICITY, _ELASTICITY_SPREAD))
    stated = _stated_elasticity(learner)
    fit = fitted(stated or 0.0, 0.0)
    # A fit can hide a wrong elasticity by bending the roads, from where one more step does not find it.
    if not counts.tolls.any() or not (
        fit_cautions.far_from_plan(fit) or _clearly_differs(*fit.shown_elasticity(_ELASTICITY_SPREAD), stated or 0.0)
    ):
        return _calibrated_twin(learner, seen, fit)
    freed = fitted(stated or _USUAL_ELASTICITY, _ELASTICITY_SPREAD)
    shown, error = freed.shown_elasticity(_ELASTICITY_SPREAD)
    # In a model that fails anyway, the elasticity would only soak up other faults.
    differs = _clearly_differs(shown, error, stated or 0.0) and not fit_cautions.unexplained(freed)
    twin = _calibrated_twin(learner, seen, freed if differs and stated is None else fit)
    if differs and stated is not None:
        add_cautions(twin, fit_cautions.other_elasticity(stated, shown))
    return twin


def _calibrated_twin(learner: Latency, seen: Observations, fit: CountFit) -> LatencyTwin:
    return calibrated_twin(fit, cast("Flows", seen.domain), learner.prior, learner.behaviour)


def _stated_elasticity(learner: Latency) -> float | None:
    if learner.elasticity is None:
        return (learner.prior and learner.prior.elasticity) or None
    return _USUAL_ELASTICITY if learner.elasticity == "learn" else learner.elasticity


def _clearly_differs(shown: float, error: float, held: float) -> bool:
    return abs(min(shown, 0) - held) > max(_CLEAR_SCORE * error, _LEAST_ELASTICITY)


def _powers_of(learner: Latency) -> Array:
    return np.union1d([0.0, 1.0], learner.powers)


def _mixed_powers(learner: Latency, domain: Flows) -> Array:
    """Memory grows with the square of the terms, so a very large network keeps only the constant and the steepest."""
    powers = _powers_of(learner)
    return powers if domain.dimension * len(powers) <= _MOST_MIXED_TERMS else powers[[0, -1]]


def _before_counts(learner: Latency, seen: Observations) -> tuple[Beckmann, Prior]:
    domain = cast("Flows", seen.domain)
    if learner.prior is None:
        centre = priors.vague_latencies(seen, _mixed_powers(learner, domain), 0.3, 0.3, 0.03)
        spreads = _loose(centre).spreads
    else:
        centre = priors.planned_latencies(learner.prior, priors.link_order(learner.prior.domain, domain))
        # An error in capacity enters each term raised to its power.
        is_delay = np.arange(centre.powers.shape[1]) > 0
        spreads = np.where(is_delay, np.maximum(centre.powers, 0.5) * learner.spread, TIME_SPREAD)
    limits.CALIBRATED_FACTORS.check(centre.coefficients.size)
    shared = 0.0 if learner.prior is None else _SHARED_SPREAD * learner.spread
    return centre, Prior(spreads, learner.demand_spread, pooled=learner.prior is None, capacity_spread=shared)


def _loose(fitted: Beckmann) -> Prior:
    return Prior(np.where(fitted.powers, 1.0, 0.5), pooled=True)


def _are_exact(learner: Latency, seen: Observations) -> bool:
    """Counts on every link that balance at every node have next to no error."""
    other_trips = learner.demand_spread or learner.trips_spread or _stated_elasticity(learner)
    if seen.counted is not None or other_trips or (learner.noise or 0) > _EXACT_IMBALANCE:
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
