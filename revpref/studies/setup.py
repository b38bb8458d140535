"""One run's agents, principals and learners, wired and checked against each other."""

import hashlib
import inspect
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np

from revpref.core.agents.base import Agent, goods_of, model_of
from revpref.core.agents.kind import KINDS
from revpref.core.agents.mixtures import Market
from revpref.core.learners.base import check_fits, prior_is_agent
from revpref.core.observations import Observations, part_of
from revpref.core.prices import PriceBox, price_box
from revpref.core.principals.base import check_rivals, design_for
from revpref.core.principals.grids import PriceGrid
from revpref.core.principals.owners import check_owners, owned_goods
from revpref.core.principals.payoffs import Objective
from revpref.core.principals.rounds import Design, outside_limits
from revpref.learners import Learner, Regression
from revpref.principals import ExploreThenCommit, Fixed, Informative, Optimizing, Principal
from revpref.studies import theory_checks
from revpref.studies.agents import Company, made_of, make_agent
from revpref.studies.components import LEARNERS, PRINCIPALS, built, estimator_of, require, split_type
from revpref.studies.given import NotCopiedError, copied
from revpref.studies.inputs import Inputs
from revpref.studies.screening import custom_parts
from revpref.studies.settings import Checks, Keeping, Scoring, Settings, Undercut, learner_wiring, principal_wiring
from revpref.support import limits
from revpref.support.arrays import Array
from revpref.support.errors import InputError, UnknownKey, nearest, suggest, warn
from revpref.support.labels import per_good
from revpref.support.options import options_model, takes, under, validated
from revpref.tables.plans import read_prices

_PAYOFF_KEYS = ("costs", "rewards", "stock_per_round", "stock_in_total")


@dataclass(frozen=True)
class Stage:
    """A principal, whom it faces, and who watches."""

    name: str
    principal: Principal
    faces: tuple[str, ...]
    agent: Agent
    own: Array | None
    """The goods that it prices, if rivals price the others."""
    sees_all: bool
    design: Design
    objective: Objective | None
    limits: PriceBox | None
    """Where its prices may lie, if that is known. Regret compares with the best of these."""
    adviser: str
    watchers: dict[str, Learner]
    test_box: PriceBox | None

    @property
    def known(self) -> PriceGrid | PriceBox | None:
        """What its rivals know of the prices that it may post."""
        return self.design.grid or self.design.box or self.limits


World = tuple[Stage, ...]
"""The principals that share one agent's rounds. Most have a world to themselves."""


def taken_wiring(maker: Any, options: dict[str, Any]) -> dict[str, Any]:
    """Return the keys that every principal has, and leave in ``options`` only those that its class takes."""
    keys = [key for key in (*_PAYOFF_KEYS, "owns", "sees", "low", "high") if key in options]
    # A class that takes any keyword gets only the keys that it got in the first release.
    taken = {*inspect.signature(maker).parameters, *filter(partial(takes, maker), ("costs", "rewards", "low", "high"))}
    return {key: options[key] if key in taken else options.pop(key) for key in keys}


def ownership(wiring: dict[str, Any], agent: Agent) -> tuple[Array | None, bool]:
    """Return the places of the goods that a principal owns, and whether it sees every sale."""
    given = validated(principal_wiring, {key: wiring[key] for key in ("owns", "sees") if key in wiring}, partial=True)
    if (owns := given.get("owns")) is None:
        if "sees" in given:
            raise InputError("applies only to a principal that owns some of the goods. Add owns.", "sees")
        return None, True
    own = owned_goods(owns, agent)
    return own, given.get("sees") == "all" or len(own) == len(goods_of(agent))


def aims(
    wiring: dict[str, Any], design: Design, blank: Observations, own_keys: Collection[Any]
) -> tuple[Objective | None, PriceBox | None]:
    """Return a principal's objective and price limits. Keys that its own class takes may mean something else."""
    objective = design.objective
    limits = design.box if design.listed is None else None
    terms = {key: wiring[key] for key in _PAYOFF_KEYS if wiring.get(key) is not None}
    if objective is None and design.probed is None and (terms or KINDS[blank.kind].terms is None):
        try:
            objective = Objective.of(blank, **terms)
        except InputError as error:
            if not error.key or error.key[0] not in own_keys:
                raise
            warn(f"no regret is scored, because {error}")
    if terms and design.probed is not None:
        raise InputError("a probe posts no prices, so it has no payoff", next(iter(terms)))
    if limits is None and design.probed is None and wiring.keys() & {"low", "high"}:
        try:
            limits = price_box(wiring.get("low"), wiring.get("high"), None, blank.goods or ())
        except InputError:
            if not {"low", "high"} & {*own_keys}:
                raise
    return objective, limits


def worlds_of(stages: Iterable[Stage]) -> list[World]:
    worlds: dict[Any, list[Stage]] = {}
    for stage in stages:
        worlds.setdefault(stage.name if stage.own is None else stage.faces, []).append(stage)
    for rivals in worlds.values():
        if rivals[0].own is not None:
            _check_world(rivals)
    return [*map(tuple, worlds.values())]


