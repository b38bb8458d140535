"""The commands that take a table of purchases: audit and learn."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from revpref.cli.flags import Confidence, Output, Seed, Spelling, names_in
from revpref.cli.terminal import FAILED, say
from revpref.support.errors import InputError

Table = Annotated[Path, typer.Argument(help="A CSV, TSV, Excel or Parquet file.")]
KindName = Annotated[str | None, typer.Option(help="'consumer' if spending is a budget, or 'buyer'.")]
_AUDITED = ["observations", "quasilinear", "slack", "slack_share", "garp", "ccei", "houtman_maks"]


@dataclass(frozen=True)
class Columns:
    by: Annotated[str | None, typer.Option(help="The column that names the consumer or store.")] = None
    prices: Annotated[
        str | None, typer.Option(help="A pattern for price columns, 'p_*' by default; with --good, one column.")
    ] = None
    quantities: Annotated[str | None, typer.Option(help="Likewise for quantities, 'q_*' by default.")] = None
    good: Annotated[str | None, typer.Option(help="For a file with a row per good: the column that names it.")] = None
    round: Annotated[str | None, typer.Option(help="The column that labels and orders the rounds.")] = None
    deflator: Annotated[
        str | None, typer.Option(help="A price index column; prices are put in the last round's money.")
    ] = None
    sum_lines: Annotated[
        bool,
        typer.Option("--sum-lines", help="Add up receipt lines and returns by round and good, at the mean price paid."),
    ] = False
    period: Annotated[str | None, typer.Option(help="What a round is: day, week, month, quarter or year.")] = None
    date_format: Annotated[str | None, typer.Option(help="How the dates are spelt, such as %d%m%Y.")] = None
    gaps: Annotated[
        str | None, typer.Option(help="A good with no row was 'unavailable', as by default, or sold 'zero'.")
    ] = None
    choice: Annotated[
        str | None, typer.Option(help="For one pick a round: the column that marks it, or names its option.")
    ] = None
    available: Annotated[str | None, typer.Option(help="The column that is true if an option could be picked.")] = None
    outside: Annotated[bool, typer.Option("--outside", help="Picking nothing was possible.")] = False
    unnamed: Annotated[bool, typer.Option("--unnamed", help="The options' names mean nothing, as in a survey.")] = False


def audit(
    data: Table,
    columns: Columns,
    spelling: Spelling,
    output: Output,
    kind: KindName = None,
    indices: Annotated[
        list[str] | None,
        typer.Option(help="More indices, with commas: warp, sarp, harp, varian, money_pump, violations, or all."),
    ] = None,
    houtman_maks: Annotated[
        bool, typer.Option("--houtman-maks", help="Also find the most rounds that pass GARP.")
    ] = False,
    time_limit: Annotated[float, typer.Option(help="Seconds for each exact index of each group.")] = 60.0,
    draws: Annotated[int, typer.Option(min=0, help="Shuffles, and random choosers for Bronars' power.")] = 100,
    seed: Seed = 0,
    draw_group: Annotated[
        str | None, typer.Option(help="With two goods, whose budgets the report draws; by default a typical group's.")
    ] = None,
) -> None:
    """Test market data for rationality: quasi-linear slack, GARP, CCEI and other indices."""
    from revpref.answers.data import sales_of, warn_of_budgets
    from revpref.consumers import audit as auditing
    from revpref.consumers.audit_report import audit_page, audit_verdict, index_summary, named_group, notes_on
    from revpref.support.options import check

    check(auditing.audit, {"draws": draws, "seed": seed, "time_limit": time_limit, "kind": kind})
    asked = auditing.index_columns(auditing.chosen_indices(indices))
    folder = output.folder(f"{data.stem}-audit", ["audit.csv", "report.html"], data)
    sales = sales_of(data, asdict(columns) | asdict(spelling))
    shown = None if draw_group is None else named_group(sales.groups, draw_group)
    if kind is None:
        warn_of_budgets(sales.groups)
    table = auditing.audit_of(sales, houtman_maks, draws, seed, indices, time_limit, kind)
    folder.write({"audit.csv": table, "report.html": audit_page(data.name, table, sales.groups, shown, draws, seed)})
    rounds = [name for name in ("worst_rounds", "garp_rounds") if name in table]
    say(*sales.reading, table.filter(dict.fromkeys([columns.by, *_AUDITED, *asked, *rounds])))
    if table[rounds].fillna("").any(axis=None):
        say(notes_on(table))
    if len(table) > 1:
        say((index_summary(table), "Over the groups"))
    say(audit_verdict(table), f"Results are in {folder.path}. Open {folder.path / 'report.html'}")
    if "problem" in table:
        raise typer.Exit(FAILED)


def learn(
    data: Table,
    columns: Columns,
    spelling: Spelling,
    output: Output,
    kind: KindName = None,
    learner: Annotated[
        str | None,
        typer.Option(help="A learner, such as surplus, or FILE.py:Class. By default demand, utility or logit."),
    ] = None,
    covariates: Annotated[
        list[str] | None, typer.Option(help="Columns that also moved demand, with commas between: deal,holiday.")
    ] = None,
    costs: Annotated[str | None, typer.Option(help="The column of unit costs, which price will then use.")] = None,
    instruments: Annotated[
        list[str] | None, typer.Option(help="Columns that moved prices but not demand, such as costs, with commas.")
    ] = None,
    segments: Annotated[str | None, typer.Option(help="The column that groups close substitutes.")] = None,
    sold_out: Annotated[str | None, typer.Option(help="The column that is true where stock ran out.")] = None,
    pool: Annotated[bool, typer.Option("--pool", help="Let the groups borrow from each other.")] = False,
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
) -> None:
    """Learn a rational demand system, score it on the last rounds, and save it."""
    from revpref.answers.learning import Lesson, earlier_report_files, learning_of
    from revpref.storage.folders import TWINS

    for flag, share in (("--holdout", holdout), ("--confidence", confidence)):
        if not 0 < share < 1:
            raise InputError(f"{flag} is a share, between 0 and 1, not {share:g}.")
    options: dict[str, Any] = {"trend": trend, "season": season, "last_prices": last_prices, "mean": mean}
    options["half_life"] = None if half_life == float("inf") else half_life
    options["covariates"] = names_in(",".join(covariates or ()))
    options |= {"instruments": names_in(",".join(instruments or ())), "segments": segments, "sold_out": sold_out}
    with _learner_class(learner) as maker:
        learning = learning_of(data, asdict(columns) | asdict(spelling), maker, kind, pool, costs=costs, **options)
        folder = output.folder(f"{data.stem}-learn", ["holdout.csv", *learning.report_files, *TWINS], data)
        learned = learning.twins()  # First, so that too large a table is refused at once.
        tested = learning.hold_out(holdout, origins, confidence)
    errors, twins = learning.errors(tested), learned.reported(besides=tested.problems)
    lesson = Lesson(data.name, twins, tested.done, errors, share=holdout, origins=origins, confidence=confidence)
    files, said = learning.report(lesson)
    scores = learning.errors(tested, per_good) if per_good else errors
    folder.write({"holdout.csv": scores, **files}, twins, earlier_report_files(folder.path))
    say(*said)
    if columns.deflator:
        say("Give new prices and costs in the money of the last round.")
    saved = f"The twins are in {folder.path / 'twins'}" if columns.by else f"The twin is {folder.path / 'twin.json'}"
    say(f"{saved}. Open {folder.path / 'report.html'}")
    if "problem" in errors:
        raise typer.Exit(FAILED)


@contextmanager
def _learner_class(name: str | None) -> Iterator[type | None]:
    """Find a learner as a scenario would. A user's own can import its neighbours meanwhile."""
    if name is None:
        yield None
        return
    from revpref.studies.components import LEARNERS, split_type
    from revpref.studies.inputs import Inputs

    inputs = Inputs(Path(), Path.cwd())
    try:
        maker = split_type({"type": name}, LEARNERS, inputs)[0]
    except InputError as error:
        raise InputError(error.message, "--learner") from None
    with inputs.importable():
        yield maker
