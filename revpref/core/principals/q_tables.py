"""The table of a Q-learner, and the compiled stretch of rounds in which every principal is one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from revpref.core.principals.grids import PriceGrid
from revpref.support.arrays import Array
from revpref.support.compiled import entries, inlined_kernel, kernel_taking

_MOST_DRAWS_OF_A_STATE, _MOST_DRAWS = 4096, 2_000_000


@dataclass(eq=False, kw_only=True)
class QTable:
    """A state is the last round's prices of all goods, and an action is the principal's own next prices."""

    actions: PriceGrid
    states: PriceGrid
    own: Array
    earned: Callable[[Array, Array], Array]
    """The payoff of each round, from its own goods' prices and choices."""
    rate: float
    discount: float
    fading: float
    """The factor by which ``exploration`` falls in each round."""
    rng: np.random.Generator
    exploration: float
    values: Array
    """By state and action, as one flat array."""
    policy: Array
    state: int
    done: int
    """The rounds that it has learned from."""
    changed: int
    """The last round in which its policy did, or a later one until which it explores too much to settle."""

    def action(self) -> int:
        draw, chance = self.rng.random(), self.exploration
        self.exploration *= self.fading
        return int(draw / chance * self.actions.size) if draw < chance else self.policy[self.state]

    def learn(self, prices: Array, choices: Array) -> None:
        """Learn from the rounds since it last did."""
        prices, mine = prices[self.done :], prices[self.done :, self.own]
        payoffs = self.earned(mine, choices[self.done :, self.own])
        for action, payoff, reached in zip(self.actions.numbers(mine), payoffs, self.states.numbers(prices)):
            self.done += 1
            rule = (self.actions.size, self.rate, self.discount)
            if _updated(self.values, self.policy, 0, 0, *rule, self.state, action, payoff, reached):
                self.changed = max(self.changed, self.done)
            self.state = int(reached)


@inlined_kernel
def _updated(
    values: Array,
    policy: Array,
    first_value: int,
    first_state: int,
    actions: int,
    rate: float,
    discount: float,
    state: int,
    action: int,
    payoff: float,
    reached: int,
) -> bool:
    """Take one step of Q-learning on the table that starts at these places, and say whether the policy changed."""
    row = first_value + state * actions
    future = values[first_value + reached * actions + policy[first_state + reached]]
    before = values[row + action]
    after = before + rate * (payoff + discount * future - before)
    values[row + action] = after
    best = earlier = policy[first_state + state]
    if action != best:
        if after > values[row + best]:
            best = action
    elif after < before:
        most = after
        for other in range(actions):
            if values[row + other] > most:
                best, most = other, values[row + other]
    policy[first_state + state] = best
    return best != earlier


