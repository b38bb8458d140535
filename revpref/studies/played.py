"""One world of a run: its rounds, and every principal's and learner's scores."""

import base64
import copy
import io
import pickle
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np

from revpref.core.agents.base import Agent, agent_in_round, model_of
from revpref.core.agents.derived import Residual
from revpref.core.observations import Observations, by_round, part_of, unchecked
from revpref.core.prices import PriceBox
from revpref.core.principals.advice import at_rival_prices, rival_prices
from revpref.core.principals.regret import Rival, regret_of, rivalry_scores
from revpref.core.principals.rounds import Seat, play_together, test_draws, uniform_draws
from revpref.functions import Function
from revpref.pac.scoring import TestSet
from revpref.principals import Principal
from revpref.studies import theory_checks
from revpref.studies.screening import SCREENED_PRICES, custom_parts, doubts
from revpref.studies.setup import Setup, Stage, World
from revpref.support.errors import Key, LearningError, during, warn

View = tuple[Observations, TestSet]
"""At a checkpoint: what learners are given, and the truth of that round to score them on."""
_TRIPS_IN_A_TOLL = 10.0


def observation_rows(stage: Stage, seen: Observations) -> Iterator[tuple]:
    seen = part_of(seen, stage.own)
    rounds, goods = seen.prices.shape
    numbers = np.repeat(np.arange(1, rounds + 1), goods).tolist()
    return zip(numbers, list(seen.goods or ()) * rounds, seen.prices.ravel().tolist(), seen.choices.ravel().tolist())


