"""The report of ``revpref learn`` on consumers: the tables and figures that a paper starts with."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from revpref.answers.forecasts import effects, elasticities
from revpref.answers.groups import joined_notes
from revpref.answers.learning import Lesson, Report
from revpref.consumers.agent import Consumer
from revpref.consumers.garp import budget_shares, spent
from revpref.consumers.parameters import NAMES, elasticities_at, parameter_intervals
from revpref.consumers.twin import UtilityTwin
from revpref.core.agents.base import Agent, model_of
from revpref.pages.drawing import COLOURS, house_style, log_axis, panels, png
from revpref.pages.page import Section, page
from revpref.storage.folders import Content
from revpref.support.arrays import Array
from revpref.tables.sales import Sales

_MODELS = (
    "Each model learned from a consumer's first rounds, and predicted the last from their prices and budgets. utility "
    "is the smooth twin, afriat follows every choice, and mean_share ignores prices. The saved twins were then learned "
    "from all rounds."
)
_PEERS = {"utility": "the usual learner", "afriat": "Afriat's utility", "mean_share": "the mean share"}
_PARAMETERS = (
    "substitution is the elasticity of substitution: near 0, goods are bought in fixed proportions, and above 1 "
    "spending moves to what is cheap. Where goods are payoffs in states of the world, its inverse is risk_aversion, "
    "and disappointment_aversion is the extra weight on the worse states. subsistence_share is what the needs that "
    "come first cost, as a share of a typical budget; it is 0 where the data show no income effects. A parameter "
    "that does not describe a twin is left empty."
)
_ELASTICITIES = (
    "At the median prices and budget. own_price holds the budget fixed, and compensated holds utility fixed."
)
_ENGEL = (
    "A line is a good's budget share at the median prices and usual covariates: rising for a luxury, and falling for a "
    "necessity. Dots are the mean shares seen at each tenth of the budgets, at whatever prices those had."
)
_QUANTILES = {"p10": 0.1, "p25": 0.25, "median": 0.5, "p75": 0.75, "p90": 0.9}
_MOST_PANELS, _MOST_CURVES, _DOTS = 12, 50, 10


def summary_of(figures: pd.DataFrame) -> pd.DataFrame:
    """Return each column's mean, standard deviation and quantiles, over the subjects that have it."""
    figures = figures.astype(float).dropna(axis="columns", how="all")
    columns = {"subjects": figures.count(), "mean": figures.mean(), "sd": figures.std()}
    return pd.DataFrame(columns | {name: figures.quantile(share) for name, share in _QUANTILES.items()}).reset_index(
        names="figure"
    )


def budget_report(lesson: Lesson, sales: Sales, model: str) -> Report:
    errors, twins, by = lesson.errors, lesson.twins, sales.source.by
    figures = pd.DataFrame([twin.diagnostics for twin in twins.values()])
    parameters = figures.join(pd.DataFrame([_intervals(twin, lesson.confidence) for twin in twins.values()]))
    responses = pd.concat([_responses(twin) for twin in twins.values()], keys=list(twins), names=["group"])
    summary = summary_of(figures.join(_by_good(responses, list(twins))))
    if by:
        parameters.insert(0, by, list(twins), allow_duplicates=True)
    means = errors.groupby("model", sort=False)["error"].mean()
    peers = [f"{means[peer]:.3f} for {name}" for peer, name in _PEERS.items() if peer != model and peer in means]
    verdict = (
        f"On the held-out rounds, the twin misses a good's budget share by {means[model]:.3f} on average, "
        f"against {' and '.join(peers)}."
    )
    if "problem" in errors:
        verdict += f" {errors['problem'].count()} left out; see the problem column."
    files: dict[str, Content] = {"parameters.csv": parameters, "summary.csv": summary}
    picture, engel = _picture(means, figures), _engel_picture(twins)
    meanings = _PARAMETERS if "substitution" in figures else ""
    first, *others = twins.values()
    if others or not isinstance(first, Consumer):  # A population has no utility of its own to question.
        files["elasticities.csv"] = responses.reset_index(level="group").rename(columns={"group": by or "group"})
        tables = [Section(heading="Over the subjects", text=f"{meanings} {_ELASTICITIES}", table=summary)]
        said: list[Any] = [(summary, "Over the subjects")]
    else:
        tables, said, files["elasticities.csv"] = _of_one(first, responses, lesson.confidence)
    cautions = joined_notes({name: twin.cautions for name, twin in twins.items()})
    sections = [
        *([Section(heading="Before you rely on this", items=cautions)] if cautions else []),
        *tables,
        Section(heading="Engel curves", text=_ENGEL, picture=engel),
        Section(heading="Predicting the last rounds", text=_MODELS, picture=picture),
        Section(heading="Preferences", text=meanings, table=parameters),
        Section(heading="Errors", table=errors),
        Section(heading="How the data were read", items=sales.reading),
    ]
    text = page(f"How well can the choices in {lesson.source} be predicted?", verdict, sections)
    held_out = f"Held out: the last {lesson.share:.0%} of each consumer's rounds."
    files |= {"holdout.png": picture, "engel.png": engel, "report.html": text}
    return Report(files, [*sales.reading, held_out, *said, verdict])


