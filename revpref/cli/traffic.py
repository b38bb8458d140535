"""The commands for a road network and its counts: calibrate, flows and tolls."""

from pathlib import Path
from typing import Annotated, Any

import typer

from revpref.cli.terminal import Overwrite, show_table
from revpref.storage.folders import refuse_overwrite, writing
from revpref.support.errors import InputError
from revpref.support.files import replacing, write_text

Twin = Annotated[Path, typer.Argument(help="The twin.json that revpref calibrate wrote, or its folder.")]
Out = Annotated[Path | None, typer.Option(help="The results folder; by default, one under results/.")]
Confidence = Annotated[float, typer.Option(help="The probability that each interval should hold.")]
Draws = Annotated[int, typer.Option(min=20, help="How many plausible models the intervals come from.")]
Seed = Annotated[int, typer.Option(min=0, help="Seeds the draws.")]
Decimal = Annotated[str | None, typer.Option(help="The decimal mark of counts and tolls, '.' or ',', if it is open.")]
Encoding = Annotated[str | None, typer.Option(help="How tables are encoded, if not in UTF-8: cp1252, utf-16, ...")]
_FORECAST_FILES = ["flows.csv", "totals.csv", "map.png", "report.html"]
_SHOWN_LINKS = 10


def calibrate(
    network: Annotated[Path, typer.Argument(help="The planner's links: TNTP, GMNS, GraphML or a table.")],
    trips: Annotated[Path, typer.Argument(help="TNTP, a table of origin, destination and trips, or a matrix.")],
    counts: Annotated[
        Path, typer.Argument(help="A table of link (or from and to), count, and perhaps toll and round.")
    ],
    nodes: Annotated[Path | None, typer.Option(help="Node positions for the map, and GMNS zones.")] = None,
    zones: Annotated[str, typer.Option(help="Nodes that no path passes through, with commas between.")] = "",
    toll_weight: Annotated[float, typer.Option(help="What a unit of a TNTP file's toll column costs.")] = 0.0,
    distance_weight: Annotated[float, typer.Option(help="What a unit of its length column costs.")] = 0.0,
    gap: Annotated[float, typer.Option(help="The relative gap that forecasts must reach.")] = 1e-10,
    spread: Annotated[float, typer.Option(help="The relative error expected of the plan's capacities.")] = 0.25,
    demand_spread: Annotated[float, typer.Option(help="The same for each origin's trips; 0 keeps them.")] = 0.0,
    noise: Annotated[float | None, typer.Option(help="A count's relative error; by default it is estimated.")] = None,
    holdout: Annotated[float, typer.Option(help="The share of counters to score on.")] = 0.2,
    count: Annotated[int, typer.Option(min=1, help="How many new counters to suggest.")] = 5,
    confidence: Confidence = 0.9,
    draws: Draws = 100,
    seed: Seed = 0,
    decimal: Decimal = None,
    encoding: Encoding = None,
    out: Out = None,
    overwrite: Overwrite = False,
) -> None:
    """Calibrate a traffic model to counts, score it on held-out counters, and save it."""
    from revpref import analysis
    from revpref.storage.documents import to_json
    from revpref.support.options import check
    from revpref.traffic import report
    from revpref.traffic.calibration import network_and_reading

    names = ["twin.json", "fit.csv", "counters.csv", "next_counters.csv", *_FORECAST_FILES]
    out = _free(out or Path("results") / f"{counts.stem}-calibrate", names, overwrite, network, trips, counts, nodes)
    check(analysis.flows, locals())
    weights = {"toll_weight": toll_weight, "distance_weight": distance_weight}
    check(analysis.read_network, weights | {"gap": gap})
    plan, reading = network_and_reading(network, trips, nodes, _names(zones), weights, gap, encoding)
    print(*reading, sep="\n")
    spreads: dict[str, Any] = {"spread": spread, "demand_spread": demand_spread, "noise": noise}
    found = analysis.calibrate(plan, counts, holdout=holdout, seed=seed, **spreads, **_layout(decimal, encoding))
    print(*found.reading, sep="\n")
    forecast = analysis.flows(found.twin, confidence=confidence, draws=draws, seed=seed)
    advice = analysis.counters(found.twin, count=count, draws=draws, seed=seed)
    picture = report.map_picture(forecast)
    page = report.fit_page(found, forecast, picture, advice, [*reading, *found.reading], confidence)
    tables = {"fit.csv": found.fit, "counters.csv": found.counters, "next_counters.csv": advice}
    with writing(out, names, overwrite):
        write_text(out / "twin.json", to_json(found.twin))
        _write(out, forecast, picture, page, tables)
    show_table(found.fit)
    if len(advice):
        show_table(advice, "Where to count next")
    print(report.fit_verdict(found), report.forecast_verdict(forecast, confidence), sep="\n")
    print(f"The twin is {out / 'twin.json'}. Open {out / 'report.html'}")


