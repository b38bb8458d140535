"""One self-contained HTML page. Everything put into it is escaped, and it may load nothing from outside."""

import base64
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from revpref.support.version import __version__

_MOST_ROWS = 200
_MOST_IN_FULL = 1000


@dataclass(frozen=True, kw_only=True)
class Section:
    heading: str
    text: str = ""
    picture: bytes | None = None
    table: pd.DataFrame | None = None
    items: list[str] = field(default_factory=list)
    listing: str = ""


def page(question: str, verdict: str, sections: list[Section]) -> str:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("revpref.pages", "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"figure": figure_text, "base64": lambda data: base64.b64encode(data).decode()}
    template = environment.get_template("page.html.jinja")
    return template.render(
        question=question, verdict=verdict, sections=sections, most_rows=_MOST_ROWS, version=__version__
    )


def percent(share: float, sign: str = "") -> str:
    if pd.isna(share):
        return ""
    if abs(share) >= _MOST_IN_FULL:
        return f"{'over' if share > 0 else 'under'} {np.sign(share) * _MOST_IN_FULL:,.0%}"
    return f"{round(share, 3) + 0.0:{sign}.1%}"


def figure_text(value: Any) -> str:
    if not isinstance(value, float | np.floating):
        return "" if value is pd.NA else str(value)
    if not np.isfinite(value):
        return "" if np.isnan(value) else "unbounded"
    return f"{value:,.0f}" if 1000 <= abs(float(value)) < 1e12 else f"{value:.4g}"
