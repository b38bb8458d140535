"""The commands that question learned twins: predict, elasticities, effects, price and tax."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from revpref.cli.flags import Confidence, Output, Spelling, names_in, numbers_in
from revpref.cli.terminal import say, show_table
from revpref.support.errors import InputError, counted, listed, suggest

Twins = Annotated[Path, typer.Argument(help="A twin's JSON file, or a folder of twins, from revpref learn.")]
Available = Annotated[str | None, typer.Option(help="The goods on sale, with commas between; by default all.")]
Budget = Annotated[
    float | None,
    typer.Option(help="What a consumer spends. By default as planned or last seen; for elasticities, the median."),
]
_PER_GOOD = "a number, good=number pairs with commas between, or a file"
_FORECAST = "group case round good price budget quantity forecast_lower forecast_upper quantity_lower quantity_upper"
_MOST_NOTES = 12
_INTERVALS = "The intervals hold the mean choice and its worth {:.0%} of the time."


@dataclass(frozen=True)
class Setting:
    baseline: Annotated[
        str | None,
        typer.Option(
            help=f"The prices to start from: {_PER_GOOD}. By default the last seen; for elasticities, the medians."
        ),
    ] = None
    covariates: Annotated[
        str | None, typer.Option(help="Their values to come: pairs such as holiday=1,deal_tea=1, or a file.")
    ] = None
    confidence: Confidence = 0.9
    observations: Annotated[
        Path | None, typer.Option(help="Rounds to use in place of the twin's own: saved observations, or a wide table.")
    ] = None


class _Question:
    """Reads what a command was given, and says how each file was understood."""

    def __init__(self, model: Path, setting: Setting, spelling: Spelling, output: Output, *files: str) -> None:
        """``files`` are those that it will write: a table, and maybe a page."""
        from revpref.core.agents.base import model_of
        from revpref.storage.folders import read_twins

        self.setting, self.spelling = setting, spelling
        self.output, self.files = output, files
        if output.out:
            output.folder("", files)  # It refuses now, before any work, if they would replace something.
        self.sheets: dict[Path, Any] = {}
        self.twins = read_twins(model)
        models = [*map(model_of, self.twins.values())]
        self.histories = [model.history for model in models if model.history]
        self.goods = list(dict.fromkeys(good for model in models for good in model.goods))
        what = f"{counted(len(models), 'twin')} of {counted(len(self.goods), 'good')} ({listed(self.goods)})"
        if self.histories and setting.observations is None:
            # A twin of very many choices keeps only some of them.
            stated = (getattr(twin, "diagnostics", {}).get("choices", 0) for twin in self.twins.values())
            rounds = max(int(sum(stated)), sum(map(len, self.histories)))
            what += f", learned from {counted(rounds, 'round')}"
        say(f"Read {model}: {what}.")

    def ask(self, name: str, *arguments: Any, **options: Any) -> Any:
        """Return the table that the function of this name in ``rp.analysis`` gives."""
        from revpref import analysis

        options["observations"] = self._observations(self.setting.observations)
        options["baseline"] = self.per_good("baseline", self.setting.baseline)
        options["covariates"] = self._covariates(self.setting.covariates)
        table = getattr(analysis, name)(self.twins, *arguments, confidence=self.setting.confidence, **options)
        for sheet in self.sheets.values():
            say(*list(sheet.reading)[:_MOST_NOTES])
        return table

    def _observations(self, path: Path | None) -> Any:
        from revpref.answers.data import sales_of
        from revpref.storage.codecs import from_json, read_json

        if path is None:
            return None
        if path.suffix.lower() == ".json":
            return from_json(read_json(path), path)
        sales = sales_of(path, asdict(self.spelling), in_time=True)
        if problem := sales.groups[0].problem:
            raise InputError(problem)
        say(*sales.reading)
        return sales.groups[0].observations

    def sheet(self, path: Path) -> Any:
        from revpref.tables.plans import Sheet

        return self.sheets.setdefault(path, Sheet(path, **asdict(self.spelling)))

    def per_good(self, name: str, text: str | None) -> Any:
        if not text:
            return None
        if Path(text).is_file() or ("=" not in text and Path(text).suffix[1:].isalpha()):
            return self.sheet(Path(text))
        if "=" in text:
            return {good: numbers_in(_flag(name), value) for good, value in _pairs(name, text).items()}
        return numbers_in(_flag(name), text)

    def _covariates(self, text: str | None) -> Any:
        import pandas as pd

        from revpref.support.labels import folded
        from revpref.tables.plans import Sheet

        if not text or "=" not in text or Path(text).is_file():
            return self.sheet(Path(text)) if text else None
        known = list(dict.fromkeys(name for seen in self.histories for name in seen.covariates or ()))
        known += [f"{name}_{good}" for name in known for good in self.goods]
        pairs = _pairs("covariates", text)
        if unknown := [name for name in pairs if folded(name) not in map(folded, known)]:
            raise InputError(f'--covariates: the twin has no covariate "{unknown[0]}". {suggest(unknown[0], known)}')
        return Sheet(pd.DataFrame([pairs], ["--covariates"]), ".")

    def deliver(self, table: Any, page: str = "") -> None:
        from revpref.answers.groups import is_caution

        notes = [note for note in table.attrs["notes"] if not is_caution(note)]  # Those came as warnings.
        say(*notes[:_MOST_NOTES])
        if len(notes) > _MOST_NOTES:
            say(f"... and {len(notes) - _MOST_NOTES} more such notes.")
        if self.output.out is None:
            return
        folder = self.output.folder("", self.files, self.setting.observations, *self.sheets)
        folder.write(dict(zip(self.files, (table, page))))
        written = [self.output.out / file for file in self.files]
        say(f"The table is {written[0]}. Open {written[1]}" if page else f"The table is {written[0]}")


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _pairs(name: str, text: str) -> dict[str, str]:
    pairs = [pair.rpartition("=") for pair in text.split(",")]
    values = {key.strip(): value.strip() for key, _, value in pairs}
    if len(values) < len(pairs):
        raise InputError(f"{_flag(name)} gives a name twice. Keep one.")
    return values


def predict(
    model: Twins,
    prices: Annotated[
        Path,
        typer.Argument(help="A file with a p_<good> column per good and a row per case, or laid out as the sales."),
    ],
    setting: Setting,
    spelling: Spelling,
    output: Output,
    slack: Annotated[
        float | None, typer.Option(help="Money per round to forgive; by default the least needed.")
    ] = None,
    available: Available = None,
    budget: Budget = None,
) -> None:
    """Predict demand and the change in consumer surplus, with intervals and model-free bounds."""
    question = _Question(model, setting, spelling, output, "predictions.csv")
    table = question.ask("predict", question.sheet(prices), slack=slack, available=names_in(available), budget=budget)
    stated = table.dropna(axis="columns", how="all")
    show_table(
        stated.filter([*_FORECAST.split(), "quantity_interval_lower", "quantity_interval_upper", "extrapolated"]),
        "Demand",
    )
    welfare = stated.filter(regex="^(group|case|surplus|compensating|equivalent)").drop_duplicates()
    if "budget" in table:
        show_table(welfare, "Gain in welfare")
        say(_INTERVALS.format(setting.confidence))
        if "quantity_lower" in stated:
            say("The other bounds hold for any consumer who fits the data.")
    else:
        picks = any(getattr(getattr(twin, "source", None), "options", None) for twin in question.twins.values())
        against = "the baseline" if setting.baseline else "the usual" if picks else "the last observed"
        show_table(welfare, f"Consumer surplus, against {against} prices")
        if "quantity_lower" in stated:
            say(
                f"A round's sales should lie from forecast_lower to forecast_upper {setting.confidence:.0%} of the "
                "time. The other bounds hold for any quasi-linear buyer within the slack. They are not confidence "
                "intervals, and slack widens them."
            )
    question.deliver(table)


def elasticities(model: Twins, setting: Setting, spelling: Spelling, output: Output, budget: Budget = None) -> None:
    """Show how much each good's sales answer each price, with intervals."""
    question = _Question(model, setting, spelling, output, "elasticities.csv")
    table = question.ask("elasticities", budget=budget)
    same = [name for name in ("lasting", "compensated") if table[name].equals(table["elasticity"])]
    say(table.drop(columns=[f"{name}{end}" for name in same for end in ("", "_lower", "_upper")]))
    if not table["identified"].all():
        say("Where identified is False, the data hold too little to tell, and the prior is speaking.")
    question.deliver(table)


