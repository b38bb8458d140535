"""Convex and concave families with exact gradients."""

from revpref.functions.aggregators import CES, CobbDouglas, Leontief
from revpref.functions.base import Function
from revpref.functions.piecewise import LogSumExp, PiecewiseLinear
from revpref.functions.preferences import DisappointmentAversion, StoneGeary
from revpref.functions.quadratic import Quadratic
from revpref.functions.separable import Log, Power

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
