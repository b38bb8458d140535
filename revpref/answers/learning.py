"""From the groups of a table to their twins, and to scores on rounds that were held out, for any learner."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from revpref.answers.data import Data, Names, as_kind, further_columns, holds_picks, kind_of, sales_of, warn_of_budgets
from revpref.answers.groups import ByGroup
from revpref.answers.outlook import Confidence
from revpref.core.agents.base import Agent, repeat_cautions
from revpref.core.agents.kind import KINDS
from revpref.core.learners.base import LearnerView, check_kind, learns, takes_picks
from revpref.core.learners.surplus import Surplus
from revpref.core.observations import Observations, on_sale, seen_cells, sold_out_cells
from revpref.pages.page import Section, page
from revpref.storage.folders import Content, earlier_twins, read_twins
from revpref.support.arrays import Array
from revpref.support.errors import InputError, LearningError, warn
from revpref.support.options import Real, Whole, about, checked, instance_of, takes
from revpref.support.subjects import Offers
from revpref.tables.sales import USUAL_KIND, Group, Sales, has_picks

Share = Annotated[Real, about("The share of rounds to hold out.", gt=0, lt=1)]
Origins = Annotated[Whole, about("How many times the models learn, each from all the rounds so far.", ge=1, le=1000)]
_LEARNINGS = Offers("learning")
_USUAL_OPTIONS: dict[str, Any] = {"trend": False, "season": None, "last_prices": False, "half_life": 0.3, "mean": False}
"""The options of the usual learner that ``learn`` and ``holdout`` take themselves."""


@dataclass(frozen=True)
class Split:
    """A group's rounds up to the end of one held-out span. Those before the date ``first`` are known."""

    name: str
    seen: Observations
    times: Array
    first: float

    @property
    def start(self) -> int:
        return int(np.sum(self.times < self.first))

    @property
    def past(self) -> Observations:
        return self.seen[: self.start]

    @property
    def future(self) -> Observations:
        return self.seen[self.start :]


@dataclass(frozen=True)
class HeldOut:
    """A group's last rounds, and what each model predicted for them from earlier ones.

    The predictions also hold the "lower" and "upper" ends of the twin's intervals, if it has any.
    """

    rounds: Array
    seen: Observations
    predictions: dict[str, Array]