def effects(model: Twins, output: Output, confidence: Confidence = 0.9) -> None:
    """Show how much each covariate lifts sales, and what that is worth in money."""
    from revpref import analysis

    question = _Question(model, Setting(confidence=confidence), Spelling(), output, "effects.csv")
    say(table := analysis.effects(question.twins, confidence=confidence))
    question.deliver(table)


def price(
    model: Twins,
    setting: Setting,
    spelling: Spelling,
    output: Output,
    costs: Annotated[
        str | None, typer.Option(help=f"Unit costs: {_PER_GOOD}. By default those of learn --costs, or else 0.")
    ] = None,
    low: Annotated[
        str | None, typer.Option(help="The lowest prices to consider, of all goods or some; by default those seen.")
    ] = None,
    high: Annotated[str | None, typer.Option(help="Likewise the highest prices.")] = None,
    min_margin: Annotated[str | None, typer.Option(help="The least margin, as a share of the price.")] = None,
    max_change: Annotated[str | None, typer.Option(help="The largest move, as a share of the current price.")] = None,
    endings: Annotated[str | None, typer.Option(help="What prices must end in, such as 0.49,0.99.")] = None,
    fixed: Annotated[str | None, typer.Option(help="Goods that keep their prices, with commas between.")] = None,
    max_index: Annotated[float | None, typer.Option(help="A cap on the price index: 1.02 allows a rise of 2%.")] = None,
    available: Available = None,
    owns: Annotated[str | None, typer.Option(help="Your own goods, with commas; the others are rivals'.")] = None,
) -> None:
    """Find the most profitable prices under your rules, and what they would gain."""
    from revpref.answers.price_report import price_changes, price_page, price_verdict

    question = _Question(model, setting, spelling, output, "prices.csv", "prices.html")
    texts = {"costs": costs, "low": low, "high": high, "baseline": setting.baseline}
    texts |= {"min_margin": min_margin, "max_change": max_change}
    table = question.ask(
        "price",
        endings=numbers_in("--endings", endings) if endings else None,
        fixed=names_in(fixed),
        max_index=max_index,
        owns=names_in(owns),
        available=names_in(available),
        **{name: question.per_good(name, text) for name, text in texts.items()},
    )
    say(price_changes(table), price_verdict(table, setting.confidence))
    rules = texts | {"endings": endings, "fixed": fixed, "max_index": max_index, "covariates": setting.covariates}
    rules["owns"] = owns
    flags = [f"{_flag(name)} {text}" for name, text in rules.items() if text is not None]
    question.deliver(table, price_page(table, setting.confidence, flags) if output.out else "")


