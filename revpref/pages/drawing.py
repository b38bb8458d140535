"""What all plots share."""

import io
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from revpref.support.subjects import Offers

# Okabe and Ito's colours, which stay apart under colour blindness.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#7F7F7F", "#000000"]
MOST_GOODS = 24
_LONGEST_NAME = 24


@contextmanager
def house_style() -> Iterator[None]:
    from revpref.pages.figures import styled  # matplotlib is slow to import.

    with styled():
        yield


def panels(rows: int, columns: int, size: tuple[float, float] = (3.6, 2.9)) -> tuple[Any, Any]:
    from revpref.pages.figures import PaperFigure

    figure = PaperFigure(figsize=(max(size[0] * columns, 5), size[1] * rows + 0.4), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)


def log_axis(axes: Any, which: str) -> None:
    """Use a log scale with plain labels, since mathematical text is off."""
    from matplotlib import ticker

    getattr(axes, f"set_{which}scale")("log")
    axis = getattr(axes, f"{which}axis")
    low, high = getattr(axes, f"get_{which}lim")()
    if high < 300 * low:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high > 4 * low else "all"))
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(ticker.NullFormatter())


def shared_legend(figure: Any) -> None:
    entries = {line.get_label(): line for axes in figure.axes for line in axes.lines if line.get_gid() == "named"}
    wide = max(map(len, entries), default=0) > 35
    figure.legend(
        entries.values(), [f" {name}" for name in entries], loc="outside lower center", ncols=2 if wide else 4
    )


def png(figure: Any) -> bytes:
    stream = io.BytesIO()
    figure.savefig(stream, format="png", dpi=130, metadata={"Software": None})
    return stream.getvalue()


def short_names(names: Any) -> list[str]:
    return [name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 3]}..." for name in map(str, names)]


@dataclass(frozen=True, kw_only=True)
class Picture:
    """A subject's picture of a study's rounds, which takes the place of the twins beside the truth."""

    heading: str
    text: str
    shows: Callable[[Any], bool]
    """Whether it is the picture for an agent."""
    sketch: Callable[[Any, Any], dict[str, Any]]
    """From an agent and its observations, the numbers to draw, in a form that JSON can store."""
    draw: Callable[[list[dict[str, Any]]], Any]
    """From some sketches, the figure; or None if there are none."""


PICTURES: Mapping[str, Picture] = Offers("pictures")
