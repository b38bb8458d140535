"""A figure that is fit for a paper wherever it is later shown or saved."""

import io
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from revpref.pages.drawing import house_style

_FOR_PAPERS: Any = {
    "pdf.fonttype": 42,  # Publishers refuse matplotlib's default, Type 3 fonts.
    "ps.fonttype": 42,
    "svg.hashsalt": "revpref",
}


class PaperFigure(Figure):
    def savefig(self, *arguments: Any, **options: Any) -> None:
        with house_style(), matplotlib.rc_context(_FOR_PAPERS):
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        """A notebook shows a plain Figure only once pyplot has been started."""
        self.savefig(stream := io.BytesIO(), format="png", dpi=110)
        return stream.getvalue()


def grid_of(rows: int, columns: int, size: tuple[float, float]) -> tuple[PaperFigure, Any]:
    figure = PaperFigure(figsize=(max(size[0] * columns, 5), size[1] * rows + 0.4), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)
