"""The paper's learner: the maximum of one plane per observation."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

from revpref.agents.base import Agent
from revpref.agents.kinds import KINDS
from revpref.domains.base import Domain, region_of
from revpref.domains.hull import Hull
from revpref.fitting import fit
from revpref.fitting.front import check_solver
from revpref.learners.base import BuiltInLearner, shape_of, twin_of
from revpref.learners.baseline import warn_if_regression_wins
from revpref.numerics.polyhedra import Polyhedron
from revpref.observations.record import Observations
from revpref.support.options import about


def planar_domain(seen: Observations) -> Domain:
    """Planes have no best response on an open domain, and on flows they reward circling: use the hull there."""
    region = seen.domain and region_of(seen.domain)
    return seen.domain if seen.domain and isinstance(region, Polyhedron) and region.bounded else Hull(seen.choices)


@dataclass(frozen=True, kw_only=True)
class FCF(BuiltInLearner):
    """First-order convex fitting (Algorithm 1). Data that fail the test get the fit of least slack.

    Parameters
    ----------
    solver : str
        "graph", or a Pyomo solver such as "highs".

    Examples
    --------
    >>> seen = rp.Observations(prices=[[1], [2], [3]], choices=[[5], [3], [2]], kind="buyer")
    >>> twin = rp.learners.FCF().learn(seen)
    >>> twin.respond([2]), twin.diagnostics
    (array([3.]), {'slack': 0.0})
    """

    solver: Annotated[str, about('"graph", or a Pyomo solver such as "highs".')] = "graph"

    _kinds = ("buyer", "contract", "routing")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_solver(self.solver)

    def _learn(self, seen: Observations) -> Agent:
        gradients = KINDS[seen.kind].revealed_gradients(seen.prices)
        found = fit(seen.choices, gradients, shape=shape_of(seen), solver=self.solver, values=seen.values)
        slack = 0.0 if found.rationalizable else -found.margin
        twin = twin_of(seen.kind, found.function, planar_domain(seen), slack=slack)
        if slack and seen.kind in super()._kinds:
            warn_if_regression_wins(self, twin, seen)
        return twin
