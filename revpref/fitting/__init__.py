"""First-order convex fitting (Dawkins, Han and Xu). Nothing here knows any economics."""

from revpref.fitting.front import Fit, fit
from revpref.fitting.matching import Matching, match

__all__ = ["Fit", "Matching", "fit", "match"]
