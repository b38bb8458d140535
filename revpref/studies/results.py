"""A study's results, read back from its folder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import pandas as pd

from revpref.studies.result_files import COLUMNS, opened_manifest, read_rows
from revpref.studies.summary import summarized
from revpref.support.errors import warn
from revpref.support.options import Real, Whole, about, check

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _options(
    confidence: Annotated[Real, about("The probability that an interval holds the true mean.", gt=0, lt=1)],
    round: Annotated[Whole | None, about("The round to summarise.", ge=1)],
) -> None:
    """Declares the options of a summary or plot."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Results:
    """The tables of a study, as ``run`` and ``load`` return them.

    Parameters
    ----------
    observations : DataFrame
        A column per ``vary`` key, then replication, principal, round, good, price and quantity.
    scores : DataFrame
        A column per ``vary`` key, then replication, principal, learner, round, metric and value.
    manifest : dict
        The title, the scenario's text, versions, notes and any failures.

    Examples
    --------
    >>> _ = open("study.yaml", "w").write('''
    ... agents: {shopper: {type: buyer, goods: 2, value: {type: log}, max_quantity: 10}}
    ... principals: {store: {type: random, low: 1, high: 3}}
    ... rounds: 20
    ... ''')
    >>> rp.run("study.yaml")
    Results('study': 1 runs, 0 failed, 40 rows of observations, 0 of scores)
    """

    observations: pd.DataFrame = field(repr=False)
    scores: pd.DataFrame = field(repr=False)
    manifest: dict[str, Any] = field(repr=False)

    def summary(
        self,
        metrics: str | Sequence[str] | None = None,
        *,
        against: str | None = None,
        round: int | None = None,
        confidence: float = 0.95,
    ) -> pd.DataFrame:
        """Return means over replications, with intervals and paired differences from a baseline.

        Parameters
        ----------
        metrics : str or list of str, optional
            Which scores to summarise. By default these are the errors of twins, payoff and regret.
        against : str, optional
            The learner or principal that the others are compared with. By default it is the first learner, or
            the first principal where a principal has only one row.
        round : int, optional
            The round to summarise. By default it is each row's last.
        confidence : float
            The level of the intervals, which are Student's.

        Returns
        -------
        DataFrame
            A row per setting, principal, learner and metric. After ``round`` and ``metric`` come the number of
            ``replications`` and their ``mean``, from ``lower`` to ``upper``. Then come the baseline, ``against``,
            and the row's ``difference`` from it, replication by replication, from ``difference_lower`` to
            ``difference_upper``. Last is the ``rate``, the slope of log mean against log rounds, from
            ``rate_lower`` to ``rate_upper``. Intervals need two replications, and are NaN with one.

        Examples
        --------
        >>> _ = open("study.yaml", "w").write('''
        ... agents: {shopper: {type: buyer, goods: 2, value: {type: log}, max_quantity: 10}}
        ... principals: {store: {type: random, low: 1, high: 3}}
        ... learners: {paper: {type: fcf}, separable: {type: separable}}
        ... rounds: 20
        ... replications: 4
        ... score: {after: [5, 20], test_size: 50}
        ... ''')
        >>> row = rp.run("study.yaml").summary("response_rmse").iloc[1]
        >>> row["learner"], row["against"], bool(row["difference_upper"] < 0)
        ('separable', 'paper', True)
        """
        check(_options, {"confidence": confidence, "round": round})
        table = summarized(self.scores, list(self.manifest["vary"]), metrics, against, round, confidence)
        self._warn_of_caveats()
        return table

    def plot(
        self, metric: str, *, where: Mapping[str, Any] | None = None, log: bool | None = None, confidence: float = 0.95
    ) -> "Figure":
        """Plot a score against rounds: a line per learner or principal, and a panel per setting under ``vary``.

        Lines are means over replications, and bands are confidence intervals for those means. Where both axes
        are logarithmic, the legend gives each line's fitted rate of convergence, and the bands are Student's
        intervals for the logarithm of the mean, by the delta method.

        Parameters
        ----------
        metric : str
            A value of ``scores["metric"]``, such as "response_rmse", "regret" or "cumulative_regret". With
            "deviation", it draws the prices and payoffs of the deviation test.
        where : dict, optional
            Draw only rows whose columns have these values, such as ``{"learner": ["paper", "smooth"]}``.
        log : bool, optional
            Whether the axes are logarithmic. By default they are, unless a mean is negative or all are zero.
        confidence : float
            The level of the bands.

        Returns
        -------
        matplotlib.figure.Figure
            Its ``savefig`` writes PDF, SVG or PNG, according to the file's name.

        Examples
        --------
        >>> _ = open("study.yaml", "w").write('''
        ... agents: {shopper: {type: buyer, goods: 2, value: {type: log}, max_quantity: 10}}
        ... principals: {store: {type: random, low: 1, high: 3}}
        ... learners: {paper: {type: fcf}}
        ... rounds: 20
        ... score: {after: [5, 20], test_size: 50}
        ... vary: {agents.shopper.noise: [0, 0.1]}
        ... ''')
        >>> figure = rp.run("study.yaml").plot("response_rmse")
        >>> [axes.get_title() for axes in figure.axes]
        ['noise = 0', 'noise = 0.1']
        >>> figure.savefig("errors.pdf")
        """
        from revpref.studies.plots import metric_figure

        check(_options, {"confidence": confidence, "round": None})
        figure = metric_figure(self.scores, list(self.manifest["vary"]), metric, where or {}, log, confidence)
        self._warn_of_caveats()
        return figure

    def _warn_of_caveats(self) -> None:
        for caveat in self.manifest.get("caveats", ()):
            warn(caveat)
        if failed := len(self.manifest["failures"]):
            warn(f"{failed} of {self.manifest['runs']} runs failed and are left out; see manifest['failures'].")

    def __repr__(self) -> str:
        manifest = self.manifest
        return (
            f"Results({manifest['title']!r}: {manifest['runs']} runs, {len(manifest['failures'])} failed, "
            f"{len(self.observations)} rows of observations, {len(self.scores)} of scores)"
        )

    def _repr_html_(self) -> str:
        from revpref.studies.report import notebook_view

        return notebook_view(self.manifest, self.scores)


def read_results(folder: Path) -> Results:
    manifest = opened_manifest(folder)
    return Results(**{name: read_rows(folder, name, manifest["vary"]) for name in COLUMNS}, manifest=manifest)