def _check_world(rivals: list[Stage]) -> None:
    owners = {stage.name: cast(Array, stage.own) for stage in rivals}
    with under("principals"):
        check_owners(owners, goods_of(rivals[0].agent))
        for stage in rivals:
            with under(stage.name):
                check_rivals(stage.principal, stage.design, [(owners[one.name], one.known) for one in rivals])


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
        with under("keep"):
            self.keeping = None if settings.keep is None else Keeping(**validated(Keeping, settings.keep))
        self._in_use: dict[int, Any] = {}
        self._unused_agents = {name: self._agent(name) for name in settings.agents}
        self.watched = {name: self._learner(name)[1] for name in settings.learners or {}}
        self.checks: dict[str, Checks] = {}
        for name, given in (settings.pac or {}).items():
            with under("pac", name):
                _look_up(name, self.watched, "learner")
                self.checks[name] = Checks(**validated(Checks, given))
        self.stages = [self._stage(name) for name in settings.principals]
        self.worlds = worlds_of(self.stages)
        with under("deviation"):
            self.undercut = None if settings.deviation is None else self._undercut(settings.deviation)

    def stream(self, *names: str) -> np.random.Generator:
        """Return the random stream of a component, which no other component can disturb."""
        digest = hashlib.sha256("\0".join(names).encode()).digest()
        return np.random.default_rng([self.settings.seed, self.replication, int.from_bytes(digest[:16])])

    @property
    def cells(self) -> int:
        rounds = self.keeping.count(self.settings.rounds) if self.keeping else self.settings.rounds
        return sum(rounds * stage.agent.domain.dimension for stage in self.stages)

    def _undercut(self, keys: dict[str, Any]) -> Undercut:
        undercut = Undercut(**validated(Undercut, keys))
        with under("by"):
            _look_up(undercut.by, self.settings.principals, "principal")
            world = next(world for world in self.worlds if undercut.by in (stage.name for stage in world))
            if len(world) == 1:
                raise InputError(f"{undercut.by} has no rivals. Give each principal the goods that it owns.")
            if lacking := [stage.name for stage in world if stage.objective is None or stage.limits is None]:
                raise InputError(f"the test needs every rival's payoff. Give {lacking[0]} costs, low and high.")
        if undercut.price is None:
            return undercut
        rival = next(stage for stage in world if stage.name == undercut.by)
        price = per_good("price", undercut.price, part_of(model_of(rival.agent).blank(), rival.own).goods or ())
        if rival.limits and np.any((price < rival.limits.lower) | (price > rival.limits.upper)):
            raise InputError(outside_limits(price, rival.limits), "price")
        return replace(undercut, price=price)

    def _unshared(self, component: Any) -> Any:
        """An object that was given in Python serves once, and then its copies do, so that no memory is shared."""
        if id(component) in self._in_use:
            return copied(component)
        self._in_use[id(component)] = component
        return component

    def rehearse(self) -> None:
        """Try the extreme prices wherever they could have no answer, so that this shows before work starts."""
        for stage in self.stages:
            box, listed = stage.design.box, stage.design.listed
            if box and stage.own is None and not custom_parts(stage.agent):
                with under("principals", stage.name):
                    if not model_of(stage.agent).region.bounded:
                        stage.agent.respond([box.lower, box.upper] if listed is None else listed)
                    elif box.lower.min() < 0:  # A subsidy can leave traffic with no equilibrium.
                        stage.agent.respond(box.lower)

    def agents_in(self, world: World) -> set[str]:
        """Return the names of all the agents whose descriptions a world depends on."""
        return set().union(*(made_of(name, self.settings.agents) for name in world[0].faces))

    def faced(self, names: Sequence[str]) -> Agent:
        """Make a new copy of an agent, or a market of several, so that one with a memory cannot link two worlds."""
        agents: list[Any] = [self._unused_agents.pop(name, None) or self._agent(name) for name in names]
        if len(agents) != 1 and not all(agent.kind == Market.kind for agent in agents):
            raise InputError("only buyers can be faced together")
        return agents[0] if len(agents) == 1 else Market(agents)

    def spare(self, names: Sequence[str]) -> Agent | None:
        """Return one more such agent to try out, unless it was given as an object that cannot be copied."""
        try:
            return self.faced(names)
        except NotCopiedError:
            return None

    def _agent(self, name: str) -> Agent:
        with under("agents", name):
            company = Company(self.inputs, self.stream("agents", name), self.settings.agents, self.stream, (name,))
            return self._unshared(make_agent(self.settings.agents[name], company))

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
            if prior_is_agent(maker) and not isinstance(options.get("prior"), Agent | None):
                with under("prior"):
                    _look_up(prior := str(options["prior"]), self.settings.agents, "agent")
                options["prior"] = self._agent(prior)
            if maker is Regression and isinstance(options.get("estimator"), str | dict):
                with under("estimator"):
                    options["estimator"] = estimator_of(options["estimator"], self.inputs)
            learner = built(maker, options, custom, "watches")
            if not callable(getattr(learner, "learn", None)):
                raise InputError(f"{maker.__name__} must define learn(self, observations).", "type")
        return learner, watched

    def _faces(self, options: dict[str, Any]) -> tuple[str, ...]:
        if "agent" not in options and (slips := [key for key in options if nearest(key, ["agent"])]):
            raise UnknownKey.among(["agent"], slips[0])
        only = list(self.settings.agents) if len(self.settings.agents) == 1 else []
        wiring = {"agent": options.pop("agent")} if "agent" in options else {"agent": only[0]} if only else {}
        named = validated(principal_wiring, wiring)["agent"]
        with under("agent"):
            for name in (names := (named,) if isinstance(named, str) else tuple(named)):
                _look_up(name, self.settings.agents, "agent")
        return names

    def _stage(self, name: str) -> Stage:
        with under("principals", name):
            maker, options, custom = split_type(self.settings.principals[name], PRINCIPALS, self.inputs)
            faces, adviser = self._faces(options), ""
            with under("agent"):
                agent = self.faced(faces)
            wiring = taken_wiring(maker, options)
            own, sees_all = ownership(wiring, agent)
            blank = part_of(model_of(agent).blank(), own)
            advised = isinstance(maker, type) and issubclass(maker, Optimizing | ExploreThenCommit | Informative)
            if advised and "learner" in options and not hasattr(options["learner"], "learn"):
                with under("learner"):
                    _look_up(adviser := str(options["learner"]), self.watched, "learner")
                options["learner"] = self._unshared(self._learner(adviser)[0])
            if maker is Fixed and isinstance(options.get("prices"), str):
                with under("prices"):
                    options["prices"] = read_prices(self.inputs.file(options["prices"]), blank.goods or ())
            principal = self._unshared(built(maker, options, custom, *options_model(principal_wiring).model_fields))
            design = design_for(require(principal, Principal, "rp.principals.Principal"), blank)
            if own is not None and (design.probed or design.values):
                raise InputError("rivals can neither probe nor record values", "owns")
            objective, box = aims(wiring, design, blank, options if custom else ())
        limits.RUN_CELLS.check(self.settings.rounds * agent.domain.dimension, "rounds")
        limits.RUN_CELLS.check(self.scoring.test_size * agent.domain.dimension, "score", "test_size")
        watchers = self._watchers(name, principal, agent, own is not None)
        scoring = self.scoring
        with under("score"):
            test_box = None if scoring.low is None else price_box(scoring.low, scoring.high, None, goods_of(agent))
            if watchers and test_box is None and not (design.box or design.probed or box):
                raise InputError(f'the principal "{name}" implies no test prices. Add score: {{low: ..., high: ...}}.')
        box = box or (test_box and test_box.part(own))
        if self.settings.strict_limits and box and design.listed is not None:
            _refuse_outside(design.listed[: self.settings.rounds], box, "principals", name, "prices")
        if self.settings.settle and (design.probed or type(principal).interact is not Principal.interact):
            raise InputError(f"{name} plays all its rounds at once, so it cannot stop early.", "settle")
        if self.settings.settle and objective and np.isfinite(objective.in_total).any():
            raise InputError(f"{name} spreads a stock over all the rounds, so it cannot stop early.", "settle")
        return Stage(name, principal, faces, agent, own, sees_all, design, objective, box, adviser, watchers, test_box)

    def _watchers(self, name: str, principal: Principal, agent: Agent, has_rivals: bool) -> dict[str, Learner]:
        watching = [learner for learner, watched in self.watched.items() if name in watched]
        watchers = {learner: self._unshared(self._learner(learner)[0]) for learner in watching}
        for learner_name, learner in watchers.items():
            with under("learners", learner_name):
                check_fits(learner, model_of(agent).blank())
            if learner_name in self.checks:
                with under("pac", learner_name):
                    if has_rivals or model_of(agent).drifts:
                        raise InputError("these checks need independent rounds, with no rivals and no drift.")
                    theory_checks.refuse_misfits(self.checks[learner_name], learner, principal, agent)
                    limits.RUN_CELLS.check(
                        self.checks[learner_name].certificate * agent.domain.dimension, "certificate"
                    )
        return watchers


def _refuse_outside(listed: Array, box: PriceBox, *key: str) -> None:
    if len(rows := np.flatnonzero(np.any((listed < box.lower) | (listed > box.upper), axis=1))):
        raise InputError(f"{outside_limits(listed[rows[0]], box)} (in round {rows[0] + 1})", *key)


def _look_up(name: str, known: Any, what: str) -> None:
    if name not in known:
        raise InputError(f'there is no {what} "{name}". {suggest(name, known)}')
