"""The keys of a scenario file that are not components."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np

from revpref.core.principals.payoffs import Rewards, StockInTotal, StockPerRound
from revpref.pac.scoring import Confidence, Epsilon
from revpref.pac.sizes import MissRate, Trials
from revpref.support.arrays import Array
from revpref.support.options import Numbers, Whole, about

Components = dict[str, Any]
Count = Annotated[Whole, about("", ge=1)]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The top level of a scenario file."""

    format: Annotated[Literal[1], about("The version of the file format.")] = 1
    title: Annotated[str, about("The question that the study asks.")] = ""
    seed: Annotated[Whole, about("Every random number derives from it.", ge=0)] = 0
    agents: Annotated[Components, about("The agents, by name.", min_length=1)]
    principals: Annotated[Components, about("Who posts prices to which agent, by name.", min_length=1)]
    learners: Annotated[Components | None, about("The learners, by name.")] = None
    rounds: Annotated[Whole, about("How many times each principal posts prices.", ge=1)]
    replications: Annotated[Whole, about("Independent repeats, each with new draws.", ge=1)] = 1
    score: Annotated[dict[str, Any] | None, about("When and how twins are compared with the truth.")] = None
    settle: Annotated[
        Count | None, about("Stop before the last round, once no principal's policy has changed for this many.")
    ] = None
    keep: Annotated[dict[str, Any] | None, about("Which rounds the tables hold; by default all.")] = None
    deviation: Annotated[dict[str, Any] | None, about("After play, force one rival to undercut once.")] = None
    strict_limits: Annotated[bool, about("Whether a price outside a principal's low and high is an error.")] = False
    pac: Annotated[Components | None, about("Checks of the theory, by learner.")] = None
    vary: Annotated[
        dict[str, Any] | None, about("Lists of values by dotted key; every combination is a run of its own.")
    ] = None


@dataclass(frozen=True, kw_only=True)
class Scoring:
    """How twins are scored, on fresh draws that no learner saw."""

    after: Annotated[
        list[Count] | Count | None, about("The rounds after which to learn and score; by default up to four.")
    ] = None
    test_size: Annotated[Whole, about("Test draws.", ge=1)] = 500
    epsilon: Epsilon = 0.1
    confidence: Confidence = 0.95
    low: Annotated[
        Numbers | None, about("Test prices are uniform from low to high; by default as the principal's.")
    ] = None
    high: Annotated[Numbers | None, about("See low.")] = None

    def checkpoints(self, rounds: int) -> list[int]:
        if self.after is None:
            return sorted({max(rounds // share, min(rounds, 5)) for share in (10, 4, 2, 1)})
        return sorted(set(self.after)) if isinstance(self.after, list) else [self.after]


@dataclass(frozen=True, kw_only=True)
class Keeping:
    """Which rounds the tables hold. Principals and learners still see them all."""

    every: Annotated[Count | None, about("Keep each round whose number is a multiple of this.")] = None
    last: Annotated[Whole, about("Also keep this many of the last rounds.", ge=1)] = 1

    def of(self, rounds: int) -> Array:
        """Return their numbers, in a run of so many."""
        first_of_last = max(rounds - self.last, 0) + 1
        spaced = np.arange(self.every or first_of_last, first_of_last, self.every or 1)
        return np.r_[spaced, first_of_last : rounds + 1]

    def count(self, rounds: int) -> int:
        return min(self.last, rounds) + (max(rounds - self.last, 0) // self.every if self.every else 0)


@dataclass(frozen=True, kw_only=True)
class Undercut:
    """The deviation test. Reinforcement learners keep to their policies in it, and other principals play on."""

    by: Annotated[str, about("The rival who is forced to undercut.")]
    price: Annotated[Numbers | None, about("Its price; by default the undercut that pays best in that round.")] = None
    rounds: Annotated[Whole, about("How many rounds follow.", ge=1, le=10_000)] = 20


@dataclass(frozen=True, kw_only=True)
class Checks:
    """What to measure of one learner, beside its scores."""

    bound: Annotated[bool, about("The miss rate and sample size of Theorem 2, 3 or 4, whichever applies.")] = False
    certificate: Annotated[Whole, about("Certify each twin from this many held-out rounds.", ge=0)] = 0
    needed_size: Annotated[bool, about("Find by trials how many rounds reach miss_rate.")] = False
    stability: Annotated[bool, about("Stability, generalisation gap and excess risk, with their bounds.")] = False
    error_split: Annotated[bool, about("Approximation, optimisation and estimation error of the hinge.")] = False
    miss_rate: MissRate = 0.1
    trials: Trials = 20


def principal_wiring(
    agent: Annotated[str | list[str], about("Whom it faces; a list of buyers is seen in total.")],
    costs: Annotated[Numbers | None, about("For a buyer: each good's unit cost. With costs, regret is scored.")] = None,
    rewards: Rewards = None,
    stock_per_round: StockPerRound = None,
    stock_in_total: StockInTotal = None,
    owns: Annotated[
        list[str] | str | None,
        about("The goods that it prices. Principals that own goods of one agent share its rounds."),
    ] = None,
    sees: Annotated[Literal["own", "all"], about("Whose sales a rival sees. It always sees every price.")] = "own",
    low: Annotated[Numbers | None, about("For a principal with no limits of its own: those to score it by.")] = None,
    high: Annotated[Numbers | None, about("See low.")] = None,
) -> None:
    """The keys that every principal has. Your own class receives one only if its constructor names it."""


def learner_wiring(
    watches: Annotated[str | list[str] | None, about("Whose rounds it sees; by default every principal's.")] = None,
) -> None:
    """The key that every learner has."""