class Learning:
    """One learner at work on the groups of one table. A subject's subclass adds what is particular to its kind."""

    usual_learner: ClassVar[type] = Surplus
    baselines: ClassVar[Mapping[str, type | None]] = {"median": None}
    """The models that a holdout sets beside the twin, each with its learner if it has one."""
    measures: ClassVar[tuple[str, ...]] = ("error", "bias", "coverage")
    report_files: ClassVar[tuple[str, ...]] = ("report.html",)
    takes: ClassVar[tuple[str, ...]] = ()
    """Which of the options for buyers have a meaning for this kind too."""
    least_rounds: ClassVar[int] = 1
    one_calendar: ClassVar[bool] = True
    """Whether pooled groups live through the same rounds, so that one's future could inform another's forecast."""
    unscored: ClassVar[str] = "has no sales on one side of the date that is held out from, so no score"

    def __init__(self, sales: Sales, kind: str, learner: Any, pool: bool) -> None:
        self.sales, self.kind, self.pool = sales, kind, pool
        self.learner = LearnerView(learner)
        self.together = pool
        """Whether the learner gets all groups in one call."""
        if pool and not self.learner.pools:
            raise InputError(
                f"{self.learner.name} learns each group alone. Leave it out, or use another learner.", "pool"
            )
        self.model = self.learner.name.lower()
        """The twin's name among the models."""
        if self.baselines.get(self.model, type(learner)) is not type(learner):
            self.model += "_twin"
        self.groups = ByGroup.of(sales).each(lambda group: replace(group, seen=self.observed(group)))

    def observed(self, group: Group) -> Observations:
        return as_kind(group.observations, self.kind)

    def remember(self, twin: Any, group: Group) -> None:
        """Give a twin what later questions need to know of its data."""

    def informs(self, group: Group, rounds: Array) -> bool:
        """Say whether some rounds hold anything to learn from, or to score."""
        return bool(np.nan_to_num(group.quantities[rounds]).any())

    def _vetted(self, group: Group) -> Group:
        """Refuse a group before it is learned, so that it does not spoil those that it is pooled with."""
        self.learner.check_group(group.observations)
        return group

    def twins(self) -> ByGroup[Agent]:
        def learned(batch: dict[str, Group]) -> dict[str, Agent]:
            rounds = [group.observations for group in batch.values()]
            twins = self.learner.learn_groups(rounds, [group.times for group in batch.values()], self.pool)
            for twin, group in zip(twins, batch.values()):
                self.remember(twin, group)
                if not self.together:  # Here it is merged with the same warning from a user's learner.
                    repeat_cautions(twin)
            return dict(zip(batch, twins))

        twins = self.groups.each(self._vetted).in_batches(learned, together=self.together)
        if self.together:
            twins.each(repeat_cautions)
        return twins

    def hold_out(self, share: float, origins: int, confidence: float) -> ByGroup[HeldOut]:
        if self.pool and self.one_calendar and len(self.groups.done) > 1:
            common = self._spans(list(self.groups.done.values()), share, origins)
            planned = self.groups.each(lambda group: (group, common))
        else:
            planned = self.groups.each(_numbered).each(lambda group: (group, self._spans([group], share, origins)))
        tested = planned.in_batches(partial(self._test, confidence=confidence), together=self.together)
        if untested := [name for name in planned.outcomes if name not in tested.outcomes]:
            whose = f"{tested.by or 'group'} {', '.join(untested[:8])}"
            warn(f"{whose} {self.unscored}.")
        return tested

    def _spans(self, groups: list[Group], share: float, origins: int) -> list[Array]:
        """Return the held-out dates, in one span for each time that the models learn."""
        dates = np.unique(np.concatenate([group.times for group in groups]))
        split = math.floor((1 - share) * len(dates) + 1e-9)
        tested = split < len(dates) and any(self.informs(group, group.times >= dates[split]) for group in groups)
        if split < self.least_rounds or not tested:
            raise LearningError(
                f"too few observations: {len(dates)} rounds leave {split} to learn from and {len(dates) - split} to "
                f"test on. It takes {self.least_rounds} to learn, and some sales to test."
            )
        return np.array_split(dates[split:], min(origins, len(dates) - split))

    def _test(self, batch: dict[str, tuple[Group, list[Array]]], confidence: float) -> dict[str, HeldOut]:
        parts: dict[str, list[tuple[Split, dict[str, Array]]]] = {}
        for turn in range(max(len(spans) for _, spans in batch.values())):
            splits = [
                _split(group, spans[turn])
                for group, spans in batch.values()
                if turn < len(spans) and self.informs(group, group.times < spans[turn][0])
            ]
            if not splits:
                raise LearningError("nothing was bought before the held-out rounds, so there is no demand to learn.")
            for split, predictions in self.forecasts(splits, self.learned(self.learner, splits), confidence):
                parts.setdefault(split.name, []).append((split, predictions))
        tests = {}
        for name, own in parts.items():
            group = batch[name][0]
            rows = np.concatenate([np.arange(split.start, len(split.seen)) for split, _ in own])
            predictions = {model: np.vstack([part[model] for _, part in own]) for model in own[0][1]}
            if self.informs(group, rows):
                tests[name] = HeldOut(group.rounds[rows], group.observations[rows], predictions)
        if not tests:
            raise InputError("no group has sales both before and after the date that is held out from.")
        return tests

    def learned(self, learner: LearnerView, splits: list[Split]) -> Sequence[Agent]:
        times = [split.times[: split.start] for split in splits]
        return learner.learn_groups([split.past for split in splits], times, self.pool)

    def forecasts(
        self, splits: list[Split], twins: Sequence[Agent], confidence: float
    ) -> Iterator[tuple[Split, dict[str, Array]]]:
        """Yield each model's predictions, for each split that has a future."""
        for split, twin in zip(splits, twins):
            if len(future := split.future):
                median = np.ma.median(np.ma.masked_invalid(split.past.choices), axis=0).filled(np.nan)
                yield split, {self.model: twin.respond(future.prices), "median": np.tile(median, (len(future), 1))}

    def measured(self, test: HeldOut, model: str, goods: int | slice) -> dict[str, float]:
        """Return a model's ``measures`` over some goods."""
        seen = seen_cells(test.seen)[:, goods]
        sold = test.seen.choices[:, goods]
        # Where stock ran out, a forecast of more than was sold is no miss.
        most = np.where(sold_out_cells(test.seen)[:, goods], sold, np.inf)
        misses = (np.minimum(test.predictions[model][:, goods], most) - sold)[seen] / np.abs(sold[seen]).sum()
        coverage = np.nan
        if model == self.model and "lower" in test.predictions:
            inside = np.minimum(test.predictions["lower"][:, goods], most) <= sold
            inside &= sold <= test.predictions["upper"][:, goods]
            coverage = inside[on_sale(test.seen)[:, goods]].mean()
        return {"error": np.abs(misses).sum(), "bias": misses.sum(), "coverage": coverage}

    def rows(self, test: HeldOut, per_good: bool) -> list[dict[str, Any]]:
        models = [model for model in dict.fromkeys([self.model, *self.baselines]) if model in test.predictions]
        if not per_good:
            return [{"model": model} | self.measured(test, model, slice(None)) for model in models]
        return [
            {"model": model, "good": (test.seen.goods or ())[good]} | self.measured(test, model, good)
            for good in np.flatnonzero(np.nan_to_num(test.seen.choices).any(axis=0)).tolist()
            for model in models
        ]

    def errors(self, tested: ByGroup[HeldOut], per_good: bool = False) -> pd.DataFrame:
        columns = ["model", *self.measures, "good"] if per_good else ["model", *self.measures]
        table = tested.each(partial(self.rows, per_good=per_good)).table(columns)
        if "problem" in table:  # It was released before the other measures.
            table.insert(table.columns.get_loc("error") + 1, "problem", table.pop("problem"))
        table.attrs["reading"] = self.sales.reading
        return table

    def report(self, lesson: "Lesson") -> "Report":
        """Return the ``report_files`` of ``revpref learn`` beside its twins and holdout, and what it should say."""
        sections = [Section(heading="Held-out errors by model", table=lesson.errors)]
        text = page(f"How well can the choices in {lesson.source} be predicted?", "", sections)
        return Report({"report.html": text}, [lesson.errors])


