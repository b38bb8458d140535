"""One run: play the rounds, learn at each checkpoint, and score."""

import threading
import warnings
from collections.abc import Iterator
from dataclasses import asdict

import numpy as np

from revpref.agents import Agent, RoutingAgent
from revpref.io.csv_text import csv_lines
from revpref.observations import Observations
from revpref.pac.scoring import TestSet
from revpref.principals import Optimizing
from revpref.report.sketches import sketch
from revpref.rounds import test_draws, uniform_draws
from revpref.scenario import theory_checks
from revpref.scenario.results import Outcome
from revpref.scenario.setup import Setup, Stage
from revpref.scenario.study import Study
from revpref.support.blas import one_blas_thread
from revpref.support.errors import InputError, Key, LearningError, RevprefWarning, during, explain

# Warning filters and BLAS limits belong to the process, and a Dask worker may have several threads.
_ONE_RUN_AT_A_TIME = threading.Lock()


class _Run:
    def __init__(self, study: Study, number: int) -> None:
        self.study, self.number = study, number
        self.outcome = Outcome()
        self.at: Key = ()

    def play(self, caught: list[warnings.WarningMessage]) -> None:
        setup, labels = self.study.setup(self.number), list(self.study.labels(self.number).values())
        for stage in setup.stages:
            self.at = ("principals", stage.name)
            seen = stage.principal.interact(
                stage.agent, setup.settings.rounds, seed=setup.stream("principals", stage.name)
            )
            rounds, goods = seen.prices.shape
            cells = np.repeat(np.arange(1, rounds + 1), goods), list(seen.goods or ()) * rounds
            rows = zip(cells[0].tolist(), cells[1], seen.prices.ravel().tolist(), seen.choices.ravel().tolist())
            self.outcome.observations += csv_lines([*labels, stage.name], rows)
            self.outcome.scores += csv_lines([*labels, stage.name], self._scores(setup, stage, seen, caught))

    def _note(self, message: object) -> None:
        if (note := f"{'.'.join(map(str, self.at))}: {message}") not in self.outcome.notes:
            self.outcome.notes.append(note)

    def _scores(
        self, setup: Setup, stage: Stage, seen: Observations, caught: list[warnings.WarningMessage]
    ) -> Iterator[tuple]:
        def collect_warnings() -> None:
            while caught:
                self._note(caught.pop(0).message)

        if isinstance(stage.principal, Optimizing):
            regret = stage.principal.regret(stage.agent, seen)
            series = {
                "payoff": regret.payoffs,
                "regret": regret.regrets,
                "cumulative_regret": np.cumsum(regret.regrets),
            }
            for row in range(len(seen)):
                yield from ((stage.adviser, row + 1, name, float(values[row])) for name, values in series.items())
            yield stage.adviser, len(seen), "best_payoff", regret.best_payoff
            yield stage.adviser, len(seen), "best_payoff_proven", float(regret.proven)
            if isinstance(stage.agent, RoutingAgent):
                untolled = stage.agent.respond(np.zeros(stage.agent.domain.dimension))
                yield stage.adviser, len(seen), "untolled_payoff", -float(stage.agent.total_latency(untolled))
        test_set = self._test_set(setup, stage) if stage.watchers else None
        if test_set is not None and not test_set.dimensions.any():
            self._note("every test choice is a corner, so no gradient is scored. Check prices and curvature.")
        collect_warnings()
        twins: dict[str, Agent] = {}
        for name, learner in stage.watchers.items():
            self.at = ("learners", name)
            for rounds in setup.checkpoints:
                try:
                    with during(f"after round {rounds}"):
                        twins[name] = twin = learner.learn(seen[:rounds])
                        assert test_set is not None
                        metrics = asdict(test_set.score(twin, setup.scoring.epsilon, setup.scoring.confidence))
                        metrics |= twin.diagnostics
                        if name in setup.checks:
                            parties = learner, stage.principal, stage.agent, twin
                            last, rng = (
                                rounds == setup.checkpoints[-1],
                                setup.stream("pac", stage.name, name, str(rounds)),
                            )
                            metrics |= theory_checks.measure(
                                setup.checks[name], setup.scoring, *parties, seen[:rounds], last, rng
                            )
                except LearningError as error:
                    if rounds == setup.checkpoints[-1] and name not in twins:
                        raise
                    self._note(f"no score after round {rounds}: {error}")
                    continue
                yield from ((name, rounds, metric, float(value)) for metric, value in metrics.items())
            collect_warnings()
        if self.number == 0 and (drawn := sketch(stage.name, stage.agent, twins, seen)):
            self.outcome.sketches.append(drawn)

    def _test_set(self, setup: Setup, stage: Stage) -> TestSet:
        size, rng = setup.scoring.test_size, setup.stream("score", stage.name)
        with during("while drawing test prices"):
            if stage.test_box is not None:
                return TestSet(stage.agent, *uniform_draws(stage.agent, stage.test_box, size, rng))
            return TestSet(stage.agent, *test_draws(stage.design, stage.agent, size, rng))


def simulate(study: Study, number: int) -> Outcome:
    run = _Run(study, number)
    with (
        _ONE_RUN_AT_A_TIME,
        one_blas_thread(),
        warnings.catch_warnings(record=True) as caught,
        study.inputs.importable(),
    ):
        warnings.simplefilter("always", RevprefWarning)
        try:
            run.play(caught)
        except (Exception, SystemExit) as error:
            key = run.at or getattr(error, "key", ())
            where = f"{study.place(key, number)}: {'.'.join(map(str, run.at))}{': ' * bool(run.at)}"
            return Outcome(failure=where + explain(error), bad_input=isinstance(error, InputError))
    return run.outcome
