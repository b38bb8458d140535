"""A user's callable, as a function."""

from collections.abc import Callable
from typing import Any

from revpref.functions.base import Function
from revpref.numerics.black_box import BlackBox
from revpref.numerics.regions import Region
from revpref.support.arrays import Array
from revpref.support.options import Shape


class Custom(Function):
    def __init__(
        self, value: Callable[[Array], Any], gradient: Callable[[Array], Any] | None, region: Region, shape: Shape
    ) -> None:
        self._value, self._gradient, self._region = value, gradient, region
        self.shape, self.dimension = shape, region.dimension

    def __repr__(self) -> str:
        return f"Custom({self._value!r})"

    def _form(self) -> BlackBox:
        return BlackBox(self._value, self._gradient, self._region, self.shape)
