"""What every learner is, and what they share in making a twin."""

from abc import ABC, abstractmethod

import numpy as np

from revpref.agents.base import Agent
from revpref.agents.kinds import KINDS, slopes_of
from revpref.domains.base import Domain, region_of
from revpref.domains.polyhedra import clipped
from revpref.functions.base import Function
from revpref.numerics.polyhedra import Polyhedron
from revpref.observations.record import Observations, domain_of
from revpref.support import limits
from revpref.support.arrays import row_dots
from revpref.support.blas import one_blas_thread
from revpref.support.errors import InputError, LearningError, warn
from revpref.support.options import Configured, Shape

_MASKS = {
    "available": ("some goods were not on sale", "Use Demand, or leave those rounds out."),
    "counted": ("some choices were not seen", "For traffic, use Latency. As a rival, give sees: all."),
}


class Learner(ABC):
    """Turns observations into a twin. A subclass writes ``learn``.

    Examples
    --------
    >>> class Recent(rp.learners.Learner):
    ...     def learn(self, observations):
    ...         return rp.learners.FCF().learn(observations[-2:])
    >>> seen = rp.Observations(prices=[[1], [2], [3]], choices=[[5], [3], [2]], kind="buyer")
    >>> Recent().learn(seen).respond([1])
    array([3.])
    """

    @abstractmethod
    def learn(self, observations: Observations) -> Agent:
        """Learn an agent that imitates the observed one.

        Parameters
        ----------
        observations : Observations
            Posted prices, and the choices made at them.

        Returns
        -------
        Agent
            The twin, of the observed kind. A built-in learner puts what it measured in ``twin.diagnostics``.

        Examples
        --------
        >>> seen = rp.Observations(prices=[[1], [2], [3]], choices=[[6], [4], [2]], kind="buyer")
        >>> rp.learners.Separable().learn(seen).respond([2.5])
        array([3.])
        """


class BuiltInLearner(Configured, Learner):
    _kinds: tuple[str, ...] = ("buyer", "contract")
    _parametric = False
    _estimates_mean = False
    _masks: tuple[str, ...] = ()
    """Which of ``available``, ``counted`` and ``covariates`` it honours."""

    def learn(self, observations: Observations) -> Agent:
        self._check_learnable(observations)
        with one_blas_thread():
            twin = self._learn(observations)
        twin.goods = observations.goods
        twin.diagnostics = {name: float(value) for name, value in twin.diagnostics.items()}
        return twin

    def _check_learnable(self, observations: Observations) -> None:
        if not isinstance(observations, Observations):
            raise InputError(f"learn takes rp.Observations, not {type(observations).__name__}")
        self._check_fits(observations.kind, observations.prices.shape[1])
        self._need_rounds(observations, 1)
        for mask, (meaning, remedy) in _MASKS.items():
            if getattr(observations, mask) is not None and mask not in self._masks:
                raise InputError(f"{type(self).__name__} cannot learn from rounds in which {meaning}. {remedy}", mask)
        if observations.covariates and "covariates" not in self._masks:
            warn(f"{type(self).__name__} ignores covariates ({', '.join(observations.covariates)}). Demand uses them.")
        if observations.available is None and observations.counted is None and not KINDS[observations.kind].ordinal:
            _warn_if_perverse(observations)

    @abstractmethod
    def _learn(self, seen: Observations) -> Agent: ...

    def _check_fits(self, kind: str, goods: int) -> None:
        """Refuse an agent that this learner cannot learn."""
        if kind not in self._kinds:
            raise InputError(
                f"{type(self).__name__} learns {' and '.join(self._kinds)} agents, not {kind} agents. "
                f"Use {KINDS[kind].learners}."
            )
        if self._parametric:
            limits.LEARNED_GOODS.check(goods)

    def _need_rounds(self, seen: Observations, least: int) -> None:
        need_rounds(self, seen, least)


def need_rounds(learner: Learner, seen: Observations, least: int) -> None:
    if len(seen) < least:
        raise LearningError(
            f"too few observations: {type(learner).__name__} needs at least {least} here, and has {len(seen)}."
        )


def check_learnable(learner: BuiltInLearner, seen: Observations) -> None:
    learner._check_learnable(seen)  # noqa: SLF001


def check_fits(learner: object, blank: Observations) -> None:
    """Refuse a built-in learner that cannot learn the observed agent, before any work starts."""
    if isinstance(learner, BuiltInLearner):
        learner._check_fits(blank.kind, blank.prices.shape[1])  # noqa: SLF001


def estimates_mean(learner: object) -> bool:
    """Say whether a learner's twin tends to the mean choice when the choices are noisy."""
    return isinstance(learner, BuiltInLearner) and learner._estimates_mean  # noqa: SLF001


def _warn_if_perverse(seen: Observations) -> None:
    """A rational agent's choices and slopes have a covariance of 0 or more; a t test looks for less."""
    together = row_dots(seen.choices - seen.choices.mean(axis=0), slopes_of(seen) - slopes_of(seen).mean(axis=0))
    rounding = 1e-7 * row_dots(np.abs(seen.choices), np.abs(seen.prices)).mean()
    if len(seen) >= 10 and together.mean() < -5 * together.std() / np.sqrt(len(seen)) - rounding:
        warn(
            f"the choices move towards what became less attractive, which no rational {seen.kind} agent's do. "
            "Check the kind and the prices' sign, and whether prices followed demand."
        )


def shape_of(seen: Observations) -> Shape:
    return KINDS[seen.kind].shape


def polyhedron_of(seen: Observations) -> Polyhedron:
    if not isinstance(region := region_of(domain_of(seen)), Polyhedron):
        raise InputError(f"this learner needs a box, simplex or polytope as the domain, not {seen.domain}. Use FCF.")
    return region


def bounded_domain(seen: Observations) -> Domain:
    """Close any open side of the domain, half the choices' range beyond them, so that responses exist."""
    region = polyhedron_of(seen)
    if region.bounded:
        return domain_of(seen)
    least, most = seen.choices.min(axis=0), seen.choices.max(axis=0)
    margin = (most - least) / 2
    lower = np.where(np.isfinite(region.lower), region.lower, least - margin)
    upper = np.maximum(np.where(np.isfinite(region.upper), region.upper, most + margin), lower)
    return clipped(domain_of(seen), lower, upper)


def twin_of(kind: str, function: Function, domain: Domain, **diagnostics: float) -> Agent:
    twin = KINDS[kind].twin(function, domain)
    twin.diagnostics = diagnostics
    return twin
