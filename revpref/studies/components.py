"""Making a component from its ``type`` and other keys."""

import copy
import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from revpref import functions, learners, principals
from revpref.core.agents.subclasses import is_built_in
from revpref.core.domains import Box, Polytope, Simplex
from revpref.studies.inputs import Inputs
from revpref.support.errors import InputError, UnknownKey, nearest, suggest
from revpref.support.options import Configured, instance_of, under, validated

FUNCTIONS: dict[str, Any] = {
    "quadratic": functions.Quadratic,
    "log": functions.Log,
    "power": functions.Power,
    "ces": functions.CES,
    "cobb_douglas": functions.CobbDouglas,
    "leontief": functions.Leontief,
    "piecewise_linear": functions.PiecewiseLinear,
    "log_sum_exp": functions.LogSumExp,
    "stone_geary": functions.StoneGeary,
    "disappointment_aversion": functions.DisappointmentAversion,
}
DOMAINS: dict[str, Any] = {"box": Box, "polytope": Polytope, "simplex": Simplex}
PRINCIPALS: dict[str, Any] = {
    "random": principals.Random,
    "fixed": principals.Fixed,
    "probe": principals.Probe,
    "optimizing": principals.Optimizing,
    "informative": principals.Informative,
    "bandit": principals.Bandit,
    "two_level": principals.TwoLevel,
    "explore_then_commit": principals.ExploreThenCommit,
    "q_learning": principals.QLearning,
    "ucb": principals.UCB,
}
LEARNERS: dict[str, Any] = {name.lower(): getattr(learners, name) for name in learners.__all__ if name != "Learner"}


def split_type(given: Any, known: Mapping[str, Any], inputs: Inputs) -> tuple[Any, dict[str, Any], bool]:
    """Return what ``type`` names, the other keys, and whether it is a user's class."""
    if not isinstance(given, Mapping):
        raise InputError(f"should be a set of keys, such as {{type: {next(iter(known))}}}, not {given!r:.40}")
    if "type" not in given:
        for key in given:
            if nearest(key, ["type"]):
                raise UnknownKey.among(["type"], key)
        raise InputError(f'the key "type" is missing. {suggest("", known)}')
    options = {key: value for key, value in given.items() if key != "type"}
    if not isinstance(thing := given["type"], str | int | float | list | Mapping | None):
        if not is_built_in(maker := thing if isinstance(thing, type) else type(thing)):
            inputs.without_file.add(maker.__name__)
        return (thing if isinstance(thing, type) else _handing_over(thing)), options, True
    name = str(thing)
    with under("type"):
        if ":" in name:
            return inputs.custom_class(name), inputs.with_files_noted(options), True
        if (plain := name.lower().replace("-", "_")) not in known:
            raise InputError(f'unknown type "{name}". {suggest(name, known)} Your own is file.py:Class.')
    return known[plain], options, False


def _handing_over(thing: Any) -> Callable[..., Any]:
    """Return a maker of an object that exists already. Only a subclass of a built-in component takes further keys."""

    def maker(**options: Any) -> Any:
        if not options:
            return thing
        changed = copy.copy(thing)
        vars(changed).update(options)
        changed.__post_init__()
        return changed

    keys = [field.name for field in dataclasses.fields(thing)] if isinstance(thing, Configured) else []  # type: ignore[arg-type]
    signature = inspect.Signature([inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY) for key in keys])
    vars(maker)["__signature__"], maker.__name__ = signature, type(thing).__name__
    return maker


def built(maker: Callable[..., Any], options: dict[str, Any], custom: bool, *wiring: str) -> Any:
    """Make a component. ``wiring`` names the keys that the scenario itself reads, for suggestions."""
    if custom:
        return instance_of(maker, options)
    return maker(**validated(maker, options, also=wiring))


def estimator_of(given: str | dict[str, Any], inputs: Inputs) -> Any:
    keys = {"type": given} if isinstance(given, str) else given
    if isinstance(name := keys.get("type", ""), str) and ":" not in name:
        raise InputError('should name a class, as in {type: "sklearn.linear_model:Ridge", alpha: 1}')
    maker, options, _ = split_type(keys, {}, inputs)
    return instance_of(maker, options)


def require(component: Any, kind: type, duty: str) -> Any:
    if not isinstance(component, kind):
        raise InputError(f"{type(component).__name__} must subclass {duty}.", "type")
    return component
