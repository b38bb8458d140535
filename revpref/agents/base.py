"""What every agent does: answer prices with the choice that is best under its hidden function."""

import copy
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, ClassVar

import numpy as np

from revpref.agents.kind import Kind
from revpref.agents.model import Model
from revpref.agents.noise import checked_noise
from revpref.agents.subclasses import adapt, overrides
from revpref.domains.base import Domain, labels_in
from revpref.functions.base import Function, convex_form, labels_on, with_shape
from revpref.functions.custom import Custom
from revpref.observations.record import Observations, checked_names
from revpref.support.arrays import Array, Seed
from revpref.support.errors import InputError, warn
from revpref.support.labels import check_same_order, each_row, rows_of
from revpref.support.notebook import facts_table


class Agent:
    """An agent answers prices with the choice that is best under its hidden function.

    This is the base of every kind of agent. To write your own, subclass ``Buyer``, ``ContractAgent`` or another kind.

    Attributes
    ----------
    kind : str
        Such as "buyer", "contract" or "routing".
    domain
        The set that it chooses from.
    goods : sequence of str, optional
        The goods' names.
    noise : float
        The standard deviation of each recorded quantity, as a share of the true one.
    function : Function, optional
        The hidden function, unless a subclass defines it by a method.
    diagnostics : mapping
        For a twin, what its learner measured.

    Examples
    --------
    >>> shopper = rp.Buyer(rp.functions.Log([6, 4]))
    >>> isinstance(shopper, rp.Agent), shopper.kind
    (True, 'buyer')
    """

    kind: ClassVar[str]
    domain: Domain
    goods: Sequence[str] | None = None
    noise: float = 0.0
    function: Function | None = None
    diagnostics: Mapping[str, float] = MappingProxyType({})
    _kind: ClassVar[Kind]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        adapt(cls, lambda agent: model_of(agent).labels)

    def respond(self, prices: Any) -> Array:
        """Return the exact mean choice at some prices, with no noise.

        Parameters
        ----------
        prices : array, Series or DataFrame
            One price per good, or a row of them per round. Labels are matched to the goods' names.

        Returns
        -------
        ndarray
            The choices, in the shape of ``prices``.

        Examples
        --------
        >>> shopper = rp.Buyer(rp.functions.Log([6, 4]))
        >>> shopper.respond([2, 1])
        array([2., 3.])
        """
        return self._each_row("prices", prices, self._as_model().solve)

    def gradient(self, x: Any) -> Array:
        """Return a buyer's marginal values, or another agent's marginal costs.

        Parameters
        ----------
        x : array, Series or DataFrame
            One choice, or a row per choice.

        Returns
        -------
        ndarray
            The gradients, in the shape of ``x``.

        Examples
        --------
        >>> shopper = rp.Buyer(rp.functions.Log([6, 4]))
        >>> shopper.gradient([2, 3])
        array([2., 1.])
        """
        return self._each_row("x", x, self._as_model().gradient)

    def observe(self, prices: Any, *, seed: Seed = None, values: bool = False) -> Observations:
        """Record the agent's answers to some prices, with its randomness and noise.

        The agent stays as it is throughout. For one that drifts, use a principal's ``interact``.

        Parameters
        ----------
        prices : array, Series or DataFrame
            One price per good, or a row of them per round. Labels are matched to the goods' names.
        seed : int or Generator, optional
            Seeds the randomness.
        values : bool
            Also record the hidden function's value at each choice.

        Returns
        -------
        Observations
            A round per row of ``prices``.

        Examples
        --------
        >>> shopper = rp.Buyer(rp.functions.Log([6, 4]))
        >>> shopper.observe([[2, 1], [3, 2]]).choices
        array([[2., 3.],
               [1., 1.]])
        """
        model = self._as_model()
        return model.observe(rows_of("prices", prices, model.labels), seed, values)

    def random_choice(self, prices: Any, rng: np.random.Generator) -> Array:
        """Return one choice as it is made in a round, before any ``noise``.

        A subclass defines this, for one price vector, to be random. ``respond`` must stay its mean.

        Parameters
        ----------
        prices : array, Series or DataFrame
            One price per good, or a row of them per round. Labels are matched to the goods' names.
        rng : Generator
            The source of all randomness.

        Returns
        -------
        ndarray
            A choice.

        Examples
        --------
        >>> class Moody(rp.Buyer):
        ...     def random_choice(self, prices, rng):
        ...         return self.respond(prices) * rng.choice([0, 2])
        >>> seen = Moody(rp.functions.Log([6])).observe([2] * 50, seed=0)
        >>> np.unique(seen.choices)
        array([0., 4.])
        """
        return self._each_row("prices", prices, lambda rows: self._as_model().draw(rows, rng))

    def in_round(self, round: int) -> "Agent":
        """Return the agent as it is in one round. A subclass defines this to change over time.

        Parameters
        ----------
        round : int
            The round, counted from 1.

        Returns
        -------
        Agent
            An ordinary agent of the same kind. Scores and regret in that round are measured against it.

        Examples
        --------
        >>> class Keener(rp.Buyer):
        ...     def in_round(self, round):
        ...         return rp.Buyer(rp.functions.Log([5 + round]))
        >>> rp.principals.Fixed(prices=[1]).interact(Keener(rp.functions.Log([6])), 3).choices.ravel()
        array([5., 6., 7.])
        """
        return self._as_model().in_round(round)

    def __repr__(self) -> str:
        parts = [repr(part) for part in (self.function, getattr(self, "domain", None)) if part is not None]
        return f"{type(self).__name__}({', '.join(parts)})"

    def _repr_html_(self) -> str:
        function, domain = self.function, getattr(self, "domain", None)
        facts = {"kind": self.kind, "goods": domain and ", ".join(goods_of(self)), "domain": domain}
        facts |= {"function": function and type(function).__name__, "noise": self.noise or None}
        return facts_table(type(self).__name__, facts | dict(self.diagnostics))

    def _as_model(self) -> Model:
        return Model(self, self._kind)

    def _each_row(self, name: str, given: Any, compute: Callable[[Array], Array]) -> Any:
        return each_row(name, given, self._as_model().labels, compute)


