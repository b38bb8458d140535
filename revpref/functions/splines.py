"""Separable functions whose derivatives are monotone and piecewise linear."""

from typing import Any

import numpy as np
from scipy.integrate import cumulative_trapezoid

from revpref.functions.base import OwnForm, diagonals, sign_of
from revpref.support.arrays import Array, vector
from revpref.support.errors import InputError
from revpref.support.options import Shape


class Splines(OwnForm):
    """Per good, the convex form's derivative passes through ``slopes`` at ``knots`` and is level outside."""

    separable = True

    def __init__(self, knots: Any, slopes: Any, *, shape: Shape = "convex") -> None:
        sign_of(shape)
        self.knots = [vector("knots", row) for row in knots]
        self.slopes = [vector("slopes", row, len(places)) for row, places in zip(slopes, self.knots, strict=True)]
        if any(np.any(np.diff(row) < 0) for row in self.knots + self.slopes):
            raise InputError("knots and slopes must not decrease")
        self.shape, self.dimension = shape, len(self.knots)

    def __repr__(self) -> str:
        return f"Splines({self.shape}, {sum(map(len, self.knots))} knots)"

    def convex_gradient(self, x: Array) -> Array:
        return np.column_stack([np.interp(*good) for good in zip(x.T, self.knots, self.slopes)])

    def convex_value(self, x: Array) -> Array:
        total = np.zeros(len(x))
        for amounts, here, knots, slopes in zip(x.T, self.convex_gradient(x).T, self.knots, self.slopes):
            last = np.maximum(np.searchsorted(knots, amounts, side="right") - 1, 0)
            areas = cumulative_trapezoid(slopes, knots, initial=0)
            total += areas[last] + (amounts - knots[last]) * (slopes[last] + here) / 2
        return total

    def convex_hessian(self, x: Array) -> Array:
        bends = [
            np.r_[0, np.diff(slopes) / np.diff(knots), 0][np.searchsorted(knots, amounts, side="right")]
            for amounts, knots, slopes in zip(x.T, self.knots, self.slopes)
        ]
        return diagonals(np.column_stack(bends))

    def closed_form(self, slopes: Array, lower: Array, upper: Array) -> Array:
        wanted = [np.interp(*good, left=-np.inf, right=np.inf) for good in zip(slopes.T, self.slopes, self.knots)]
        return np.clip(np.column_stack(wanted), lower, upper)
