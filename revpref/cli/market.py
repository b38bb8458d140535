"""The flags that say how a table of sales is laid out."""

from pathlib import Path
from typing import Annotated, Any

import typer

Data = Annotated[Path, typer.Argument(help="A CSV, TSV, Excel or Parquet file.")]
Out = Annotated[Path | None, typer.Option(help="The results folder; by default, one under results/.")]
By = Annotated[str | None, typer.Option(help="The column that names the consumer or store.")]
Prices = Annotated[
    str | None, typer.Option(help="A pattern for price columns, 'p_*' by default; with --good, one column.")
]
Quantities = Annotated[str | None, typer.Option(help="Likewise for quantities, 'q_*' by default.")]
Good = Annotated[str | None, typer.Option(help="For a file with a row per good: the column that names it.")]
Round = Annotated[str | None, typer.Option("--round", help="The column that labels and orders the rounds.")]
Deflator = Annotated[str | None, typer.Option(help="A price index column; prices are put in the last round's money.")]
Decimal = Annotated[str | None, typer.Option(help="The decimal mark, '.' or ',', if the file leaves it open.")]
Encoding = Annotated[str | None, typer.Option(help="How a text file is encoded, if not in UTF-8: cp1252, utf-16, ...")]
SumLines = Annotated[
    bool,
    typer.Option("--sum-lines", help="Add up receipt lines and returns by round and good, at the mean price paid."),
]


def layout_of(given: dict[str, Any]) -> dict[str, Any]:
    keys = "by", "prices", "quantities", "good", "deflator", "decimal", "encoding", "sum_lines"
    return {key: given[key] for key in keys} | {"round": given["round_"]}
