"""The public sets that agents choose from."""

from revpref.domains.base import Domain, region_of
from revpref.domains.flows import Flows, network_of
from revpref.domains.hull import Hull
from revpref.domains.polyhedra import Box, Polytope, Simplex

__all__ = ["Box", "Domain", "Flows", "Hull", "Polytope", "Simplex", "network_of", "region_of"]