def earlier_report_files(folder: Path) -> tuple[str, ...]:
    """Name the files that ``revpref learn`` wrote beside the twins that a folder already holds."""
    for path in earlier_twins(folder) if (folder / "holdout.csv").exists() else ():
        with suppress(InputError):
            twin = read_twins(path)[""]
            picks = getattr(getattr(twin, "source", None), "options", None)
            return _LEARNINGS.get("picks" if picks else twin.kind, Learning).report_files
    return ()


@dataclass(frozen=True)
class Lesson:
    """All that ``revpref learn`` found in the table ``source``."""

    source: str
    twins: dict[str, Agent]
    tests: dict[str, HeldOut]
    errors: pd.DataFrame
    share: float
    origins: int
    confidence: float


class Report(NamedTuple):
    files: dict[str, Content]
    said: list[str | pd.DataFrame | tuple[pd.DataFrame, str]]
    """Lines and tables for the terminal. A table may come with a title."""


def _numbered(group: Group) -> Group:
    """Where dates repeat, each row is a round of its own."""
    repeats = len(np.unique(group.times)) < len(group.times)
    return replace(group, times=np.arange(1.0, len(group.times) + 1)) if repeats else group


def _split(group: Group, span: Array) -> Split:
    times = group.times[group.times <= span[-1]]
    return Split(group.name, group.observations[: len(times)], times, span[0])


def learning_of(
    data: Data,
    layout: dict[str, Any],
    learner: Any,
    kind: str | None,
    pool: bool,
    *,
    covariates: Names = None,
    costs: str | None = None,
    instruments: Names = None,
    sold_out: str | None = None,
    segments: Any = None,
    in_time: bool = True,
    scores_only: bool = False,
    **options: Any,
) -> Learning:
    """Read the data, and settle their kind and their learner, which may be a class that takes the ``options``."""
    season = getattr(learner, "season", None) if options["season"] is None else options["season"]
    sound = isinstance(season, int | float | np.integer) and 0 < season < np.inf  # If not, the learner complains.
    season = float(season) if sound else None  # type: ignore[arg-type]
    columns = {"covariates": covariates, "costs": costs, "instruments": instruments, "sold_out": sold_out}
    further = further_columns(**columns, segments=None if hasattr(segments, "keys") else segments)
    options = {name: given for name, given in options.items() if not np.array_equal(given, _USUAL_OPTIONS[name])}
    left_open = learner is None and not options and kind in (None, USUAL_KIND)
    picks = takes_picks(learner) or has_picks(layout) or (left_open and holds_picks(data))
    if picks:
        learner = learner or _LEARNINGS["picks"].usual_learner
        layout, learner = _agreed(data, layout, learner, options)
    in_time = in_time or bool(season or options.get("trend") or getattr(learner, "trend", False))
    survey = (kind in KINDS and KINDS[str(kind)].ordinal) or (
        learner is not None and not picks and not learns(learner, USUAL_KIND)
    )
    sales = sales_of(data, layout, further, in_time=in_time, season=season, picks=picks, survey=survey)
    if segments is not None:
        options["segments"] = _segments_in(sales) if further.segments else dict(segments)
    if learner is not None:
        learner = _with_options(learner, options)
        unstated = kind is None and sales.kind in (None, USUAL_KIND) and not isinstance(data, Observations)
        if unstated and not learns(learner, USUAL_KIND):
            kind = next((name for name in KINDS if KINDS[name].purchases and learns(learner, name)), None)
    if kind is None and sales.kind is None:
        warn_of_budgets(sales.groups, scores_only=scores_only)
    kind = kind_of(sales, kind)
    learning = _LEARNINGS["picks"] if picks else _LEARNINGS.get(kind, Learning)
    given = [*dict(further.roles()), *options]
    if kind != USUAL_KIND and (stray := [name for name in given if name not in learning.takes]):
        raise InputError(f"is for buyers, and has no meaning for a {kind} agent. Leave it out.", stray[0])
    learner = learning.usual_learner(**options) if learner is None else learner
    check_kind(learner, kind)
    return learning(sales, kind, learner, pool)


