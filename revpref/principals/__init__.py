"""Principals post the prices, tolls or payments."""

from revpref.principals.base import Principal
from revpref.principals.baselines import Bandit, ExploreThenCommit, TwoLevel
from revpref.principals.blind import Fixed, Probe, Random
from revpref.principals.informative import Informative
from revpref.principals.optimizing import Optimizing
from revpref.principals.regret import Regret

__all__ = [
    "Bandit",
    "ExploreThenCommit",
    "Fixed",
    "Informative",
    "Optimizing",
    "Principal",
    "Probe",
    "Random",
    "Regret",
    "TwoLevel",
]
