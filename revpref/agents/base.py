"""What every agent does: answer prices with the choice that is best under its hidden function."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Annotated, Any, ClassVar

import numpy as np

from revpref.agents.kinds import KINDS, Kind
from revpref.domains import Domain, Polyhedron
from revpref.functions import Function
from revpref.numerics.response import BlackBox, best_choices
from revpref.numerics.response.dispatch import refuse_unbounded
from revpref.observations import Observations, checked_names
from revpref.support.arrays import Array, Seed, rowwise, show, table
from revpref.support.errors import InputError
from revpref.support.labels import in_order
from revpref.support.options import Real, about, check

Noise = Annotated[Real, about("Standard deviation of each recorded quantity, as a share of the true one.", ge=0)]


def _for_batches(method: Callable[..., Any], vector_result: bool) -> Callable[..., Any]:
    """Let a user's method for one vector take many."""

    @functools.wraps(method)
    def batched(self: "Agent", given: Any) -> Any:
        dimension = self._domain.dimension
        shape = (dimension,) if vector_result else ()

        def one(row: Array) -> Array:
            answer = method(self, row.copy())
            try:
                return np.asarray([] if answer is None else answer, float).reshape(shape)
            except (TypeError, ValueError):
                wanted = f"{dimension} numbers" if vector_result else "one number"
                raise InputError(
                    f"{method.__qualname__} must return {wanted}, but at {show(row)} it returned {answer!r:.60}"
                ) from None

        given = self._ordered(given)
        return rowwise(method.__name__, given, dimension, lambda rows: np.array([*map(one, rows)]).reshape(-1, *shape))

    batched.for_one_vector = method  # type: ignore[attr-defined]
    return batched


