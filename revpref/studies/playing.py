"""``rp.play``: a scenario of one agent, written as a call."""

import secrets
from collections.abc import Mapping
from typing import Any

from revpref.core.agents.base import Agent, goods_of
from revpref.core.agents.subclasses import is_built_in
from revpref.core.principals.owners import owned_goods, refuse_strangers, share_of
from revpref.principals import Principal, Probe
from revpref.studies.results import Results
from revpref.studies.running import run
from revpref.support.errors import InputError
from revpref.support.files import PathLike
from revpref.support.options import Configured


def play(
    agent: Agent,
    principals: Principal | Mapping[str, Principal],
    *,
    rounds: int,
    owns: Mapping[str, Any] | None = None,
    costs: Any = None,
    rewards: Any = None,
    low: Any = None,
    high: Any = None,
    stock_per_round: Any = None,
    stock_in_total: Any = None,
    sees: str | Mapping[str, str] | None = None,
    seed: int | None = 0,
    out: PathLike | None = None,
    workers: int = 1,
    overwrite: bool = False,
    **keys: Any,
) -> Results:
    """Play one or several principals against an agent, and return what the same scenario would.

    A single run plays your objects themselves, so what your own classes record is there afterwards. With
    ``replications`` or ``vary``, each run gets copies. In the scenario the agent is named "agent", and a lone
    principal "principal".

    Parameters
    ----------
    agent : Agent
        Who answers.
    principals : Principal or dict of Principal
        Who post prices, by name. Without ``owns``, each plays alone against a copy of the agent.
    rounds : int
        How many times each principal posts prices.
    owns : dict, optional
        The goods of each principal, which makes them rivals.
    costs, rewards, low, high, stock_per_round, stock_in_total : optional
        One number, one per good, or a dict by principal. They apply to a principal that has none of its own. A price
        outside the limits is an error, unless ``strict_limits=False``.
    sees : {"own", "all"} or dict, optional
        Whose sales a rival sees; by default its own.
    seed : int or None
        Every random number derives from it. With None it is drawn.
    out, workers, overwrite
        As for ``rp.run``.
    **keys
        Any other key of a scenario, such as ``replications``, ``learners``, ``settle``, ``keep`` or ``deviation``.

    Returns
    -------
    Results
        The observations and scores.

    Examples
    --------
    >>> town = rp.Buyer.from_menu({"a": 2, "b": 2}, scale=0.25)
    >>> rivals = {"left": rp.principals.Fixed(prices=[1.925]), "right": rp.principals.Fixed(prices=[1.925])}
    >>> played = rp.play(town, rivals, owns={"left": ["a"], "right": ["b"]}, costs=1, low=1, high=3, rounds=10)
    >>> played.summary("collusion")["mean"].round(2).tolist()
    [1.0, 1.0]
    """
    if not isinstance(agent, Agent):
        raise InputError(f"should be an agent, such as rp.Buyer(...), not {agent!r:.60}", "agent")
    if "agents" in keys:
        raise InputError("play takes one agent. For several, use rp.Market, or give rp.run a dict.", "agents")
    named = dict(principals) if isinstance(principals, Mapping) else {"principal": principals}
    _check_names(named, owns)
    terms = {"costs": costs, "rewards": rewards, "stock_per_round": stock_per_round, "stock_in_total": stock_in_total}
    terms |= {"low": low, "high": high}
    if isinstance(sees, Mapping):
        refuse_strangers("sees", sees, named)

    def wired(name: str, given: Any) -> Any:
        """Return a principal's keys. Under ``vary`` it may be given as keys already, which then prevail."""
        stated = dict(given) if isinstance(given, Mapping) else {"type": given}
        principal, own = stated.get("type"), None if owns is None else owned_goods(owns[name], agent)
        lacking = [key for key in terms if key not in stated and _lacks(principal, key)]
        wiring = {key: share_of(key, terms[key], name, named, own, agent) for key in lacking}
        wiring["owns"] = None if own is None else [goods_of(agent)[good] for good in own]
        wiring["sees"] = sees.get(name) if isinstance(sees, Mapping) else sees
        wiring["learner"] = _adviser(principal, keys.get("learners"))
        return stated | {key: value for key, value in wiring.items() if value is not None and key not in stated}

    described = {name: wired(name, principal) for name, principal in named.items()}
    if isinstance(vary := keys.get("vary"), Mapping):
        whole = {name: vary[key] for name in named if isinstance(vary.get(key := f"principals.{name}"), list | tuple)}
        keys["vary"] = dict(vary) | {f"principals.{name}": [wired(name, one) for one in whole[name]] for name in whole}
    scenario = {"agents": {"agent": agent}, "principals": described, "rounds": rounds, "strict_limits": True}
    scenario["seed"] = secrets.randbits(63) if seed is None else seed
    return run(scenario | keys, out, workers, overwrite=overwrite)


def _check_names(named: dict[str, Any], owns: Any) -> None:
    for name, principal in named.items():
        if not isinstance(principal, Principal):
            wanted = "an instance of rp.principals.Principal, or a dict of them by name"
            raise InputError(f"should be {wanted}, not {principal!r:.60}", "principals", name)
    if owns is None:
        return
    if not isinstance(owns, Mapping):
        raise InputError('should give the goods of each principal, as in {"left": ["a"], "right": ["b"]}', "owns")
    refuse_strangers("owns", owns, named)
    for name in named.keys() - owns.keys():
        raise InputError(f'"{name}" owns nothing. Name its goods.', "owns")


def _lacks(principal: Any, key: str) -> bool:
    """A probe posts no prices. The attributes of a user's own class may mean anything, so they are not read."""
    if isinstance(principal, Probe):
        return False
    return not isinstance(principal, Configured) or getattr(principal, key, None) is None


def _adviser(principal: Any, learners: Any) -> str | None:
    """Return the name of the learner that a built-in principal consults, if it is one of those that are scored."""
    if not isinstance(learners, Mapping) or not is_built_in(type(principal)):
        return None
    return next((name for name, one in learners.items() if one is getattr(principal, "learner", principal)), None)
