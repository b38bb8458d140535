"""One world of a run: its rounds, and every principal's and learner's scores."""

import base64
import copy
import io
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict
from functools import cached_property
from typing import Any, cast

import numpy as np

from revpref.core.agents.base import Agent, agent_in_round, goods_of, memory_of, model_of
from revpref.core.agents.derived import Residual
from revpref.core.observations import Observations, unchecked
from revpref.core.prices import PriceBox
from revpref.core.principals.advice import at_rival_prices, rival_prices
from revpref.core.principals.best_answers import Standpoint
from revpref.core.principals.ledger import with_own_sales
from revpref.core.principals.regret import Posted, regret_of
from revpref.core.principals.rivalry import LEAD, Deviation, deviate, last_rounds, rivalry_scores
from revpref.core.principals.rounds import Rounds, Seat, test_draws, uniform_draws
from revpref.pac.scoring import TestSet
from revpref.principals import Principal, QLearning
from revpref.studies import theory_checks
from revpref.studies.rows import Rows
from revpref.studies.screening import SCREENED_PRICES, custom_parts, doubts
from revpref.studies.setup import Setup, Stage, World
from revpref.support.arrays import Array
from revpref.support.errors import Key, LearningError, during, warn

View = tuple[Observations, TestSet]
"""At a checkpoint: what learners are given, and the truth of that round to score them on."""
_TRIPS_IN_A_TOLL = 10.0


