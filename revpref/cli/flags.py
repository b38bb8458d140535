"""The flags that several commands share, each declared once. A dataclass stands for the flags that are its fields."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from revpref.support.errors import InputError

Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier results in the folder.")]
Confidence = Annotated[float, typer.Option(help="How often an interval should hold the truth.")]
Seed = Annotated[int, typer.Option(min=0, help="Seeds the draws.")]


def spread(command: Callable[..., None]) -> Callable[..., None]:
    """Put the fields of each dataclass among a command's parameters in its place, for typer to see."""
    parameters = inspect.signature(command).parameters
    sets: dict[str, Any] = {name: one.annotation for name, one in parameters.items() if is_dataclass(one.annotation)}

    @functools.wraps(command)
    def gathered(**given: Any) -> None:
        for name, flags in sets.items():
            given[name] = flags(**{one.name: given.pop(one.name) for one in fields(flags)})
        command(**given)

    parts = (
        inspect.signature(sets[name]).parameters.values() if name in sets else [one] for name, one in parameters.items()
    )
    flat = [one.replace(kind=one.KEYWORD_ONLY) for part in parts for one in part]
    gathered.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    gathered.__annotations__ = {one.name: one.annotation for one in flat}
    return gathered


@dataclass(frozen=True)
class Spelling:
    decimal: Annotated[str | None, typer.Option(help="The decimal mark, '.' or ',', if a file leaves it open.")] = None
    encoding: Annotated[
        str | None, typer.Option(help="How tables are encoded, if not in UTF-8: cp1252, utf-16, ...")
    ] = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError('--decimal is "." or ",".')


@dataclass(frozen=True)
class Output:
    out: Annotated[
        Path | None,
        typer.Option(help="The folder for the results. By default one in results/, or none for a question to twins."),
    ] = None
    overwrite: Overwrite = False

    def folder(self, usual: str, names: Sequence[str], *sources: Path | None) -> Any:
        """Return the folder for the files of these ``names``, which is results/``usual`` unless another is given."""
        from revpref.storage.folders import OutputFolder

        return OutputFolder(self.out or Path("results") / usual, names, self.overwrite, sources)


def names_in(text: str | None) -> list[str] | None:
    return [name.strip() for name in text.split(",") if name.strip()] if text else None


def numbers_in(option: str, text: str) -> list[float] | float:
    try:
        values = [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f'{option} takes a number, or one per good with commas between, not "{text}".') from None
    return values if len(values) > 1 else values[0]
