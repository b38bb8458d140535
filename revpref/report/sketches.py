"""The numbers behind the pictures of one run, in a form that can be stored and sent between processes."""

from typing import Any

import numpy as np

from revpref.core.agents.base import Agent, goods_of
from revpref.core.observations import Observations, seen_cells
from revpref.traffic.network import Flows, network_of

_POINTS = 60


def sketch(principal: str, agent: Agent, twins: dict[str, Agent], seen: Observations) -> dict[str, Any] | None:
    if isinstance(agent.domain, Flows):
        flows, untolled = agent.respond([seen.prices[-1], 0 * seen.prices[-1]])
        return {
            "picture": "network",
            "principal": principal,
            "links": [[str(tail), str(head)] for tail, head in agent.domain.links],
            "positions": {str(node): list(place) for node, place in network_of(agent.domain).places.items()},
            "flows": flows.tolist(),
            "changes": (flows - untolled).tolist(),
            "counted": seen_cells(seen).any(axis=0).tolist(),
            "tolls": seen.prices[-1].tolist(),
        }
    if agent.domain.dimension > 2 or not twins:
        return None
    panels = []
    for good, name in enumerate(goods_of(agent)):
        prices = np.tile(np.median(seen.prices, axis=0), (_POINTS, 1))
        low, high = np.quantile(seen.prices[:, good], [0.01, 0.99])
        prices[:, good] = np.linspace(low, high, _POINTS)
        shown = {"good": name, "prices": prices[:, good].tolist(), "truth": agent.respond(prices)[:, good].tolist()}
        panels.append(
            shown | {"twins": {learner: twin.respond(prices)[:, good].tolist() for learner, twin in twins.items()}}
        )
    return {"picture": "truth_and_twins", "principal": principal, "panels": panels}
