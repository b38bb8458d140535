"""What a logit's utility is made of: a coefficient for the price, the options' constants, attributes and traits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from revpref.core.conditions import base_of
from revpref.core.covariates import Term, is_text
from revpref.core.observations import Observations, covariates_of, on_sale
from revpref.menus.menu import Nests, log_chances, log_sum_exp
from revpref.support import limits
from revpref.support.arrays import Array, in_blocks
from revpref.support.errors import InputError

PRICE = 0
"""The place of the price's coefficient."""
ABSENT = -1
OUT_OF_REACH = -1e12
"""The utility of an option that is not on offer."""
DISSIMILARITIES = (0.05, 1.0)
"""Above 1, no random utility gives a nested logit's chances at all prices."""
_COEFFICIENTS = limits.Limit(
    "coefficients for Logit", 500, "Use fewer traits or categories, or give unnamed if the names mean nothing."
)


class Product(NamedTuple):
    """What a coefficient multiplies: the places of an attribute's term, a trait's term and the one option it is for."""

    attribute: int = ABSENT
    trait: int = ABSENT
    option: int = ABSENT

    @property
    def is_constant(self) -> bool:
        return self.attribute == self.trait == ABSENT


@dataclass(frozen=True, eq=False)
class Specification:
    """The coefficients are the price's, one for each of the ``products``, and a dissimilarity for each nest.

    Buying nothing, where that is possible, is a last option whose utility is 0.
    """

    goods: Sequence[str]
    outside: bool
    terms: Sequence[Term]
    products: Sequence[Product]
    segments: Sequence[str]
    """By good, its nest, or "" if it has none."""

    @classmethod
    def stored(cls, products: Any, **others: Any) -> "Specification":
        return cls(products=[Product(*places) for places in products], **others)

    @property
    def options(self) -> int:
        return len(self.goods) + self.outside

    @property
    def nest_names(self) -> list[str]:
        return list(dict.fromkeys(filter(None, self.segments)))

    @property
    def linear(self) -> int:
        """The number of coefficients that utility is linear in."""
        return 1 + len(self.products)

    @property
    def count(self) -> int:
        return self.linear + len(self.nest_names)

    @property
    def constants(self) -> Array:
        return np.array([1 + place for place, product in enumerate(self.products) if product.is_constant], int)

    @property
    def fitted_terms(self) -> list[Term]:
        return [self.terms[place] for place in self._term_places]

    @property
    def _term_places(self) -> list[int]:
        return sorted({place for product in self.products for place in (product.attribute, product.trait)} - {ABSENT})

    @property
    def base(self) -> str | None:
        """What the constants are measured from, if there are any."""
        if not len(self.constants) or self.outside:
            return "buying nothing" if self.outside else None
        having = {product.option for product in self.products}
        return next(good for place, good in enumerate(self.goods) if place not in having)

    @property
    def names(self) -> list[str]:
        return ["price", *map(self._name, self.products), *(f"dissimilarity: {name}" for name in self.nest_names)]

    def _name(self, product: Product) -> str:
        terms = [self.terms[place] for place in (product.attribute, product.trait) if place != ABSENT]
        name = " x ".join(map(label_of, terms)) or "constant"
        return name if product.option == ABSENT else f"{name}: {self.goods[product.option]}"

    def without(self, places: Sequence[int]) -> "Specification":
        """Leave out some coefficients. A dissimilarity goes with its nest."""
        products = [product for place, product in enumerate(self.products, 1) if place not in places]
        lost = [name for place, name in enumerate(self.nest_names, self.linear) if place in places]
        return replace(self, products=products, segments=["" if name in lost else name for name in self.segments])

    def columns(self, prices: Array, covariates: Mapping[str, Array]) -> Array:
        """Return what each linear coefficient multiplies, by round and option. A covariate's one row holds in all."""
        goods = len(self.goods)
        columns = np.zeros((len(prices), self.options, self.linear))
        columns[:, :goods, PRICE] = prices
        values = {place: self.terms[place].column(covariates[self.terms[place].name]) for place in self._term_places}
        values[ABSENT] = np.ones((1, 1))
        for place, product in enumerate(self.products, 1):
            options = slice(goods) if product.option == ABSENT else slice(product.option, product.option + 1)
            columns[:, options, place] = values[product.attribute] * values[product.trait]
        return columns

    def log_chances(self, truths: Array, prices: Array, covariates: Mapping[str, Array]) -> Array:
        """Return each good's, by truth and round. A truth is a mean over tastes, and an infinite price is no offer."""
        tastes, goods = truths.swapaxes(0, 1).reshape(self.count, -1), len(self.goods)
        nests, count = self.nests(tastes), truths.shape[2]

        def of_rounds(rounds: Array) -> Array:
            absent = np.isinf(prices[rounds])
            values = {name: own[rounds % len(own)] for name, own in covariates.items()}
            utilities = self.columns(np.where(absent, 0.0, prices[rounds]), values) @ tastes[: self.linear]
            utilities[:, :goods][absent] = OUT_OF_REACH
            logs = log_chances(utilities, nests).overall[:, :goods]
            means = logs if count == 1 else log_sum_exp(logs.reshape(-1, count)) - np.log(count)
            return means.reshape(len(rounds), goods, len(truths))

        width = self.options * max(tastes.shape[1], self.linear)
        return np.moveaxis(in_blocks(of_rounds, width, np.arange(len(prices))), 2, 0)

    def nests(self, tastes: Array) -> Nests | None:
        """Return the nests of ``tastes``, whose last two axes are the coefficient and the taste."""
        if not (names := self.nest_names):
            return None
        members = np.array(names)[:, None] == np.array([*self.segments, ""][: self.options])
        dissimilarities = np.clip(tastes[..., self.linear :, None, :], *DISSIMILARITIES)
        return Nests(members, np.moveaxis(dissimilarities, -3, 0))


