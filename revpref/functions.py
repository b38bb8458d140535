"""Convex and concave families with exact gradients."""

from revpref.consumers.families import DisappointmentAversion, StoneGeary
from revpref.core.functions.aggregators import CES, CobbDouglas, Leontief
from revpref.core.functions.base import Function
from revpref.core.functions.piecewise import LogSumExp, PiecewiseLinear
from revpref.core.functions.quadratic import Quadratic
from revpref.core.functions.separable import Log, Power

__all__ = [
    "CES",
    "CobbDouglas",
    "DisappointmentAversion",
    "Function",
    "Leontief",
    "Log",
    "LogSumExp",
    "PiecewiseLinear",
    "Power",
    "Quadratic",
    "StoneGeary",
]
