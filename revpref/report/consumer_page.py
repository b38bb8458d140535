"""The report of ``revpref learn --kind consumer``."""

import numpy as np
import pandas as pd

from revpref.report.drawing import COLOURS, house_style, log_axis, panels, png
from revpref.report.page import Section, page

_MODELS = (
    "Each model learned from a consumer's first rounds, and predicted the last from their prices and budgets. utility "
    "is the smooth twin, afriat follows every choice, and mean_share ignores prices. The saved twins were then learned "
    "from all rounds."
)
_PARAMETERS = (
    "substitution is the elasticity of substitution: near 0, goods are bought in fixed proportions, and above 1 "
    "spending moves to what is cheap. Where goods are payoffs in states of the world, its inverse is risk_aversion, "
    "and disappointment_aversion is the extra weight on the worse states. subsistence_share is what the needs that "
    "come first cost, as a share of a typical budget; it is 0 where the data show no income effects."
)


def mean_errors(errors: pd.DataFrame) -> pd.DataFrame:
    return errors.groupby("model", sort=False)["error"].mean().reset_index()


def consumer_verdict(errors: pd.DataFrame) -> str:
    means = mean_errors(errors).set_index("model")["error"]
    left_out = f" {errors['problem'].count()} left out; see the problem column." if "problem" in errors else ""
    return (
        f"On the held-out rounds, the twin misses a good's budget share by {means['utility']:.3f} on average, against "
        f"{means['afriat']:.3f} for Afriat's utility and {means['mean_share']:.3f} for the mean share.{left_out}"
    )


def consumer_picture(errors: pd.DataFrame, parameters: pd.DataFrame) -> bytes:
    means, elasticities = mean_errors(errors), np.clip(parameters["substitution"].to_numpy(float), 0.01, 100)
    with house_style():
        figure, ((bars, spread),) = panels(1, 2, (5, 3.4))
        bars.bar_label(bars.bar(means["model"], means["error"], color=[COLOURS[0], "#BBBBBB", "#BBBBBB"]), fmt="%.3f")
        bars.set(title="Holdout error", ylabel="mean absolute error of budget shares")
        spread.hist(elasticities, np.geomspace(0.0099, 101, 33), color=COLOURS[0])
        spread.yaxis.get_major_locator().set_params(integer=True)
        spread.set(title="Elasticity of substitution", xlabel="from 0.01 or less to 100 or more", ylabel="consumers")
        log_axis(spread, "x")
        return png(figure)


def consumer_page(source: str, errors: pd.DataFrame, parameters: pd.DataFrame, picture: bytes) -> str:
    sections = [
        Section(heading="How the data were read", items=errors.attrs["reading"]),
        Section(heading="Predicting the last rounds", text=_MODELS, picture=picture),
        Section(heading="Preferences", text=_PARAMETERS, table=parameters),
        Section(heading="Errors", table=errors),
    ]
    return page(f"How well can the choices in {source} be predicted?", consumer_verdict(errors), sections)
