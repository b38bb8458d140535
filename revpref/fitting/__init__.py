"""First-order convex fitting (Dawkins, Han and Xu). Nothing here knows any economics."""

from revpref.fitting.front import Fit, Matching, fit
from revpref.fitting.matching import match

__all__ = ["Fit", "Matching", "fit", "match"]
