"""The loop of rounds as Gymnasium and PettingZoo see it: each principal posts the action that it is handed."""

import copy
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import gymnasium
import numpy as np
import pettingzoo
from gymnasium import spaces

from revpref.core.agents.base import Agent, goods_of, memory_of, model_of
from revpref.core.observations import Observations, part_of
from revpref.core.prices import price_box
from revpref.core.principals.best_answers import Situations
from revpref.core.principals.grids import PriceGrid, refuse_large_table
from revpref.core.principals.owners import check_owners, owned_goods, refuse_strangers, share_of
from revpref.core.principals.payoffs import Objective
from revpref.core.principals.regret import fixed_best, standpoint_for
from revpref.core.principals.rounds import Rounds, Seat
from revpref.support import limits
from revpref.support.arrays import Array
from revpref.support.errors import InputError, warn

_MOST_REMEMBERED = 100_000
_LARGEST = float(np.finfo(np.float32).max)
"""It stands for no bound, since Gymnasium's checker objects to infinite ones."""
Step = tuple[Array, float, dict[str, Any]]


class _Side:
    """One principal's spaces and scores, and the stand-in who posts its action."""

    posts_as = "action"

    def __init__(
        self,
        name: str,
        agent: Agent,
        own: Array | None,
        terms: dict[str, Any],
        rounds: int,
        levels: int | None,
        sees_all: bool,
    ) -> None:
        blank = part_of(model_of(agent).blank(), own)
        self.name, self.own = name, own
        self.action: Any = None
        for key in ("low", "high"):
            if terms[key] is None:
                raise InputError(f"{name or 'the principal'} has none. Give both low and high.", key)
        self.box = box = price_box(terms.pop("low"), terms.pop("high"), None, blank.goods or ())
        self.objective = Objective.of(blank, **terms)
        self.standpoint = standpoint_for(agent, self.objective, box, own, rounds)
        self.seen = slice(None) if sees_all else self.standpoint.columns
        self.grid = None if levels is None else PriceGrid(box, levels)
        self.action_space: Any = spaces.Box(box.lower, box.upper, dtype=np.float64)
        if self.grid:
            refuse_large_table(self.grid.size, "the combinations of prices")
            self.action_space = spaces.Discrete(self.grid.size)
        self._bests: dict[tuple[int, bytes], float] = {}

    def _plans_ahead(self) -> bool:
        return False

    def post(self, history: Observations, rng: np.random.Generator) -> Any:
        if self.grid is None:
            return self.action
        number = np.ravel(np.array(self.action, object))
        if len(number) != 1 or not isinstance(number[0], int | np.integer) or not 0 <= number[0] < self.grid.size:
            moment = f"{self.name} in round {len(history) + 1}".lstrip()
            wanted = f"a whole number from 0 to {self.grid.size - 1}"
            raise InputError(f"should be {wanted}, not {self.action!r} ({moment})", "action")
        return self.grid.prices(number.astype(int))[0]

    def outcome(self, now: Situations, choices: Array, regret: bool) -> tuple[float, dict[str, Any]]:
        standpoint, own = self.standpoint, self.standpoint.columns
        payoff = reward = float(standpoint.payoffs(now)[0])
        if self.objective.visible:
            reward = float(self.objective.earned(now.posted[0, own], choices[own], standpoint.stock))
        info = {"round": int(now.rounds[0]), "payoff": payoff}
        if regret:
            info["regret"] = max(self._best(now) - payoff, 0.0)
        return reward, info

    def _best(self, now: Situations) -> float:
        standpoint = self.standpoint
        if self.own is None and not standpoint.model.drifts:
            return self._fixed_best
        key = int(standpoint.model.epochs(now.rounds)[0]), now.posted[0, standpoint.others].tobytes()
        if key not in self._bests:
            if len(self._bests) == _MOST_REMEMBERED:
                self._bests.clear()
            self._bests[key] = float(standpoint.best(now).payoffs[0])
        return self._bests[key]

    @cached_property
    def _fixed_best(self) -> float:
        return fixed_best(self.standpoint).payoff


