"""Principals post the prices, tolls or payments."""

from revpref.core.principals.base import Principal
from revpref.core.principals.baselines import Bandit, ExploreThenCommit, TwoLevel
from revpref.core.principals.blind import Fixed, Probe, Random
from revpref.core.principals.informative import Informative
from revpref.core.principals.optimizing import Optimizing
from revpref.core.principals.regret import Regret
from revpref.core.principals.reinforcement import UCB, QLearning

__all__ = [
    "UCB",
    "Bandit",
    "ExploreThenCommit",
    "Fixed",
    "Informative",
    "Optimizing",
    "Principal",
    "Probe",
    "QLearning",
    "Random",
    "Regret",
    "TwoLevel",
]
