"""Format 1, spelt out: one codec per stored thing, in a JSON document whose digest tells if it is damaged.

Decoding builds only the codecs' classes, and runs no other code.
"""

import functools
import hashlib
import itertools
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from revpref.core.agents.base import Agent, configure
from revpref.core.agents.derived import Drifting
from revpref.core.agents.mixtures import Market, Population
from revpref.core.agents.quasilinear import Buyer, ContractAgent
from revpref.core.covariates import Covariates, Term
from revpref.core.domains import Box, Hull, Polytope, Simplex
from revpref.core.functions.aggregators import CES, CobbDouglas, Leontief
from revpref.core.functions.base import Function
from revpref.core.functions.learned import ComplementIndex, Conjugate, PriceIndex, Ridges, Splines
from revpref.core.functions.piecewise import LogSumExp, PiecewiseLinear, Tangents
from revpref.core.functions.quadratic import Quadratic
from revpref.core.functions.separable import Log, Power
from revpref.core.observations import Observations
from revpref.support.errors import InputError
from revpref.support.files import read_text
from revpref.support.subjects import Offers
from revpref.tables.calendar import Calendar
from revpref.tables.sales import Source

FORMAT = 1
_CHUNK_BYTES = 1 << 20
_CONTENTS: dict[str, type] = {"agent": Agent, "observations": Observations, "function": Function}
_LEARNED_FROM = "observations source"
_REMEDY = "Learn or save it again."


@dataclass(frozen=True)
class Codec:
    """How one class is stored. Its name and keys belong to the format, whatever becomes of the class."""

    name: str
    stores: type
    keys: str
    """Attributes that are written, and passed back by keyword."""
    build: Callable[..., Any] | None = None
    """What takes them, if not the class itself."""
    optional: str = ""
    """Keys that are left out while they are None, and that earlier files lack."""
    part: Callable[[Any, str], Any] = lambda thing, key: getattr(thing, key, None)
    """What gives a key's value, if not the attribute of that name."""


def _remembering(build: Callable[..., Agent]) -> Callable[..., Agent]:
    """Let an agent that a learner returned keep the rounds and the table that it was learned from."""

    def built(**parts: Any) -> Agent:
        learned_from = {key: parts.pop(key) for key in _LEARNED_FROM.split() if key in parts}
        agent = build(*parts.values())
        vars(agent).update(learned_from)
        return agent

    return built


def _contract_agent(function: Any, domain: Any, outcomes: Any = None) -> ContractAgent:
    return ContractAgent(function, domain, outcomes=outcomes)


_SHARED = (
    Codec("Quadratic", Quadratic, "matrix linear shape"),
    Codec("Log", Log, "weights"),
    Codec("Power", Power, "weights exponent"),
    Codec("CES", CES, "weights rho degree scale"),
    Codec("CobbDouglas", CobbDouglas, "exponents scale"),
    Codec("Leontief", Leontief, "requirements degree scale"),
    Codec("PiecewiseLinear", PiecewiseLinear, "slopes intercepts curvature shape"),
    Codec("LogSumExp", LogSumExp, "slopes intercepts curvature shape"),
    Codec("Tangents", Tangents, "points gradients heights curvature shape", optional="labels"),
    Codec("Ridges", Ridges, "origin unit linear root ridges amplitudes planes height shape"),
    Codec("PriceIndex", PriceIndex, "unit logarithmic offsets rates power size", optional="saturation"),
    Codec("ComplementIndex", ComplementIndex, "unit weights rates power size"),
    Codec("Conjugate", Conjugate, "origin unit scale terms shape"),
    Codec("Splines", Splines, "knots slopes shape"),
    Codec("Box", Box, "lower upper"),
    Codec("Simplex", Simplex, "dimension"),
    Codec("Polytope", Polytope, "matrix limits lower upper"),
    Codec("Hull", Hull, "points"),
    Codec(
        "Observations",
        Observations,
        "prices choices kind domain values goods",
        optional="available counted covariates instruments sold_out",
    ),
    Codec("Buyer", Buyer, "function domain", _remembering(Buyer), _LEARNED_FROM),
    Codec("ContractAgent", ContractAgent, "function domain", _contract_agent, optional="outcomes"),
    Codec("Covariates", Covariates, "names tables", Covariates.of),
    Codec("Term", Term, "name form at centre scale span"),
    Codec("Source", Source, "group by good round prices cost costs rounds", optional="calendar options available"),
    Codec(
        "Calendar", Calendar, "dated unit step even weekdays skips_closed stated meaning date_format label_unit year"
    ),
    Codec("Market", Market, "buyers", _remembering(Market), _LEARNED_FROM),
    Codec("Population", Population, "agents weights", _remembering(Population), _LEARNED_FROM),
    Codec("Drifting", Drifting, "of rate shift at", lambda of, **change: Drifting(of, **change)),
)
_INFINITIES = {np.inf: "inf", -np.inf: "-inf"}


@functools.cache
def _codecs() -> dict[str | type, Codec]:
    """Return every codec, by its name and by its class."""
    codecs = itertools.chain(_SHARED, *Offers("codecs").values())
    return {key: codec for codec in codecs for key in (codec.name, codec.stores)}


