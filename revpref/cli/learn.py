"""The command that learns demand from a table of sales."""

from pathlib import Path
from typing import Annotated

import typer

from revpref.cli import market
from revpref.cli.consumers import learn_from_budgets
from revpref.cli.forecasts import Confidence, names_in
from revpref.cli.terminal import FAILED, Overwrite, complain, show_table
from revpref.storage.folders import refuse_overwrite, writing
from revpref.support.errors import InputError
from revpref.support.files import replacing, write_text


def learn(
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
    covariates: Annotated[
        list[str] | None, typer.Option(help="Columns that also moved demand, with commas between: deal,holiday.")
    ] = None,
    costs: Annotated[str | None, typer.Option(help="The column of unit costs, which price will then use.")] = None,
    pool: Annotated[bool, typer.Option("--pool", help="Let the groups share slopes, with their own levels.")] = False,
    trend: Annotated[bool, typer.Option("--trend", help="Let sales grow or shrink at a steady rate.")] = False,
    season: Annotated[float | None, typer.Option(help="The rounds in one seasonal cycle: 52 for weeks.")] = None,
    last_prices: Annotated[bool, typer.Option("--last-prices", help="Let the last round's prices matter.")] = False,
    half_life: Annotated[
        float,
        typer.Option(help="If tastes drift, a round's weight halves over this share of the rounds; inf for never."),
    ] = 0.3,
    mean: Annotated[bool, typer.Option("--mean", help="Forecast mean sales, not those of a typical round.")] = False,
    holdout: Annotated[
        float, typer.Option("--holdout", "--share", help="The share of rounds, at the end, to score on.")
    ] = 0.2,
    origins: Annotated[int, typer.Option(min=1, help="Learn anew this many times within the held-out rounds.")] = 1,
    per_good: Annotated[bool, typer.Option("--per-good", help="Give holdout.csv rows for each good.")] = False,
    confidence: Confidence = 0.9,
    kind: Annotated[str | None, typer.Option(help="'consumer' if spending is a budget, or 'buyer'.")] = None,
    out: market.Out = None,
    overwrite: Overwrite = False,
) -> None:
    """Learn a rational demand system, score it on the last rounds, and save it."""
    from revpref.analysis import elasticities
    from revpref.answers.groups import sales_of
    from revpref.answers.holdouts import hold_out
    from revpref.answers.outlook import CAVEAT
    from revpref.answers.twins import learn_groups
    from revpref.consumers.bounds import warn_of_budgets
    from revpref.consumers.learning import refuse_buyers_options
    from revpref.learners import Demand
    from revpref.retail.report import LearnReport
    from revpref.storage.folders import write_twins
    from revpref.tables.cells import frame_text

    for flag, share in (("--holdout", holdout), ("--confidence", confidence)):
        if not 0 < share < 1:
            raise InputError(f"{flag} is a share, between 0 and 1, not {share:g}.")
    out = out or Path("results") / f"{data.stem}-learn"
    if kind not in (None, "buyer", "consumer"):
        raise InputError(f'--kind is "buyer" or "consumer", not "{kind}".')
    if kind == "consumer":
        refuse_buyers_options(locals())
        return learn_from_budgets(data, market.layout_of(locals()), pool, holdout, out, overwrite)
    names = ["holdout.csv", "holdout.png", "elasticities.csv", "report.html", "twin.json", "twins"]
    refuse_overwrite(out, names, overwrite, data)
    fading = None if half_life == float("inf") else half_life
    learner = Demand(trend=trend, season=season, last_prices=last_prices, half_life=fading, mean=mean)
    columns = names_in(",".join(covariates or ()))
    sales = sales_of(data, market.layout_of(locals()), in_time=True, covariates=columns, costs=costs)
    if kind is None:
        warn_of_budgets(sales.groups)
    twins = learn_groups(sales, learner, pool)[0]  # First, so that too large a table is refused at once.
    tested = hold_out(sales, learner, pool, holdout, origins, confidence)
    report = LearnReport(
        tested, tested.table(), twins, elasticities(twins, confidence=confidence), pool, origins, confidence
    )
    picture = report.holdout_picture()
    page = report.page(data.name, picture)
    with writing(out, names, overwrite):
        write_twins(out, twins, replacing=(out / "holdout.csv").exists())
        write_text(out / "holdout.csv", frame_text(tested.table(per_good=True) if per_good else report.errors))
        write_text(out / "elasticities.csv", frame_text(report.elasticities))
        with replacing(out / "holdout.png") as stream:
            stream.write(picture)
        write_text(out / "report.html", page)
    print(*report.reading(), sep="\n")
    show_table(report.mean_errors())
    show_table(report.own_elasticities(), "Own-price elasticities" + ", mean of groups" * (len(twins) > 1))
    for doubt in report.doubts():
        complain(f"Warning: {doubt}")
    if deflator:
        print("Give new prices and costs in the money of the last round.")
    saved = f"The twins are in {out / 'twins'}" if by else f"The twin is {out / 'twin.json'}"
    print(CAVEAT, report.verdict(), f"{saved}. Open {out / 'report.html'}", sep="\n")
    if "problem" in report.errors:
        raise typer.Exit(FAILED)
