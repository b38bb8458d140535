"""Where rivals' prices would rest if each knew the agent, and where they would if the rivals were one firm."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from revpref.agents.base import Agent, goods_of, model_of
from revpref.agents.residual import Residual
from revpref.principals.best_prices import best_prices
from revpref.principals.climbing import Best
from revpref.principals.limits import PriceBox
from revpref.support.arrays import Array
from revpref.support.errors import warn

_MOST_SWEEPS, _UNDAMPED_SWEEPS = 60, 20
_AT_REST = 1e-6
"""Prices are at rest once a sweep of best responses moves none by more than this share of its limits."""
_NO_GAIN = 1e-6
_DEVIATIONS = 2000


@dataclass(frozen=True)
class Rival:
    own: Array
    box: PriceBox
    terms: Array
    stock: Array

    def payoff(self, agent: Agent, prices: Array, deviations: Array | None = None) -> Array:
        rows = prices[None, self.own] if deviations is None else deviations
        return model_of(Residual(agent, self.own, prices)).payoffs(self.terms, rows, self.stock)

    def best_response(self, agent: Agent, prices: Array, rng: np.random.Generator) -> Best:
        return best_prices(
            Residual(agent, self.own, prices), self.terms, self.box, rng, prices[None, self.own], self.stock
        )


def nash_prices(agent: Agent, rivals: Sequence[Rival], start: Array) -> tuple[Array, bool]:
    """Iterate best responses. Also say whether a wide search then finds no price that a rival would rather post."""
    prices, rng = start.copy(), np.random.default_rng(0)
    for sweep in range(_MOST_SWEEPS):
        moved = False
        for rival in rivals:
            move = rival.best_response(agent, prices, rng).prices - prices[rival.own]
            moved |= bool(np.any(np.abs(move) > _AT_REST * (rival.box.upper - rival.box.lower)))
            prices[rival.own] += move / (1 if sweep < _UNDAMPED_SWEEPS else 2)
        if not moved:
            break

    def content(rival: Rival) -> bool:
        deviations = np.vstack([rival.best_response(agent, prices, rng).prices, rival.box.sample(_DEVIATIONS, rng)])
        payoffs = rival.payoff(agent, prices, deviations)
        return bool(payoffs.max() - rival.payoff(agent, prices)[0] <= _NO_GAIN * np.ptp(payoffs))

    return prices, all(map(content, rivals))


def joint_prices(agent: Agent, rivals: Sequence[Rival], hints: Array) -> Array:
    lower, upper, terms, stock = np.zeros((4, hints.shape[1]))
    leaders = np.arange(hints.shape[1])
    for rival in rivals:
        lower[rival.own], upper[rival.own], leaders[rival.own] = (
            rival.box.lower,
            rival.box.upper,
            rival.own[rival.box.leaders],
        )
        terms[rival.own], stock[rival.own] = rival.terms, rival.stock
    return best_prices(agent, terms, PriceBox(lower, upper, leaders), np.random.default_rng(0), hints, stock).prices


def rivalry_scores(agent: Agent, rivals: Sequence[Rival], posted: Array) -> Iterator[dict[str, float]]:
    """Score, for each rival, where play ended: at the mean prices of the last tenth of the rounds."""
    final, centres = posted[-max(len(posted) // 10, 1) :].mean(axis=0), np.zeros(posted.shape[1])
    for rival in rivals:
        centres[rival.own] = rival.box.centre
    nash, verified = nash_prices(agent, rivals, centres)
    if not verified:
        warn("best responses did not come to rest, so there may be no Nash prices. Those given are the last tried.")
    ends = {"final": final, "nash": nash, "joint": joint_prices(agent, rivals, nash[None])}
    payoffs = {name: np.concatenate([rival.payoff(agent, prices) for rival in rivals]) for name, prices in ends.items()}
    reached, attainable = (payoffs[name].sum() - payoffs["nash"].sum() for name in ("final", "joint"))
    collusion = reached / attainable if verified and attainable > _NO_GAIN * abs(payoffs["joint"].sum()) else np.nan
    for place, rival in enumerate(rivals):
        gaps = np.abs(final - nash)[rival.own] / np.where(nash[rival.own] != 0, np.abs(nash[rival.own]), np.nan)
        scores = {"collusion": collusion, "nash_gap": np.fmax.reduce(gaps), "nash_verified": verified}
        scores |= {f"{name}_payoff": earned[place] for name, earned in payoffs.items()}
        yield scores | {
            f"{name}_price_{goods_of(agent)[good]}": prices[good] for name, prices in ends.items() for good in rival.own
        }
