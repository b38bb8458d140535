"""The adapter for users' subclasses: a method written for one plain vector comes to take many, and labelled ones."""

import functools
import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from revpref.support.arrays import Array, show, vector
from revpref.support.errors import InputError
from revpref.support.labels import Goods, each_row, in_order

_SCALARS, _VECTORS = ("value", "cost"), ("latency", "gradient", "respond")
_ARGUMENT_NAMES = ("x", "w", "flows", "prices")
Preparation = Callable[[Any, Any], None]


def is_built_in(method: Callable[..., Any]) -> bool:
    return str(getattr(method, "__module__", "")).startswith("revpref.")


def adapt(cls: type, goods_of: Callable[[Any], Goods], count_goods: Preparation | None = None) -> None:
    """``count_goods`` is a consumer's: it sees each input first. Other kinds may use "utility" as they please."""
    for name in (*_SCALARS, *_VECTORS, *(["utility"] if count_goods else [])):
        method = getattr(cls, name, None)  # It may come from a mixin.
        if inspect.isfunction(method) and not hasattr(method, "for_one_vector") and not is_built_in(method):
            if isinstance(inspect.getattr_static(cls, name), staticmethod):
                method = functools.wraps(method)(lambda _, x, plain=method: plain(x))
            setattr(cls, name, _for_batches(name, method, goods_of, count_goods))


def own_method(agent: Any, name: str) -> Callable[[Array], Any] | None:
    """Return a subclass's own method, for one vector and unchecked, if there is one."""
    method = getattr(getattr(type(agent), name, None), "for_one_vector", None)
    return None if method is None else method.__get__(agent)


def overrides(agent: Any, name: str) -> bool:
    return callable(method := getattr(agent, name)) and not is_built_in(method)


def checked_answer(who: str, answer: Any, shape: tuple[int, ...], given: Array) -> Array:
    try:
        return np.asarray([] if answer is None else answer, float).reshape(shape)
    except (TypeError, ValueError):
        wanted = f"{shape[0]} numbers" if shape else "one number"
        raise InputError(f"{who} must return {wanted}, but at {show(given)} it returned {answer!r:.60}") from None


def _for_batches(
    name: str, method: Callable[..., Any], goods_of: Callable[[Any], Goods], count_goods: Preparation | None
) -> Callable[..., Any]:
    keywords = (*list(inspect.signature(method).parameters)[:2], *_ARGUMENT_NAMES)

    @functools.wraps(method)
    def ordered(self: Any, *arguments: Any, **options: Any) -> Any:
        answer = method(self, *arguments, **options)
        return answer if isinstance(answer, np.ndarray) else in_order(method.__qualname__, answer, goods_of(self))

    for_one_vector = ordered if name in _VECTORS else method

    @functools.wraps(method)
    def batched(self: Any, *arguments: Any, **options: Any) -> Any:
        if not (arguments := arguments or tuple(options.pop(key) for key in keywords if key in options)):
            return method(self, **options)
        if count_goods:
            count_goods(self, arguments[0])
        goods = goods_of(self)
        shape = (len(goods),) if name in _VECTORS else ()

        def many(rows: Array) -> Array:
            extras = [(arguments[1:], options)] * len(rows)
            budget: Any = arguments[1] if len(arguments) > 1 else options.get("budget")
            if count_goods and name == "respond" and np.ndim(budget):  # A consumer may have a budget for each row.
                each = vector("budget", budget, len(rows)).tolist()
                extras = [((own,), options) if len(arguments) > 1 else ((), options | {"budget": own}) for own in each]
            answers = [for_one_vector(self, row, *more, **named) for row, (more, named) in zip(rows.copy(), extras)]
            if all(type(answer) is np.ndarray and answer.shape == shape for answer in answers):
                with suppress(TypeError, ValueError):
                    return np.array(answers, float).reshape(-1, *shape)
            checked = [checked_answer(method.__qualname__, answer, shape, row) for row, answer in zip(rows, answers)]
            return np.array(checked).reshape(-1, *shape)

        return each_row(name, arguments[0], goods, many)

    batched.for_one_vector = for_one_vector  # type: ignore[attr-defined]
    return batched
