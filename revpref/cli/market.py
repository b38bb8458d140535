"""The commands for market data: audit, learn, predict and price."""

from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

import typer

from revpref.agents import goods_of
from revpref.cli.studies import numbers_in
from revpref.cli.terminal import FAILED, Overwrite, show_table
from revpref.io.folders import refuse_overwrite, writing
from revpref.support.errors import InputError
from revpref.support.files import replacing, write_text

Data = Annotated[Path, typer.Argument(help="A CSV, TSV, Excel or Parquet file.")]
Model = Annotated[Path, typer.Argument(help="A twin's JSON file, from revpref learn.")]
Out = Annotated[Path | None, typer.Option(help="The results folder; by default, one under results/.")]
OptionalOut = Annotated[Path | None, typer.Option(help="A folder to write the table to.")]
By = Annotated[str | None, typer.Option(help="The column that names the consumer or store.")]
Prices = Annotated[
    str | None, typer.Option(help="A pattern for price columns, 'p_*' by default; with --good, one column.")
]
Quantities = Annotated[str | None, typer.Option(help="Likewise for quantities, 'q_*' by default.")]
Good = Annotated[str | None, typer.Option(help="For a file with a row per good: the column that names it.")]
Round = Annotated[str | None, typer.Option("--round", help="The column that labels and orders the rounds.")]
Deflator = Annotated[str | None, typer.Option(help="A price index column; prices are put in the last round's money.")]
Decimal = Annotated[str | None, typer.Option(help="The decimal mark, '.' or ',', if the file leaves it open.")]
PER_GOOD = "a number, good=number pairs with commas between, or a file with one row"


def _layout(given: dict[str, Any]) -> dict[str, Any]:
    return {key: given[key] for key in ("by", "prices", "quantities", "good", "deflator", "decimal")} | {
        "round": given["round_"]
    }


