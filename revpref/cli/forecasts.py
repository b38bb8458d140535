"""The commands that question learned twins: predict and price."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import typer

from revpref.cli.market import Decimal, Encoding
from revpref.cli.studies import numbers_in
from revpref.cli.terminal import Overwrite, show_table
from revpref.io.folders import refuse_overwrite, writing
from revpref.support.errors import InputError
from revpref.support.files import write_text

Model = Annotated[Path, typer.Argument(help="A twin's JSON file, or a folder of twins, from revpref learn.")]
Out = Annotated[Path | None, typer.Option(help="A folder to write the table to.")]
Seen = Annotated[
    Path | None, typer.Option(help="Rounds to use in place of the twin's own: saved observations, or a wide table.")
]
Available = Annotated[str | None, typer.Option(help="The goods on sale, with commas between; by default all.")]
PER_GOOD = "a number, good=number pairs with commas between, or a file with one row"


@dataclass
class _Inputs:
    """Reads what one command was given, and says how each file was understood."""

    decimal: Any
    encoding: str | None
    goods: set[str] = field(default_factory=set)
    """Those of all the twins. One store may lack a good that an option names for another."""
    files: list[Path] = field(default_factory=list)
    said: set[str] = field(default_factory=set)

    def twins(self, model: Path, own_rounds: bool) -> dict[str, Any]:
        from revpref.agents import Buyer, goods_of
        from revpref.agents.demand_twin import DemandTwin
        from revpref.io.cells import counted, folded, listed
        from revpref.io.twin_folders import read_twins

        if self.decimal not in (None, ".", ","):
            raise InputError('--decimal is "." or ",".')
        twins = read_twins(model)
        if not all(isinstance(twin, DemandTwin if own_rounds else Buyer) for twin in twins.values()):
            raise InputError(f"{model} is not a demand twin. Make one with revpref learn, or give --observations.")
        goods = list(dict.fromkeys(good for twin in twins.values() for good in goods_of(twin)))
        self.goods = set(map(folded, goods))
        rounds = sum(len(twin.observations) for twin in twins.values()) if own_rounds else 0
        learned = f", learned from {counted(rounds, 'round')}" if own_rounds else ""
        print(
            f"Read {model}: {counted(len(twins), 'twin')} of {counted(len(goods), 'good')} ({listed(goods)}){learned}."
        )
        return twins

    def observations(self, path: Path | None) -> Any:
        from revpref.analysis.groups import sales_of
        from revpref.io.storage import load

        if path is None:
            return None
        self.files.append(path)
        if path.suffix.lower() == ".json":
            return load(path)
        sales = sales_of(path, {"decimal": self.decimal, "encoding": self.encoding}, in_time=True)
        if problem := sales.groups[0].problem:
            raise InputError(problem)
        print(*sales.reading, sep="\n")
        return sales.groups[0].observations

    def rows(self, path: Path, twin: Any, needed: list[str] | None, prefix: str = "p") -> Any:
        """Read a table in which the ``needed`` goods, or else all, have a column. Return the goods' columns."""
        import numpy as np
        import pandas as pd

        from revpref.agents import goods_of
        from revpref.analysis.named import assortment
        from revpref.io.price_tables import read_price_table

        defaults = np.where(assortment(needed, goods_of(twin))[0], np.nan, np.inf)
        options = {"decimal": self.decimal, "encoding": self.encoding, "prefix": prefix, "defaults": defaults}
        rows, reading = read_price_table(path, goods_of(twin), **options)
        if reading not in self.said:
            print(reading)
        self.said.add(reading)
        self.files.append(path)
        return pd.DataFrame(rows, columns=goods_of(twin)).loc[:, np.isfinite(rows).all(axis=0)]

    def per_good(self, option: str, text: str | None, twin: Any, prefix: str = "p") -> Any:
        if not text:
            return None
        if "=" in text and not Path(text).is_file():
            pairs = [pair.rpartition("=") for pair in text.split(",")]
            named = {good.strip(): numbers_in(option, value) for good, _, value in pairs}
            if len(named) < len(pairs):
                raise InputError(f"{option} names a good twice. Keep one.")
            return {good: named[good] for good in self.own(list(named), twin)}
        if not (Path(text).is_file() or Path(text).suffix[1:].isalpha()):
            return numbers_in(option, text)
        if len(rows := self.rows(Path(text), twin, [], prefix)) > 1:
            raise InputError(f"{text} has {len(rows)} rows, but {option} takes one. Keep the row you mean.")
        return rows.iloc[0]

    def available(self, text: str | None, twin: Any) -> list[str] | None:
        return None if text is None else self.own([good.strip() for good in text.split(",")], twin)

    def own(self, names: list[str], twin: Any) -> list[str]:
        """Drop the names of other twins' goods. Unknown names stay, to be reported."""
        from revpref.agents import goods_of
        from revpref.io.cells import folded

        elsewhere = self.goods - set(map(folded, goods_of(twin)))
        return [name for name in names if folded(name) not in elsewhere]

    def deliver(self, table: Any, out: Path | None, name: str, overwrite: bool) -> None:
        from revpref.io.csv_text import frame_text

        if out is not None:
            for source in self.files:
                refuse_overwrite(out, [name], overwrite, source)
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
    available: Available = None,
    observations: Seen = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    out: Out = None,
    overwrite: Overwrite = False,
) -> None:
    """Predict demand and the change in consumer surplus, with model-free bounds."""
    from revpref import analysis
    from revpref.agents import goods_of
    from revpref.analysis.twins import for_each

    inputs = _Inputs(decimal, encoding)
    twins, seen = inputs.twins(model, observations is None), inputs.observations(observations)

    def answer(twin: Any) -> Any:
        listed, before = inputs.available(available, twin), inputs.per_good("--baseline", baseline, twin)
        rows = inputs.rows(prices, twin, listed).reindex(columns=goods_of(twin), fill_value=0.0).to_numpy()
        return analysis.predict(twin, rows, baseline=before, slack=slack, observations=seen, available=listed)

    table = for_each(twins, answer)
    show_table(table.filter(regex="^(group|case|good|price|quantity|extrapolated)"), "Demand")
    welfare = table.filter(regex="^(group|case|surplus)").drop_duplicates()
    show_table(welfare, f"Consumer surplus, against {'the baseline' if baseline else 'the last observed'} prices")
    print(
        "Bounds hold for any quasi-linear buyer within the slack. They are not confidence intervals, and "
        "slack widens them."
    )
    inputs.deliver(table, out, "predictions.csv", overwrite)


