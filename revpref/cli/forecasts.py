"""The commands that question learned twins: predict, elasticities, price and tax."""

from pathlib import Path
from typing import Annotated

import typer

from revpref.cli.consumers import show_consumer_forecast
from revpref.cli.market import Decimal, Encoding
from revpref.cli.studies import numbers_in
from revpref.cli.terminal import Overwrite, show_table

Model = Annotated[Path, typer.Argument(help="A twin's JSON file, or a folder of twins, from revpref learn.")]
Out = Annotated[Path | None, typer.Option(help="A folder to write the table to.")]
Seen = Annotated[
    Path | None, typer.Option(help="Rounds to use in place of the twin's own: saved observations, or a wide table.")
]
Available = Annotated[str | None, typer.Option(help="The goods on sale, with commas between; by default all.")]
Covariates = Annotated[
    str | None, typer.Option(help="Their values to come: pairs such as holiday=1,deal_tea=1, or a file.")
]
Confidence = Annotated[float, typer.Option(help="How often an interval should hold the truth.")]
PER_GOOD = "a number, good=number pairs with commas between, or a file"
Current = Annotated[str | None, typer.Option(help=f"The current prices: {PER_GOOD}. By default the last seen.")]


def names_in(text: str | None) -> list[str] | None:
    return [name.strip() for name in text.split(",")] if text else None


def predict(
    model: Model,
    prices: Annotated[
        Path,
        typer.Argument(help="A file with a p_<good> column per good and a row per case, or laid out as the sales."),
    ],
    baseline: Annotated[
        str | None, typer.Option(help=f"Prices to measure surplus from: {PER_GOOD}. By default the last seen.")
    ] = None,
    slack: Annotated[
        float | None, typer.Option(help="Money per round to forgive; by default the least needed.")
    ] = None,
    available: Available = None,
    covariates: Covariates = None,
    confidence: Confidence = 0.9,
    budget: Annotated[
        float | None, typer.Option(help="For a consumer: what it spends; by default as last seen.")
    ] = None,
    observations: Seen = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    out: Out = None,
    overwrite: Overwrite = False,
) -> None:
    """Predict demand and the change in consumer surplus, with intervals and model-free bounds."""
    from revpref import analysis
    from revpref.cli.twin_inputs import TwinInputs

    inputs = TwinInputs(model, observations, decimal, encoding, consumers=True)
    table = analysis.predict(
        inputs.twins,
        inputs.sheet(prices),
        baseline=inputs.per_good("--baseline", baseline),
        slack=slack,
        observations=inputs.seen,
        available=names_in(available),
        covariates=inputs.covariates(covariates),
        confidence=confidence,
        budget=budget,
    )
    inputs.show_reading()
    if "compensating" in table:
        show_consumer_forecast(table)
        return inputs.deliver(table, out, "predictions", overwrite)
    shown = (
        "group case round good price quantity forecast_lower forecast_upper quantity_lower quantity_upper extrapolated"
    )
    show_table(table.filter(shown.split()), "Demand")
    welfare = table.filter(regex="^(group|case|surplus)").drop_duplicates()
    show_table(welfare, f"Consumer surplus, against {'the baseline' if baseline else 'the last observed'} prices")
    print(
        f"A round's sales should lie from forecast_lower to forecast_upper {confidence:.0%} of the time. The other "
        "bounds hold for any quasi-linear buyer within the slack. They are not confidence intervals, and slack widens "
        "them."
    )
    inputs.deliver(table, out, "predictions", overwrite)


def elasticities(
    model: Model,
    baseline: Annotated[
        str | None, typer.Option(help=f"The prices to measure at: {PER_GOOD}. By default the medians.")
    ] = None,
    covariates: Covariates = None,
    confidence: Confidence = 0.9,
    observations: Seen = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    out: Out = None,
    overwrite: Overwrite = False,
) -> None:
    """Show how much each good's sales answer each price, with intervals."""
    from revpref import analysis
    from revpref.cli.twin_inputs import TwinInputs

    inputs = TwinInputs(model, observations, decimal, encoding)
    given = {"baseline": inputs.per_good("--baseline", baseline), "covariates": inputs.covariates(covariates)}
    table = analysis.elasticities(inputs.twins, confidence=confidence, observations=inputs.seen, **given)
    inputs.show_reading()
    show_table(table)
    if not table["identified"].all():
        print("Where identified is False, the price moved too little to tell, and the prior is speaking.")
    inputs.deliver(table, out, "elasticities", overwrite)


