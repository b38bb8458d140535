"""What every learner is, and what they share in making a twin."""

from abc import ABC, abstractmethod
from types import MappingProxyType

import numpy as np

from revpref.agents import Agent, Buyer, ContractAgent, RoutingAgent
from revpref.agents.kinds import KINDS
from revpref.domains import Box, Domain, Polyhedron
from revpref.functions import Function
from revpref.observations import Observations
from revpref.support import limits
from revpref.support.arrays import row_dots
from revpref.support.blas import one_blas_thread
from revpref.support.errors import InputError, LearningError, warn
from revpref.support.options import Configured, Shape


class Learner(ABC):
    """Turns observations into a twin. A subclass writes ``learn``."""

    @abstractmethod
    def learn(self, observations: Observations) -> Agent:
        """Return an agent of the observed kind that imitates the observed one."""


class BuiltInLearner(Configured, Learner):
    _kinds: tuple[str, ...] = ("buyer", "contract")
    _parametric = False

    def learn(self, observations: Observations) -> Agent:
        if not isinstance(observations, Observations):
            raise InputError(f"learn takes rp.Observations, not {type(observations).__name__}")
        self._check_fits(observations.kind, observations.prices.shape[1])
        self._need_rounds(observations, 1)
        _warn_if_perverse(observations)
        with one_blas_thread():
            twin = self._learn(observations)
        twin.goods = observations.goods
        twin.diagnostics = MappingProxyType({name: float(value) for name, value in twin.diagnostics.items()})
        return twin

    @abstractmethod
    def _learn(self, seen: Observations) -> Agent: ...

    def _check_fits(self, kind: str, goods: int) -> None:
        """Refuse an agent that this learner cannot learn; a scenario asks before any work starts."""
        if kind not in self._kinds:
            others = "Latency or FCF" if kind == "routing" else "Smooth or FCF"
            raise InputError(
                f"{type(self).__name__} learns {' and '.join(self._kinds)} agents, not {kind} agents. Use {others}."
            )
        if self._parametric:
            limits.LEARNED_GOODS.check(goods)

    def _need_rounds(self, seen: Observations, least: int) -> None:
        if len(seen) < least:
            raise LearningError(
                f"too few observations: {type(self).__name__} needs at least {least} here, and has {len(seen)}."
            )


def _warn_if_perverse(seen: Observations) -> None:
    """A rational agent's choices and slopes have a covariance of 0 or more; a t test looks for less."""
    together = row_dots(seen.choices - seen.choices.mean(axis=0), seen._slopes - seen._slopes.mean(axis=0))
    rounding = 1e-7 * row_dots(np.abs(seen.choices), np.abs(seen.prices)).mean()
    if len(seen) >= 10 and together.mean() < -5 * together.std() / np.sqrt(len(seen)) - rounding:
        warn(
            f"the choices move towards what became less attractive, which no rational {seen.kind} agent's do. "
            "Check the kind and the prices' sign, and whether prices followed demand."
        )


def shape_of(seen: Observations) -> Shape:
    return KINDS[seen.kind].shape


def polyhedron_of(seen: Observations) -> Polyhedron:
    if not isinstance(region := seen._region, Polyhedron):
        raise InputError(f"this learner needs a box, simplex or polytope as the domain, not {region}. Use FCF.")
    return region


def bounded_domain(seen: Observations) -> Polyhedron:
    """Close any open side of the domain, half the choices' range beyond them, so that responses exist."""
    region = polyhedron_of(seen)
    if region._bounded:
        return region
    least, most = seen.choices.min(axis=0), seen.choices.max(axis=0)
    margin = (most - least) / 2
    lower = np.where(np.isfinite(region.lower), region.lower, least - margin)
    upper = np.maximum(np.where(np.isfinite(region.upper), region.upper, most + margin), lower)
    return Box(lower, upper) if isinstance(region, Box) else region._clipped(lower, upper)


def twin_of(kind: str, function: Function, domain: Domain, **diagnostics: float) -> Agent:
    twin: Agent
    if kind == "routing":
        twin = RoutingAgent._of(domain, function)
    else:
        twin = Buyer(function, domain) if kind == "buyer" else ContractAgent(function, domain)
    twin.diagnostics = diagnostics
    return twin
