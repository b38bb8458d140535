"""Dense sweeps, one good at a time, for faults too narrow for random prices to meet."""

from collections.abc import Callable, Iterator

import numpy as np

from revpref.agents.base import Agent, model_of
from revpref.agents.model import FEASIBLE
from revpref.functions.custom import Custom
from revpref.numerics.polyhedra import Polyhedron, SimplexRegion
from revpref.support.arrays import Array, row_dots, show
from revpref.testing.properties import Violation

_STEPS, _MOST_GOODS = 200, 50
_LINK_STEPS, _MOST_LINKS = 40, 3
"""Each answer of a routing agent is an equilibrium, and so far dearer."""
_CHARM_ENDINGS = np.array([0.0, 0.01, 0.03, 0.05, 0.1])


def price_steps(low: float, high: float, steps: int, rng: np.random.Generator) -> Array:
    """Return round prices from ``low`` to ``high``, and some just below whole numbers, as shops set them."""
    decade = 10.0 ** np.floor(np.log10((high - low) / steps) + 1e-9)
    step = decade * next(size for size in (1, 2, 5, 10) if size * decade * steps >= (high - low) * (1 - 1e-9))
    wholes = np.ceil(rng.uniform(low, high, (steps // 25, 1)))
    prices = np.r_[np.arange(np.floor(low / step), high / step + 1) * step, (wholes - _CHARM_ENDINGS).ravel()]
    return np.unique(np.clip(np.round(prices, max(2, -int(np.log10(decade)) + 1)), low, high))


def price_lines(agent: Agent, low: Array, high: Array, rng: np.random.Generator) -> Iterator[Array]:
    """Yield tables of prices in which one good's price rises, while the others stay low, middling or high."""
    steps, most = (_LINK_STEPS, _MOST_LINKS) if agent.kind == "routing" else (_STEPS, _MOST_GOODS)
    goods = rng.permutation(np.flatnonzero(low < high))[:most]
    for height in (0.5, 0.1, 0.9)[: 3 if len(goods) <= 4 and agent.kind != "routing" else 1]:
        others = low + (high - low) * (height + rng.uniform(-0.1, 0.1, len(low)))
        for good in goods:
            own = price_steps(float(low[good]), float(high[good]), steps, rng)
            yield np.where(np.arange(len(low)) == good, own[:, None], others)


def suspects(agent: Agent, prices: Array, tolerance: float) -> Iterator[Array]:
    """Yield the one or two rows of a line of prices that come nearest to breaking each property."""
    model = model_of(agent)
    choices, slopes = agent.respond(prices), model.kind.slopes(prices)
    if (
        not (feasible := np.isfinite(choices).all(axis=1)).all()
        or not (feasible := model.region.contains(choices, FEASIBLE)).all()
    ):
        yield prices[[np.argmin(feasible)]]
        return
    worth = slopes @ choices.T
    gains = [worth + worth.T - np.diag(worth) - np.diag(worth)[:, None]]
    if model.has_function and agent.kind != "routing":
        totals = worth - model.kind.sign * model.level(choices)
        gains.append(totals - np.diag(totals)[:, None])
    for gain in gains:
        pair = np.unravel_index(np.argmax(np.nan_to_num(gain)), gain.shape)
        if gain[pair] > tolerance * row_dots(np.abs(prices), np.abs(choices)).min():
            yield prices[sorted(pair)]


def levels_along(function: Callable[[Array], float], points: Array) -> Array:
    """Return a user's function at each point, and NaN where it has no value, as x log x has none at 0."""

    def level(point: Array) -> float:
        try:
            return float(np.ravel(function(point.copy()))[0])
        except (ArithmeticError, ValueError):
            return np.nan

    with np.errstate(all="ignore"):
        levels = np.array([*map(level, points)])
    return np.where(np.isfinite(levels), levels, np.nan)


def check_curvature(agent: Agent, typical: Array, tolerance: float, rng: np.random.Generator) -> None:
    """Test a user's value or cost from bound to bound in each good, where a fixed cost shows as a jump."""
    model = model_of(agent)
    region, name = model.region, model.kind.function_name
    if not isinstance(region, Polyhedron) or not (model.own(name) or isinstance(agent.function, Custom)):
        return
    middle = region.centre if region.bounded else (region.centre + typical) / 2
    for good in rng.permutation(region.dimension)[:_MOST_GOODS]:
        way = np.eye(region.dimension)[good] - (middle if isinstance(region, SimplexRegion) else 0)
        if not way[good] or region.lower[good] == region.upper[good]:
            continue
        sides, reach = (
            np.array([region.lower[good], region.upper[good]]),
            2 * (abs(middle[good]) + 1) * np.array([-1, 1]),
        )
        first, last = np.where(np.isfinite(sides), sides, middle[good] + reach)
        amounts = np.linspace(first, last, _STEPS + 1)
        points = np.clip(middle + np.outer((amounts - middle[good]) / way[good], way), region.lower, region.upper)
        points[:, good] = amounts
        points = points[region.contains(points, 1e-12)]
        levels = levels_along(model.own(name) or model.function().value, points)
        bulges = model.kind.sign * (levels[1:-1] - (levels[:-2] + levels[2:]) / 2)
        if not np.isfinite(bulges).any():
            continue
        noise = tolerance * (np.nanmax(levels) - np.nanmin(levels)) + 1e-9 * np.nanmax(np.abs(levels))
        if bulges[at := np.nanargmax(bulges)] > noise:
            evidence = (
                f"The {name} is {levels[at]:.8g} at {show(points[at])} and {levels[at + 2]:.8g} at "
                f"{show(points[at + 2])}, but {levels[at + 1]:.8g} halfway between."
            )
            cause = f"the {name} must be {model.kind.shape}, with no jump such as a fixed cost; check its signs too."
            raise Violation("Curvature", evidence, cause)
