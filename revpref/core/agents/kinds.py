"""Every kind of agent, by the name that agents and observations carry."""

from revpref.consumers.agent import CONSUMER
from revpref.core.agents.quasilinear import BUYER, CONTRACT
from revpref.core.observations import Observations
from revpref.support.arrays import Array
from revpref.traffic.agent import ROUTING

KINDS = {kind.name: kind for kind in (BUYER, ROUTING, CONTRACT, CONSUMER)}


def slopes_of(seen: Observations) -> Array:
    """Return the slopes s at which each choice minimised f(x) - s.x."""
    return KINDS[seen.kind].slopes(seen.prices)
