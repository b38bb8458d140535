"""What the functions that make an agent from a scenario's keys have to work with."""

from typing import Annotated, Any, Protocol

import numpy as np

from revpref.core.agents.base import Agent
from revpref.support.options import Shape, Whole, about

Names = list[str] | Annotated[Whole, about("", ge=1, le=10**9)] | None
GoodNames = Annotated[Names, about("The goods' names, or how many there are.")]


class Context(Protocol):
    """What a scenario offers to the function that makes one of its agents."""

    @property
    def rng(self) -> np.random.Generator: ...

    @property
    def inputs(self) -> Any:
        """The files that the scenario refers to."""

    def member(self, given: str | dict[str, Any], *, afresh: bool = False) -> Agent:
        """Make another agent as its entry describes it, or ``afresh``, with new draws."""

    def good_names(self, goods: list[str] | int | None, function: dict[str, Any]) -> list[str]:
        """Return the names that are given, or else number the goods, of which ``function`` may tell the count."""

    def function(self, given: dict[str, Any], goods: int, shape: Shape) -> Any:
        """Make a function from its keys, and draw those that are left out."""
