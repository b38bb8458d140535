"""Property tests of traffic: random networks, and that flows are an equilibrium."""

import itertools
from typing import Any

import numpy as np
from hypothesis import strategies as st

from revpref.checks.properties import NOT_OPTIMAL, Trial, Violation, rounds_shown
from revpref.support.arrays import Array, show
from revpref.traffic.agent import RoutingAgent, Traffic
from revpref.traffic.elastic import wanted_trips
from revpref.traffic.paths import pair_distances


class RoutingTrial(Trial):
    """Each answer of a routing agent is an equilibrium, and so far dearer: its sweeps are short."""

    steps, most_goods, heights = 40, 3, (0.5,)

    def _check_function(self, points: Array) -> None:
        """The cost of a crowd is the integral of its latencies, which is slow. It is convex if they never fall."""
        model = self.model
        if not model.own("latency") or model.own("cost") or model.own("gradient") or model.agent.behaviour == "shipper":  # type: ignore[attr-defined]
            return super()._check_function(points)
        for one, other in itertools.pairwise(points):
            line = one + np.array([0, 0.25, 0.49, 0.5, 0.51, 0.75, 1, 0.5])[:, None] * (other - one)
            *times, again = (self._called("latency", self._method("latency"), flows, one.shape) for flows in line)
            if not np.allclose(again, times[3], rtol=self.tolerance, atol=0):
                raise Violation(
                    "Repeatability", f"Two calls of latency at {show(line[3])} differ.", "randomness or stored state."
                )
            rises = np.diff(times, axis=0) @ (other - one)
            if rises[at := np.argmin(rises)] < -self.tolerance * np.abs(times[at]) @ np.abs(other - one):
                evidence = (
                    f"The latency is {show(times[at])} at {show(line[at])}, and {show(times[at + 1])} at "
                    f"{show(line[at + 1])}."
                )
                raise Violation("Curvature", evidence, "a latency must not fall as its link's flow rises.")

    def _check_optimality(self, samples: Array) -> None:
        if not isinstance(self.model, Traffic):
            return super()._check_optimality(samples)
        roads, curves = self.model.network.roads, self.model.curves
        for row, flows in enumerate(self.choices):
            costs = self.agent.gradient(flows) + self.prices[row]
            pair_costs = pair_distances(roads, costs)
            trips = roads.amounts if curves is None else wanted_trips(curves, pair_costs)
            gap = 1 - pair_costs @ trips / (flows @ costs) if flows @ costs else 0.0
            if abs(gap) > max(10 * self.tolerance, 2 * self.model.agent.gap):
                evidence = f"{rounds_shown(self.seen, [row])} Shortest paths would save {gap:.3g} of the total cost."
                raise Violation("Optimality", evidence, NOT_OPTIMAL)


@st.composite
def routing_agents(draw: st.DrawFn, *, max_nodes: int = 6) -> RoutingAgent:
    """Crowds and shippers on random networks: a ring with extra links, some of them parallel.

    Parameters
    ----------
    max_nodes
        The most nodes that a network has.

    Returns
    -------
    SearchStrategy
        It draws instances of ``RoutingAgent``.

    Examples
    --------
    >>> from hypothesis import find
    >>> find(rp.testing.routing_agents(max_nodes=2), lambda agent: True).kind
    'routing'
    """
    count = draw(st.integers(2, max_nodes))
    pairs = st.tuples(st.integers(0, count - 1), st.integers(1, count - 1)).map(
        lambda pair: (pair[0], sum(pair) % count)
    )
    ends = [(node, (node + 1) % count) for node in range(count)] + draw(st.lists(pairs, min_size=1, max_size=2 * count))
    latencies: st.SearchStrategy[dict[str, Any]] = st.one_of(
        st.fixed_dictionaries({"latency": st.tuples(st.integers(0, 5), st.integers(1, 3), st.integers(0, 1))}),
        st.fixed_dictionaries({"free_flow_time": st.integers(1, 5), "capacity": st.integers(1, 5)}),
    )
    demand = draw(st.dictionaries(pairs, st.integers(1, 6), min_size=1, max_size=4))
    behaviour: Any = draw(st.sampled_from(["selfish", "shipper"]))
    return RoutingAgent([(*link, draw(latencies)) for link in ends], demand, behaviour=behaviour)
