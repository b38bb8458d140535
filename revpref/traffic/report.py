"""The pages and sentences of the traffic commands."""

from typing import Any

import pandas as pd

from revpref.pages.drawing import COLOURS, house_style, panels, png
from revpref.pages.page import Section, page
from revpref.traffic.calibration import Calibration
from revpref.traffic.forecasts import Forecast

_SLIGHT_LOSS = 0.02
_MAP = "Each link is drawn to the right of its direction of travel. Its width and its colour both show the value."


def fit_verdict(calibration: Calibration) -> str:
    plan, twin = (calibration.fit.iloc[row] for row in (0, 1))
    where = f"On {twin['links']:,} held-out" if twin["counters"] == "held out" else "With none held out, on the fitted"
    verdict = (
        f"{where} {'counter' if twin['links'] == 1 else 'counters'} the twin is off by {twin['relative_error']:.1%}, "
        f"and the plan by {plan['relative_error']:.1%}. GEH is below 5 for {twin['geh_below_5']:.0%} of the counts, "
        f"and by the plan for {plan['geh_below_5']:.0%}; that test is for hourly flows only."
    )
    if twin["relative_error"] > plan["relative_error"] + _SLIGHT_LOSS:
        verdict += " Calibration did not help there: check the counts and the trips."
    return verdict


def trips_verdict(calibration: Calibration) -> str:
    twin, trips = calibration.twin, calibration.trips
    verdict = "The twin has the plan's trips."
    if not trips["trips"].equals(trips["plan"]):
        verdict = f"The twin has {trips['trips'].sum() / trips['plan'].sum():.1%} of the plan's trips."
    if spread := twin.diagnostics.get("trips_spread"):
        verdict += f" Beside that, a pair's trips may be off by about {spread:.0%}."
    if error := twin.diagnostics.get("elasticity_error"):
        return f"{verdict} The counts give them an elasticity of {twin.elasticity:.2f} (standard error {error:.2g})."
    return f"{verdict} Their elasticity is {twin.elasticity:g}, as stated." if twin.elasticity else verdict


def forecast_verdict(forecast: Forecast, confidence: float) -> str:
    def figure(name: str, form: str) -> str:
        estimate, lower, upper = forecast.totals.loc[name]
        bounds = f" ({confidence:.0%} interval: {lower:{form}} to {upper:{form}})" if lower == lower else ""
        return f"{estimate:{form}}{bounds}"

    form = ",.0f" if forecast.totals.loc["travel_time", "estimate"] >= 1000 else ".4g"
    saving = f" The saving over no tolls is {figure('saving', '.2%')}." if forecast.links["toll"].any() else ""
    if forecast.trips is not None and saving:
        saving += (
            f" The trips not made are {figure('stay_home', form)}. Travellers' surplus changes by "
            f"{figure('surplus', form)}, and with the revenue, welfare changes by {figure('welfare', form)}."
        )
    failed = " The twin failed a check, so read its cautions before you rely on this." if forecast.cautions else ""
    left = int(((forecast.links["flow"] > 0) & ~forecast.links["identified"]).sum())
    unknown = f" The data leave the times of {left:,} of the {len(forecast.links):,} links open." if left else ""
    return f"Total travel time is {figure('travel_time', form)}.{saving}{unknown}{failed}"


def totals_table(forecast: Forecast) -> pd.DataFrame:
    table = forecast.totals.reset_index(names="total")
    return table.assign(unit=table["total"].map(forecast.totals.attrs["units"]))


def by_origin(trips: pd.DataFrame) -> pd.DataFrame:
    """Return who stays home, the origins that lose the largest share first."""
    sums = trips.groupby("origin", sort=False)[["trips", "stay_home", "surplus"]].sum().reset_index()
    sums.insert(3, "share_at_home", sums["stay_home"] / (sums["trips"] + sums["stay_home"]))
    return sums.sort_values("share_at_home", ascending=False, kind="stable")


def _cautions(forecast: Forecast) -> list[Section]:
    return [Section(heading="Cautions", items=list(forecast.cautions))] if forecast.cautions else []


def _most_adjusted(trips: pd.DataFrame) -> pd.DataFrame:
    return trips.loc[(trips["trips"] - trips["plan"]).abs().sort_values(ascending=False, kind="stable").index]


def least_certain(forecast: Forecast) -> pd.DataFrame:
    links = forecast.links
    return links.loc[(links["upper"] - links["lower"]).sort_values(ascending=False, kind="stable").index]


def fit_page(
    calibration: Calibration,
    forecast: Forecast,
    picture: bytes,
    advice: pd.DataFrame,
    reading: list[str],
    confidence: float,
) -> str:
    geh = "GEH is sqrt(2 (flow - count)^2 / (flow + count)). For hourly counts, the usual aim is 85% of them below 5."
    removed = "Each helps most given those before it. Removed is the share of the variance of all flows."
    sections = [
        *_cautions(forecast),
        Section(heading="The fit", text=geh, picture=_counts_picture(calibration.counters), table=calibration.fit),
        Section(
            heading="Trips, the largest change first",
            text=f"{trips_verdict(calibration)} Counts fix sums over many pairs, so one pair's figure is rough.",
            table=_most_adjusted(calibration.trips),
        ),
        Section(
            heading="Traffic without tolls", text=f"{forecast_verdict(forecast, confidence)} {_MAP}", picture=picture
        ),
        *([Section(heading="Where to count next", text=removed, table=advice)] if len(advice) else []),
        Section(
            heading="Counters, the worst fit first", table=calibration.counters.sort_values("geh", ascending=False)
        ),
        Section(heading="Links, the least certain first", table=least_certain(forecast)),
        Section(heading="How the files were read", items=reading),
    ]
    return page("How well does the calibrated model fit the counts?", fit_verdict(calibration), sections)


def forecast_page(question: str, forecast: Forecast, picture: bytes, reading: list[str], verdict: str) -> str:
    links = forecast.links.sort_values("change", key=abs, ascending=False, kind="stable")
    sections = [
        *_cautions(forecast),
        Section(heading="Map", text=_MAP, picture=picture),
        Section(heading="Totals", table=totals_table(forecast)),
        *([] if forecast.trips is None else [Section(heading="Who stays home", table=by_origin(forecast.trips))]),
        Section(heading="Links, the largest change first", table=links),
        Section(heading="How the files were read", items=reading),
    ]
    return page(question, verdict, sections)


def map_picture(forecast: Forecast) -> bytes:
    with house_style():
        return png(forecast.plot())


def _counts_picture(counters: pd.DataFrame) -> bytes:
    with house_style():
        figure, grid = panels(1, 2, (3.8, 3.6))
        top: Any = 1.05 * counters[["count", "plan", "twin"]].to_numpy().max() or 1
        for model, axes in zip(("plan", "twin"), grid[0]):
            axes.plot([0, top], [0, top], color=COLOURS[6], linewidth=0.8)
            for held_out, part in counters.groupby("held_out"):
                name, colour = ("held out", COLOURS[1]) if held_out else ("fitted", COLOURS[0])
                axes.scatter(part["count"], part[model], s=14, color=colour, label=name)
            axes.set(title=model, xlabel="mean count", ylabel="mean modelled flow", aspect="equal")
        grid[0, 0].legend()
        return png(figure)
