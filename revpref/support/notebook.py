"""How an object shows itself in a notebook."""

import html
from collections.abc import Mapping

_LONGEST_CELL = 200


def facts_table(title: str, facts: Mapping[str, object]) -> str:
    """Return a table with a row per fact that is not None. All text is escaped."""

    def cell(value: object) -> str:
        text = f"{value:.4g}" if isinstance(value, float) else str(value)
        return html.escape(text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}...")

    rows = "".join(
        f'<tr><th style="text-align: left">{cell(name)}</th><td style="text-align: left">{cell(value)}</td></tr>'
        for name, value in facts.items()
        if value is not None
    )
    # These classes keep a notebook from reading dollar signs in names as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore"><b>{cell(title)}</b><table>{rows}</table></div>'
