"""Learning link latencies from tolls and traffic counts."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from revpref.agents.routing import Behaviour, RoutingAgent
from revpref.core.agents.base import Agent
from revpref.core.learners import latency_fits
from revpref.core.learners.base import BuiltInLearner
from revpref.core.observations import Observations
from revpref.domains.flows import Flows
from revpref.support import limits
from revpref.support.arrays import Array, vector
from revpref.support.errors import InputError, LearningError
from revpref.support.options import Numbers, Real, about

Spread = Annotated[Real, about("With a prior: the relative error expected of its capacities.", gt=0, le=1)]
DemandSpread = Annotated[
    Real, about("The relative error expected of each origin's trips. At 0 they are taken as exact.", ge=0, le=1)
]
CountNoise = Annotated[
    Real | None, about("The relative error of a count, if it is known; by default it is estimated.", gt=0, le=1)
]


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

    _kinds = ("routing",)
    _masks = ("counted",)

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
            return latency_fits.from_plan(seen, self.prior, self.spread, self.demand_spread, self.noise)
        self._need_rounds(seen, 2)
        if not np.ptp(seen.prices, axis=0).any():
            raise LearningError(
                "the tolls never change, so nothing fixes the scale of the latencies. Vary them, or give a prior."
            )
        return latency_fits.from_nothing(seen, self._powers, self.behaviour, self.demand_spread, self.noise)
