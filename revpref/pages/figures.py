"""A figure that is fit for a paper wherever it is later shown or saved."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.figure import Figure

_FOR_PAPERS: Any = {
    "pdf.fonttype": 42,  # Publishers refuse matplotlib's default, Type 3 fonts.
    "ps.fonttype": 42,
    "svg.hashsalt": "revpref",
}
_HOUSE: Any = {
    "text.parse_math": False,  # A name with dollar signs is just a name.
    "axes.formatter.use_mathtext": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.frameon": False,
    "legend.fontsize": 8,
}


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.rc_context(_HOUSE), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # Such as a letter that the font lacks.
        yield


class PaperFigure(Figure):
    def savefig(self, *arguments: Any, **options: Any) -> None:
        with styled(), matplotlib.rc_context(_FOR_PAPERS):
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        """A notebook shows a plain Figure only once pyplot has been started."""
        self.savefig(stream := io.BytesIO(), format="png", dpi=110)
        return stream.getvalue()
