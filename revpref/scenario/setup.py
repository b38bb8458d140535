"""One run's agents, principals and learners, built and checked against each other."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from revpref.agents import Agent, Buyer, Market, goods_of, model_of
from revpref.domains import Flows
from revpref.io.market import read_prices
from revpref.learners import Learner
from revpref.learners.base import check_fits
from revpref.numerics.polyhedra import BoxRegion
from revpref.principals import Fixed, Optimizing, Principal
from revpref.principals.base import Design, price_box
from revpref.rounds import design_of
from revpref.scenario import theory_checks
from revpref.scenario.agent_specs import make_agent
from revpref.scenario.components import LEARNERS, PRINCIPALS, Context, built, require, split_type
from revpref.scenario.inputs import Inputs
from revpref.scenario.settings import Checks, Scoring, Settings, learner_wiring, principal_wiring
from revpref.support import limits
from revpref.support.errors import InputError, UnknownKey, nearest, suggest
from revpref.support.options import under, validated


@dataclass(frozen=True)
class Stage:
    """A principal, whom it faces, and who watches."""

    name: str
    principal: Principal
    agent: Agent
    watchers: dict[str, Learner]
    adviser: str
    design: Design
    test_box: BoxRegion | None


class Setup:
    def __init__(self, data: Any, inputs: Inputs, replication: int) -> None:
        self.settings = settings = Settings(**validated(Settings, data))
        self.inputs, self.replication = inputs, replication
        with under("score"):
            self.scoring = Scoring(**validated(Scoring, settings.score or {}))
            self.checkpoints = self.scoring.checkpoints(settings.rounds)
            if not self.checkpoints or self.checkpoints[-1] > settings.rounds:
                raise InputError(f"give rounds from 1 to {settings.rounds}, or raise rounds", "after")
            if (self.scoring.low is None) != (self.scoring.high is None):
                raise InputError("give both low and high, or neither")
        self._unused_agents = {name: self._agent(name) for name in settings.agents}
        self.watched = {name: self._learner(name)[1] for name in settings.learners or {}}
        self.checks: dict[str, Checks] = {}
        for name, given in (settings.pac or {}).items():
            with under("pac", name):
                _look_up(name, self.watched, "learner")
                self.checks[name] = Checks(**validated(Checks, given))
        self.stages = [self._stage(name) for name in settings.principals]

    def stream(self, *names: str) -> np.random.Generator:
        """Return the random stream of a component, which no other component can disturb."""
        digest = hashlib.sha256("\0".join(names).encode()).digest()
        return np.random.default_rng([self.settings.seed, self.replication, int.from_bytes(digest[:16])])

    @property
    def cells(self) -> int:
        return sum(self.settings.rounds * stage.agent.domain.dimension for stage in self.stages)

    def rehearse(self) -> None:
        """Try the extreme prices wherever they could have no answer, so that this shows before work starts."""
        for stage in self.stages:
            box, listed = stage.design.box, stage.design.listed
            if box and type(stage.agent).__module__.startswith("revpref."):
                with under("principals", stage.name):
                    if not model_of(stage.agent).region.bounded:
                        stage.agent.respond([box.lower, box.upper] if listed is None else listed)
                    elif isinstance(stage.agent.domain, Flows) and box.lower.min() < 0:
                        stage.agent.respond(box.lower)

    def _agent(self, name: str) -> Agent:
        with under("agents", name):
            return make_agent(self.settings.agents[name], Context(self.inputs, self.stream("agents", name)))

    def _learner(self, name: str) -> tuple[Learner, list[str]]:
        with under("learners", name):
            maker, options, custom = split_type((self.settings.learners or {})[name], LEARNERS, self.inputs)
            watches = validated(learner_wiring, {"watches": options.pop("watches", None)})["watches"]
            watched = [watches] if isinstance(watches, str) else watches or list(self.settings.principals)
            with under("watches"):
                if watches == []:
                    raise InputError("name a principal, or leave the key out to watch them all")
                for principal in watched:
                    _look_up(principal, self.settings.principals, "principal")
            learner = built(maker, options, custom, "watches")
            if not callable(getattr(learner, "learn", None)):
                raise InputError(f"{maker.__name__} must define learn(self, observations).", "type")
        return learner, watched

    def _faced(self, options: dict[str, Any]) -> Agent:
        for key in () if "agent" in options else options:
            if nearest(key, ["agent"]):
                raise UnknownKey.among(["agent"], key)
        only = list(self.settings.agents) if len(self.settings.agents) == 1 else []
        wiring = {"agent": options.pop("agent")} if "agent" in options else {"agent": only[0]} if only else {}
        named = validated(principal_wiring, wiring)["agent"]
        with under("agent"):
            names = [named] if isinstance(named, str) else named
            for name in names:
                _look_up(name, self.settings.agents, "agent")
            # Each principal gets its own copy, so that an agent with a memory cannot link two of them.
            agents: list[Any] = [self._unused_agents.pop(name, None) or self._agent(name) for name in names]
            if len(agents) != 1 and not all(isinstance(agent, Buyer) for agent in agents):
                raise InputError("only buyers can be faced together")
            return agents[0] if len(agents) == 1 else Market(agents)

    def _stage(self, name: str) -> Stage:
        with under("principals", name):
            maker, options, custom = split_type(self.settings.principals[name], PRINCIPALS, self.inputs)
            agent, adviser = self._faced(options), ""
            if issubclass(maker, Optimizing) and "learner" in options:
                with under("learner"):
                    _look_up(adviser := str(options["learner"]), self.watched, "learner")
                options["learner"] = self._learner(adviser)[0]
            if maker is Fixed and isinstance(options.get("prices"), str):
                with under("prices"):
                    options["prices"] = read_prices(self.inputs.file(options["prices"]), goods_of(agent))
            principal = require(built(maker, options, custom, "agent"), Principal, "rp.principals.Principal")
            design = design_of(principal, agent)
        goods = agent.domain.dimension
        limits.RUN_CELLS.check(self.settings.rounds * goods, "rounds")
        limits.RUN_CELLS.check(self.scoring.test_size * goods, "score", "test_size")
        watchers = {learner: self._learner(learner)[0] for learner, watched in self.watched.items() if name in watched}
        for learner_name, learner in watchers.items():
            with under("learners", learner_name):
                check_fits(learner, model_of(agent).blank())
            if learner_name in self.checks:
                with under("pac", learner_name):
                    theory_checks.refuse_misfits(self.checks[learner_name], learner, principal, agent)
                    limits.RUN_CELLS.check(self.checks[learner_name].certificate * goods, "certificate")
        with under("score"):
            scoring = self.scoring
            test_box = None if scoring.low is None else price_box(scoring.low, scoring.high, None, goods_of(agent))
            if watchers and test_box is None and not (design.box or design.probed):
                raise InputError(f'the principal "{name}" implies no test prices. Add score: {{low: ..., high: ...}}.')
        return Stage(name, principal, agent, watchers, adviser, design, test_box)


def _look_up(name: str, known: Any, what: str) -> None:
    if name not in known:
        raise InputError(f'there is no {what} "{name}". {suggest(name, known)}')
