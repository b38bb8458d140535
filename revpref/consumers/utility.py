"""The learner of a smooth, exactly rational consumer: a mix of tastes, or layers where those fall short."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np

from revpref.consumers.agent import CONSUMER
from revpref.consumers.garp import spent
from revpref.consumers.layer_fits import Budgets, LayerEstimate, Layout, deviance, estimate_of, fit_layers, pooled_prior
from revpref.consumers.parameters import parameters_of
from revpref.consumers.taste_mixes import learn_tastes, with_unwanted
from revpref.consumers.tastes import TasteMix
from revpref.consumers.twin import TasteEstimate, UtilityTwin
from revpref.core.agents.base import Agent
from revpref.core.agents.kind import Kind
from revpref.core.conditions import usual_values, with_made_covariates
from revpref.core.covariates import SEASON, Covariates, Term, alike, columns, terms_of
from revpref.core.learners.base import BuiltInLearner, check_learnable
from revpref.core.learners.cautions import FEWEST_ROUNDS, add_cautions, persistent, polynomial_wins
from revpref.core.observations import Observations, covariates_of
from revpref.support import limits
from revpref.support.arrays import Array
from revpref.support.compiled import one_blas_thread
from revpref.support.display import Status
from revpref.support.errors import InputError, listed, warn
from revpref.support.options import Real, about

_SLIGHT_MISS = 0.02
_ROUNDS_PER_GOOD = 8
_FEWEST_FOR_LAYERS, _SHARES_PER_PARAMETER = 60, 5
_NEARLY_EXACT = 1e-6
_MOST_MIXED_ROUNDS = 2000
"""Beyond this, layers stand alone unless a mix of tastes does as well on so many of the rounds."""
_PARAMETERS = limits.Limit("parameters of one consumer", 4000, "Use fewer covariates, or merge goods.")
_DEPENDENT = 1e-8
_REFITS = 2


@dataclass(frozen=True, kw_only=True)
class Utility(BuiltInLearner):
    """A smooth utility that predicts a noisy consumer, and is exactly rational.

    With few rounds it is the posterior mean over tastes of constant elasticity of substitution, with or without
    disappointment aversion or subsistence amounts. With covariates, or where many rounds call for it, its Engel curves
    bend freely and each good has its own elasticity of substitution.

    A twin's budget is the median one seen, and ``given`` sets its covariates. Its ``diagnostics`` hold the
    ``share_error``, which is the mean absolute error of the budget shares that it learned from, and the parameters
    ``substitution``, ``risk_aversion``, ``disappointment_aversion`` and ``subsistence_share``. One that does not
    describe the twin is NaN. ``rp.analysis.effects`` gives their intervals.

    Parameters
    ----------
    trend : bool
        Let tastes move at a steady rate.
    season : float, optional
        The number of rounds after which a seasonal pattern repeats, such as 4 for quarters.

    Examples
    --------
    >>> person = rp.Consumer(rp.functions.CES([1, 2], rho=0.5, degree=1), budget=10)
    >>> seen = person.observe(np.random.default_rng(0).uniform(1, 3, (20, 2)))
    >>> round(rp.learners.Utility().learn(seen).diagnostics["substitution"], 4)
    2.0
    """

    trend: Annotated[bool, about("Let tastes move at a steady rate.")] = False
    season: Annotated[
        Annotated[Real, about("", ge=2)] | None, about("The number of rounds after which a seasonal pattern repeats.")
    ] = None

    _parametric = True
    _pools = True
    _masks = ("covariates",)

    def _learns(self, kind: Kind) -> bool:
        return kind is CONSUMER

    def _check_group(self, seen: Observations) -> None:
        self._check_learnable(seen)
        spent(seen)

    def _learn_groups(self, groups: Sequence[Observations], times: Sequence[Array], pool: bool) -> list[Agent]:
        dated, upcoming = {}, {}
        for place, (seen, own) in enumerate(zip(groups, times)):
            dated[place], upcoming[place] = with_made_covariates(seen, own, self.trend, self.season, {})
        return list(pooled_consumers(dated, pool=pool, upcoming=upcoming, season=self.season).values())

    def _learn(self, seen: Observations) -> Agent:
        return self._learn_groups([seen], [np.arange(1.0, len(seen) + 1)], pool=False)[0]


def pooled_consumers(
    groups: Mapping[Any, Observations],
    *,
    pool: bool = True,
    upcoming: Mapping[Any, Covariates] | None = None,
    season: float | None = None,
) -> dict[Any, Agent]:
    """Learn a twin of each consumer as ``Utility`` does, with a prior learned from all who have the same goods.

    Without ``pool``, each twin is the one that ``Utility`` would learn alone, only sooner. ``upcoming`` has the next
    round's values of the covariates that the calendar made.
    """
    if len(groups) > FEWEST_ROUNDS and all(len(seen) == 1 for seen in groups.values()):
        warn("every consumer has one budget, which says next to nothing of it. For a survey, leave out by.")
    plain: dict[object, list[Any]] = {}
    shifted: dict[object, list[Any]] = {}
    left_out: set[str] = set()
    for name, seen in groups.items():
        check_learnable(Utility(), seen)
        spent(seen)
        moving = tuple(key for key, table in covariates_of(seen).items() if np.any(table != table[0]))
        left_out |= covariates_of(seen).keys() - set(moving)
        if moving and seen.prices.shape[1] > 1:
            shifted.setdefault((seen.goods, moving) if pool else (name,), []).append(name)
        else:
            plain.setdefault((seen.goods, pool or seen.choices.any(axis=0).tobytes()), []).append(name)
    if left_out:
        warn(
            f"the covariate {listed(sorted(left_out))} never changes for some consumer, and is left out there. To "
            "compare consumers by it, learn one twin of them all, without by."
        )
    twins: dict[Any, Agent] = {}
    with one_blas_thread():
        for names in plain.values():
            twins |= zip(names, _plain_twins([groups[name] for name in names], pool and len(names) > 1))
        for names in shifted.values():
            next_rounds = [(upcoming or {}).get(name, Covariates()) for name in names]
            twins |= zip(names, _shifted_twins([groups[name] for name in names], next_rounds, season))
    return {name: twins[name] for name in groups}


def _budgets(seen: Observations, terms: Sequence[Term] = ()) -> Budgets:
    costs = seen.prices / spent(seen)[:, None]
    return Budgets(costs, costs * seen.choices, columns(terms, covariates_of(seen), costs.shape))


def _shifted_twins(groups: list[Observations], upcoming: list[Covariates], season: float | None) -> list[Agent]:
    """Learn consumers whose covariates move. If there are several, they are pooled."""
    terms = _terms(groups, season if SEASON in upcoming[0] else None)
    every = [_budgets(seen, terms) for seen in groups]
    costs, shares = np.vstack([one.costs for one in every]), np.vstack([one.shares for one in every])
    layout = Layout.suiting(costs, shares, terms, min(map(len, groups)))
    _PARAMETERS.check(sum(layout.sizes))
    prior, made = layout.prior(shares.mean(axis=0)), list(upcoming[0])
    with Status() as status:
        status("Fitting tastes")
        fits = [fit_layers(layout, one, prior, bool(made)) for one in every]
        for _ in range(_REFITS if len(groups) > 1 else 0):
            shared = pooled_prior(fits, prior)
            fits = [fit_layers(layout, one, shared, bool(made)) for one in every]
    twins: list[Agent] = []
    names = list(dict.fromkeys(term.name for term in terms))
    for seen, fit, next_round in zip(groups, fits, upcoming):
        values = usual_values(seen, names) | next_round
        usual = Covariates({name: values[name] for name in names})
        estimate = estimate_of(layout, fit, usual, [name for name in made if name in names])
        twins.append(_twin(seen, estimate.utility(usual), estimate, fit.shares))
    return twins


def _terms(groups: list[Observations], season: float | None) -> list[Term]:
    """Return centred terms. Leave out each covariate that is a mix of earlier ones, and say so."""
    first, kept, rank = covariates_of(groups[0]), list[Term](), 0
    tables, stacked = Covariates(), np.zeros((sum(seen.prices.size for seen in groups), 0))
    for name in (name for name, table in first.items() if np.any(table != table[0])):
        if not all(alike(covariates_of(seen)[name], first[name]) for seen in groups):
            raise InputError(f'"{name}" must be of one kind for all consumers', "covariates")
        tables[name] = np.concatenate([covariates_of(seen)[name] for seen in groups])
        terms = terms_of(name, tables[name].ravel(), season if name == SEASON else None)
        terms = [replace(term, centre=float(np.mean(term.column(tables[name]) * term.scale))) for term in terms]
        added = columns(terms, tables, (len(tables[name]), groups[0].prices.shape[1])).reshape(len(stacked), -1)
        wider = np.hstack([stacked, added])
        if (new_rank := int(np.linalg.matrix_rank(wider.T @ wider, _DEPENDENT * len(wider), hermitian=True))) > rank:
            kept, stacked, rank = kept + terms, wider, new_rank
        else:
            warn(f'the covariate "{name}" follows from the others, so it is left out.')
    return kept


def _plain_twins(groups: list[Observations], pool: bool) -> list[Agent]:
    bought = np.any([seen.choices.any(axis=0) for seen in groups], axis=0)
    if bought.sum() < 2:
        return [_one_good(seen, bought) for seen in groups]
    every = [-(-len(seen) // _MOST_MIXED_ROUNDS) for seen in groups]
    learned = _mixes([_spread_out(seen, step) for seen, step in zip(groups, every)], bought, pool)
    twins = [_layered_twin(seen, _on_all_goods(mix, seen, bought)) for seen, mix in zip(groups, learned.utilities)]
    mixed = [row for row, twin in enumerate(twins) if twin is None]
    if any(every[row] > 1 for row in mixed):
        learned = _mixes(groups, bought, pool)
    for row, estimate in zip(mixed, learned.estimates(mixed)):
        seen = groups[row]
        mix, estimate = (_on_all_goods(one, seen, bought) for one in (learned.utilities[row], estimate))
        twins[row] = _twin(seen, mix, estimate, _shares(mix, seen))
    return [twin for twin in twins if twin is not None]


def _mixes(groups: list[Observations], bought: Array, pool: bool) -> Any:
    return learn_tastes([seen.prices[:, bought] for seen in groups], [seen.choices[:, bought] for seen in groups], pool)


def _spread_out(seen: Observations, step: int) -> Observations:
    """Take every so many rounds by their spending, so that their order makes no difference."""
    return seen if step == 1 else seen[np.lexsort([*seen.prices.T, spent(seen)])[::step]]


def _on_all_goods(utility: Any, seen: Observations, bought: Array) -> Any:
    if bought.all():
        return utility
    return with_unwanted(utility, bought, np.exp(np.log(_budgets(seen).costs).mean(axis=0)))


def _one_good(seen: Observations, bought: Array) -> UtilityTwin:
    estimate = TasteEstimate(np.zeros((1, 1, 4)), np.ones((1, 1)), np.zeros((1, 1)), np.ones(1), describes=False)
    mix = _on_all_goods(estimate.plausible({})[0], seen, bought)
    return _twin(seen, mix, _on_all_goods(estimate, seen, bought), _shares(mix, seen))


def _shares(mix: TasteMix, seen: Observations) -> Array:
    budgets = spent(seen)
    return mix.demand(seen.prices, budgets) * seen.prices / budgets[:, None]


def _layered_twin(seen: Observations, rival: TasteMix) -> UtilityTwin | None:
    """Return a twin of layers if they fit so much better than the mix of tastes that they earn their parameters."""
    if len(seen) < _FEWEST_FOR_LAYERS:
        return None
    budgets, theirs = _budgets(seen), _shares(rival, seen)
    layout, free_shares = Layout.suiting(budgets.costs, budgets.shares, (), len(seen)), theirs.size - len(seen)
    if free_shares < _SHARES_PER_PARAMETER * sum(layout.sizes) or np.abs(theirs - budgets.shares).max() < _NEARLY_EXACT:
        return None
    fit = fit_layers(layout, budgets, layout.prior(budgets.shares.mean(axis=0)), in_time=False)
    gain = free_shares * np.log(deviance(budgets.shares, theirs) / deviance(budgets.shares, fit.shares))
    if gain <= max(fit.freedom - rival.dimension, 1) * np.log(len(seen)) / 2 + np.log(free_shares):
        return None
    estimate = estimate_of(layout, fit, Covariates(), ())
    return _twin(seen, estimate.utility({}), estimate, fit.shares)


def _twin(seen: Observations, utility: Any, estimate: TasteEstimate | LayerEstimate, shares: Array) -> UtilityTwin:
    twin, budgets = UtilityTwin(utility, float(np.median(spent(seen))), None, estimate, seen), _budgets(seen)
    twin.goods, misses = seen.goods, shares - budgets.shares
    error = float(np.abs(misses).mean())
    twin.diagnostics = parameters_of(twin, error) | {"share_error": error}
    add_cautions(twin, persistent(misses, _SLIGHT_MISS, "Utility"), _misfit(budgets, misses))
    return twin


def _misfit(budgets: Budgets, misses: Array) -> str | None:
    rounds, goods = misses.shape
    if rounds < max(FEWEST_ROUNDS, _ROUNDS_PER_GOOD * goods) or np.abs(misses).mean() < _SLIGHT_MISS:
        return None
    if not polynomial_wins(np.log(budgets.costs), budgets.shares - budgets.shares.mean(axis=0), misses):
        return None
    return (
        "a simple regression on prices and the budget predicts the budget shares better than the twin does, so these "
        "tastes lie outside Utility's families. Afriat assumes no family."
    )
