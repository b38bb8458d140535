"""The report of ``revpref learn`` on choices of one option a round."""

import warnings

import numpy as np
import pandas as pd

from revpref.answers.forecasts import effects, elasticities
from revpref.answers.groups import CAUTION, ByGroup, joined_notes
from revpref.answers.learning import Learning, Lesson, Report
from revpref.core.observations import on_sale
from revpref.menus.outlook import CAVEAT
from revpref.menus.twin import LogitTwin
from revpref.pages.drawing import COLOURS, MOST_GOODS, house_style, panels, png, short_names
from revpref.pages.page import Section, page
from revpref.storage.codecs import to_json
from revpref.storage.folders import Content
from revpref.support.errors import RevprefWarning

_MODELS = (
    "Each model learned from the first choices and gave chances for the last. The error is the log loss: the mean of "
    "minus the log of the pick's chance, so lower is better. shares knows only how often each option was picked before"
    "{}. The saved twins were then learned from all choices."
)
_PLAIN = ", and plain is one logit for everyone"
_PEERS = {"plain": "one logit for everyone", "shares": "the past shares"}
_COEFFICIENTS = "Each is the utility of one unit, on a scale at which the noise in a choice is a standard Gumbel."
_SPREAD = " The estimate is the mean over people, and spread is the standard deviation between them."
_WORTH = (
    "The willingness to pay for one step of each covariate, with its {:.0%} interval. It is negative for what people "
    "would pay to avoid, such as a minute of travel."
)
_ELASTICITIES = "The percentage change in a good's chance for a rise of 1% in its price, at the median prices."
_BINS = 10


def picks_report(learning: Learning, lesson: Lesson) -> Report:
    errors, logits = _mean_errors(lesson.errors), {n: t for n, t in lesson.twins.items() if isinstance(t, LogitTwin)}
    verdict, picture = _verdict(errors, learning.model), _holdout_picture(lesson, errors, learning.model)
    notes = {name: [CAUTION + caution for caution in twin.cautions] for name, twin in lesson.twins.items()}
    files: dict[str, Content] = {"holdout.png": picture}
    said: list[str | pd.DataFrame | tuple[pd.DataFrame, str]] = [*learning.sales.reading, errors]
    sections = [Section(heading="Before you rely on this", items=[*joined_notes(notes), CAVEAT])]
    if logits:
        each = ByGroup({name: twin.coefficients.reset_index() for name, twin in logits.items()}, learning.groups.by)
        files["coefficients.csv"] = each.stacked()
        first = next(iter(logits.values()))
        if first.population is not None:
            files["population.json"] = to_json(first.population, group={"name": "population"})
        if first.population is not None or len(logits) == 1:
            sections += (about := _about(first.population or first, lesson.confidence))
            said += [(section.table, section.heading) for section in about if section.table is not None]
    models = _MODELS.format(_PLAIN if "plain" in errors["model"].array else "")
    sections.append(Section(heading="Held-out choices", text=models, picture=picture, table=errors))
    sections.append(Section(heading="How the data were read", items=learning.sales.reading))
    files["report.html"] = page(f"How well can the choices in {lesson.source} be predicted?", verdict, sections)
    said += [CAVEAT, verdict]
    if "population.json" in files:
        said.append("population.json is the twin of the whole market. Ask that one about prices and taxes.")
    return Report(files, said)


def _mean_errors(errors: pd.DataFrame) -> pd.DataFrame:
    """Every choice counts alike, so a person with more of them counts for more."""
    sums = errors[["error", "hit_rate"]].mul(errors["choices"], axis=0).groupby(errors["model"], sort=False).sum()
    choices = errors.groupby("model", sort=False)["choices"].sum().astype(int)
    return sums.div(choices, axis=0).assign(choices=choices).reset_index()


def _verdict(errors: pd.DataFrame, model: str) -> str:
    rows = errors.set_index("model")
    others = " and ".join(f"{rows['error'][peer]:.3f} for {_PEERS[peer]}" for peer in rows.index if peer != model)
    return (
        f"On {rows['choices'][model]:,} held-out choices, the {model} twin has a log loss of "
        f"{rows['error'][model]:.3f}, against {others}. Its likeliest option was the pick "
        f"{rows['hit_rate'][model]:.0%} of the time."
    )


def _about(twin: LogitTwin, confidence: float) -> list[Section]:
    """Describe one twin that stands for all the data."""
    with warnings.catch_warnings(action="ignore", category=RevprefWarning):  # Learning gave the cautions.
        worths, matrix = effects(twin, confidence=confidence), elasticities(twin, confidence=confidence)
    text = _COEFFICIENTS + (_SPREAD if twin.estimate.about == "population" else "")
    sections = [Section(heading="Coefficients", text=text, table=twin.coefficients.reset_index())]
    if len(worths):
        columns = ["in_money", "in_money_lower", "in_money_upper"]
        alike = worths.groupby("effect")["in_money"].transform(_are_alike)
        table = worths.assign(good=worths["good"].mask(alike, "any")).drop_duplicates(["effect", "good"])
        text = " ".join([_WORTH.format(confidence), *(note for note in worths.attrs["notes"] if _compares(note))])
        sections.append(Section(heading="Willingness to pay", text=text, table=table[["effect", "good", *columns]]))
    own = matrix.loc[matrix["good"] == matrix["price_of"], ["good", "elasticity", "lower", "upper"]]
    return [*sections, Section(heading="Own-price elasticities", text=_ELASTICITIES, table=own.head(MOST_GOODS))]


def _are_alike(figures: pd.Series) -> bool:
    return np.allclose(figures, figures.iloc[0], atol=0, equal_nan=True)


def _compares(note: str) -> bool:
    return "are compared with" in note or note.startswith("A trait's")


def _holdout_picture(lesson: Lesson, errors: pd.DataFrame, model: str) -> bytes:
    tests = lesson.tests.values()
    picked = np.concatenate([test.seen.choices[on_sale(test.seen)] for test in tests])
    chances = np.concatenate([test.predictions[model][on_sale(test.seen)] for test in tests])
    bins = np.minimum((chances * _BINS).astype(int), _BINS - 1)
    means = pd.DataFrame({"chance": chances, "picked": picked}).groupby(bins).mean()
    reach = 2 * np.sqrt(means["chance"] * (1 - means["chance"]) / np.bincount(bins)[means.index])
    with house_style():
        figure, ((points, bars),) = panels(1, 2, (5, 3.2))
        points.plot([0, 1], [0, 1], color="#999999", linewidth=1)
        points.errorbar(means["chance"], means["picked"], reach, fmt="o", markersize=4, color=COLOURS[0])
        points.set(title="Held-out chances, with two standard errors", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        points.set(xlabel="the twin's chance", ylabel="share that was picked")
        errors = errors.sort_values("error")
        colours = np.where(errors["model"] == model, COLOURS[0], "#BBBBBB")
        bars.bar_label(bars.bar(short_names(errors["model"]), errors["error"], color=colours), fmt="%.3f")
        bars.set(title="Holdout error", ylabel="log loss")
        bars.margins(y=0.1)
        return png(figure)
