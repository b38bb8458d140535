"""What the commands learn and predict do for consumers."""

from pathlib import Path
from typing import Any

import typer

from revpref.cli.terminal import FAILED, show_table
from revpref.storage.folders import refuse_overwrite, writing
from revpref.support.files import replacing, write_text


def learn_from_budgets(
    data: Path, layout: dict[str, Any], pool: bool, share: float, out: Path, overwrite: bool
) -> None:
    from revpref.answers.groups import sales_of
    from revpref.consumers import learning as report
    from revpref.consumers.learning import hold_out_consumers, learn_consumers, parameters_of
    from revpref.storage.folders import write_twins
    from revpref.tables.cells import frame_text

    by = layout["by"]
    names = ["holdout.csv", "holdout.png", "parameters.csv", "report.html", "twin.json", "twins"]
    refuse_overwrite(out, names, overwrite, data)
    sales = sales_of(data, layout, in_time=True)
    errors = hold_out_consumers(sales, by, pool, share)
    twins = learn_consumers(sales.groups, by, pool)
    parameters = parameters_of(twins, by)
    picture = report.consumer_picture(errors, parameters)
    with writing(out, names, overwrite):
        write_twins(out, twins, replacing=(out / "holdout.csv").exists())
        write_text(out / "holdout.csv", frame_text(errors))
        write_text(out / "parameters.csv", frame_text(parameters))
        with replacing(out / "holdout.png") as stream:
            stream.write(picture)
        write_text(out / "report.html", report.consumer_page(data.name, errors, parameters, picture))
    print(*sales.reading, f"Held out: the last {share:.0%} of each consumer's rounds.", sep="\n")
    show_table(parameters)
    saved = f"The twins are in {out / 'twins'}" if by else f"The twin is {out / 'twin.json'}"
    print(f"{report.consumer_verdict(errors)}\n{saved}. Open {out / 'report.html'}")
    if "problem" in errors:
        raise typer.Exit(FAILED)


def show_consumer_forecast(table: Any) -> None:
    show_table(table.filter(regex="^(group|case|good|price|budget|quantity|extrapolated)"), "Demand")
    show_table(table.filter(regex="^(group|case|compensating|equivalent)").drop_duplicates(), "Gain in welfare")
    print("The bounds hold for any consumer who fits the data. They are not confidence intervals.")
