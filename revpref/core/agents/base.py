"""What every agent does, and its ``Model``: the view that the rest of revpref has of it."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Annotated, Any, ClassVar

import cloudpickle
import numpy as np

from revpref.core.agents.kind import Kind
from revpref.core.agents.subclasses import adapt, checked_answer, overrides, own_method
from revpref.core.domains import Domain, labels_in, region_of
from revpref.core.functions.base import Custom, Function, convex_form, labels_on, with_shape
from revpref.core.observations import Observations, by_round, checked_names, unchecked
from revpref.core.prices import Best, Options, PriceBox
from revpref.numerics.convex import Convex
from revpref.numerics.regions import BoxRegion, Polyhedron, Region
from revpref.support.arrays import Array, Seed, row_dots, show
from revpref.support.display import facts_table
from revpref.support.errors import InputError, warn
from revpref.support.labels import Goods, check_same_order, each_row, in_order, rows_of
from revpref.support.options import Real, about, check

FEASIBLE = 1e-7
"""How far outside its domain a user's own response may lie, through rounding."""
_NO_ROUNDS = Observations(prices=np.zeros((0, 1)), choices=np.zeros((0, 1)), kind="buyer")
Noise = Annotated[Real, about("Standard deviation of each recorded quantity, as a share of the true one.", ge=0)]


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
    cautions : tuple of str
        For a twin, a sentence on each of its learner's assumptions that the data contradict. Every answer repeats them.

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
    cautions: tuple[str, ...] = ()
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

    def in_round(self, round: int) -> Agent:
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
        return facts_table(
            type(self).__name__, facts | dict(self.diagnostics) | {"cautions": " ".join(self.cautions) or None}
        )

    def _as_model(self) -> Model:
        return Model(self, self._kind)

    def _each_row(self, name: str, given: Any, compute: Callable[[Array], Array]) -> Any:
        return each_row(name, given, self._as_model().labels, compute)


def model_of(agent: Agent) -> Model:
    return agent._as_model()  # noqa: SLF001


def goods_of(agent: Agent) -> tuple[str, ...]:
    return model_of(agent).goods


def repeat_cautions(agent: Agent) -> list[str]:
    """Warn of each caution of a twin, or of the twins that it is made of, and return them."""

    def gathered(one: Agent) -> list[str]:
        own = [one.cautions] if isinstance(one.cautions, str) else one.cautions
        return [*own, *(caution for member in model_of(one).members for caution in gathered(member))]

    for caution in (cautions := list(dict.fromkeys(gathered(agent)))):
        warn(caution)
    return cautions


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


def memory_of(agent: Agent) -> object:
    """Return a value that is equal before and after some rounds only if they left the agent as it was."""
    try:
        return cloudpickle.dumps(_attributes(agent))
    except Exception:  # Pickling runs the user's code. What cannot be compared counts as changed.
        return object()


def _attributes(thing: Any) -> Any:
    if isinstance(thing, list | tuple):
        return [*map(_attributes, thing)]
    if not isinstance(thing, Agent | Function):
        return thing
    # revpref's other objects, such as domains and solvers, change only by filling caches.
    return {
        name: _attributes(value)
        for name, value in vars(thing).items()
        if isinstance(value, Agent | Function) or not type(value).__module__.startswith("revpref.")
    }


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