def flows(
    twin: Twin,
    tolls: Annotated[Path | None, typer.Argument(help="A table of link (or from and to) and toll.")] = None,
    confidence: Confidence = 0.9,
    draws: Draws = 100,
    seed: Seed = 0,
    decimal: Decimal = None,
    encoding: Encoding = None,
    out: Out = None,
    overwrite: Overwrite = False,
) -> None:
    """Forecast traffic at new tolls, with intervals and a map."""
    from revpref import analysis

    out = _free(
        out or Path("results") / f"{tolls.stem if tolls else 'untolled'}-flows", _FORECAST_FILES, overwrite, tolls
    )
    model, reading = _twin(twin)
    options: dict[str, Any] = {"confidence": confidence, "draws": draws, "seed": seed}
    forecast = analysis.flows(model, tolls or 0.0, **options, **_layout(decimal, encoding))
    _report("What would the traffic be at these tolls?", forecast, [reading, forecast.note], confidence, out, overwrite)


def tolls(
    twin: Twin,
    high: Annotated[str, typer.Option(help="The highest toll: a number, or one per --only with commas between.")],
    low: Annotated[str, typer.Option(help="The lowest toll.")] = "0",
    only: Annotated[
        list[str] | None,
        typer.Option(
            help="A link to toll, as 'a->b'; or several with commas between, which share one. Repeat for more."
        ),
    ] = None,
    confidence: Confidence = 0.9,
    draws: Draws = 100,
    seed: Seed = 0,
    out: Out = None,
    overwrite: Overwrite = False,
) -> None:
    """Find the tolls that minimise total travel time, if the data can show a gain."""
    from revpref import analysis
    from revpref.cli.studies import numbers_in

    out = _free(out or Path("results") / "best-tolls", _FORECAST_FILES, overwrite)
    model, reading = _twin(twin)
    limits = {"low": numbers_in("--low", low), "high": numbers_in("--high", high)}
    groups = [_names(group) for group in only] if only else None
    forecast = analysis.tolls(model, **limits, only=groups, confidence=confidence, draws=draws, seed=seed)
    _report(
        "Which tolls would save the most travel time?", forecast, [reading], confidence, out, overwrite, forecast.note
    )


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _layout(decimal: str | None, encoding: str | None) -> dict[str, Any]:
    if decimal not in (None, ".", ","):
        raise InputError('--decimal is "." or ",".')
    return {"decimal": decimal, "encoding": encoding}


def _free(out: Path, names: list[str], overwrite: bool, *sources: Path | None) -> Path:
    if "twin.json" not in names and (out / "twin.json").exists():
        raise InputError(f"{out} holds a twin, whose report would be lost. Choose another --out.")
    for source in sources:
        refuse_overwrite(out, names, True, source)
    refuse_overwrite(out, names, overwrite)
    return out


def _twin(path: Path) -> tuple[Any, str]:
    from revpref.saving import load
    from revpref.traffic.agent import RoutingAgent
    from revpref.traffic.network import Flows

    twin = load(path := path / "twin.json" if path.is_dir() else path)
    if not isinstance(twin, RoutingAgent) or not isinstance(twin.domain, Flows):
        raise InputError(f"{path} is not a twin of a road network. Make one with revpref calibrate.")
    return twin, f"Read {path}: a twin of {twin.domain.dimension:,} links."


def _write(out: Path, forecast: Any, picture: bytes, page: str, tables: dict[str, Any]) -> None:
    from revpref.tables.cells import frame_text

    for name, table in (
        tables | {"flows.csv": forecast.links, "totals.csv": forecast.totals.reset_index(names="total")}
    ).items():
        write_text(out / name, frame_text(table))
    with replacing(out / "map.png") as stream:
        stream.write(picture)
    write_text(out / "report.html", page)


def _report(
    question: str, forecast: Any, reading: list[str], confidence: float, out: Path, overwrite: bool, doubt: str = ""
) -> None:
    from revpref.traffic import report

    reading = [line for line in reading if line]
    picture = report.map_picture(forecast)
    verdict = report.forecast_verdict(forecast, confidence)
    page = report.forecast_page(question, forecast, picture, reading, f"{doubt} {verdict}".strip())
    with writing(out, _FORECAST_FILES, overwrite):
        _write(out, forecast, picture, page, {})
    print(*reading, sep="\n")
    links = forecast.links.sort_values(["toll", "change", "flow"], key=abs, ascending=False, kind="stable")
    show_table(
        links.head(_SHOWN_LINKS),
        "The highest tolls and largest changes" if links["toll"].any() else "The busiest links",
    )
    print(f"{verdict}\nEvery link is in {out / 'flows.csv'}. Open {out / 'report.html'}")