def audit(
    data: Data,
    by: By = None,
    prices: Prices = None,
    quantities: Quantities = None,
    good: Good = None,
    round_: Round = None,
    deflator: Deflator = None,
    decimal: Decimal = None,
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
    from revpref.report.market_pages import audit_page, audit_verdict

    out, names = out or Path("results") / f"{data.stem}-audit", ["audit.csv", "report.html"]
    refuse_overwrite(out, names, overwrite, data)
    table = analysis.audit(data, houtman_maks=houtman_maks, draws=draws, seed=seed, **_layout(locals()))
    with writing(out, names, overwrite):
        write_text(out / "audit.csv", frame_text(table))
        write_text(out / "report.html", audit_page(data.name, table))
    show_table(table.loc[:, :"worst_rounds"])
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
    holdout: Annotated[float, typer.Option(help="The share of rounds, at the end, to score on.")] = 0.2,
    out: Out = None,
    overwrite: Overwrite = False,
) -> None:
    """Learn a rational demand system, score it on the last rounds, and save it."""
    import numpy as np

    from revpref.analysis.groups import groups_of
    from revpref.analysis.holdouts import held_out_errors
    from revpref.io.csv_text import frame_text
    from revpref.io.storage import to_json
    from revpref.learners import Demand
    from revpref.report import market_pages

    if not 0 < holdout < 1:
        raise InputError(f"--holdout is a share of the rounds, between 0 and 1, not {holdout:g}.")
    out, names = (out or Path("results") / f"{data.stem}-learn", ["holdout.csv", "report.html", "twin.json", "twins"])
    refuse_overwrite(out, names, overwrite, data)
    groups = groups_of(data, _layout(locals()))
    twins: dict[Path, str] = {}
    points = []

    def keep(group: Any, actual: Any, predicted: Any) -> None:
        name = quote(group.name, safe="").replace(".", "%2E")[:150]
        while by and any(path.stem.lower() == name.lower() for path in twins):  # Some disks ignore letter case.
            name += "_"
        twins[out / "twins" / f"{name}.json" if by else out / "twin.json"] = to_json(Demand().learn(group.observations))
        points.append(np.column_stack([actual.ravel(), predicted.ravel()]))

    table = held_out_errors(groups, by, holdout, keep)
    picture = market_pages.holdout_picture(table, *np.vstack(points).T)
    with writing(out, names, overwrite):
        earlier = {out / "twin.json", *(out / "twins").glob("*.json")} if (out / "holdout.csv").exists() else set()
        for stale in earlier - set(twins):
            stale.unlink(missing_ok=True)
        for path, text in twins.items():
            path.parent.mkdir(exist_ok=True)
            write_text(path, text)
        write_text(out / "holdout.csv", frame_text(table))
        with replacing(out / "holdout.png") as stream:
            stream.write(picture)
        write_text(out / "report.html", market_pages.holdout_page(data.name, table, picture))
    show_table(market_pages.mean_errors(table))
    if not by:
        held_out = groups[0].rounds[-(len(points[0]) // len(groups[0].goods)) :]
        print(f"Held out: the last {len(held_out)} rounds, from {held_out[0]} to {held_out[-1]}.")
    if deflator:
        print("Prices are deflated to the money of the last round. Give new prices and costs in that money.")
    saved = f"The twins are in {out / 'twins'}" if by else f"The twin is {out / 'twin.json'}"
    print(f"{market_pages.holdout_verdict(table)}\n{saved}. Open {out / 'report.html'}")
    if "problem" in table:
        raise typer.Exit(FAILED)


def _twin(model: Path) -> Any:
    from revpref.agents.demand_twin import DemandTwin
    from revpref.io.storage import load

    if model.is_dir() and not (model := model / "twin.json").exists():
        raise InputError(f"{model.parent} has no twin.json. Name one of the files in {model.parent / 'twins'}.")
    if not isinstance(twin := load(model), DemandTwin):
        raise InputError(f"{model} is not a demand twin. Make one with revpref learn.")
    return twin


def _per_good(option: str, text: str | None, twin: Any, prefix: str = "p") -> Any:
    from revpref.io.market import read_prices

    if text and "=" in text:
        pairs = [pair.rpartition("=") for pair in text.split(",")]
        named = {good.strip(): numbers_in(option, value) for good, _, value in pairs}
        if len(named) < len(pairs):
            raise InputError(f"{option} names a good twice. Keep one.")
        return named
    if text is None or not (Path(text).is_file() or Path(text).suffix[1:].isalpha()):
        return text and numbers_in(option, text)
    if len(rows := read_prices(text, goods_of(twin), prefix=prefix)) > 1:
        raise InputError(f"{text} has {len(rows)} rows, but {option} takes one. Keep the row you mean.")
    return rows[0]


def _deliver(table: Any, out: Path | None, name: str, overwrite: bool) -> None:
    from revpref.io.csv_text import frame_text

    if out is not None:
        with writing(out, [name], overwrite):
            write_text(out / name, frame_text(table))
        print(f"The table is {out / name}")


def predict(
    model: Model,
    prices: Annotated[Path, typer.Argument(help="A file with a p_<good> column per good, and a row per case.")],
    baseline: Annotated[
        str | None, typer.Option(help=f"Prices to measure surplus from: {PER_GOOD}. By default the last seen.")
    ] = None,
    slack: Annotated[
        float | None, typer.Option(help="Money per round to forgive; by default the least needed.")
    ] = None,
    decimal: Decimal = None,
    out: OptionalOut = None,
    overwrite: Overwrite = False,
) -> None:
    """Predict demand and the change in consumer surplus, with model-free bounds."""
    from revpref import analysis
    from revpref.io.market import read_prices

    twin = _twin(model)
    if decimal not in (None, ".", ","):
        raise InputError('--decimal is "." or ",".')
    rows = read_prices(prices, goods_of(twin), decimal)  # type: ignore[arg-type]
    table = analysis.predict(twin, rows, baseline=_per_good("--baseline", baseline, twin), slack=slack)
    show_table(table.loc[:, :"quantity_upper"], "Demand")
    welfare = table.drop_duplicates("case").filter(regex="^(case|surplus)")
    show_table(welfare, f"Consumer surplus, against {'the baseline' if baseline else 'the last observed'} prices")
    print(
        "Bounds hold for any quasi-linear buyer within the slack. They are not confidence intervals, and "
        "slack widens them."
    )
    _deliver(table, out, "predictions.csv", overwrite)


def price(
    model: Model,
    costs: Annotated[
        str | None, typer.Option(help=f"Unit costs: {PER_GOOD} of cost_<good> columns. 0 by default.")
    ] = None,
    low: Annotated[str | None, typer.Option(help="The lowest prices to consider; by default the lowest seen.")] = None,
    high: Annotated[
        str | None, typer.Option(help="The highest prices to consider; by default the highest seen.")
    ] = None,
    out: OptionalOut = None,
    overwrite: Overwrite = False,
) -> None:
    """Find the most profitable prices for given unit costs."""
    from revpref import analysis

    twin = _twin(model)
    stakes = 0.0 if costs is None else _per_good("--costs", costs, twin, "cost")
    table = analysis.price(twin, stakes, low=_per_good("--low", low, twin), high=_per_good("--high", high, twin))
    show_table(table)
    what = "revenue (no --costs were given)" if costs is None else "profit"
    print(f"Predicted {what}: {table['profit'].sum():,.6g} in a typical round, the best of several searches.")
    _deliver(table, out, "prices.csv", overwrite)
