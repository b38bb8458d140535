"""Simulate, fit and learn revealed-preference agents."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING, Any

from revpref.support.version import __version__

if TYPE_CHECKING:
    from revpref import analysis, envs, functions, learners, optimize, pac, principals, testing
    from revpref.consumers.agent import Consumer
    from revpref.core.agents.base import Agent
    from revpref.core.agents.derived import Drifting
    from revpref.core.agents.mixtures import Market, Population
    from revpref.core.agents.quasilinear import Buyer, ContractAgent
    from revpref.core.domains import Box, Polytope, Simplex
    from revpref.core.fit import Fit, Matching, fit, match
    from revpref.core.observations import Observations
    from revpref.saving import load, save
    from revpref.studies.playing import play
    from revpref.studies.results import Results
    from revpref.studies.running import run
    from revpref.support.errors import RevprefError, RevprefWarning, SolverError
    from revpref.traffic.agent import RoutingAgent
    from revpref.traffic.network import Flows

__all__ = [
    "Agent", "Box", "Buyer", "Consumer", "ContractAgent", "Drifting", "Fit", "Flows", "Market", "Matching",
    "Observations", "Polytope", "Population", "Results", "RevprefError", "RevprefWarning", "RoutingAgent", "Simplex",
    "SolverError", "__version__", "analysis", "envs", "fit", "functions", "learners", "load", "match", "optimize",
    "pac", "play", "principals", "run", "save", "testing",
]  # fmt: skip

_HOMES = {
    "consumers.agent": ("Consumer",),
    "core.agents.base": ("Agent",),
    "core.agents.derived": ("Drifting",),
    "core.agents.mixtures": ("Market", "Population"),
    "core.agents.quasilinear": ("Buyer", "ContractAgent"),
    "core.domains": ("Box", "Polytope", "Simplex"),
    "core.observations": ("Observations",),
    "core.fit": ("Fit", "fit", "Matching", "match"),
    "saving": ("load", "save"),
    "studies.playing": ("play",),
    "studies.results": ("Results",),
    "studies.running": ("run",),
    "support.errors": ("RevprefError", "RevprefWarning", "SolverError"),
    "traffic.agent": ("RoutingAgent",),
    "traffic.network": ("Flows",),
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that ``revpref --help`` answers at once."""
    for home, names in _HOMES.items():
        if name in names:
            return getattr(_import_module(f"revpref.{home}"), name)
    if name in __all__:
        return _import_module(f"revpref.{name}")
    raise AttributeError(f"module 'revpref' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
