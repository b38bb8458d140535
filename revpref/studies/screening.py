"""A quick check of users' agents before a study, for faults that would make its scores mislead."""

from collections.abc import Iterator

from revpref.checks.changes import check_random_choice, rounds_of, with_members
from revpref.checks.properties import Violation, trial_for
from revpref.core.agents.base import Agent
from revpref.core.agents.subclasses import is_built_in
from revpref.support.arrays import Array

SCREENED_PRICES = 3
_TOLERANCE = 1e-5


def custom_parts(agent: Agent) -> list[Agent]:
    """Return one agent of each user's class that this agent is, or is made of."""
    return list({type(part): part for part in with_members(agent) if not is_built_in(type(part))}.values())


def doubts(agent: Agent, prices: Array) -> Iterator[str]:
    """Try a spare copy of an agent at a few prices."""
    for part in custom_parts(agent):
        try:
            _, first = next(rounds_of(part, prices, _TOLERANCE), (1, part))
            check_random_choice(first, prices[:1], seed=0)
            trial_for(first)(first, prices, _TOLERANCE).run(cycles=False)
        except Violation as violation:
            yield f"scores against {type(part).__name__} may mislead. {' '.join(str(violation).split())}"
        except Exception:  # The run itself reports an error, with its round.
            continue
