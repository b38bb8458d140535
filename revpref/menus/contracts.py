"""The best contract for any contract agent, among all payments by outcome or among shares of the reward."""

from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np

from revpref.answers.named import per_good
from revpref.answers.twins import twins_in
from revpref.core.agents.base import Agent, Model, model_of, repeat_cautions
from revpref.core.agents.derived import Composite
from revpref.core.domains import Box
from revpref.core.prices import Options, PriceBox
from revpref.core.principals.payoffs import best_contract
from revpref.numerics.regions import HullRegion
from revpref.support.arrays import Array, show
from revpref.support.errors import InputError, warn
from revpref.support.options import about, checked

_NEAR = 0.02
"""A choice counts as seen if it is this near to a mix of those that were, as a share of their spread."""
_UNSEEN = (
    "this contract counts on a choice, {}, that lies beyond all that the twin saw. The agent may not be able to make "
    "it, so the payoff may be far too high. Try these payments, and learn again."
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Contract:
    """The best contract that was found. ``rp.analysis.contract`` returns it.

    Attributes
    ----------
    payments
        What the agent is paid for each outcome.
    payoff
        The principal's mean reward, less the mean payment.
    choice
        The agent's mean choice at these payments: the chances of the outcomes.
    proven
        Whether no other contract does better. That is known for a menu without noise; otherwise a search found it.

    Examples
    --------
    >>> worker = rp.ContractAgent.from_menu([0, 1], [[1, 0], [0.5, 0.5]])
    >>> best = rp.analysis.contract(worker, [0, 10])
    >>> best.choice.tolist(), best.proven
    ([0.5, 0.5], True)
    """

    payments: Array
    payoff: float
    choice: Array
    proven: bool


class _ForShares(Composite):
    """The agent as it answers a share of the rewards: with one good, the mean reward that it brings."""

    def __init__(self, agent: Agent, rewards: Array) -> None:
        super().__init__(agent)
        self.whole, self.rewards = model_of(agent), rewards
        self.domain, self.goods = Box([-np.inf], [np.inf]), ("reward",)

    def _as_model(self) -> Model:
        return _Shares(self, self._kind)


class _Shares(Model):
    agent: _ForShares

    @property
    def has_function(self) -> bool:
        return self.agent.whole.has_function

    def solve(self, prices: Array) -> Array:
        return self.agent.whole.respond(prices * self.agent.rewards) @ self.agent.rewards[:, None]

    def chosen_levels(self, prices: Array, choices: Array) -> Array:
        whole, payments = self.agent.whole, prices * self.agent.rewards
        return whole.chosen_levels(payments, whole.respond(payments))

    def menus(self) -> list[Options]:
        return [replace(one, bundles=one.bundles @ self.agent.rewards[:, None]) for one in self.agent.whole.menus()]


@checked
def contract(
    agent: Any,
    rewards: Any,
    linear: Annotated[bool, about("Whether to pay one share of every reward.")] = False,
    low: Any = 0,
    high: Any = None,
) -> Contract:
    """Return the payments that leave a principal the most, when it sees only the outcome of the agent's work.

    For a menu without noise, a linear program in Pyomo finds the cheapest way to bring about each action.

    Parameters
    ----------
    agent : Agent or path
        A contract agent, a twin of one, or a population of them.
    rewards : array or mapping
        What each outcome is worth to the principal.
    linear : bool
        Pay the same share of every reward.
    low, high : number, array or mapping
        The least and the most that is paid for an outcome. By default the agent's liability is limited: it never pays.

    Returns
    -------
    Contract
        The ``payments``, the principal's ``payoff``, the agent's ``choice``, and whether it is ``proven`` best.

    Examples
    --------
    Effort costs 1, and raises the chance of success from 0.2 to 0.6:

    >>> worker = rp.ContractAgent.from_menu([0, 1], [[0.8, 0.2], [0.4, 0.6]])
    >>> best = rp.analysis.contract(worker, [0, 10])
    >>> best.payments.round(6).tolist(), round(best.payoff, 6)
    ([0.0, 2.5], 4.5)
    """
    from revpref.numerics.modelled import minimize_linear  # Pyomo is slow to import.

    if isinstance(agent := twins_in(agent), dict) and len(agent) == 1:
        (agent,) = agent.values()
    if not isinstance(agent, Agent):
        raise InputError(f"should be one contract agent, or its twin, not {agent!r:.60}", "agent")
    if (model := model_of(agent)).kind.terms != "rewards":
        remedy = "price" if model.kind.purchases and not model.kind.ordinal else model.kind.questions
        raise InputError(f"a contract is for contract agents, and this is a {agent.kind} agent. Use {remedy}.")
    repeat_cautions(agent)
    goods = model.labels
    if rewards is None:
        raise InputError("say what each outcome is worth", "rewards")
    rewards = per_good("rewards", rewards, goods)
    lower = per_good("low", low, goods, np.zeros(len(goods)))
    upper = per_good("high", high, goods, np.full(len(goods), np.inf))
    if np.any(upper < lower):
        raise InputError(f"{show(upper)} is below low, {show(lower)}. Swap them.", "high")
    if linear:
        best = best_contract(_ForShares(agent, rewards), np.ones(1), _shares(rewards, lower, upper), minimize_linear)
        payments = best.prices * rewards + 0.0
    else:
        best = best_contract(agent, rewards, PriceBox(lower, upper), minimize_linear)
        payments = best.prices
    choice = model.respond(payments[None])[0]
    if model.history and not HullRegion(np.unique(model.history.choices, axis=0)).contains(choice[None], _NEAR)[0]:
        warn(_UNSEEN.format(show(choice)))
    return Contract(payments=payments, payoff=float((rewards - payments) @ choice), choice=choice, proven=best.proven)


def _shares(rewards: Array, lower: Array, upper: Array) -> PriceBox:
    """Return the shares at which every payment is within its limits. Beyond 1, the principal could only lose."""
    paid = rewards != 0
    ends = np.sort([lower[paid] / rewards[paid], upper[paid] / rewards[paid]], axis=0)
    least, most = ends[0].max(initial=0.0), ends[1].min(initial=np.inf)
    if least > most or np.any(~paid & ((lower > 0) | (upper < 0))):
        raise InputError("no share of these rewards pays from low to high for every outcome. Widen them.", "linear")
    if most == 0 and rewards.min() < 0:
        remedy = "Lower low, or add a constant to all rewards."
        raise InputError(f"any share of a negative reward is a payment below low. {remedy}", "linear")
    return PriceBox(np.array([least]), np.array([np.clip(1.0, least, most)]))