class Market:
    def __init__(
        self,
        agent: Agent,
        owns: Mapping[str, Any] | None,
        terms: dict[str, Any],
        rounds: int,
        levels: int | None,
        *,
        sees_all: bool,
        regret: bool,
    ) -> None:
        if not isinstance(agent, Agent):
            raise InputError(f"should be an agent, such as rp.Buyer(...), not {agent!r:.60}", "agent")
        limits.RUN_CELLS.check(rounds * len(goods_of(agent)), "rounds")
        self.agent, self.rounds, self.regret = agent, rounds, regret
        owners: dict[str, Any] = {"": None}
        if owns is not None:
            owners = {name: owned_goods(goods, agent) for name, goods in owns.items()}
            check_owners(owners, goods_of(agent))
        self.sides = {}
        scored = copy.deepcopy(agent)  # Scores ask many questions, which an agent with a memory must not hear.
        for name, own in owners.items():
            own_terms = {key: share_of(key, given, name, owners, own, agent) for key, given in terms.items()}
            self.sides[name] = _Side(name, scored, own, own_terms, rounds, levels, sees_all)
        self._lowest, self._highest = np.zeros((2, len(goods_of(agent))))
        for side in self.sides.values():
            self._lowest[side.standpoint.columns] = side.box.lower
            self._highest[side.standpoint.columns] = side.box.upper
        self._play: Rounds | None = None
        self._memory: object = memory_of(copy.deepcopy(agent))

    def observation_space(self, name: str) -> spaces.Box:
        domain, seen = self.agent.domain, self.sides[name].seen
        least, most = np.clip([np.minimum(domain.lower, 0), np.maximum(domain.upper, 0)], -_LARGEST, _LARGEST)
        return spaces.Box(np.r_[self._lowest, least[seen]], np.r_[self._highest, most[seen]], dtype=np.float64)

    def start(self, rng: np.random.Generator) -> dict[str, Array]:
        """Begin an episode. Before any round, prices are shown at the middle of their limits, and nothing is chosen."""
        unused, noise = rng.spawn(2)  # As interact does, so that one seed gives one agent in both.
        seats = [Seat(side, unused, side.own, name=name, enforced=side.box) for name, side in self.sides.items()]
        self._play = Rounds(seats, copy.deepcopy(self.agent), self.rounds, noise)
        middle = (self._lowest + self._highest) / 2
        return {name: np.r_[middle, np.zeros(len(middle))[side.seen]] for name, side in self.sides.items()}

    def _watch_memory(self, play: Rounds, round: int) -> None:
        """Look ever more rarely, since a look costs more than a round."""
        if self._memory is not None and round.bit_count() == 1 and memory_of(play.agent) != self._memory:
            self._memory = None
            warn("the agent changes as it answers. The payoff and regret in info assume it does not, and may mislead.")

    @property
    def over(self) -> bool:
        return self._play is None or self._play.ledger.done == self.rounds

    def step(self, actions: Mapping[str, Any]) -> dict[str, Step]:
        if self._play is None or self.over:
            raise InputError("no episode is under way. Call reset first.")
        round = self._play.ledger.done + 1
        if not isinstance(actions, Mapping):
            raise InputError(f"should be a dict with an action for each rival, in round {round}", "actions")
        refuse_strangers(f"actions in round {round}", actions, self.sides)
        for name, side in self.sides.items():
            if (action := actions.get(name)) is None:
                raise InputError(f"{name or 'the principal'} has no action in round {round}.")
            side.action = action
        self._play.until(round)
        self._watch_memory(self._play, round)
        prices, choices = (self._play.ledger.columns[column][round - 1] for column in ("prices", "choices"))
        now = Situations.one(prices, round)
        return {
            name: (
                np.concatenate([prices, np.nan_to_num(choices[side.seen])]),
                *side.outcome(now, choices, self.regret),
            )
            for name, side in self.sides.items()
        }


class SingleEnv(gymnasium.Env):
    def __init__(self, market: Market) -> None:
        self.market = market
        self.action_space = market.sides[""].action_space
        self.observation_space = market.observation_space("")

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        return self.market.start(self.np_random)[""], {}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        observation, reward, info = self.market.step({"": action})[""]
        return observation, reward, False, self.market.over, info


class RivalsEnv(pettingzoo.ParallelEnv):
    metadata = {"name": "revpref_rivals_v0", "render_modes": []}
    render_mode = None

    def __init__(self, market: Market) -> None:
        self.market = market
        self.possible_agents = list(market.sides)
        self.agents: list[str] = []
        self.action_spaces = {name: side.action_space for name, side in market.sides.items()}
        self.observation_spaces = {name: market.observation_space(name) for name in market.sides}
        self._rng = np.random.default_rng()

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    def observation_space(self, agent: str) -> Any:
        return self.observation_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict[str, Array], dict[str, Any]]:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        self.agents = self.possible_agents[:]
        return self.market.start(self._rng), {name: {} for name in self.agents}

    def step(self, actions: Mapping[str, Any]) -> Any:
        steps, names = self.market.step(actions), self.agents
        observations, rewards, infos = ({name: steps[name][part] for name in names} for part in range(3))
        if self.market.over:
            self.agents = []
        return observations, rewards, dict.fromkeys(names, False), dict.fromkeys(names, self.market.over), infos
