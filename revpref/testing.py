"""Property tests of rationality: Hypothesis strategies, and a checker for your own agents."""

from revpref.checks.checker import assert_rationalizable, check_agent
from revpref.checks.strategies import (
    agents,
    buyers,
    contract_agents,
    convex_functions,
    prices,
    rationalizable_observations,
    violating_observations,
)
from revpref.consumers.checks import consumers
from revpref.menus.checks import menu_agents
from revpref.traffic.checks import routing_agents

__all__ = [
    "agents", "assert_rationalizable", "buyers", "check_agent", "consumers", "contract_agents", "convex_functions",
    "menu_agents", "prices", "rationalizable_observations", "routing_agents", "violating_observations",
]  # fmt: skip
