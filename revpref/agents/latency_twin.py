"""A routing twin that knows how sure it is."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from revpref.agents.routing import Behaviour, RoutingAgent
from revpref.core.agents.base import configure
from revpref.domains.flows import Flows, network_of
from revpref.support.errors import InputError
from revpref.traffic.evidence import Evidence
from revpref.traffic.latencies import Beckmann
from revpref.traffic.posterior import Posterior
from revpref.traffic.variants import Variants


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

    def __getstate__(self) -> dict[str, Any]:
        """The posterior can take hundreds of megabytes, and follows from the rest."""
        return {key: value for key, value in vars(self).items() if key != "posterior"}
