"""Options, declared once in a signature: validation, the JSON Schema and the reference page read them."""

import functools
import inspect
import typing
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
import pydantic
from pydantic import BeforeValidator, Field, PlainValidator, WithJsonSchema

from revpref.support.errors import InputError, RevprefError, UnknownKey, explain

Given = typing.ParamSpec("Given")
Answer = typing.TypeVar("Answer")


def about(description: str, **bounds: Any) -> Any:
    """Describe an option; ``bounds`` are pydantic's ``gt``, ``ge``, ``lt`` and ``le``."""
    return Field(description=description, **bounds)


def _plain_number(given: Any) -> Any:
    if isinstance(given, bool | str):
        raise ValueError(f"should be a number, not {given!r}")
    return given.item() if isinstance(given, np.generic) else given


def _nested_numbers(given: Any) -> Any:
    if isinstance(given, list | tuple):
        for entry in given:
            _nested_numbers(entry)
    elif given is None or isinstance(given, bool | str | Mapping):
        raise ValueError(f"should be a number or a list of numbers, not {given!r}")
    return given


_NUMBERS_SCHEMA = {"type": ["number", "array"], "items": {"type": ["number", "array"]}}
Numbers: TypeAlias = Annotated[Any, PlainValidator(_nested_numbers), WithJsonSchema(_NUMBERS_SCHEMA)]
Real: TypeAlias = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_plain_number)]
Whole: TypeAlias = Annotated[int, Field(), BeforeValidator(_plain_number)]
Shape: TypeAlias = Literal["convex", "concave"]


@functools.cache
def options_model(declarer: Callable[..., Any], partial: bool = False) -> type[pydantic.BaseModel]:
    """Return the model of the described parameters of a class or function; if ``partial``, none is required."""
    hints = typing.get_type_hints(declarer.__init__ if inspect.isclass(declarer) else declarer, include_extras=True)
    fields: dict[str, Any] = {
        name: (hints[name], (None if partial else ...) if parameter.default is parameter.empty else parameter.default)
        for name, parameter in inspect.signature(declarer).parameters.items()
        if any(getattr(note, "description", None) for note in getattr(hints.get(name), "__metadata__", ()))
    }
    config = pydantic.ConfigDict(extra="forbid", coerce_numbers_to_str=True)
    return pydantic.create_model(declarer.__name__, __config__=config, **fields)


def validated(
    declarer: Callable[..., Any], given: Any, *, partial: bool = False, also: tuple[str, ...] = ()
) -> dict[str, Any]:
    """Return the options that were given, checked against their declaration. ``also`` may be suggested."""
    model = options_model(declarer, partial)
    if not isinstance(given, Mapping):
        raise InputError(f"should be a set of keys with values, such as {', '.join(model.model_fields)}")
    for key in given:
        if key not in model.model_fields:
            raise UnknownKey.among([*model.model_fields, *also], key)
    try:
        checked = model.model_validate(dict(given))
    except pydantic.ValidationError as error:
        raise _explained(error, model) from None
    return {key: getattr(checked, key) for key in given}


def _explained(error: pydantic.ValidationError, model: type[pydantic.BaseModel]) -> InputError:
    first = error.errors()[0]
    key = str(first["loc"][0])
    if first["type"] == "missing":
        return InputError(f'the key "{key}" is missing. Add it. Its meaning: {model.model_fields[key].description}')
    complaints = [
        problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
        for problem in error.errors()
        if problem["loc"][0] == key
    ]
    message = ", or ".join(dict.fromkeys(complaints))
    if len(first["loc"]) > 1 and first["type"] in ("missing", "extra_forbidden"):
        message = f'{message} at "{first["loc"][-1]}"'
    elif ", not " not in message:
        message += f", not {first['input']!r:.60}"
    return InputError(message, key)


def check(declarer: Callable[..., Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Validate the described arguments of a call, which are ``given`` by name."""
    return validated(declarer, {key: given[key] for key in options_model(declarer).model_fields if key in given})


def checked(function: Callable[Given, Answer]) -> Callable[Given, Answer]:
    """Validate a function's described arguments on every call."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def checking(*arguments: Given.args, **options: Given.kwargs) -> Answer:
        try:
            given = signature.bind(*arguments, **options).arguments
        except TypeError:  # Python's own complaint names the function.
            return function(*arguments, **options)
        check(function, given)
        return function(*arguments, **options)

    return checking


@contextmanager
def under(*key: str | int) -> Iterator[None]:
    """Say of any complaint that it concerns something inside the option ``key``."""
    try:
        yield
    except InputError as error:
        raise type(error)(error.message, *key, *error.key) from None


class Configured:
    """Base of frozen dataclasses whose fields are options."""

    def __post_init__(self) -> None:
        for key, value in check(type(self), vars(self)).items():
            object.__setattr__(self, key, value)


def takes(maker: Callable[..., Any], key: str) -> bool:
    """Say whether a class or function takes a keyword, by name or among any."""
    parameters = inspect.signature(maker).parameters
    return key in parameters or any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values())


def instance_of(custom: Any, options: dict[str, Any], *arguments: Any) -> Any:
    """Call a user's class with a scenario's keys."""
    if unknown := [key for key in options if not takes(custom, key)]:
        if not isinstance(custom, type) and not inspect.signature(custom).parameters:
            remedy = "Give its class as the type, or vary whole objects."
            raise InputError(f"cannot be set on an object that exists already. {remedy}", unknown[0])
        raise UnknownKey.among(list(inspect.signature(custom).parameters)[len(arguments) :], unknown[0])
    try:
        return custom(*arguments, **options)
    except RevprefError:
        raise
    except Exception as error:
        raise InputError(f"creating {custom.__name__} failed with {explain(error)}") from None