class Agent:
    """Base of ``Buyer``, ``ContractAgent`` and ``RoutingAgent``; subclass one of those."""

    kind: ClassVar[str]
    domain: Domain
    goods: Sequence[str] | None = None
    noise: float = 0.0
    function: Function | None = None
    """The hidden function, unless a subclass defines it by a method."""
    diagnostics: Mapping[str, float] = MappingProxyType({})
    """For a twin, what its learner measured."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("revpref.agents."):
            return
        for name in ("value", "cost", "latency", "gradient", "respond"):
            method = getattr(cls, name, None)  # It may come from a mixin.
            if inspect.isfunction(method) and not hasattr(method, "for_one_vector") and not _built_in(method):
                if isinstance(inspect.getattr_static(cls, name), staticmethod):
                    method = functools.wraps(method)(lambda _, x, plain=method: plain(x))
                setattr(cls, name, _for_batches(method, vector_result=name not in ("value", "cost")))

    def _configure(
        self, function: Any, domain: Domain | None, goods: Sequence[str] | None, noise: float | None
    ) -> None:
        """Keep what was given. What was not may be a class attribute of a subclass."""
        if noise is not None:
            self.noise = check(_noise_option, locals())["noise"]
        if domain is not None:
            self.domain = domain
        if goods is not None:
            self.goods = checked_names(goods, None, self._domain.dimension)
        if function is None:
            return
        name, shape = self._kind.function_name, self._kind.shape
        if not isinstance(function, Function):
            if not callable(function):
                raise InputError(f"should be one of revpref.functions, or a callable, not {function!r:.60}", name)
            function = BlackBox(function, None, self._domain, shape)
        if function.shape != shape:
            if not function._is_linear():
                raise InputError(f"is {function.shape}, but a {self.kind} agent's {name} must be {shape}", name)
            function = function._reshaped(shape)
        if function.dimension != self._domain.dimension:
            raise InputError(f"has {function.dimension} goods, but the domain has {self.domain.dimension}", name)
        if self.domain.lower.min() < function._least:
            raise InputError(f"is undefined below {function._least:g}. Raise the domain's lower bound.", name)
        self.function = function

    def respond(self, prices: Any) -> Array:
        """Return the best choice at one price vector ``(d,)``, or at each of many ``(n, d)``. No noise."""
        return rowwise("prices", self._ordered(prices), self._domain.dimension, self._respond)

    def gradient(self, x: Any) -> Array:
        """Return the marginal value (buyers) or marginal cost (others) at one choice or many."""
        return self._hidden(numerical=True).gradient(self._ordered(x))

    def observe(self, prices: Any, *, seed: Seed = None, values: bool = False) -> Observations:
        """Record the answers to ``prices``, with the agent's noise, and the hidden ``values`` if asked."""
        prices = table("prices", self._ordered(prices), self._domain.dimension)
        return self._record(prices, self.respond(prices), seed, values)

    def __repr__(self) -> str:
        parts = [repr(part) for part in (self.function, getattr(self, "domain", None)) if part is not None]
        return f"{type(self).__name__}({', '.join(parts)})"

    @property
    def _kind(self) -> Kind:
        return KINDS[self.kind]

    @property
    def _domain(self) -> Domain:
        if not isinstance(getattr(self, "domain", None), Domain):
            raise InputError(f"{type(self).__name__} needs a domain, such as rp.Box(lower=[0, 0], upper=[10, 10]).")
        return self.domain

    @property
    def _noisy(self) -> bool:
        return self.noise > 0

    @property
    def _names(self) -> tuple[str, ...]:
        return checked_names(self.goods, self._domain, self._domain.dimension)

    def _ordered(self, given: Any) -> Any:
        return in_order("goods", given, self._names) if hasattr(given, "iloc") else given

    def _users(self, name: str) -> Callable[[Array], Any] | None:
        """Return a subclass's own method, exactly as it was written, if there is one."""
        method = getattr(getattr(type(self), name, None), "for_one_vector", None)
        return None if method is None else method.__get__(self)

    @property
    def _has_function(self) -> bool:
        return self.function is not None or self._users(self._kind.function_name) is not None

    def _hidden(self, *, numerical: bool = False) -> Function:
        """Return the hidden function. ``numerical`` ignores a subclass's gradient."""
        if (value := self._users(self._kind.function_name)) is not None:
            return BlackBox(value, None if numerical else self._users("gradient"), self._domain, self._kind.shape)
        return self._given_function()

    def _given_function(self) -> Function:
        if self.function is None:
            name = self._kind.function_name
            raise InputError(f"{type(self).__name__} has no {name}. Pass one, or define {name}(self, x).")
        return self.function

    def _level(self, x: Array) -> Array:
        """Return the hidden function's value, by whichever name the kind gives it."""
        return getattr(self, self._kind.function_name)(x)

    def _respond(self, prices: Array) -> Array:
        choices = best_choices(self._hidden(), self._domain, self._kind.slopes(prices))
        refuse_unbounded(choices, prices)
        return choices

    def _record(self, prices: Array, choices: Array, seed: Seed = None, values: bool = False) -> Observations:
        if self.noise:
            spread = np.sqrt(np.log1p(self.noise**2))
            factors = np.random.default_rng(seed).lognormal(-(spread**2) / 2, spread, choices.shape)
            choices = self.domain._nearest(choices * factors)
        levels = self._level(choices) if values else None
        return Observations(
            prices=prices, choices=choices, kind=self.kind, domain=self.domain, values=levels, goods=self._names
        )

    def _free_directions(self, prices: Array, choice: Array) -> Array:
        """Return orthonormal columns spanning the directions in which a choice identifies the gradient."""
        if not isinstance(self.domain, Polyhedron):
            raise InputError(f"gradients cannot be scored on {self.domain}; score against the true agent")
        return self.domain._free_directions(choice)

    def _subgradients(self, choice: Array) -> Array | None:
        """Return the corners of the subdifferential in the kind's own terms, or None where it is smooth."""
        corners = self._hidden()._subgradients(choice) if self._has_function else None
        return None if corners is None else self._kind.sign * corners


def _built_in(method: Callable[..., Any]) -> bool:
    return method.__module__.startswith("revpref.agents.")


def _noise_option(noise: Noise) -> None:
    """Declares the option that every kind shares."""
