"""What every learner is, and what they share in making a twin and checking it against plain regression."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from revpref.core.agents.base import Agent, repeat_cautions
from revpref.core.agents.kind import KINDS, Kind
from revpref.core.domains import Domain, clipped, region_of
from revpref.core.functions.base import Function
from revpref.core.learners.cautions import add_cautions, perverse
from revpref.core.observations import Observations, domain_of
from revpref.numerics.regions import Polyhedron
from revpref.support import limits
from revpref.support.arrays import Array
from revpref.support.compiled import one_blas_thread
from revpref.support.errors import InputError, LearningError, warn
from revpref.support.options import Configured, Shape

_MASKS = {
    "available": ("some goods were not on sale", "Use Demand, or leave those rounds out."),
    "counted": ("some choices were not seen", "For traffic, use Latency. As a rival, give sees: all."),
}
CLOSE_FIT = 0.25
"""A fit of the prices with a smaller relative residual is not flattened much, wherever the noise is."""
_IGNORED = {"covariates": "covariates", "instruments": "instruments", "sold_out": "which rounds sold out"}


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
    _parametric = False
    _estimates_mean = False
    _masks: tuple[str, ...] = ()
    """Which of ``available``, ``counted``, ``covariates``, ``instruments`` and ``sold_out`` it honours."""
    _pools = False
    """Whether it can learn several groups at once, so that each borrows from the rest."""
    _picks = False
    """Whether it learns from one pick a round, so that a table is read and scored as such."""
    _prior_is_agent = False
    """Whether its option ``prior`` takes an agent, which a scenario gives by name."""

    def _learns(self, kind: Kind) -> bool:
        return kind.polyhedral and not kind.ordinal

    def learn(self, observations: Observations) -> Agent:
        twin = self._checked_twin(observations)
        repeat_cautions(twin)
        return twin

    def _checked_twin(self, observations: Observations) -> Agent:
        self._check_learnable(observations)
        with one_blas_thread():
            twin = self._learn(observations)
        twin.goods = observations.goods
        twin.diagnostics = {name: float(value) for name, value in twin.diagnostics.items()}
        if KINDS[observations.kind].terms == "rewards":  # The best contract must know which choices were ever seen.
            twin.observations = observations[-limits.GROUP_ROUNDS.most :]  # type: ignore[attr-defined]
        whole = observations.available is None and observations.counted is None
        if whole and not KINDS[observations.kind].ordinal and "instruments" not in self._masks:
            add_cautions(twin, perverse(observations))
        return twin

    def _check_learnable(self, observations: Observations) -> None:
        if not isinstance(observations, Observations):
            raise InputError(f"learn takes rp.Observations, not {type(observations).__name__}")
        self._check_fits(observations.kind, observations.prices.shape[1])
        self._need_rounds(observations, 1)
        for mask, (meaning, remedy) in _MASKS.items():
            if getattr(observations, mask) is not None and mask not in self._masks:
                raise InputError(f"{type(self).__name__} cannot learn from rounds in which {meaning}. {remedy}", mask)
        for key, meaning in _IGNORED.items():
            if (given := getattr(observations, key)) is not None and key not in self._masks:
                names = f" ({', '.join(given)})" if isinstance(given, dict) else ""
                warn(f"{type(self).__name__} ignores {meaning}{names}. Demand uses them.")

    @abstractmethod
    def _learn(self, seen: Observations) -> Agent: ...

    def _check_group(self, seen: Observations) -> None:
        """Refuse a group that would spoil the learning of others beside it."""

    def _learn_groups(self, groups: Sequence[Observations], times: Sequence[Array], pool: bool) -> Sequence[Agent]:
        """Return a twin per group. ``times`` numbers their rounds on one calendar. Cautions are kept, and not said."""
        return [self._checked_twin(seen) for seen in groups]

    def _check_fits(self, kind: str, goods: int) -> None:
        """Refuse an agent that this learner cannot learn."""
        check_kind(self, kind)
        if self._parametric:
            limits.LEARNED_GOODS.check(goods)

    def _need_rounds(self, seen: Observations, least: int) -> None:
        need_rounds(self, seen, least)


def need_rounds(learner: Learner, seen: Observations, least: int) -> None:
    if len(seen) < least:
        raise LearningError(
            f"too few observations: {type(learner).__name__} needs at least {least} here, and has {len(seen)}."
        )


def learns(learner: object, kind: str) -> bool:
    """A user's learner is taken to learn any kind."""
    return not isinstance(learner, BuiltInLearner) or learner._learns(KINDS[kind])  # noqa: SLF001


def check_kind(learner: object, kind: str) -> None:
    if not learns(learner, kind):
        others = " and ".join(name for name in KINDS if learns(learner, name))
        remedy = f"Use {KINDS[kind].learners}."
        raise InputError(f"{type(learner).__name__} learns {others} agents, not {kind} agents. {remedy}")


class LearnerView:
    """What the rest of revpref asks of a learner, whether it is built in or a user's."""

    def __init__(self, learner: Any) -> None:
        self.learner, self.name = learner, type(learner).__name__
        self.pools: bool = self._trait("_pools", False)
        self.masks: tuple[str, ...] = self._trait("_masks", tuple(_MASKS))
        self.learn_quietly: Callable[[Observations], Agent] = self._trait(
            "_checked_twin", getattr(learner, "learn", None)
        )
        self.check_group: Callable[[Observations], None] = self._trait("_check_group", lambda seen: None)
        self.learn_groups: Callable[..., Sequence[Agent]] = self._trait("_learn_groups", self._learn_each)

    def _trait(self, name: str, otherwise: Any) -> Any:
        """A subclass with its own ``learn`` may do anything there, so nothing goes round it."""
        plain = isinstance(self.learner, BuiltInLearner) and type(self.learner).learn is BuiltInLearner.learn
        return getattr(self.learner, name) if plain else otherwise

    def _learn_each(self, groups: Sequence[Observations], times: Sequence[Array], pool: bool) -> list[Agent]:
        twins = [self.learner.learn(seen) for seen in groups]
        for twin, seen in zip(twins, groups):
            if not isinstance(twin, Agent) or twin.kind != seen.kind:
                raise InputError(f"{self.name}.learn must return a {seen.kind} agent, not {twin!r:.60}")
        return [*map(copy.copy, twins)]  # Each will be told its own rounds, and the learner may return one twice.


def working_twin(learner: Any, seen: Observations) -> Agent:
    """Learn a twin that the user will never hold, so that its cautions are not said."""
    return LearnerView(learner).learn_quietly(seen)


def takes_picks(learner: Any) -> bool:
    return getattr(learner, "_picks", False)


def prior_is_agent(learner: type) -> bool:
    return getattr(learner, "_prior_is_agent", False)


def check_learnable(learner: BuiltInLearner, seen: Observations) -> None:
    learner._check_learnable(seen)  # noqa: SLF001


def check_fits(learner: object, blank: Observations) -> None:
    """Refuse a built-in learner that cannot learn the observed agent, before any work starts."""
    if isinstance(learner, BuiltInLearner):
        learner._check_fits(blank.kind, blank.prices.shape[1])  # noqa: SLF001


def estimates_mean(learner: object) -> bool:
    """Say whether a learner's twin tends to the mean choice when the choices are noisy."""
    return isinstance(learner, BuiltInLearner) and learner._estimates_mean  # noqa: SLF001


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
