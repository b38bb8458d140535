"""The commands that read a table of sales: audit and learn."""

from pathlib import Path
from typing import Annotated, Any

import typer

from revpref.cli.terminal import FAILED, Overwrite, show_table
from revpref.io.folders import refuse_overwrite, writing
from revpref.support.errors import InputError
from revpref.support.files import replacing, write_text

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


def _layout(given: dict[str, Any]) -> dict[str, Any]:
    keys = "by", "prices", "quantities", "good", "deflator", "decimal", "encoding", "sum_lines"
    return {key: given[key] for key in keys} | {"round": given["round_"]}


def audit(
    data: Data,
    by: By = None,
    prices: Prices = None,
    quantities: Quantities = None,
    good: Good = None,
    round_: Round = None,
    deflator: Deflator = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sum_lines: SumLines = False,
    houtman_maks: Annotated[
        bool, typer.Option("--houtman-maks", help="Also find the most rounds that pass GARP.")
    ] = False,
    draws: Annotated[int, typer.Option(min=0, help="Shuffles, and random choosers for Bronars' power.")] = 100,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the draws.")] = 0,
    out: Out = None,
    overwrite: Overwrite = False,
) -> None:
    """Test market data for rationality: quasi-linear slack, GARP and CCEI."""
    from revpref import analysis
    from revpref.io.csv_text import frame_text
    from revpref.report.market_pages import WORST_ROUNDS, audit_page, audit_verdict

    out, names = out or Path("results") / f"{data.stem}-audit", ["audit.csv", "report.html"]
    refuse_overwrite(out, names, overwrite, data)
    table = analysis.audit(data, houtman_maks=houtman_maks, draws=draws, seed=seed, **_layout(locals()))
    with writing(out, names, overwrite):
        write_text(out / "audit.csv", frame_text(table))
        write_text(out / "report.html", audit_page(data.name, table))
    print(*table.attrs["reading"], sep="\n")
    show_table(table.loc[:, :"worst_rounds"])
    if table["worst_rounds"].fillna("").any():
        print(WORST_ROUNDS)
    print(f"{audit_verdict(table)}\nResults are in {out}. Open {out / 'report.html'}")
    if "problem" in table:
        raise typer.Exit(FAILED)


def learn(
    data: Data,
    by: By = None,
    prices: Prices = None,
    quantities: Quantities = None,
    good: Good = None,
    round_: Round = None,
    deflator: Deflator = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sum_lines: SumLines = False,
    holdout: Annotated[
        float, typer.Option("--holdout", "--share", help="The share of rounds, at the end, to score on.")
    ] = 0.2,
    out: Out = None,
    overwrite: Overwrite = False,
) -> None:
    """Learn a rational demand system, score it on the last rounds, and save it."""
    from revpref.analysis.twins import learn_twins
    from revpref.io.csv_text import frame_text
    from revpref.io.twin_folders import write_twins
    from revpref.report import market_pages

    if not 0 < holdout < 1:
        raise InputError(f"--holdout is a share of the rounds, between 0 and 1, not {holdout:g}.")
    out = out or Path("results") / f"{data.stem}-learn"
    names = ["holdout.csv", "holdout.png", "report.html", "twin.json", "twins"]
    refuse_overwrite(out, names, overwrite, data)
    learned = learn_twins(data, holdout, _layout(locals()))
    picture = market_pages.holdout_picture(learned)
    with writing(out, names, overwrite):
        write_twins(out, learned.twins, replacing=(out / "holdout.csv").exists())
        write_text(out / "holdout.csv", frame_text(learned.errors))
        with replacing(out / "holdout.png") as stream:
            stream.write(picture)
        write_text(out / "report.html", market_pages.holdout_page(data.name, learned, picture))
    print(*market_pages.holdout_reading(learned), sep="\n")
    show_table(market_pages.mean_errors(learned.errors))
    if deflator:
        print("Give new prices and costs in the money of the last round.")
    saved = f"The twins are in {out / 'twins'}" if by else f"The twin is {out / 'twin.json'}"
    print(f"{market_pages.holdout_verdict(learned.errors)}\n{saved}. Open {out / 'report.html'}")
    if "problem" in learned.errors:
        raise typer.Exit(FAILED)
