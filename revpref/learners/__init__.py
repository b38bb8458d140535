"""Learners: observations in, a twin out. None of them can reach the truth."""

from revpref.learners.afriat import Afriat
from revpref.learners.base import Learner
from revpref.learners.demand import Demand
from revpref.learners.fcf import FCF
from revpref.learners.latency import Latency
from revpref.learners.piecewise import Piecewise
from revpref.learners.regularized import Regularized
from revpref.learners.separable import Separable
from revpref.learners.smooth import Smooth
from revpref.learners.surplus import Surplus
from revpref.learners.utility import Utility

__all__ = [
    "FCF",
    "Afriat",
    "Demand",
    "Latency",
    "Learner",
    "Piecewise",
    "Regularized",
    "Separable",
    "Smooth",
    "Surplus",
    "Utility",
]
