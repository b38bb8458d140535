"""The command that tests a table of sales for rationality."""

from pathlib import Path
from typing import Annotated

import typer

from revpref.cli import market
from revpref.cli.terminal import FAILED, Overwrite, show_table
from revpref.storage.folders import refuse_overwrite, writing
from revpref.support.files import write_text

Indices = Annotated[
    list[str] | None,
    typer.Option(help="More indices, with commas: warp, sarp, harp, varian, money_pump, violations, or all."),
]
_SHOWN = ["observations", "quasilinear", "slack", "slack_share", "garp", "ccei", "houtman_maks"]


def audit(
    data: market.Data,
    by: market.By = None,
    prices: market.Prices = None,
    quantities: market.Quantities = None,
    good: market.Good = None,
    round_: market.Round = None,
    deflator: market.Deflator = None,
    decimal: market.Decimal = None,
    encoding: market.Encoding = None,
    sum_lines: market.SumLines = False,
    kind: Annotated[str | None, typer.Option(help="'consumer' if spending is a budget, or 'buyer'.")] = None,
    indices: Indices = None,
    houtman_maks: Annotated[
        bool, typer.Option("--houtman-maks", help="Also find the most rounds that pass GARP.")
    ] = False,
    time_limit: Annotated[float, typer.Option(help="Seconds for each exact index of each group.")] = 60.0,
    draws: Annotated[int, typer.Option(min=0, help="Shuffles, and random choosers for Bronars' power.")] = 100,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the draws.")] = 0,
    draw_group: Annotated[
        str | None, typer.Option(help="With two goods, whose budgets the report draws; by default a typical group's.")
    ] = None,
    out: market.Out = None,
    overwrite: Overwrite = False,
) -> None:
    """Test market data for rationality: quasi-linear slack, GARP, CCEI and other indices."""
    from revpref.answers.groups import sales_of
    from revpref.consumers import audit
    from revpref.consumers.audit import chosen_indices, index_columns
    from revpref.consumers.audit_report import audit_page, audit_verdict, named_group, notes_on
    from revpref.consumers.bounds import warn_of_budgets
    from revpref.support.options import check
    from revpref.tables.cells import frame_text

    layout = market.layout_of(locals())
    check(audit.audit, {"draws": draws, "seed": seed, "time_limit": time_limit, "kind": kind})
    asked = index_columns(chosen_indices(indices))
    out = out or Path("results") / f"{data.stem}-audit"
    names = ["audit.csv", "report.html"]
    refuse_overwrite(out, names, overwrite, data)
    sales = sales_of(data, layout)
    shown = None if draw_group is None else named_group(sales.groups, draw_group)
    if kind is None:
        warn_of_budgets(sales.groups)
    table = audit.audit_of(sales, by, houtman_maks, draws, seed, indices, time_limit, kind)
    page = audit_page(data.name, table, sales.groups, shown, draws, seed)
    with writing(out, names, overwrite):
        write_text(out / "audit.csv", frame_text(table))
        write_text(out / "report.html", page)
    print(*table.attrs["reading"], sep="\n")
    rounds = [name for name in ("worst_rounds", "garp_rounds") if name in table]
    show_table(table[[name for name in dict.fromkeys([by, *_SHOWN, *asked, *rounds]) if name in table]])
    if table[rounds].fillna("").any(axis=None):
        print(notes_on(table))
    print(f"{audit_verdict(table)}\nResults are in {out}. Open {out / 'report.html'}")
    if "problem" in table:
        raise typer.Exit(FAILED)
