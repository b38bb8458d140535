"""How good is a twin, how many observations does it take, and do the theorems hold?"""

from revpref.pac.certificates import Certificate, certify
from revpref.pac.lecture import ErrorSplit, Stability, error_split, stability
from revpref.pac.scoring import Score, score
from revpref.pac.sizes import NeededSize, needed_size, sample_size

__all__ = [
    "Certificate", "ErrorSplit", "NeededSize", "Score", "Stability", "certify", "error_split", "needed_size",
    "sample_size", "score", "stability",
]  # fmt: skip
