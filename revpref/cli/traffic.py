"""The commands for a road network and its counts: calibrate, flows and tolls."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from revpref.cli.flags import Confidence, Output, Seed, Spelling, names_in, numbers_in
from revpref.cli.terminal import say, show_table
from revpref.support.errors import InputError

Twin = Annotated[Path, typer.Argument(help="The twin.json that revpref calibrate wrote, or its folder.")]
_FORECAST_FILES = ["flows.csv", "totals.csv", "map.png", "report.html", "stay_home.csv"]
_SHOWN_LINKS = 10


@dataclass(frozen=True)
class Drawing:
    confidence: Confidence = 0.9
    draws: Annotated[int, typer.Option(min=20, help="How many plausible models the intervals come from.")] = 100
    seed: Seed = 0


def calibrate(
    network: Annotated[Path, typer.Argument(help="The planner's links: TNTP, GMNS, GraphML or a table.")],
    trips: Annotated[Path, typer.Argument(help="TNTP, a table of origin, destination and trips, or a matrix.")],
    counts: Annotated[
        Path, typer.Argument(help="A table of link (or from and to), count, and perhaps toll and round.")
    ],
    drawing: Drawing,
    spelling: Spelling,
    output: Output,
    nodes: Annotated[Path | None, typer.Option(help="Node positions for the map, and GMNS zones.")] = None,
    zones: Annotated[str, typer.Option(help="Nodes that no path passes through, with commas between.")] = "",
    toll_weight: Annotated[float, typer.Option(help="What a unit of a TNTP file's toll column costs.")] = 0.0,
    distance_weight: Annotated[float, typer.Option(help="What a unit of its length column costs.")] = 0.0,
    length_unit: Annotated[str | None, typer.Option(help="The unit of GMNS lengths: m, km, mi or ft.")] = None,
    speed_unit: Annotated[str | None, typer.Option(help="The unit of GMNS speeds: kph, mph or m/s.")] = None,
    capacity_per: Annotated[str | None, typer.Option(help="Whether GMNS capacity is per lane or link.")] = None,
    sum_lines: Annotated[
        bool, typer.Option("--sum-lines", help="Add up a link's counts in one round, such as those of its lanes.")
    ] = False,
    gap: Annotated[float, typer.Option(help="The relative gap that forecasts must reach.")] = 1e-10,
    spread: Annotated[float, typer.Option(help="The relative error expected of the plan's capacities.")] = 0.25,
    demand_spread: Annotated[float, typer.Option(help="The same for all the trips from one origin.")] = 0.0,
    trips_spread: Annotated[
        float | None, typer.Option(help="The same for each pair's trips; estimated by default, and 0 keeps them.")
    ] = None,
    elasticity: Annotated[
        str | None, typer.Option(help="How trips fall with cost, such as -0.3; or 'learn', from tolled counts.")
    ] = None,
    noise: Annotated[float | None, typer.Option(help="A count's relative error; by default it is estimated.")] = None,
    holdout: Annotated[float, typer.Option(help="The share of counters to score on.")] = 0.2,
    count: Annotated[int, typer.Option(min=1, help="How many new counters to suggest.")] = 5,
) -> None:
    """Calibrate a traffic model to counts, score it on held-out counters, and save it."""
    from revpref import analysis
    from revpref.storage.codecs import to_json
    from revpref.support.options import check
    from revpref.traffic import gmns, report
    from revpref.traffic.calibration import network_and_reading

    names = ["twin.json", "fit.csv", "counters.csv", "next_counters.csv", "adjusted_trips.csv", *_FORECAST_FILES]
    folder = output.folder(f"{counts.stem}-calibrate", names, network, trips, counts, nodes)
    check(analysis.flows, asdict(drawing))
    weights = {"toll_weight": toll_weight, "distance_weight": distance_weight}
    stated: dict[str, Any] = {"length_unit": length_unit, "speed_unit": speed_unit, "capacity_per": capacity_per}
    check(analysis.read_network, weights | stated | {"gap": gap})
    options: dict[str, Any] = {"spread": spread, "demand_spread": demand_spread, "noise": noise, "sum_lines": sum_lines}
    options |= {"trips_spread": trips_spread, "elasticity": _elasticity(elasticity)}
    check(analysis.calibrate, options)
    units, barred = gmns.Units(**stated), names_in(zones) or ()
    plan, reading = network_and_reading(network, trips, nodes, barred, weights, units, gap, spelling.encoding)
    say(*reading)
    fitted = analysis.calibrate(plan, counts, holdout=holdout, seed=drawing.seed, **options, **asdict(spelling))
    say(*fitted.reading)
    forecast = analysis.flows(fitted.twin, **asdict(drawing))
    advice = analysis.counters(fitted.twin, count=count, draws=drawing.draws, seed=drawing.seed)
    picture = report.map_picture(forecast)
    notes = [*reading, *fitted.reading]
    page = report.fit_page(fitted, forecast, picture, advice, notes, drawing.confidence)
    tables = {"fit.csv": fitted.fit, "counters.csv": fitted.counters, "next_counters.csv": advice}
    tables["adjusted_trips.csv"] = fitted.trips
    folder.write({"twin.json": to_json(fitted.twin), **tables, **_files(forecast, picture, page)})
    show_table(fitted.fit)
    if len(advice):
        show_table(advice, "Where to count next")
    say(report.fit_verdict(fitted), report.trips_verdict(fitted), report.forecast_verdict(forecast, drawing.confidence))
    say(f"The twin is {folder.path / 'twin.json'}. Open {folder.path / 'report.html'}")


def flows(
    twin: Twin,
    tolls: Annotated[Path | None, typer.Argument(help="A table of link (or from and to) and toll.")] = None,
    *,
    drawing: Drawing,
    spelling: Spelling,
    output: Output,
) -> None:
    """Forecast traffic at new tolls, with intervals and a map."""
    from revpref import analysis

    folder = _forecast_folder(output, f"{tolls.stem if tolls else 'untolled'}-flows", tolls)
    model, reading = _twin(twin)
    forecast = analysis.flows(model, tolls or 0.0, **asdict(drawing), **asdict(spelling))
    notes = [reading, forecast.note]
    _report("What would the traffic be at these tolls?", forecast, notes, drawing.confidence, folder)


def tolls(
    twin: Twin,
    high: Annotated[str, typer.Option(help="The highest toll: a number, or one per --only with commas between.")],
    drawing: Drawing,
    output: Output,
    low: Annotated[str, typer.Option(help="The lowest toll.")] = "0",
    only: Annotated[
        list[str] | None,
        typer.Option(
            help="A link to toll, as 'a->b'; or several with commas between, which share one. Repeat for more."
        ),
    ] = None,
) -> None:
    """Find the tolls that minimise total travel time, or maximise welfare, if the data can show a gain."""
    from revpref import analysis

    folder = _forecast_folder(output, "best-tolls")
    model, reading = _twin(twin)
    limits: dict[str, Any] = {"low": numbers_in("--low", low), "high": numbers_in("--high", high)}
    groups = [names_in(group) or [] for group in only] if only else None
    forecast = analysis.tolls(model, **limits, only=groups, **asdict(drawing))
    aim = "raise welfare most" if model.elasticity else "save the most travel time"
    _report(f"Which tolls would {aim}?", forecast, [reading], drawing.confidence, folder, forecast.note)


def _forecast_folder(output: Output, usual: str, source: Path | None = None) -> Any:
    if ((out := output.out or Path("results") / usual) / "twin.json").exists():
        raise InputError(f"{out} holds a twin, whose report would be lost. Choose another --out.")
    return output.folder(usual, _FORECAST_FILES, source)


def _twin(path: Path) -> tuple[Any, str]:
    from revpref.traffic.forecasts import routing_twin

    twin = routing_twin(path := path / "twin.json" if path.is_dir() else path)
    return twin, f"Read {path}: a twin of {twin.domain.dimension:,} links."


def _elasticity(text: str | None) -> float | str | None:
    if text is None or text.strip().lower() == "learn":
        return text and "learn"
    try:
        return float(text)
    except ValueError:
        raise InputError(f'--elasticity is "{text}". Give a number such as -0.3, or learn.') from None


def _files(forecast: Any, picture: bytes, page: str) -> dict[str, Any]:
    from revpref.traffic.report import totals_table

    at_home = forecast.trips if forecast.links["toll"].any() else None
    files = zip(_FORECAST_FILES, [forecast.links, totals_table(forecast), picture, page, at_home])
    return {name: content for name, content in files if content is not None}


def _report(question: str, forecast: Any, reading: list[str], confidence: float, folder: Any, doubt: str = "") -> None:
    from revpref.traffic import report

    reading = [line for line in reading if line]
    picture, verdict = report.map_picture(forecast), report.forecast_verdict(forecast, confidence)
    page = report.forecast_page(question, forecast, picture, reading, f"{doubt} {verdict}".strip())
    folder.write(_files(forecast, picture, page))
    links = forecast.links.sort_values(["toll", "change", "flow"], key=abs, ascending=False, kind="stable")
    title = "The highest tolls and largest changes" if links["toll"].any() else "The busiest links"
    say(*reading, (links.head(_SHOWN_LINKS), title))
    if forecast.trips is not None and links["toll"].any():
        show_table(report.by_origin(forecast.trips).head(_SHOWN_LINKS), "Who stays home, by origin")
    say(verdict)
    say(f"Every link is in {folder.path / 'flows.csv'}. Open {folder.path / 'report.html'}")
