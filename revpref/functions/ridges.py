"""The smooth functions that learners build: convex by construction."""

import numpy as np
from scipy.special import expit, softmax

from revpref.functions.base import OwnForm, sign_of
from revpref.numerics.planes import mixture_covariance
from revpref.support.arrays import Array, in_blocks, numbers, row_dots, table, vector
from revpref.support.errors import InputError
from revpref.support.options import Numbers, Shape


class Ridges(OwnForm):
    """With z = (x - origin) / unit, the convex one of this function and its negative is

    linear.z + |root' z|^2 / 2 + sum_k amplitudes[k] softplus(ridges[k].(z, 1)) + height logsumexp(planes (z, 1)).
    """

    def __init__(
        self,
        origin: Numbers,
        unit: Numbers,
        linear: Numbers,
        root: Numbers,
        ridges: Numbers,
        amplitudes: Numbers,
        planes: Numbers,
        height: float,
        *,
        shape: Shape = "convex",
    ) -> None:
        sign_of(shape)
        self.origin = vector("origin", origin)
        self.shape, self.dimension = shape, len(self.origin)
        self.unit, self.linear = (vector("unit", unit, self.dimension), vector("linear", linear, self.dimension))
        self.root = table("root", root)
        self.ridges = numbers("ridges", ridges).reshape(-1, self.dimension + 1)
        self.amplitudes = numbers("amplitudes", amplitudes).reshape(len(self.ridges))
        self.planes, self.height = table("planes", planes, self.dimension + 1), float(height)
        if min(self.amplitudes.min(initial=0), self.height) < 0:
            raise InputError("amplitudes and height must be 0 or more")

    def __repr__(self) -> str:
        return f"Ridges({self.shape}, {len(self.ridges)} ridges, {len(self.planes)} soft planes)"

    def _lifted(self, x: Array) -> Array:
        return np.column_stack([(x - self.origin) / self.unit, np.ones(len(x))])

    def convex_value(self, x: Array) -> Array:
        def values(z: Array) -> Array:
            turned = z[:, :-1] @ self.root
            bends = np.logaddexp(0, z @ self.ridges.T) @ self.amplitudes + row_dots(turned, turned) / 2
            return z[:, :-1] @ self.linear + bends + self.height * np.logaddexp.reduce(z @ self.planes.T, axis=1)

        return in_blocks(values, len(self.ridges) + len(self.planes), self._lifted(x))

    def convex_gradient(self, x: Array) -> Array:
        def gradients(z: Array) -> Array:
            bends = (expit(z @ self.ridges.T) * self.amplitudes) @ self.ridges[:, :-1] + z[
                :, :-1
            ] @ self.root @ self.root.T
            return self.linear + bends + self.height * softmax(z @ self.planes.T, axis=1) @ self.planes[:, :-1]

        return in_blocks(gradients, len(self.ridges) + len(self.planes), self._lifted(x)) / self.unit

    def convex_hessian(self, x: Array) -> Array:
        z, slopes = self._lifted(x), self.ridges[:, :-1]
        levels = z @ self.ridges.T
        bends = ((expit(levels) * expit(-levels) * self.amplitudes)[:, None, :] * slopes.T) @ slopes
        bends += self.height * mixture_covariance(softmax(z @ self.planes.T, axis=1), self.planes[:, :-1])
        return (bends + self.root @ self.root.T) / np.outer(self.unit, self.unit)