def _agreed(data: Data, layout: dict[str, Any], learner: Any, options: dict[str, Any]) -> tuple[dict[str, Any], Any]:
    """Both the table's reader and a learner of picks need to know these, and the user may have told either."""
    if not takes_picks(learner):
        return layout, learner
    learner = _with_options(learner, options)
    stated = {key: True for key in ("outside", "unnamed") if layout.get(key) or getattr(learner, key)}
    others = {key: given for key, given in layout.items() if key not in ("outside", "unnamed")}
    return others if isinstance(data, Observations | Mapping) else others | stated, replace(learner, **stated)


def _segments_in(sales: Sales) -> dict[str, str]:
    segments: dict[str, str] = {}
    for group in sales.groups:
        for good, name in group.segments.items():
            if segments.setdefault(good, name) != name:
                raise InputError(f'puts {good} in both "{segments[good]}" and "{name}". Keep one.', "segments")
    return segments


def _with_options(learner: Any, options: dict[str, Any]) -> Any:
    if not callable(getattr(learner, "learn", None)):
        raise InputError(f"should be a learner, such as rp.learners.Surplus(), not {learner!r:.60}", "learner")
    if takes_picks(learner) and not isinstance(learner, type) and list(options) == ["segments"]:
        return replace(learner, **options)
    for name in options:
        if not isinstance(learner, type):
            raise InputError("cannot be given beside a learner. Give it to the learner itself, if that takes it.", name)
        if not takes(learner, name):
            raise InputError(f"is not an option of {learner.__name__}. Leave it out.", name)
    return instance_of(learner, options) if isinstance(learner, type) else learner


def learn(
    data: Data,
    *,
    covariates: Names = None,
    pool: bool = False,
    trend: bool = False,
    season: float | None = None,
    last_prices: bool = False,
    half_life: float | None = 0.3,
    mean: bool = False,
    costs: str | None = None,
    kind: str | None = None,
    learner: Any = None,
    instruments: Names = None,
    segments: Any = None,
    sold_out: str | None = None,
    **layout: Any,
) -> dict[str, Agent]:
    """Learn a twin for each group of a table, such as each store.

    Parameters
    ----------
    data : DataFrame, path, Observations or dict of them
        Prices and quantities by round. Observations have no dates, so their last rounds are taken to coincide.
    covariates : list of str, optional
        Columns that say what else moved demand; see ``read``. ``twin.given`` sets their values.
    pool : bool
        Each group borrows from the rest as far as they prove alike, which most helps one with few rounds.
    trend, season, last_prices, half_life
        As for ``rp.learners.Demand``, when no ``learner`` is given. A consumer takes the first two.
    mean : bool
        The twins answer with mean sales. By default they answer with a typical round's, which is the better
        forecast of any one round. ``price``, ``tax`` and ``elasticities`` use the mean either way.
    costs : str, optional
        The column of unit costs; "cost" also finds cost_tea, cost_jam and so on. ``price`` then uses the last ones.
    kind : {"buyer", "consumer"}, optional
        "consumer" says that each round's spending is a budget, and learns with ``Utility``. Without a kind,
        the groups are buyers, and a warning says if their spending looks like a fixed budget.
    learner : Learner, optional
        Any learner, your own too. By default it is ``Demand`` for buyers, ``Utility`` for consumers, ``Latency`` for
        traffic, ``Logit`` if the layout names a ``choice``, and otherwise ``Surplus``.
    instruments : list of str, optional
        Columns that moved prices but not demand, such as costs. Give them if prices may have followed demand.
    segments : str or mapping, optional
        The column that groups close substitutes, or each good's segment by name. By default they are learned.
    sold_out : str, optional
        The column that is true where stock ran out, so that demand was at least the sales.
    **layout
        How the table is laid out; see ``read``.

    Returns
    -------
    dict of str to Agent
        Keyed as ``read`` is. A group that cannot be learned is left out, with a warning. ``rp.save`` stores it.
        A twin's ``cautions`` say which of its learner's assumptions the data contradict.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> sales = pd.DataFrame({"store": [1, 2] * 30, "week": np.arange(60) // 2, "p_tea": rng.uniform(2, 3, 60)})
    >>> sales["deal"] = rng.integers(2, size=60)
    >>> sales["q_tea"] = 100 * sales.store * np.exp(-sales.p_tea) * 2**sales.deal
    >>> twins = rp.analysis.learn(sales, by="store", covariates=["deal"], pool=True)
    >>> round(twins["2"].given({"deal": 1}).respond([2.5])[0])
    33
    """
    options: dict[str, Any] = {"trend": trend, "season": season, "last_prices": last_prices, "half_life": half_life}
    options |= {"mean": mean, "in_time": kind not in KINDS or not KINDS[str(kind)].ordinal}  # Budgets have no order.
    options |= {"instruments": instruments, "segments": segments, "sold_out": sold_out}
    return (
        learning_of(data, layout, learner, kind, pool, covariates=covariates, costs=costs, **options).twins().reported()
    )


