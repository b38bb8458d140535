"""Keeping a principal's rounds, so that a learner added later is scored without playing them again."""

import base64
import io
import pickle
from typing import Any

import numpy as np

from revpref.core.agents.base import Agent
from revpref.core.observations import Observations, by_round, unchecked
from revpref.functions import Function


def packed(seen: Observations) -> dict[str, str]:
    """Return the arrays of some rounds as text, bit for bit."""

    def text(array: Any) -> str:
        np.save(stream := io.BytesIO(), array, allow_pickle=False)
        return base64.b64encode(stream.getvalue()).decode()

    return {name: text(column) for name, column in by_round(seen).items()}


def unpacked(arrays: dict[str, str], blank: Observations) -> Observations:
    """Return those rounds, given the agent's history before any."""
    return unchecked(blank, **{name: np.load(io.BytesIO(base64.b64decode(text))) for name, text in arrays.items()})


def memory_of(agent: Agent) -> object:
    """Return a value that is equal before and after some rounds only if they left the agent as it was."""
    try:
        return pickle.dumps(_attributes(agent))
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
