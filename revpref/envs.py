"""Markets as environments for reinforcement learning. They need the extra ``rl``."""

from collections.abc import Mapping
from types import ModuleType
from typing import Annotated, Any, Literal

from revpref.core.agents.base import Agent
from revpref.support.errors import InputError
from revpref.support.options import Whole, about, checked

__all__ = ["rivals", "single"]

_Rounds = Annotated[Whole, about("The rounds of an episode.", ge=1)]
_Levels = Annotated[Annotated[Whole, about("", ge=2)] | None, about("Evenly spaced prices of each good.")]
_Regret = Annotated[bool, about("Whether to find each round's regret.")]


def _environments() -> ModuleType:
    try:
        from revpref.core.principals import environments
    except ImportError as error:
        raise InputError(f'rp.envs needs {error.name}. In the revpref checkout, run: pip install ".[rl]"') from None
    return environments


@checked
def single(
    agent: Agent,
    *,
    low: Any,
    high: Any,
    rounds: _Rounds = 100,
    costs: Any = None,
    rewards: Any = None,
    stock_per_round: Any = None,
    levels: _Levels = None,
    regret: _Regret = True,
) -> Any:
    """Return a Gymnasium environment in which you are the one principal.

    An action is a price per good. An observation is the last round's prices, and then its choices. The reward is the
    round's payoff. ``info`` holds the ``round``, its ``payoff`` from the agent's mean choice, and its ``regret``.

    Parameters
    ----------
    agent : Agent
        Who answers. Each episode starts with a fresh copy.
    low, high : float or array
        The limits of the prices. An action outside them is an error.
    rounds : int
        The rounds after which an episode is truncated.
    costs, rewards, stock_per_round : float or array, optional
        As for ``rp.principals.Optimizing``.
    levels : int, optional
        Make the actions discrete: the numbers of the combinations of so many evenly spaced prices of each good. The
        first good's price changes fastest.
    regret : bool
        Whether to find the regret. Under drift or among rivals, that takes most of a step's time.

    Returns
    -------
    gymnasium.Env

    Examples
    --------
    >>> env = rp.envs.single(rp.Buyer(rp.functions.Log([9])), costs=1, low=1, high=5, rounds=100)
    >>> observation, info = env.reset(seed=0)
    >>> observation, reward, terminated, truncated, info = env.step([2.0])
    >>> observation.tolist(), reward, round(info["regret"], 3)
    ([2.0, 3.5], 3.5, 0.5)
    """
    terms = {"low": low, "high": high, "costs": costs, "rewards": rewards, "stock_per_round": stock_per_round}
    module = _environments()
    return module.SingleEnv(module.Market(agent, None, terms, rounds, levels, sees_all=True, regret=regret))


@checked
def rivals(
    agent: Agent,
    *,
    owns: Mapping[str, Any],
    low: Any,
    high: Any,
    rounds: _Rounds = 100,
    costs: Any = None,
    rewards: Any = None,
    stock_per_round: Any = None,
    levels: _Levels = None,
    sees: Annotated[Literal["own", "all"], about("Whose sales a rival sees.")] = "own",
    regret: _Regret = True,
) -> Any:
    """Return a PettingZoo environment in which rivals post at the same time.

    A rival's action is a price for each good that it owns. It observes all the last prices, and then its own sales.

    Parameters
    ----------
    agent : Agent
        Who answers.
    owns : dict
        The goods of each rival, by its name. Every good needs exactly one owner.
    low, high, rounds, costs, rewards, stock_per_round, levels, regret
        As for ``single``. Limits, costs, rewards and stocks may also be dicts by rival.
    sees : {"own", "all"}
        Whose sales a rival observes.

    Returns
    -------
    pettingzoo.ParallelEnv

    Examples
    --------
    >>> town = rp.Buyer.from_menu({"a": 2, "b": 2}, scale=0.25, outcomes="mean")
    >>> env = rp.envs.rivals(town, owns={"left": ["a"], "right": ["b"]}, costs=1, low=1, high=3)
    >>> observations, infos = env.reset(seed=0)
    >>> observations, rewards, terminated, truncated, infos = env.step({"left": [2.0], "right": [2.0]})
    >>> round(rewards["left"], 3), round(infos["left"]["regret"], 3)
    (0.333, 0.104)
    """
    if not isinstance(owns, Mapping) or not owns:
        raise InputError('should give the goods of each rival, as in {"left": ["a"], "right": ["b"]}', "owns")
    terms = {"low": low, "high": high, "costs": costs, "rewards": rewards, "stock_per_round": stock_per_round}
    module = _environments()
    return module.RivalsEnv(module.Market(agent, owns, terms, rounds, levels, sees_all=sees == "all", regret=regret))
