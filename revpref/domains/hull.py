"""The convex hull of observed choices: the domain of a twin that has no other bound."""

import numpy as np

from revpref.domains.base import Domain
from revpref.numerics.regions import HullRegion
from revpref.support.arrays import table
from revpref.support.options import Numbers


class Hull(Domain):
    def __init__(self, points: Numbers) -> None:
        self.points = np.unique(table("points", points), axis=0)
        self._adopt(HullRegion(self.points))

    def __repr__(self) -> str:
        return f"Hull({len(self.points)} choices of {self.dimension} goods)"
