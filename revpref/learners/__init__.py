"""Learners: observations in, a twin out. None of them can reach the truth."""

from revpref.learners.base import Learner
from revpref.learners.demand import Demand
from revpref.learners.fcf import FCF
from revpref.learners.latency import Latency
from revpref.learners.piecewise import Piecewise
from revpref.learners.regularized import Regularized
from revpref.learners.separable import Separable
from revpref.learners.smooth import Smooth
from revpref.learners.surplus import Surplus

__all__ = ["FCF", "Demand", "Latency", "Learner", "Piecewise", "Regularized", "Separable", "Smooth", "Surplus"]
