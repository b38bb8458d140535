"""Learning from choices of one option a round."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np

from revpref.answers.ranges import Span
from revpref.core.agents.base import Agent
from revpref.core.agents.kind import Kind
from revpref.core.agents.quasilinear import BUYER
from revpref.core.conditions import usual_values
from revpref.core.covariates import Covariates, alike
from revpref.core.domains import one_unit
from revpref.core.learners.base import BuiltInLearner
from revpref.core.observations import Observations, covariates_of, on_sale, unchecked, unchecked_slice
from revpref.menus.cautions import plain_cautions, pooled_cautions
from revpref.menus.plain import FLATTEST, PlainFit, plain_fit
from revpref.menus.pooling import pooled_fit
from revpref.menus.specification import PRICE, specified
from revpref.menus.tastes import Beliefs, root_of
from revpref.menus.twin import LogitEstimate, LogitTwin
from revpref.support import limits
from revpref.support.arrays import Array
from revpref.support.compiled import one_blas_thread
from revpref.support.errors import InputError, LearningError, listed
from revpref.support.labels import segments_of
from revpref.support.options import about

_LEAST_PEOPLE = 2


@dataclass(frozen=True, kw_only=True)
class Logit(BuiltInLearner):
    """Learns from one pick a round among a few options. The twin answers with each option's chance.

    Utility is linear in the price and the covariates. One that differs between options is an attribute, with one
    coefficient. One that does not is a trait, such as income, which shifts the options' constants, or with ``unnamed``
    the attributes' coefficients. With ``by`` and ``pool`` in ``rp.analysis.learn``, tastes vary between people, and
    each twin is that person's posterior. A twin has ``coefficients``, ``given``, and after ``pool`` a ``population``.

    Parameters
    ----------
    outside : bool, optional
        Whether choosing nothing was possible. By default the observations' domain says, and without one it was not.
    unnamed : bool
        The options' names mean nothing, as with the offers 1 to 4 of a survey, so they get no constants.
    segments : mapping, optional
        By good, the name of its nest of close substitutes.
    recency : bool
        When pooling, let a person's recent choices weigh more, as far as that predicts their later ones better.

    Examples
    --------
    >>> buyer = rp.Buyer.from_menu({"tea": 3, "jam": 2}, scale=0.5)
    >>> seen = buyer.observe(np.random.default_rng(0).uniform(1, 4, (5000, 2)), seed=0)
    >>> rp.learners.Logit().learn(seen).respond([3, 2]).round(1)
    array([0.3, 0.3])
    """

    outside: Annotated[bool | None, about("Whether choosing nothing was possible; by default the domain says.")] = None
    unnamed: Annotated[bool, about("The options' names mean nothing, so they get no constants.")] = False
    segments: Annotated[dict[str | int, str | int] | None, about("By good, its nest of close substitutes.")] = None
    recency: Annotated[bool, about("When pooling, let recent choices weigh more if that predicts better.")] = True

    _pools = True
    _picks = True
    _estimates_mean = True
    _masks = ("available", "covariates")

    def _learns(self, kind: Kind) -> bool:
        return kind is BUYER

    def _check_group(self, seen: Observations) -> None:
        if not len(seen) or any(part is not None for part in (seen.counted, seen.instruments, seen.sold_out)):
            self._check_learnable(seen)
        check_picks(seen, allows_nothing(self, seen))

    def _learn(self, seen: Observations) -> Agent:
        check_picks(seen, allows_nothing(self, seen))
        return plain_twin(self, seen)

    def _learn_groups(self, groups: Sequence[Observations], times: Sequence[Array], pool: bool) -> Sequence[Agent]:
        with one_blas_thread():
            if pool and len(groups) >= _LEAST_PEOPLE:
                return _pooled_twins(self, groups)
            return [plain_twin(self, seen) for seen in groups]


def allows_nothing(learner: Any, seen: Observations) -> bool:
    if (stated := getattr(learner, "outside", None)) is not None:
        return bool(stated)
    return seen.domain is not None and bool(seen.domain.contains(np.zeros(seen.domain.dimension)))


def check_picks(seen: Observations, outside: bool) -> None:
    choices, goods = seen.choices, np.array(seen.goods or ())
    if (amounts := (choices != 0) & (choices != 1)).any():
        row, good = np.argwhere(amounts)[0]
        raise InputError(
            f"row {row} has {choices[row, good]:g} of {goods[good]}. Logit takes 1 for the pick and 0 for the other "
            "options; for amounts or shares, use Demand or Surplus.",
            "choices",
        )
    counts = choices.sum(axis=1)
    if counts.max() > 1:
        row = np.argmax(counts > 1)
        picks = listed(goods[choices[row] > 0])
        raise InputError(
            f"row {row} has more than one pick ({picks}). Logit takes one a round; for bundles, use Surplus.", "choices"
        )
    if counts.min() == 0 and not outside:
        raise InputError(
            f"row {counts.argmin()} has no pick. If choosing nothing was possible, give outside=True.", "choices"
        )


def _fitted(learner: Logit, seen: Observations) -> PlainFit:
    goods, outside = list(seen.goods or ()), allows_nothing(learner, seen)
    if not seen.choices.any():
        raise LearningError("nothing was ever chosen, so there is no taste to learn.")
    if not np.any(on_sale(seen).sum(axis=1) + outside > 1):
        raise LearningError("no round offers two options, so there is no choice. If nothing was one, give outside.")
    by_good = segments_of(learner.segments, goods)
    segments = [by_good.get(good, "") for good in goods]
    segments = [name if segments.count(name) > 1 else "" for name in segments]
    return plain_fit(specified(seen, outside, learner.unnamed, segments), seen)


def _estimate(about: Any, fit: PlainFit, beliefs: Beliefs, **others: Array) -> LogitEstimate:
    specification, seen = fit.likelihood.specification, fit.likelihood.seen
    usual = usual_values(seen, list(dict.fromkeys(term.name for term in specification.fitted_terms)))
    return LogitEstimate(about, specification, beliefs, usual, replace(Span.of(seen), rounds=None), **others)


def plain_twin(learner: Logit, seen: Observations) -> LogitTwin:
    fit = _fitted(learner, seen)
    basis = fit.likelihood.basis
    root = root_of(basis @ fit.robust @ basis.T)
    beliefs = Beliefs.normal(basis @ fit.coefficients, root, FLATTEST * basis[PRICE, PRICE])
    classical = np.sqrt(np.diagonal(basis @ fit.classical @ basis.T))
    kept = seen if len(seen) <= limits.GROUP_ROUNDS.most else seen[-limits.GROUP_ROUNDS.most :]
    twin = LogitTwin(_estimate("everyone", fit, beliefs, classical=classical), kept)
    twin.diagnostics = {"log_likelihood": fit.log_likelihood, "choices": float(len(seen))}
    twin.cautions = plain_cautions(fit)
    return twin


def _pooled_twins(learner: Logit, people: Sequence[Observations]) -> list[LogitTwin]:
    lengths = np.array([*map(len, people)])
    if np.sum(lengths > 1) < max(_LEAST_PEOPLE, len(people) / 10):
        raise LearningError("too few people make several choices, so their tastes cannot be told apart. Leave out by.")
    everyone = joined(people)
    plain = _fitted(learner, everyone)
    fit = pooled_fit(plain, np.repeat(np.arange(len(people)), lengths), learner.recency)
    basis, cautions = plain.likelihood.basis, pooled_cautions(plain, fit)
    beliefs = Beliefs.normal(basis @ fit.population.mean, root_of(basis @ fit.covariance @ basis.T), fit.flattest)
    variety = basis @ fit.population.root
    shared = _estimate("population", plain, beliefs, variety=root_of(variety @ variety.T))
    population = LogitTwin(shared, _usual_round(everyone, shared))
    population.diagnostics = {"choices": float(len(everyone)), "people": float(len(people))}
    population.diagnostics |= {"decay": float(fit.weights @ fit.decays)}
    population.cautions = cautions

    traits, twins = [name for name, usual in shared.usual.items() if usual.ndim == 1], []
    for own, end, length in zip(fit.people(), np.cumsum(lengths).tolist(), lengths.tolist()):
        seen = unchecked_slice(everyone, slice(end - length, end))
        usual = Covariates(shared.usual | usual_values(seen, traits)) if traits else shared.usual
        twin = LogitTwin(replace(shared, about="person", beliefs=own, usual=usual, variety=None), seen, population)
        twin.diagnostics, twin.cautions = {"choices": float(length)}, cautions
        twins.append(twin)
    return twins


def _usual_round(everyone: Observations, estimate: LogitEstimate) -> Observations:
    """A population has no rounds of its own, so it keeps one that stands for them: their usual prices and shares."""
    offered, covariates = np.isfinite(estimate.span.usual), usual_values(everyone, list(covariates_of(everyone)))
    prices, shares = np.where(offered, estimate.span.usual, 0.0), everyone.choices.mean(axis=0)
    return replace(everyone, prices=prices[None], choices=shares[None], available=offered, covariates=covariates)


def joined(people: Sequence[Observations]) -> Observations:
    """Put all people's rounds below one another. An option that someone never met was not available to that person."""
    first = people[0]
    goods = tuple(dict.fromkeys(good for names in dict.fromkeys(seen.goods for seen in people) for good in names or ()))
    known = covariates_of(first)
    for seen in people:
        own = covariates_of(seen)
        for name in known | own:
            if name not in known or name not in own or not alike(known[name], own[name]):
                raise InputError(f'the covariate "{name}" must be given for all people, and be of one kind for all')

    def stacked(tables: Iterable[Array]) -> Array:
        return np.concatenate([_widened(table, seen.goods or (), goods) for table, seen in zip(tables, people)])

    available = stacked(map(on_sale, people))
    return unchecked(
        first,
        prices=stacked(seen.prices for seen in people),
        choices=stacked(seen.choices for seen in people),
        available=None if available.all() else available,
        covariates=Covariates({name: stacked(seen.covariates[name] for seen in people) for name in known}) or None,
        goods=goods,
        domain=one_unit(len(goods), allows_nothing(None, first)),
        **dict.fromkeys(["values", "instruments", "sold_out"]),
    )


def _widened(table: Array, own: tuple[str, ...], goods: tuple[str, ...]) -> Array:
    if table.ndim == 1 or own == goods:
        return table
    wide = np.zeros((len(table), len(goods)), table.dtype)
    wide[:, [goods.index(good) for good in own]] = table
    return wide