def tax(
    model: Twins,
    rates: Annotated[str, typer.Option(help=f"The tax as a share of the price, so 0.1 for 10%: {_PER_GOOD}.")],
    setting: Setting,
    spelling: Spelling,
    output: Output,
    per_unit: Annotated[bool, typer.Option("--per-unit", help="The rates are money per unit instead.")] = False,
    budget: Budget = None,
) -> None:
    """Find a tax's revenue, its cost to buyers, and the deadweight loss."""
    from revpref.answers.price_report import totals

    question = _Question(model, setting, spelling, output, "tax.csv")
    table = question.ask("tax", question.per_good("rates", rates), per_unit=per_unit, budget=budget)
    show_table(table.filter(regex="^(group|good|rate|current_|price|quantity|revenue$|extrapolated)"))
    sums = totals(table, ["revenue", "surplus_change", "deadweight_loss"])
    show_table(sums, f"Per round, with {setting.confidence:.0%} intervals")
    if "equivalent" in table:
        welfare = table.filter(regex="^(group|compensating|equivalent)").drop_duplicates()
        welfare = welfare.dropna(axis="columns", how="all")
        bounds = " and model-free bounds" if "equivalent_bound_lower" in welfare else ""
        show_table(welfare, f"Gain in welfare, with intervals{bounds}")
    question.deliver(table)
