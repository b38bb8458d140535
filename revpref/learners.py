"""Learners: observations in, a twin out. None of them can reach the truth."""

from revpref.consumers.afriat import Afriat
from revpref.consumers.utility import Utility
from revpref.core.learners.base import Learner
from revpref.core.learners.planes import FCF, Piecewise
from revpref.core.learners.regression import Regression
from revpref.core.learners.regularized import Regularized
from revpref.core.learners.separable import Separable
from revpref.core.learners.smooth import Smooth
from revpref.core.learners.surplus import Surplus
from revpref.menus.learner import Logit
from revpref.retail.learner import Demand
from revpref.traffic.learner import Latency

__all__ = [
    "FCF",
    "Afriat",
    "Demand",
    "Latency",
    "Learner",
    "Logit",
    "Piecewise",
    "Regression",
    "Regularized",
    "Separable",
    "Smooth",
    "Surplus",
    "Utility",
]