class Played:
    def __init__(
        self, setup: Setup, world: World, move_to: Callable[[Key], None], stored: list[Observations] | None = None
    ) -> None:
        """Play the rounds, unless they are ``stored``. ``move_to`` hears the key of each component that starts work."""
        self.setup, self.world, self.move_to = setup, world, move_to
        self.agent = world[0].agent
        self._memory = memory_of(self.agent)
        screened = not stored and setup.replication == 1 and custom_parts(self.agent)
        spare = setup.spare(world[0].faces) if screened else None
        self._settled = False
        self._deviation: Deviation | None = None
        move_to(("principals", world[0].name) if len(world) == 1 else ("principals",))
        self.histories = {stage.name: seen for stage, seen in zip(world, stored or [self._play()] * len(world))}
        """These hold every sale. A rival is shown only its own."""
        self.posted = self.histories[world[0].name].prices
        self.last = len(self.posted)
        self.kept = setup.keeping.of(self.last) if setup.keeping else np.arange(1, self.last + 1)
        self.checkpoints = sorted({min(rounds, self.last) for rounds in setup.checkpoints})
        if spare is not None:
            move_to(("agents", world[0].faces[0]))
            tried = self.posted[np.linspace(0, self.last - 1, SCREENED_PRICES).astype(int)]
            for doubt in doubts(spare, tried):
                warn(doubt)

    def _play(self) -> Observations:
        setup, settings, first = self.setup, self.setup.settings, self.world[0]
        streams = [setup.stream("principals", stage.name) for stage in self.world]
        if first.own is not None:
            noise = setup.stream("rivals", *first.faces)
        elif first.design.probed or type(first.principal).interact is not Principal.interact:
            return first.principal.interact(self.agent, settings.rounds, seed=streams[0])
        else:
            *streams, noise = streams[0].spawn(2)  # As interact does.
        undercut = setup.undercut
        tested = next((stage for stage in self.world if undercut and stage.name == undercut.by), None)
        play = Rounds(
            [*map(self._seat, self.world, streams)],
            self.agent,
            settings.rounds,
            noise,
            values=first.design.values,
            settle=settings.settle,
            spare=LEAD + 1 + undercut.rounds if undercut else 0,
        )
        with closing(play):
            play.until(settings.rounds)
            seen, self._settled = play.ledger.whole(), play.settled
            if undercut and tested:
                rival = self._standpoint(tested, self.agent, len(seen))
                self._deviation = deviate(play, rival, tested.design.grid, undercut.price, undercut.rounds)
        if settings.settle and not self._settled:
            warn(_unsettled(self.agent))
        if self._settled and model_of(self.agent).drifts:
            warn("play stopped when it had settled, but the agent changes over time and might have unsettled it later.")
        return seen

    def _seat(self, stage: Stage, rng: np.random.Generator) -> Seat:
        name = "" if stage.own is None else stage.name
        enforced = stage.limits if self.setup.settings.strict_limits else None
        return Seat(stage.principal, rng, stage.own, stage.sees_all, name, stage.known, enforced)

    def _standpoint(self, stage: Stage, agent: Agent, rounds: int) -> Standpoint:
        assert stage.objective and stage.limits
        return Standpoint(agent, stage.own, stage.objective.terms, stage.limits, stage.objective.pace(rounds))

    @cached_property
    def can_be_restored(self) -> bool:
        """Whether the rounds are worth storing, and all that scoring needs. Twins meet the agent as they left it."""
        return len(self.kept) == self.last and self._agent_is_unchanged

    @cached_property
    def _agent_is_unchanged(self) -> bool:
        return type(self.world[0].principal).interact is Principal.interact and memory_of(self.agent) == self._memory

    def observations(self, stage: Stage) -> Rows:
        seen, own = self.histories[stage.name], slice(None) if stage.own is None else stage.own
        tables = (table[self.kept - 1][:, own] for table in (seen.prices, seen.choices))
        return Rows.by_round(self.kept, np.array(seen.goods, object)[own].tolist(), *tables)

    def scores(self, stage: Stage, name: str, views: dict[int, View]) -> tuple[Rows, Agent, View]:
        """Return a learner's scores, its last twin, and the view on which that was scored."""
        self.move_to(("learners", name))
        rows: list[Rows] = []
        for rounds, (known, test_set) in views.items():
            try:
                with during(f"after round {rounds}"):
                    twin = stage.watchers[name].learn(known[:])
                    metrics = self._twin_scores(stage, name, twin, known, test_set)
            except LearningError as error:
                if rounds == self.checkpoints[-1] and not rows:
                    raise
                warn(f"no score after round {rounds}: {error}")
                continue
            rows.append(Rows.of_round(rounds, metrics))
            last = twin, views[rounds]
        return Rows.joined(rows), *last

    def payoffs(self, stage: Stage) -> Rows:
        """Return a principal's own scores."""
        self.move_to(("principals", stage.name))
        ending = {"settled": float(self._settled)} if self.setup.settings.settle else {}
        if stage.objective is None:
            return Rows.of_round(self.last, ending)
        rows, limits = self.kept - 1, stage.limits or self._any_tolls(stage)
        regret = regret_of(self._situations, stage.objective, limits, stage.own, rows if self.setup.keeping else None)
        series = {"payoff": regret.payoffs[rows], "regret": regret.regrets[rows]}
        if np.isnan((sums := np.cumsum(regret.regrets))[-1]):
            warn("regret is found only for the rounds that are kept, so there is no cumulative_regret.")
        else:
            series["cumulative_regret"] = sums[rows]
        last = {"best_payoff": regret.best_payoff, "best_payoff_proven": regret.proven}
        if not stage.objective.visible:
            none = np.zeros((1, self.posted.shape[1]))
            last["untolled_payoff"] = model_of(agent_in_round(self.agent, self.last)).payoffs(none[0], none)[0]
        last |= self._rivalry.get(stage.name, {}) | ending
        return Rows.joined([Rows.of_series(self.kept, series), Rows.of_round(self.last, last), *self._tested(stage)])

    @cached_property
    def _situations(self) -> Posted:
        return Posted(self.agent, self.posted)

    def _tested(self, stage: Stage) -> list[Rows]:
        """Return the scores of the deviation test, whose rounds count from 1."""
        if (deviation := self._deviation) is None:
            return []
        rival, tested = self._standpoint(stage, self.agent, self.last), deviation.tested
        goods = goods_of(self.agent)
        series = {f"deviation_price_{goods[good]}": tested.posted[:, good] for good in cast(Array, stage.own)}
        series["deviation_payoff"] = rival.payoffs(tested)
        gain = deviation.gain(rival, stage.principal.discount if isinstance(stage.principal, QLearning) else 1.0)
        return [Rows.of_series(np.arange(len(tested)) + 1, series), Rows.of_round(self.last, {"deviation_gain": gain})]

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
        for stage in self.world:
            if stage.objective is None or stage.own is None:
                warn(f"no Nash prices are computed, because {stage.name} has no costs or rewards.")
                return {}
            if stage.limits is None:
                warn(f"no Nash prices are computed, because {stage.name} has no limits. Give low and high under score.")
                return {}
        agent, settle = agent_in_round(self.agent, self.last), self.setup.settings.settle
        ending = last_rounds(self.posted, settle if settle and self._settled else max(self.last // 10, 1))
        scores = rivalry_scores([self._standpoint(stage, agent, self.last) for stage in self.world], ending)
        return {stage.name: metrics for stage, metrics in zip(self.world, scores)}

    def views(self, stage: Stage) -> dict[int, View]:
        self.move_to(("principals", stage.name))
        views: dict[int, View] = {}
        seen, test_set = self.histories[stage.name], None
        if stage.own is not None and not stage.sees_all:
            seen = with_own_sales(seen, stage.own)
        # Drawing one rival's tests must not change the agent for the next.
        agent = self.agent if len(self.world) == 1 or self._agent_is_unchanged else copy.deepcopy(self.agent)
        for rounds in self.checkpoints:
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
            last = rounds == self.checkpoints[-1]
            rng = setup.stream("pac", stage.name, name, str(rounds))
            metrics |= theory_checks.measure(setup.checks[name], setup.scoring, *parties, known, last, rng)
        return metrics


def _unsettled(agent: Agent) -> str:
    cause = "play did not settle before the last round."
    if not model_of(agent).noisy:
        return cause
    return f"{cause} Random sales keep policies changing. A menu with outcomes: mean records shares in their place."


def packed(arrays: dict[str, Array]) -> dict[str, str]:
    """Return the arrays of some rounds as text, bit for bit."""

    def text(array: Any) -> str:
        stream = io.BytesIO()
        np.save(stream, array, allow_pickle=False)
        return base64.b64encode(stream.getvalue()).decode()

    return {name: text(column) for name, column in arrays.items()}


def unpacked(arrays: dict[str, Any], blank: Observations) -> Observations:
    """Return those rounds, packed or not, given the agent's history before any."""

    def array(given: Any) -> Array:
        return np.load(io.BytesIO(base64.b64decode(given))) if isinstance(given, str) else given

    return unchecked(blank, **{name: array(given) for name, given in arrays.items()})
