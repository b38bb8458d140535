"""Exponentials and logarithms for kernels, with the same bits whether those are compiled or not.

Numba calls the C library, as Python's ``math`` does. On some processors numpy's own differ in the last bit.
"""

import math
from collections.abc import Callable

import numpy as np

from revpref.support.compiled import uncompiled_as


def _as_in_c(function: Callable[[float], float], beyond_range: np.ufunc) -> Callable[[float], float]:
    """``math`` raises an error where C and numpy give an infinity or NaN."""

    def twin(x: float) -> float:
        try:
            return np.float64(function(x))
        except (OverflowError, ValueError):
            return beyond_range(x)

    return twin


@uncompiled_as(_as_in_c(math.exp, np.exp))
def exp(x: float) -> float:
    return np.exp(x)


@uncompiled_as(_as_in_c(math.expm1, np.expm1))
def expm1(x: float) -> float:
    return np.expm1(x)


@uncompiled_as(_as_in_c(math.log, np.log))
def log(x: float) -> float:
    return np.log(x)


@uncompiled_as(_as_in_c(math.log1p, np.log1p))
def log1p(x: float) -> float:
    return np.log1p(x)