def _of_one(twin: Agent, responses: pd.DataFrame, confidence: float) -> tuple[list[Section], list[Any], pd.DataFrame]:
    """Return a lone twin's sections, its tables for the terminal, and all its elasticities with their intervals."""
    every = elasticities(twin, confidence=confidence).filter(regex="^(?!lasting)")
    brief = responses.reset_index(drop=True)
    sections = [
        Section(heading="Elasticities", text=_ELASTICITIES, table=brief),
        Section(heading=f"All elasticities, with {confidence:.0%} intervals", table=every),
    ]
    said: list[Any] = [(brief, "Elasticities")]
    if isinstance(twin, UtilityTwin) and len(table := effects(twin, confidence=confidence)):
        table, heading = (
            table.dropna(axis="columns", how="all"),
            f"Effects and parameters, with {confidence:.0%} intervals",
        )
        sections.append(Section(heading=heading, text="An effect is a rise in the quantity, as a share.", table=table))
        said.append((table, heading))
    return sections, said, every


def _intervals(twin: Agent, confidence: float) -> dict[str, float]:
    if not isinstance(twin, UtilityTwin):
        return {}
    known = parameter_intervals(twin, confidence)
    sides = {"lower": 1, "upper": 2}
    return {
        f"{name}_{side}": known[name][k] if name in known else np.nan for name in NAMES for side, k in sides.items()
    }


def _usual(twin: Any) -> tuple[Array, Array]:
    """Return the median prices that a twin saw, and all its budgets."""
    return np.median(twin.observations.prices, axis=0), spent(twin.observations)


def _responses(twin: Agent) -> pd.DataFrame:
    model, (prices, budgets) = model_of(twin), _usual(twin)
    ordinary, compensated = elasticities_at(model.spend, prices, budget := float(np.median(budgets)))
    shares = prices * model.spend(prices[None], np.array([budget]))[0] / budget
    columns = {"budget": ordinary[:, -1], "own_price": ordinary.diagonal(), "compensated": compensated.diagonal()}
    return pd.DataFrame({"good": model.goods, "share": shares} | columns)


def _by_good(responses: pd.DataFrame, groups: list[str]) -> pd.DataFrame:
    table = responses.droplevel(1).pivot(columns="good", values=["own_price", "budget"]).loc[groups]
    return table.set_axis([f"{name} elasticity of {good}" for name, good in table.columns], axis=1).reset_index(
        drop=True
    )


def _engel_picture(twins: Mapping[str, Any]) -> bytes:
    """Draw some twins' curves, and the mean shares that were seen, for the goods with the largest shares."""
    goods = model_of(next(iter(twins.values()))).goods
    alike = [twin for twin in twins.values() if model_of(twin).goods == goods]
    budgets = np.concatenate([spent(twin.observations) for twin in alike])
    shares = np.vstack([budget_shares(twin.observations) for twin in alike])
    shown = np.sort(np.argsort(-shares.mean(axis=0))[:_MOST_PANELS])
    tenths = [rows for rows in np.array_split(np.argsort(budgets), _DOTS) if len(rows)]
    with house_style():
        figure, grid = panels(-(-len(shown) // 4), min(len(shown), 4), (2.9, 2.4))
        for twin in alike[:: -(-len(alike) // _MOST_CURVES)]:
            prices, own = _usual(twin)
            low, high = np.quantile(own, [0.01, 0.99])
            levels = np.geomspace(*((low, high) if high > 1.01 * low else (low / 1.25, high * 1.25)), 30)
            curves = prices * model_of(twin).spend(np.tile(prices, (len(levels), 1)), levels) / levels[:, None]
            for axes, good in zip(grid.flat, shown):
                axes.plot(levels, curves[:, good], color=COLOURS[0], alpha=1 if len(alike) == 1 else 0.3)
        for axes, good in zip(grid.flat, shown):
            dots = np.transpose([(np.median(budgets[rows]), shares[rows, good].mean()) for rows in tenths])
            axes.scatter(*dots, s=14, color=COLOURS[1], zorder=3)
            axes.set(title=goods[good], xlabel="budget", ylabel="budget share", ylim=(0, 1.1 * axes.get_ylim()[1]))
        for axes in grid.flat[len(shown) :]:
            axes.remove()
        return png(figure)


def _picture(means: pd.Series, figures: pd.DataFrame) -> bytes:
    """Draw each model's error, the twin's first, and the elasticities of substitution if several twins have one."""
    known = figures["substitution"].dropna() if "substitution" in figures else pd.Series()
    with house_style():
        figure, (row,) = panels(1, 2 if len(known) > 1 else 1, (5, 3.4))
        colours = [COLOURS[0], *["#BBBBBB"] * (len(means) - 1)]
        row[0].bar_label(row[0].bar(means.index, means, color=colours), fmt="%.3f")
        row[0].set(title="Holdout error", ylabel="mean absolute error of budget shares")
        for spread in row[1:]:
            spread.hist(known.clip(0.01, 100), np.geomspace(0.0099, 101, 33), color=COLOURS[0])
            spread.yaxis.get_major_locator().set_params(integer=True)
            spread.set(
                title="Elasticity of substitution", xlabel="from 0.01 or less to 100 or more", ylabel="consumers"
            )
            log_axis(spread, "x")
        return png(figure)