def price(
    model: Model,
    costs: Annotated[
        str | None, typer.Option(help=f"Unit costs: {PER_GOOD}. By default those of learn --costs, or else 0.")
    ] = None,
    low: Annotated[
        str | None, typer.Option(help="The lowest prices to consider, of all goods or some; by default those seen.")
    ] = None,
    high: Annotated[str | None, typer.Option(help="Likewise the highest prices.")] = None,
    baseline: Current = None,
    min_margin: Annotated[str | None, typer.Option(help="The least margin, as a share of the price.")] = None,
    max_change: Annotated[str | None, typer.Option(help="The largest move, as a share of the current price.")] = None,
    endings: Annotated[str | None, typer.Option(help="What prices must end in, such as 0.49,0.99.")] = None,
    fixed: Annotated[str | None, typer.Option(help="Goods that keep their prices, with commas between.")] = None,
    max_index: Annotated[float | None, typer.Option(help="A cap on the price index: 1.02 allows a rise of 2%.")] = None,
    available: Available = None,
    covariates: Covariates = None,
    confidence: Confidence = 0.9,
    observations: Seen = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    out: Annotated[Path | None, typer.Option(help="A folder to write the table and a report to.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Find the most profitable prices under your rules, and what they would gain."""
    from revpref import analysis
    from revpref.answers.price_report import price_changes, price_page, price_verdict
    from revpref.cli.twin_inputs import TwinInputs

    inputs = TwinInputs(model, observations, decimal, encoding)
    texts = {"costs": costs, "low": low, "high": high, "baseline": baseline}
    texts |= {"min_margin": min_margin, "max_change": max_change}
    given = {name: inputs.per_good(f"--{name.replace('_', '-')}", text) for name, text in texts.items()}
    table = analysis.price(
        inputs.twins,
        endings=numbers_in("--endings", endings) if endings else None,
        fixed=names_in(fixed),
        max_index=max_index,
        available=names_in(available),
        covariates=inputs.covariates(covariates),
        confidence=confidence,
        observations=inputs.seen,
        **given,
    )
    inputs.show_reading()
    show_table(price_changes(table))
    print(price_verdict(table, confidence))
    rules = texts | {"endings": endings, "fixed": fixed, "max_index": max_index, "covariates": covariates}
    flags = [f"--{name.replace('_', '-')} {text}" for name, text in rules.items() if text is not None]
    inputs.deliver(table, out, "prices", overwrite, price_page(table, confidence, flags) if out else "")


def tax(
    model: Model,
    rates: Annotated[str, typer.Option(help=f"The tax as a share of the price, so 0.1 for 10%: {PER_GOOD}.")],
    per_unit: Annotated[bool, typer.Option("--per-unit", help="The rates are money per unit instead.")] = False,
    baseline: Current = None,
    covariates: Covariates = None,
    confidence: Confidence = 0.9,
    observations: Seen = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    out: Out = None,
    overwrite: Overwrite = False,
) -> None:
    """Find a tax's revenue, its cost to buyers, and the deadweight loss."""
    from revpref import analysis
    from revpref.answers.price_report import totals
    from revpref.cli.twin_inputs import TwinInputs

    inputs = TwinInputs(model, observations, decimal, encoding)
    table = analysis.tax(
        inputs.twins,
        inputs.per_good("--rates", rates),
        per_unit=per_unit,
        baseline=inputs.per_good("--baseline", baseline),
        covariates=inputs.covariates(covariates),
        confidence=confidence,
        observations=inputs.seen,
    )
    inputs.show_reading()
    show_table(table.filter(regex="^(group|good|rate|current_|price|quantity|revenue$|extrapolated)"))
    show_table(
        totals(table, ["revenue", "surplus_change", "deadweight_loss"]), f"Per round, with {confidence:.0%} intervals"
    )
    inputs.deliver(table, out, "tax", overwrite)