def encoded(thing: Any) -> Any:
    if isinstance(thing, np.ndarray):
        return thing.tolist() if np.isfinite(thing).all() else encoded(thing.tolist())
    if isinstance(thing, list | tuple):
        return [encoded(item) for item in thing]
    if isinstance(thing, float):
        return None if np.isnan(thing) else _INFINITIES.get(thing, thing)
    if thing is None or isinstance(thing, str | int | np.integer):
        return thing.item() if isinstance(thing, np.generic) else thing
    if (codec := _codecs().get(type(thing))) is None:
        raise InputError(
            f"{type(thing).__name__} cannot be saved: it is defined by code. "
            "Built-in agents, twins and fitted functions can."
        )
    keys = [*codec.keys.split(), *(key for key in codec.optional.split() if codec.part(thing, key) is not None)]
    stored: dict[str, Any] = {"class": codec.name} | {key: encoded(codec.part(thing, key)) for key in keys}
    if isinstance(thing, Agent):
        diagnostics = {key: encoded(value) for key, value in thing.diagnostics.items()}
        stored["agent"] = {"goods": encoded(thing.goods), "noise": thing.noise, "diagnostics": diagnostics}
        if thing.cautions:
            stored["agent"]["cautions"] = list(thing.cautions)
    return stored


def decoded(stored: Any) -> Any:
    if isinstance(stored, list) and stored and isinstance(stored[0], dict):
        return [decoded(item) for item in stored]
    if not isinstance(stored, dict):
        return stored
    codec = _codecs()[stored["class"]]
    keys = [*codec.keys.split(), *(key for key in codec.optional.split() if key in stored)]
    if unknown := stored.keys() - {"class", "agent", *keys}:
        raise ValueError(f"{codec.name} has no {min(unknown)}")
    thing = (codec.build or codec.stores)(**{key: decoded(stored[key]) for key in keys})
    if isinstance(thing, Agent):
        common = stored["agent"]
        configure(thing, goods=common["goods"], noise=common["noise"])
        thing.diagnostics = {
            key: np.nan if value is None else float(value) for key, value in common["diagnostics"].items()
        }
        thing.cautions = tuple(map(str, common.get("cautions", ())))
    return thing


class DamagedError(InputError):
    """A stored file is not as revpref wrote it."""


def file_digest(path: Path) -> str:
    """Leave out carriage returns, which Git adds on Windows."""
    digest = hashlib.sha256()
    with path.open("rb") as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            digest.update(chunk.replace(b"\r", b""))
    return digest.hexdigest()


def with_digest(stored: dict[str, Any]) -> dict[str, Any]:
    """Add the digest of all other keys. It does not depend on the layout of the file."""
    content = {key: value for key, value in stored.items() if key != "digest"}
    return content | {"digest": hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()}


def fails_digest(stored: dict[str, Any]) -> bool:
    """Files of the first release have no digest."""
    return "digest" in stored and stored["digest"] != with_digest(stored)["digest"]


def read_json(path: Path) -> dict[str, Any]:
    try:
        stored = json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        line = getattr(error, "lineno", 1)
        raise DamagedError(f"{path}:{line}: not valid JSON, so it is damaged or was not saved by revpref.") from None
    if not isinstance(stored, dict) or type(stored.get("format")) is not int or "contents" not in stored:
        raise DamagedError(f'{path}: it lacks "format" or "contents", so it is damaged or was not saved by revpref.')
    if stored["format"] != FORMAT:
        raise InputError(
            f"{path}: format {stored['format']} is unknown to this revpref, which reads {FORMAT}. Upgrade."
        )
    return stored


def to_json(thing: Any, **labels: Any) -> str:
    contents = next((name for name, kind in _CONTENTS.items() if isinstance(thing, kind)), None)
    if contents is None:
        raise InputError(
            f"{type(thing).__name__} cannot be saved. Save twins, a fit's function, observations or results."
        )
    if isinstance(thing, Observations) and not len(thing):
        raise InputError("there are no rounds to save.")
    stored = with_digest({"format": FORMAT, "contents": contents, contents: encoded(thing), **labels})
    return json.dumps(stored, allow_nan=False) + "\n"


def _check_parts(agent: dict[str, Any]) -> None:
    """The first release wrote no digest. Nor did it write a null here, which a constructor takes for a default."""
    if nulls := [key for key, part in agent.items() if part is None]:
        raise ValueError(f"{agent['class']} has no {nulls[0]}")
    for buyer in agent.get("buyers", ()):
        _check_parts(buyer)


def from_json(stored: dict[str, Any], path: Path) -> Any:
    """Build what a document holds, or say that the file at ``path`` is damaged."""
    try:
        thing = decoded(stored[stored["contents"]])
        if not isinstance(thing, _CONTENTS[stored["contents"]]):
            raise ValueError(f"it holds no {stored['contents']}")
        if isinstance(thing, Agent) and "digest" not in stored:
            _check_parts(stored["agent"])
    except (KeyError, TypeError, ValueError, AttributeError, IndexError, RecursionError) as error:
        raise DamagedError(f"{path}: the file is damaged ({type(error).__name__}: {error}). {_REMEDY}") from None
    if fails_digest(stored):
        raise DamagedError(
            f"{path}: the file is damaged (its contents do not match its digest). {_REMEDY} "
            'If you edited it on purpose, remove its "digest".'
        )
    return thing