@checked
def holdout(
    data: Data,
    *,
    share: Share = 0.2,
    origins: Origins = 1,
    per_good: bool = False,
    confidence: Confidence = 0.9,
    covariates: Names = None,
    pool: bool = False,
    trend: bool = False,
    season: float | None = None,
    last_prices: bool = False,
    half_life: float | None = 0.3,
    mean: bool = False,
    kind: str | None = None,
    learner: Any = None,
    instruments: Names = None,
    segments: Any = None,
    sold_out: str | None = None,
    **layout: Any,
) -> pd.DataFrame:
    """Train several models on each group's first rounds, and score them on the rest.

    Parameters
    ----------
    data : DataFrame, path, Observations or dict of them
        Prices and quantities by round.
    share : float
        The share of rounds, at the end, to hold out. Pooled stores are all cut at one date.
    origins : int
        Split the held-out rounds into this many spans, and predict each from all the rounds before it.
    per_good : bool
        Give rows for each good, in a last column ``good``.
    confidence : float
        That of the twin's forecast intervals.
    covariates, pool, trend, season, last_prices, half_life, mean, learner, instruments, segments, sold_out
        As for ``learn``.
    kind : {"buyer", "consumer"}, optional
        "consumer" says that each round's spending is a budget, and compares ``Utility``, ``Afriat`` and the mean
        shares, by the mean absolute error of the budget shares. Without a kind,
        the groups are buyers, and a warning says if their spending looks like a fixed budget.
    **layout
        How the table is laid out; see ``read``.

    Returns
    -------
    DataFrame
        A row per group and ``model``. Its ``error`` is the sum of absolute errors over the sum of sales, and its
        ``bias`` the sum of errors over it. ``coverage`` is the share of sales inside the twin's intervals. The models
        are the ``Demand`` learner, plain log-log regression, each good's median, the ``FCF`` learner, and a tuned
        ``regression`` that knows all that ``Demand`` does. Another ``learner`` comes first, under its name in lower
        case. Beside the twin of traffic or of a contract agent stands only the median. For one pick a round, the
        ``error`` is the log loss, with the ``hit_rate`` and the number of ``choices``, by which to weigh the groups.

    Examples
    --------
    >>> prices = np.random.default_rng(0).uniform(2, 5, 40)
    >>> errors = rp.analysis.holdout(pd.DataFrame({"p_tea": prices, "q_tea": 60 / prices**2}))
    >>> errors.set_index("model").error.round(1)[["demand", "loglog"]].tolist()
    [0.0, 0.0]
    """
    options: dict[str, Any] = {"trend": trend, "season": season, "last_prices": last_prices, "half_life": half_life}
    options |= {"instruments": instruments, "segments": segments, "sold_out": sold_out}
    learning = learning_of(
        data, layout, learner, kind, pool, covariates=covariates, scores_only=True, mean=mean, **options
    )
    return learning.errors(learning.hold_out(share, origins, confidence), per_good)