def label_of(term: Term) -> str:
    return term.name if term.at is None else f"{term.name}={term.at}"


def specified(seen: Observations, outside: bool, unnamed: bool, segments: Sequence[str]) -> Specification:
    """Give each attribute one coefficient, and let each trait shift all that tells the options apart.

    Named options have a constant each, against buying nothing or else against the first that was ever picked.
    """
    goods, covariates = seen.goods or (), covariates_of(seen)
    terms = [term for name, table in covariates.items() for term in _terms(name, table, on_sale(seen))]
    bases = {name: base_of(terms, name) for name, table in covariates.items() if is_text(table)}
    fitted = [place for place, term in enumerate(terms) if term.at is None or term.at != bases[term.name]]
    attributes = [Product(attribute=place) for place in fitted if covariates[terms[place].name].ndim == 2]
    traits = [place for place in fitted if covariates[terms[place].name].ndim == 1]
    if unnamed:
        constants = [Product()] if outside else []
        shifted = constants + attributes
    else:
        base = ABSENT if outside else int(seen.choices.any(axis=0).argmax())
        shifted = constants = [Product(option=option) for option in range(len(goods)) if option != base]
    if traits and not shifted:
        raise InputError(
            f'"{terms[traits[0]].name}" is the same for all options, and nothing tells unnamed options apart but the '
            "price. Leave it out, or add attributes.",
            "covariates",
        )
    products = constants + attributes + [product._replace(trait=trait) for trait in traits for product in shifted]
    specification = Specification(goods, outside, terms, products, segments)
    _COEFFICIENTS.check(specification.count)
    return specification


def _terms(name: str, table: Array, available: Array) -> list[Term]:
    cells = table[available] if table.ndim == 2 else table
    if not is_text(cells):
        return [Term(name, "number", span=[float(cells.min()), float(cells.max())])]
    limits.CATEGORIES.check(len(categories := np.unique(cells)), "covariates", name)
    return [Term(name, "category", str(category)) for category in categories]
