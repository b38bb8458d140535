"""What every principal does, and the base of the built-in ones, which plan several rounds at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from revpref.core.agents.base import Agent, model_of
from revpref.core.observations import Observations, for_goods
from revpref.core.prices import High, Low, Only, PriceBox, price_box
from revpref.core.principals.payoffs import Costs, Objective, Rewards, StockInTotal, StockPerRound
from revpref.core.principals.regret import Posted, Regret, regret_of
from revpref.core.principals.rounds import GAME, Design, Game, Limits, Seat, play_together, probe
from revpref.support.arrays import Array, Seed
from revpref.support.errors import InputError
from revpref.support.options import Configured, Whole, about, checked


class Principal:
    """Posts prices round by round. A subclass writes ``post``.

    Examples
    --------
    >>> class Rising(rp.principals.Principal):
    ...     def post(self, history, rng):
    ...         return 1 + len(history)
    >>> Rising().interact(rp.Buyer(rp.functions.Log([6])), 3).choices.ravel()
    array([5., 2., 1.])
    """

    def post(self, history: Observations, rng: np.random.Generator) -> Any:
        """Return the next round's prices.

        Parameters
        ----------
        history : Observations
            The rounds so far. Among rivals it holds every price, and NaN for the sales that are not seen.
        rng : Generator
            The source of all randomness.

        Returns
        -------
        array, Series or mapping
            A price per good. Among rivals, a price per good that it owns.

        Examples
        --------
        >>> shopper = rp.Buyer(rp.functions.Log([6, 4]))
        >>> history = shopper.observe([[2, 1]])
        >>> rp.principals.Fixed(prices=[[2, 1], [3, 3]]).post(history, np.random.default_rng(0))
        array([3., 3.])
        """
        raise InputError(f"{type(self).__name__} does not define post(self, history, rng). Define it, or use interact.")

    @checked
    def interact(
        self, agent: Agent, rounds: Annotated[Whole, about("The number of rounds.", ge=1)], *, seed: Seed = None
    ) -> Observations:
        """Post prices to ``agent`` for some rounds, and return what was seen.

        Parameters
        ----------
        agent : Agent
            Who answers.
        rounds : int
            How many times to post.
        seed : int or Generator, optional
            Seeds the principal's randomness and the agent's.

        Returns
        -------
        Observations
            The prices and the recorded choices.

        Examples
        --------
        >>> shopper = rp.Buyer(rp.functions.Log([6, 4]))
        >>> rp.principals.Random(low=1, high=3).interact(shopper, 20, seed=0)
        Observations(20 rounds of a buyer agent, 2 goods)
        """
        return play(self, agent, rounds, seed)

    def regret(
        self,
        agent: Agent,
        history: Observations,
        *,
        costs: Any = None,
        rewards: Any = None,
        low: Any = None,
        high: Any = None,
    ) -> Regret:
        """Compare each round's expected payoff with the best that knowing ``agent`` would have brought.

        Parameters
        ----------
        agent : Agent
            The true agent.
        history : Observations
            The rounds that were played, from the first.
        costs, rewards : float or array, optional
            A seller's unit costs, or what each outcome of a contract is worth. By default the principal's own.
        low, high : float or array, optional
            The limits of the prices to compare with. By default the principal's own.

        Returns
        -------
        Regret
            The payoff and regret of every round, and the best prices.

        Examples
        --------
        >>> shopper, seller = rp.Buyer(rp.functions.Log([9])), rp.principals.Fixed(prices=[2])
        >>> regret = seller.regret(shopper, seller.interact(shopper, 2), costs=1, low=1, high=5)
        >>> regret.best_prices.round(3), regret.regrets.round(3)
        (array([3.]), array([0.5, 0.5]))
        """
        blank = model_of(agent).blank()
        design = self._as_design(blank)
        prices = for_goods(history, blank.goods or ()).prices
        box = design.box if design.listed is None else None
        if costs is None and rewards is None:
            costs, rewards = getattr(self, "costs", None), getattr(self, "rewards", None)
        stocks = (getattr(self, name, None) for name in ("stock_per_round", "stock_in_total"))
        objective = Objective.of(blank, costs, rewards, *stocks)
        if low is None and high is None and box is None and design.probed is None:
            low, high = getattr(self, "low", None), getattr(self, "high", None)
        if (low is None) != (high is None):
            raise InputError("give both low and high, or neither")
        if low is not None:
            box = price_box(low, high, None, blank.goods or ())
        return regret_of(Posted(agent, prices), objective, box)

    def _as_design(self, blank: Observations) -> Design:
        """Resolve the options for the agent whose history, before any round, is ``blank``. Refuse a misfit."""
        return Design()

    def _check_rivals(self, design: Design, limits: Limits) -> None:
        """Refuse a market that it cannot play in, given what each owner of goods may post."""

    def _plans_ahead(self) -> bool:
        return type(self).post is Planner.post


def design_for(principal: Principal, blank: Observations) -> Design:
    return principal._as_design(blank)  # noqa: SLF001


def check_rivals(principal: Principal, design: Design, limits: Limits) -> None:
    principal._check_rivals(design, limits)  # noqa: SLF001


def need_loop(principal: Principal, game: Game) -> None:
    if game.rounds is None:
        name = type(principal).__name__
        raise InputError(f"{name} keeps a state between rounds, so it can only play in interact or rp.play.")


def design_of(principal: Principal, agent: Agent) -> Design:
    """Resolve a principal's options for an agent, or refuse the pair."""
    return design_for(principal, model_of(agent).blank())


def play(principal: Principal, agent: Agent, rounds: int, seed: Seed) -> Observations:
    design = design_for(principal, model_of(agent).blank())
    rng, noise = np.random.default_rng(seed).spawn(2)
    if design.probed is not None:
        return probe(design, agent, rounds, rng, noise)
    return play_together([Seat(principal, rng)], agent, rounds, noise, design.values)[0]


class Planner(Principal):
    def post(self, history: Observations, rng: np.random.Generator) -> Array:
        # Outside the loop, or on a history that a subclass has cut, there is no plan to go on with.
        if (game := GAME.get()) is None or game.history is not history:
            return next(self._plan(Game(history), rng))[0]
        plan, start, batch = game.plans.get(id(self)) or (self._plan(game, rng), 0, np.zeros(0))
        if game.done >= start + len(batch):
            start, batch = game.done, next(plan)
            game.plans[id(self)] = plan, start, batch
        return batch[game.done - start :] if game.batched is self else batch[game.done - start].copy()

    def _plan(self, game: Game, rng: np.random.Generator) -> Iterator[Array]:
        """Yield batches of prices without end. After each, ``game.history`` holds the answers."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class Seeker(Configured, Planner):
    """Base of the principals that seek the best payoff within limits."""

    low: Low
    high: High
    only: Only = None
    costs: Costs = None
    rewards: Rewards = None
    stock_per_round: StockPerRound = None
    stock_in_total: StockInTotal = None

    def _aims(self, blank: Observations) -> tuple[PriceBox, Objective]:
        objective = Objective.of(blank, self.costs, self.rewards, self.stock_per_round, self.stock_in_total)
        return price_box(self.low, self.high, self.only, blank.goods or ()), objective

    def _as_design(self, blank: Observations) -> Design:
        box, objective = self._aims(blank)
        if not objective.visible and getattr(self, "learner", None) is None:
            raise InputError(
                f"{type(self).__name__} steers by its payoff, which traffic counts do not show. Use optimizing."
            )
        return Design(box=box, objective=objective)
