"""What ``Logit`` assumes, and what its data cannot tell, tested on its own errors."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np
from scipy import special

from revpref.core.learners.cautions import FALSE_ALARMS, clear_score
from revpref.core.observations import on_sale
from revpref.menus.likelihood import Block
from revpref.menus.menu import log_chances
from revpref.menus.plain import FLATTEST, PlainFit
from revpref.menus.pooling import PooledFit
from revpref.menus.specification import ABSENT, PRICE, Specification
from revpref.support.arrays import Array
from revpref.support.errors import listed

_NEVER = (
    "an option is never chosen ({}), so the data say only that its chance is small. A weak prior sets how small. Leave "
    "it out, or bring more choices."
)
_ALWAYS = (
    "something was bought in every round, so the data say only that buying nothing is rare. A weak prior sets how "
    "rare. Add the rounds without a purchase, or leave out outside."
)
_PERFECT = (
    "some choices are predicted perfectly by {}, so the data set no limit on that effect. A weak prior holds it, and "
    "its worth in money is unknown. Leave out a covariate that was recorded after the choice."
)
_EXACT = (
    "the choices are predicted perfectly by {}, so the data set no limit on how sharply they answer. A weak prior sets "
    "it, and the twin may be noisier than the truth."
)
_RISING = (
    "options are chosen no less when they cost more, so the twin barely answers prices, and its figures in money mean "
    "nothing. Prices may follow quality: add what tells the options apart as covariates."
)
_UNSURE = (
    "the data do not show clearly that prices matter, so figures in money have no firm limit. Bring more choices, or "
    "prices that move more."
)
_ALIKE = (
    "neighbouring choices are more alike than the model allows, as when they are one person's, so its intervals may be "
    "too narrow. If they are, learn with by and pool."
)
_MIXED = (
    "one logit does not fit the effect of {}, so shares at new prices may be off. Tastes may vary, some options may be "
    "close substitutes, or the effect may bend. Try pool, segments or traits."
)
_CARELESS = (
    "about {:.0%} of people seem not to mind prices. The twin takes them to mind a little, so figures in money rest "
    "on that floor. Rely on chances and elasticities."
)
_MOST_TESTED = 20_000
_FEWEST_TESTED = 100
_MOST_COLUMNS = 30
_LEAST_CORRELATION = 0.05
_LEAST_GAIN = 0.002
"""A misfit matters if mending it would lower the log loss by this much."""
_CLEAR = 2.0
"""In standard errors."""
_MANY = 0.2


def plain_cautions(fit: PlainFit) -> tuple[str, ...]:
    price = _about_the_price(fit.coefficients[PRICE], fit.robust[PRICE, PRICE])
    tested = len(fit.likelihood.seen) >= _FEWEST_TESTED and not fit.runaways
    return (*_unknowns(fit), *price, *(_misfits(fit) if tested else ()))


def pooled_cautions(plain: PlainFit, fit: PooledFit) -> tuple[str, ...]:
    mean, spread = fit.population.mean[PRICE], np.linalg.norm(fit.population.root[PRICE])
    price = _about_the_price(mean, fit.covariance[PRICE, PRICE])
    if not price and (share := special.ndtr(mean / spread)) > _MANY:
        price = [_CARELESS.format(share)]
    return (*_unknowns(plain), *price)


def _unknowns(fit: PlainFit) -> Iterator[str]:
    specification, seen = fit.likelihood.specification, fit.likelihood.seen
    never = np.compress(on_sale(seen).any(axis=0) & ~seen.choices.any(axis=0), specification.goods).tolist()
    named = any(product.option != ABSENT for product in specification.products)
    if named and never:
        yield _NEVER.format(listed(never))
    if specification.outside and seen.choices.any(axis=1).all():
        yield _ALWAYS
    if fit.runaways:
        caution = _EXACT if PRICE in fit.runaways else _PERFECT
        yield caution.format(_named(specification, fit.runaways))


def _named(specification: Specification, places: Iterable[int]) -> str:
    return listed([f'"{specification.names[place]}"' for place in places], 4)


def _about_the_price(coefficient: float, variance: float) -> list[str]:
    if coefficient > 2 * FLATTEST:
        return [_RISING]
    return [_UNSURE] if coefficient > -_CLEAR * np.sqrt(variance) else []


def _misfits(fit: PlainFit) -> Iterator[str]:
    """Test by scores whether the squares of the columns would help (McFadden and Train 2000), and for persistence."""
    specification, count = fit.likelihood.specification, fit.likelihood.specification.count
    products = enumerate(specification.products, 1)
    squared = [PRICE, *(place for place, product in products if product.trait == ABSENT)][:_MOST_COLUMNS]
    linear, extra = specification.linear, len(squared)
    tastes = np.insert(fit.coefficients, [linear] * extra, 0.0)[:, None]
    nests = specification.nests(fit.coefficients[:, None])

    def widened(block: Block) -> Block:
        chances = np.exp(log_chances(block.utilities(fit.coefficients[:, None]), nests).overall)
        columns = block.columns[:, :, squared]
        squares = (columns - np.sum(chances * columns, axis=1, keepdims=True)) ** 2
        squares -= block.of_picks(squares)[:, None]
        return block._replace(columns=np.concatenate([block.columns, squares], axis=2))

    parts, information = [], np.zeros((count + extra, count + extra))
    for block in itertools.takewhile(lambda block: block.rows.start < _MOST_TESTED, fit.likelihood.blocks()):
        moments = widened(block).summed(tastes, nests)
        parts.append(moments.scores)
        information += moments.information
    scores, added = np.concatenate(parts), np.arange(linear, linear + extra)
    fitted = np.delete(np.arange(count + extra), added)
    if _persist(scores[:, squared]):
        yield _ALIKE

    # What the fitted coefficients could explain is taken out of the added ones' scores.
    explained = np.linalg.lstsq(information[np.ix_(fitted, fitted)], information[np.ix_(fitted, added)], rcond=1e-10)[0]
    own = scores[:, added] - scores[:, fitted] @ explained
    left = information[added, added] - np.sum(information[np.ix_(fitted, added)] * explained, axis=0)
    # A square has heavy tails, so the larger of two estimates of its variance is taken.
    variances = np.maximum(left, np.sum(own**2, axis=0)) + 1e-8 * information[added, added] + 1e-300
    statistics = own.sum(axis=0) ** 2 / variances
    if (failed := statistics > max(special.chdtri(1, FALSE_ALARMS / extra), 2 * _LEAST_GAIN * len(own))).any():
        yield _MIXED.format(_named(specification, np.compress(failed, squared)))


def _persist(scores: Array) -> bool:
    scores = scores - scores.mean(axis=0)
    products = scores[1:] * scores[:-1]
    sums = products.sum(axis=0)
    clear = sums > clear_score(scores.shape[1]) * np.linalg.norm(products, axis=0)
    return bool(np.any(clear & (sums > _LEAST_CORRELATION * np.sum(scores**2, axis=0))))