def model_of(agent: Agent) -> Model:
    return agent._as_model()  # noqa: SLF001


def goods_of(agent: Agent) -> tuple[str, ...]:
    return model_of(agent).goods


def agent_in_round(agent: Agent, round: int) -> Agent:
    """Ask a copy, so that a subclass which sets its own attributes for the round leaves other rounds alone."""
    if not overrides(agent, "in_round"):
        return model_of(agent).in_round(round)
    name, spare = f"{type(agent).__name__}.in_round", copy.copy(agent)
    then = spare.in_round(round)
    if not isinstance(then, Agent) or (then.kind, len(goods_of(then))) != (agent.kind, len(goods_of(agent))):
        raise InputError(f"{name} must return a {agent.kind} agent with the same goods, not {then!r:.60}")
    check_same_order(name, None if then.goods is None else goods_of(then), goods_of(agent))
    changed = {key: value for key, value in vars(spare).items() if value is not vars(agent).get(key)}
    if numbers := {key: value for key, value in changed.items() if isinstance(value, int | float | np.ndarray)}:
        (again := copy.copy(spare)).in_round(round)
        if not all(np.array_equal(value, vars(again)[key]) for key, value in numbers.items()):
            raise InputError(
                f"{name} builds on its earlier calls. Compute from the round alone, as scores ask in any order."
            )
    if overrides(agent, "random_choice") and not model_of(then).noisy:
        warn(f"{name} returns an agent with no random_choice, so no choice is random. Return one of your own class.")
    if agent.noise and not then.noise and "noise" not in vars(then):
        then = copy.copy(then)
        then.noise = agent.noise
    return then


def configure(
    agent: Agent,
    function: Any = None,
    domain: Domain | None = None,
    goods: Sequence[str] | None = None,
    noise: float | None = None,
) -> None:
    """Check and keep what was given. What was not may be a class attribute of a subclass."""
    model = model_of(agent)
    if noise is not None:
        agent.noise = checked_noise(noise)
    if domain is not None:
        agent.domain = domain
    if goods is not None:
        agent.goods = checked_names(goods, None, model.domain.dimension)
        check_same_order("domain", labels_in(model.domain), agent.goods)
    if function is None:
        return
    name, shape = model.kind.function_name, model.kind.shape
    if not isinstance(function, Function):
        if not callable(function):
            raise InputError(f"should be one of revpref.functions, or a callable, not {function!r:.60}", name)
        function = Custom(function, None, model.region, shape)
    if (shaped := with_shape(function, shape)) is None:
        raise InputError(f"is {function.shape}, but a {agent.kind} agent's {name} must be {shape}", name)
    if function.dimension != model.domain.dimension:
        raise InputError(f"has {function.dimension} goods, but the domain has {agent.domain.dimension}", name)
    if agent.domain.lower.min() < (least := convex_form(function).least):
        raise InputError(f"is undefined below {least:g}. Raise the domain's lower bound.", name)
    check_same_order(name, labels_on(function), model.labels)
    agent.function = shaped