class Played:
    def __init__(
        self, setup: Setup, world: World, move_to: Callable[[Key], None], stored: list[Observations] | None = None
    ) -> None:
        """Play the rounds, unless they are ``stored``. ``move_to`` hears the key of each component that starts work."""
        self.setup, self.world, self.move_to = setup, world, move_to
        self.agent = world[0].agent
        self._memory = memory_of(self.agent)
        move_to(("principals", world[0].name))
        self.histories = {stage.name: seen for stage, seen in zip(world, stored or self._play())}
        self.posted = self.histories[world[0].name].prices
        if not stored and setup.replication == 1 and custom_parts(self.agent):
            move_to(("agents", world[0].faces[0]))
            tried = self.posted[np.linspace(0, len(self.posted) - 1, SCREENED_PRICES).astype(int)]
            for doubt in doubts(setup.faced(world[0].faces), tried):
                warn(doubt)

    def _play(self) -> list[Observations]:
        setup, first = self.setup, self.world[0]
        if first.own is None:
            rng = setup.stream("principals", first.name)
            return [first.principal.interact(self.agent, setup.settings.rounds, seed=rng)]
        seats = [
            Seat(stage.principal, setup.stream("principals", stage.name), stage.own, stage.sees_all, stage.name)
            for stage in self.world
        ]
        return play_together(seats, self.agent, setup.settings.rounds, setup.stream("rivals", *first.faces))

    @cached_property
    def can_be_restored(self) -> bool:
        """Whether the stored rounds are all that scoring needs. Twins meet the agent as the rounds left it."""
        return type(self.world[0].principal).interact is Principal.interact and memory_of(self.agent) == self._memory

    def scores(self, stage: Stage, name: str, views: dict[int, View]) -> tuple[list[tuple], Agent, View]:
        """Return a learner's rows of (round, metric, value), its last twin, and the view on which that was scored."""
        self.move_to(("learners", name))
        rows: list[tuple] = []
        for rounds, (known, test_set) in views.items():
            try:
                with during(f"after round {rounds}"):
                    twin = stage.watchers[name].learn(known[:])
                    metrics = self._twin_scores(stage, name, twin, known, test_set)
            except LearningError as error:
                if rounds == self.setup.checkpoints[-1] and not rows:
                    raise
                warn(f"no score after round {rounds}: {error}")
                continue
            rows += [(rounds, metric, float(value)) for metric, value in metrics.items()]
            last = twin, views[rounds]
        return rows, *last

    def payoffs(self, stage: Stage) -> Iterator[tuple]:
        """Yield a principal's own rows of (round, metric, value)."""
        self.move_to(("principals", stage.name))
        seen = self.histories[stage.name]
        if stage.objective is None:
            return
        regret = regret_of(self.agent, seen.prices, stage.objective, stage.limits or self._any_tolls(stage), stage.own)
        series = {"payoff": regret.payoffs, "regret": regret.regrets, "cumulative_regret": np.cumsum(regret.regrets)}
        for number, values in enumerate(np.transpose(list(series.values())).tolist(), 1):
            yield from ((number, name, value) for name, value in zip(series, values))
        last = {"best_payoff": regret.best_payoff, "best_payoff_proven": regret.proven}
        if not stage.objective.visible:
            none = np.zeros((1, seen.prices.shape[1]))
            last["untolled_payoff"] = model_of(agent_in_round(self.agent, len(seen))).payoffs(none[0], none)[0]
        last |= self._rivalry.get(stage.name, {})
        yield from ((len(seen), name, float(value)) for name, value in last.items())

    def _any_tolls(self, stage: Stage) -> PriceBox | None:
        """A fixed list of tolls states no limits, so it is compared with tolls as high as many whole trips."""
        if stage.objective is None or stage.objective.visible or stage.design.listed is None:
            return None
        model = model_of(agent_in_round(self.agent, 1))
        none = np.zeros((1, self.posted.shape[1]))
        trip = -model.payoffs(none[0], none)[0] / (model.respond(none).max() or 1.0)
        highest = max(_TRIPS_IN_A_TOLL * trip, self.posted.max())
        return PriceBox(np.minimum(self.posted.min(axis=0), 0.0), none[0] + highest)

    @cached_property
    def _rivalry(self) -> dict[str, dict[str, float]]:
        if len(self.world) == 1:
            return {}
        posted, rivals = self.posted, []
        for stage in self.world:
            if stage.objective is None or stage.own is None:
                warn(f"no Nash prices are computed, because {stage.name} has no costs or rewards.")
                return {}
            if stage.limits is None:
                warn(f"no Nash prices are computed, because {stage.name} has no limits. Give low and high under score.")
                return {}
            rivals.append(Rival(stage.own, stage.limits, stage.objective.terms, stage.objective.pace(len(posted))))
        scores = rivalry_scores(agent_in_round(self.agent, len(posted)), rivals, posted)
        return {stage.name: metrics for stage, metrics in zip(self.world, scores)}

    def views(self, stage: Stage) -> dict[int, View]:
        self.move_to(("principals", stage.name))
        views: dict[int, View] = {}
        seen, test_set = self.histories[stage.name], None
        # Drawing one rival's tests must not change the agent for the next.
        agent = self.agent if len(self.world) == 1 or self.can_be_restored else copy.deepcopy(self.agent)
        for rounds in self.setup.checkpoints:
            known, truth = seen[:rounds], agent_in_round(agent, rounds)
            if stage.own is not None and not stage.sees_all:
                held = rival_prices(known)
                known = at_rival_prices(known, stage.own, held)
                truth = Residual(truth, stage.own, held)
            if test_set is None or test_set.agent is not truth:
                test_set = self._test_set(stage, truth)
            views[rounds] = known, test_set
        return views

    def _test_set(self, stage: Stage, truth: Agent) -> TestSet:
        size, rng = self.setup.scoring.test_size, self.setup.stream("score", stage.name)
        with during("while drawing test prices"):
            if stage.test_box is None and stage.design.probed:
                draws = test_draws(stage.design, truth, size, rng)
            else:
                box = stage.test_box or self._prices_in_play()
                draws = uniform_draws(truth, box if stage.sees_all else box.part(stage.own), size, rng)
            test_set = TestSet(truth, *draws)
        if not test_set.dimensions.any():
            warn("every test choice is a corner, so no gradient is scored. Check prices and curvature.")
        return test_set

    def _prices_in_play(self) -> PriceBox:
        """Return every principal's limits together, or where it has none, the range that it posted."""
        lower, upper = self.posted.min(axis=0), self.posted.max(axis=0)
        for stage in self.world:
            if box := stage.design.box or stage.limits:
                if stage.own is None:
                    return box
                lower[stage.own], upper[stage.own] = box.lower, box.upper
        return PriceBox(lower, upper)

    def _twin_scores(
        self, stage: Stage, name: str, twin: Agent, known: Observations, test_set: TestSet
    ) -> dict[str, float]:
        setup, rounds = self.setup, len(known)
        metrics = asdict(test_set.score(twin, setup.scoring.epsilon, setup.scoring.confidence)) | dict(twin.diagnostics)
        if name in setup.checks:
            parties = stage.watchers[name], stage.principal, self.agent, twin
            last = rounds == setup.checkpoints[-1]
            rng = setup.stream("pac", stage.name, name, str(rounds))
            metrics |= theory_checks.measure(setup.checks[name], setup.scoring, *parties, known, last, rng)
        return metrics


def packed(seen: Observations) -> dict[str, str]:
    """Return the arrays of some rounds as text, bit for bit."""

    def text(array: Any) -> str:
        stream = io.BytesIO()
        np.save(stream, array, allow_pickle=False)
        return base64.b64encode(stream.getvalue()).decode()

    return {name: text(column) for name, column in by_round(seen).items()}


def unpacked(arrays: dict[str, str], blank: Observations) -> Observations:
    """Return those rounds, given the agent's history before any."""
    return unchecked(blank, **{name: np.load(io.BytesIO(base64.b64decode(text))) for name, text in arrays.items()})


def memory_of(agent: Agent) -> object:
    """Return a value that is equal before and after some rounds only if they left the agent as it was."""
    try:
        return pickle.dumps(_attributes(agent))
    except Exception:  # Pickling runs the user's code. What cannot be compared counts as changed.
        return object()


def _attributes(thing: Any) -> Any:
    if isinstance(thing, list | tuple):
        return [*map(_attributes, thing)]
    if not isinstance(thing, Agent | Function):
        return thing
    # revpref's other objects, such as domains and solvers, change only by filling caches.
    return {
        name: _attributes(value)
        for name, value in vars(thing).items()
        if isinstance(value, Agent | Function) or not type(value).__module__.startswith("revpref.")
    }