def price(
    model: Model,
    costs: Annotated[
        str | None, typer.Option(help=f"Unit costs: {PER_GOOD} of cost_<good> columns. 0 by default.")
    ] = None,
    low: Annotated[
        str | None, typer.Option(help="The lowest prices to consider, of all goods or some; by default those seen.")
    ] = None,
    high: Annotated[str | None, typer.Option(help="Likewise the highest prices.")] = None,
    available: Available = None,
    observations: Seen = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    out: Out = None,
    overwrite: Overwrite = False,
) -> None:
    """Find the most profitable prices for given unit costs."""
    from revpref import analysis
    from revpref.analysis.twins import for_each

    inputs = _Inputs(decimal, encoding)
    twins, seen = inputs.twins(model, observations is None), inputs.observations(observations)

    def answer(twin: Any) -> Any:
        unit_costs, listed = inputs.per_good("--costs", costs, twin, "cost"), inputs.available(available, twin)
        lower, upper = inputs.per_good("--low", low, twin), inputs.per_good("--high", high, twin)
        return analysis.price(twin, unit_costs, low=lower, high=upper, observations=seen, available=listed)

    table = for_each(twins, answer)
    show_table(table)
    what = "revenue (no --costs were given)" if costs is None else "profit"
    whose = f" of all {len(twins):,} groups" if len(twins) > 1 else ""
    print(f"Predicted {what}: {table['profit'].sum():,.6g} in a typical round{whose}, the best of several searches.")
    inputs.deliver(table, out, "prices.csv", overwrite)