class Model:
    """A view that keeps no state, so that it always shows the agent's attributes as they are now."""

    only_responds = False
    """Whether it is meant to have no hidden function, so that scores need not point that out."""

    def __init__(self, agent: Agent, kind: Kind) -> None:
        self.agent, self.kind = agent, kind

    @property
    def domain(self) -> Domain:
        if not isinstance(domain := getattr(self.agent, "domain", None), Domain):
            raise InputError(
                f"{type(self.agent).__name__} needs a domain, such as rp.Box(lower=[0, 0], upper=[10, 10])."
            )
        return domain

    @property
    def region(self) -> Region:
        return region_of(self.domain)

    @property
    def goods(self) -> Goods:
        return checked_names(self.agent.goods, self.domain, self.domain.dimension)

    @property
    def labels(self) -> Goods:
        """What labelled input is matched to: the goods' names, or without any, the labels it was built from."""
        function = self.agent.function
        return (
            self.agent.goods is None and ((function and labels_on(function)) or labels_in(self.domain))
        ) or self.goods

    @property
    def noisy(self) -> bool:
        """Whether a recorded choice can differ from the mean one."""
        return self.agent.noise > 0 or overrides(self.agent, "random_choice")

    @property
    def drifts(self) -> bool:
        return overrides(self.agent, "in_round")

    def in_round(self, round: int) -> Agent:
        return self.agent

    def epochs(self, rounds: Array) -> Array:
        """Return for each round the earliest in which the agent is known to be the same."""
        return rounds if self.drifts else np.ones(len(rounds), int)

    def respond_in(self, rounds: Array, prices: Array) -> Array:
        """Return the mean choice at each row of prices, as the agent is in that row's round."""
        if not self.drifts:
            return self.respond(prices)
        choices, order = np.empty(prices.shape), np.argsort(rounds, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(rounds[order])) + 1):
            choices[rows] = model_of(agent_in_round(self.agent, int(rounds[rows[0]]))).respond(prices[rows])
        return choices

    @property
    def members(self) -> tuple[Agent, ...]:
        """The agents that it is made of, if any."""
        return ()

    @property
    def remembers_prices(self) -> bool:
        """Whether the prices of the round before move its choices, and were not stated."""
        return any(model_of(member).remembers_prices for member in self.members)

    @property
    def parts(self) -> Mapping[str, tuple[Array, Agent]]:
        """If its goods fall into sets that do not answer each other's prices: by name, their places and their agent."""
        return {}

    def own(self, name: str) -> Callable[[Array], Any] | None:
        """Return a subclass's own method, for one vector and unchecked, if there is one."""
        return own_method(self.agent, name)

    @property
    def has_function(self) -> bool:
        return self.agent.function is not None or self.own(self.kind.function_name) is not None

    def given_function(self) -> Function:
        """Return the function that was passed, which a subclass's own method may build on."""
        if self.agent.function is None:
            name = self.kind.function_name
            raise InputError(f"{type(self.agent).__name__} has no {name}. Pass one, or define {name}(self, x).")
        return self.agent.function

    def function(self, *, numerical: bool = False) -> Function:
        """Return the hidden function. ``numerical`` ignores a subclass's gradient."""
        if (value := self.own(self.kind.function_name)) is not None:
            return Custom(value, None if numerical else self.own("gradient"), self.region, self.kind.shape)
        return self.given_function()

    def form(self, *, numerical: bool = False) -> Convex:
        return convex_form(self.function(numerical=numerical))

    def level(self, x: Array) -> Array:
        """Return the hidden function's value, by whichever name the kind gives it."""
        return getattr(self.agent, self.kind.function_name)(x)

    def given_level(self, x: Array) -> Array:
        return self.given_function().value(x)

    def gradient(self, x: Array) -> Array:
        return self.function(numerical=True).gradient(x)

    def solve(self, prices: Array) -> Array:
        """Return the best choices under the hidden function, whatever a subclass's ``respond`` does."""
        return self.kind.choices(self.form(), self.region, prices)

    def respond(self, prices: Array) -> Array:
        """Return the agent's mean choices, and name it if a subclass's are unsound."""
        choices = self.agent.respond(prices)
        return choices if self.own("respond") is None else self._vetted("respond", prices, choices)

    def _vetted(self, method: str, prices: Array, choices: Array) -> Array:
        name = f"{type(self.agent).__name__}.{method}"
        if not np.isfinite(choices).all():
            row = np.argmin(np.isfinite(choices).all(axis=1))
            raise InputError(f"{name} gave {show(choices[row])} at prices {show(prices[row])}.")
        region = self.region
        inside = isinstance(region, BoxRegion) and ((choices >= region.lower) & (choices <= region.upper)).all()
        if not inside and not region.contains(choices, FEASIBLE).all():
            warn(f"{name} leaves its domain, {self.domain}, so scores mislead. Widen the domain, or clip the choice.")
        return choices

    def spend(self, prices: Array, budgets: Array) -> Array:
        """Return the mean choices under given budgets."""
        raise InputError(f"a {self.kind.name} agent has no budget", "budget")

    def respond_as_in(self, prices: Array, choices: Array) -> Array:
        """Return the mean choices in the circumstances of some rounds: under a budget, with what they spent."""
        return self.spend(prices, row_dots(prices, choices)) if self.kind.ordinal else self.agent.respond(prices)

    def test_choices(self, prices: Array, rng: np.random.Generator) -> Array:
        """Return noiseless choices to score on. A consumer draws its budgets for them."""
        return self.respond(prices)

    def draw(self, prices: Array, rng: np.random.Generator) -> Array:
        """Return a choice per row as the built-in agent makes it, whatever a subclass's ``random_choice`` does."""
        return self.respond(prices)

    def observe(self, prices: Array, seed: Seed, values: bool) -> Observations:
        rng = np.random.default_rng(seed)
        return self.record(prices, self.random_choices(prices, rng), rng, values)

    def rounds(self, prices: Array, rng: np.random.Generator, values: bool) -> dict[str, Array]:
        """Return what is observed as plain arrays, by name. The loop of rounds asks this, perhaps a million times."""
        if values or self.kind.ordinal or self.kind.terms is None:  # Budgets and counters have records of their own.
            return by_round(self.observe(prices, rng, values))
        choices = self.random_choices(prices, rng)
        if self.agent.noise:
            choices = with_noise(choices, self.agent.noise, self.region, rng)
        if not math.isfinite(choices.sum()):
            return by_round(self.observations(choices, prices=prices))
        return {"prices": prices, "choices": choices}

    def random_choices(self, prices: Array, rng: np.random.Generator) -> Array:
        """Return a choice per row as it is made in a round, before any noise."""
        if not overrides(self.agent, "random_choice"):
            return self.draw(prices, rng)
        name, goods = f"{type(self.agent).__name__}.random_choice", self.labels
        answers = [in_order(name, self.agent.random_choice(row.copy(), rng), goods) for row in prices]
        choices = np.array([checked_answer(name, answer, (len(goods),), row) for answer, row in zip(answers, prices)])
        return self._vetted("random_choice", prices, choices.reshape(prices.shape))

    def payoffs(self, terms: Array, prices: Array, stock: Array | float = np.inf) -> Array:
        """Return a principal's payoff from the mean choices, of which it can serve at most ``stock``."""
        return self.kind.payoffs(self.agent, terms, prices, np.minimum(self.agent.respond(prices), stock))

    def best_prices(self, box: PriceBox, hints: Array | None) -> Best | None:
        """Return the principal's best prices, if the agent's structure gives a surer way to them than a search."""
        return None

    def menus(self) -> list[Options]:
        """Return its options, if it has only a few, or else those of its members."""
        return []

    @property
    def inner_choice(self) -> Array:
        """A choice at which the hidden function has a gradient."""
        return self.region.centre

    def tilted(self, tilt: Array) -> Agent | None:
        """Return a plain agent with tilt.x added to the hidden function, if there is one of the same class."""
        return None

    @property
    def history(self) -> Observations | None:
        """The rounds that a twin was learned from, if it keeps them."""
        seen = getattr(self.agent, "observations", None)
        return seen if isinstance(seen, Observations) else None

    @property
    def outlook(self) -> str:
        """The name of the outlook that answers questions to it, if a subject offers one."""
        return self.kind.name

    def on_average(self) -> Agent:
        """Return the agent who answers with mean choices, where this one answers with a typical round's."""
        return self.agent

    def chosen_levels(self, prices: Array, choices: Array) -> Array:
        """Return the hidden function's values at ``choices``, which are the mean answers to ``prices``."""
        return self.level(choices)

    def record(self, prices: Array, choices: Array, seed: Seed, values: bool) -> Observations:
        if self.agent.noise:
            choices = with_noise(choices, self.agent.noise, self.region, seed)
        levels = self.level(choices) if values else None
        return self.observations(choices, prices=prices, values=levels)

    def observations(self, choices: Array, **rounds: Any) -> Observations:
        fields: dict[str, Any] = {
            "choices": choices,
            "kind": self.kind.name,
            "domain": self.domain,
            "goods": self.goods,
        } | rounds
        # Checking a single round in full would cost more than answering it.
        plain = len(choices) == 1 and sum(rows is not None for rows in rounds.values()) == 1
        return (
            unchecked(_NO_ROUNDS, **fields)
            if plain and np.isfinite(choices + rounds["prices"]).all()
            else Observations(**fields)
        )

    def blank(self) -> Observations:
        """Return the history before any round."""
        none = np.zeros((0, self.domain.dimension))
        return self.observations(none, prices=none)

    def free_goods(self, choices: Array) -> Array | None:
        """Mark the goods that are off their bounds, if those alone span the free directions."""
        return ~np.logical_or(*self.region.at_bounds(choices)) if isinstance(self.region, BoxRegion) else None

    def free_directions(self, prices: Array, choice: Array) -> Array:
        """Return orthonormal columns spanning the directions in which a choice identifies the gradient."""
        if not isinstance(region := self.region, Polyhedron):
            raise InputError(f"gradients cannot be scored on {self.domain}; score against the true agent")
        return region.free_directions(choice)

    def subgradients(self, choice: Array) -> Array | None:
        """Return the corners of the subdifferential in the kind's own terms, or None where it is smooth."""
        corners = self.form().subgradients(choice) if self.has_function else None
        return None if corners is None else self.kind.sign * corners


def checked_noise(noise: Noise) -> float:
    return check(checked_noise, {"noise": noise})["noise"]


def with_noise(choices: Array, noise: float, region: Region, seed: Seed) -> Array:
    """Multiply by lognormal factors of mean 1, and round to the region."""
    spread = np.sqrt(np.log1p(noise**2))
    return region.nearest(choices * np.random.default_rng(seed).lognormal(-(spread**2) / 2, spread, choices.shape))
