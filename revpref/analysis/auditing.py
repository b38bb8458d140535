"""Are these choices rational, and if not, by how much and in which rounds?"""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
import pandas as pd

from revpref.analysis.groups import Data, groups_of, tabulate
from revpref.fitting import budgets, fit
from revpref.fitting.cycle_mean import reordered_margins
from revpref.io.market import Group
from revpref.support.options import Whole, about, check

_COLUMNS = ["observations", "quasilinear", "slack", "slack_share", "garp", "ccei"]
_CONTEXT = ["worst_rounds", "shuffled_slack", "shuffled_slack_share", "shuffle_p_value", "bronars_power"]


def garp(data: Data, **layout: Any) -> pd.DataFrame:
    """Return just each group's GARP verdict and critical cost efficiency index."""

    def verdict(group: Group) -> tuple[dict[str, Any]]:
        passes, ccei = budgets.garp_and_ccei(group.prices, group.quantities)
        return ({"garp": passes, "ccei": ccei},)

    return tabulate(groups_of(data, layout), layout.get("by"), ["garp", "ccei"], verdict)


def audit(
    data: Data,
    *,
    houtman_maks: bool = False,
    draws: Annotated[Whole, about("Shuffles, and random choosers for Bronars' power.", ge=0, le=100_000)] = 100,
    seed: Annotated[Whole, about("Seeds the draws.", ge=0)] = 0,
    **layout: Any,
) -> pd.DataFrame:
    """Test each group for quasi-linear rationality and for GARP; return a row per group."""
    check(audit, locals())

    def row(group: Group) -> Iterator[dict[str, Any]]:
        prices, choices = group.prices, group.quantities
        found = fit(choices, prices, shape="concave", progress=False)
        slack = 0.0 if found.rationalizable else -found.margin
        spending = float(np.mean(np.sum(prices * choices, axis=1))) or np.nan
        passes, ccei = budgets.garp_and_ccei(prices, choices)
        result = dict(zip(_COLUMNS, (len(prices), found.rationalizable, slack, slack / spending, passes, ccei)))
        result["worst_rounds"] = "; ".join(group.rounds[sorted(found.cycle or ())])
        if houtman_maks:
            from revpref.fitting.houtman_maks import houtman_maks as most_kept

            result["houtman_maks"] = len(prices) if passes else most_kept(prices, choices)
        if draws:
            rng = np.random.default_rng([seed, zlib.crc32(group.name.encode())])
            orders = rng.permuted(np.tile(np.arange(len(prices)), (draws, 1)), axis=1)
            shuffled = np.maximum(-reordered_margins(choices, -prices, orders), 0)
            result["shuffled_slack"] = np.median(shuffled)
            result["shuffled_slack_share"] = np.median(shuffled) / spending
            result["shuffle_p_value"] = (1 + np.sum(shuffled <= slack + 1e-9 * spending)) / (1 + draws)
            result["bronars_power"] = budgets.bronars_power(prices, choices, draws, rng)
        yield result

    columns = _COLUMNS + ["houtman_maks"] * houtman_maks + _CONTEXT
    return tabulate(groups_of(data, layout), layout.get("by"), columns, row)