class QMarket:
    """Q-learners together, against an agent who has no memory and does not change.

    Such an agent's answers to the prices of a state can be drawn ahead, many at once. Each draw is used once, so
    the rounds are distributed as if it had been asked one round at a time. An exact agent is asked once a state.
    If ``answer`` gives None, the agent has a memory after all, and the market is ``closed``.
    """

    def __init__(
        self, tables: Sequence[QTable], answer: Callable[[Array], Array | None], noisy: bool, rounds: int
    ) -> None:
        self.tables, self.answer, self.noisy = tables, answer, noisy
        self.closed = False
        self.states = states = tables[0].states
        self.counts = np.array([table.actions.size for table in tables])
        self.starts = np.cumsum(np.r_[0, self.counts * states.size])
        self.values = np.concatenate([table.values for table in tables])
        self.policy = np.concatenate([table.policy for table in tables])
        self.moves = np.zeros((len(tables), self.counts.max()), int)
        """What each action adds to the number of the next state."""
        for place, table in enumerate(tables):
            table.values = self.values[self.starts[place] : self.starts[place + 1]]
            table.policy = self.policy[place * states.size : (place + 1) * states.size]
            prices = np.tile(states.box.lower, (table.actions.size, 1))
            prices[:, table.own] = table.actions.prices(np.arange(table.actions.size))
            self.moves[place, : len(prices)] = states.numbers(prices)
        depth = np.clip(min(rounds // 4, _MOST_DRAWS) // states.size, 1, _MOST_DRAWS_OF_A_STATE) if noisy else 1
        self.prices = np.zeros((states.size, states.box.dimension))
        self.choices = np.zeros((states.size, depth, states.box.dimension))
        self.payoffs = np.zeros((states.size, depth, len(tables)))
        self.unused = np.zeros(states.size, int)
        if states.size <= min(rounds, _MOST_DRAWS):
            self._ask(np.arange(states.size))

    def _ask(self, states: Array) -> None:
        depth = self.choices.shape[1]
        self.prices[states] = self.states.prices(states)
        prices = np.repeat(self.prices[states], depth, axis=0)
        if (choices := self.answer(prices)) is None:
            self.closed = True
            return
        self.choices[states] = choices.reshape(len(states), depth, -1)
        for place, table in enumerate(self.tables):
            payoffs = table.earned(prices[:, table.own], choices[:, table.own])
            self.payoffs[states, :, place] = payoffs.reshape(len(states), depth)
        self.unused[states] = depth

    def play(self, count: int) -> dict[str, Array]:
        tables = self.tables
        draws = np.array([table.rng.random(count) for table in tables])
        rules = np.array([[table.rate, table.discount, table.fading, table.exploration] for table in tables])
        prices, choices = np.empty((2, count, self.states.box.dimension))
        changed = np.zeros(len(tables), int)
        learners = (self.values, self.policy, self.starts, self.counts, self.moves, rules, changed)
        market = (self.prices, self.choices, self.payoffs, self.unused, int(self.noisy))
        done, state = 0, tables[0].state
        while done < count and not self.closed:
            done, state, wanted = _play(*learners, *market, draws, prices, choices, done, state)
            if done < count:
                self._ask(np.array([wanted]))
        for table, exploration, last in zip(tables, rules[:, 3], changed.tolist()):
            if last:
                table.changed = max(table.changed, table.done + last)
            table.done += done
            table.state, table.exploration = state, exploration
        return {"prices": prices[:done], "choices": choices[:done]}


@kernel_taking(lambda *arguments: 3 * entries(*arguments))
def _play(
    values: Array,
    policy: Array,
    starts: Array,
    counts: Array,
    moves: Array,
    rules: Array,
    changed: Array,
    state_prices: Array,
    state_choices: Array,
    payoffs: Array,
    unused: Array,
    used_up: int,
    draws: Array,
    prices: Array,
    choices: Array,
    first: int,
    state: int,
) -> tuple[int, int, int]:
    """Play until the draws end or the agent must be asked. Return the rounds done, the state, and where to ask."""
    states = len(unused)
    actions = np.empty(len(counts), np.int64)
    for now in range(first, len(prices)):
        reached = 0
        for player in range(len(counts)):
            draw, chance = draws[player, now], rules[player, 3]
            action = int(draw / chance * counts[player]) if draw < chance else policy[player * states + state]
            actions[player] = action
            reached += moves[player, action]
        if not unused[reached]:
            return now, state, reached
        answer = unused[reached] - 1
        unused[reached] -= used_up
        for good in range(prices.shape[1]):
            prices[now, good] = state_prices[reached, good]
            choices[now, good] = state_choices[reached, answer, good]
        for player in range(len(counts)):
            rate, discount, payoff = rules[player, 0], rules[player, 1], payoffs[reached, answer, player]
            row, place, count = starts[player], player * states, counts[player]
            if _updated(values, policy, row, place, count, rate, discount, state, actions[player], payoff, reached):
                changed[player] = now + 1
            rules[player, 3] *= rules[player, 2]
        state = reached
    return len(prices), state, state
