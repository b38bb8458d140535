"""What every principal does, and the price limits that several share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from revpref.agents.base import Agent, model_of
from revpref.numerics.polyhedra import Polyhedron
from revpref.observations.record import Observations, for_goods
from revpref.principals.limits import PriceBox, price_box
from revpref.principals.objective import Objective
from revpref.principals.regret import Regret, regret_of
from revpref.support.arrays import Array, Seed
from revpref.support.errors import InputError
from revpref.support.options import Whole, about, check


@dataclass(frozen=True, kw_only=True)
class Design:
    """A principal's options, checked against the goods that it faces."""

    box: PriceBox | None = None
    """The limits of the prices, if they are known before playing."""
    listed: Array | None = None
    """The prices themselves, if they are."""
    objective: Objective | None = None
    values: bool = False
    probed: Polyhedron | None = None
    """Where a probe draws its choices."""
    mislabel: float = 0.0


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
        from revpref.rounds.loop import play

        check(Principal.interact, locals())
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
        design, prices = self._as_design(blank), for_goods(history, blank.goods or ()).prices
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
        return regret_of(agent, prices, objective, box)

    def _as_design(self, blank: Observations) -> Design:
        """Resolve the options for the agent whose history, before any round, is ``blank``. Refuse a misfit."""
        return Design()


def design_for(principal: Principal, blank: Observations) -> Design:
    return principal._as_design(blank)  # noqa: SLF001
