"""Random menus, for property tests."""

import numpy as np
from hypothesis import strategies as st

from revpref.checks.strategies import SEEDS
from revpref.core.agents.base import Agent
from revpref.core.agents.quasilinear import Buyer, ContractAgent


@st.composite
def menu_agents(draw: st.DrawFn, goods: int | None = None) -> Agent:
    """Buyers of one unit or of bundles, and contract agents with a few actions, each exact or with logit noise.

    Parameters
    ----------
    goods
        How many goods or outcomes there are; by default, a few.

    Returns
    -------
    SearchStrategy
        It draws what ``Buyer.from_menu`` and ``ContractAgent.from_menu`` return.

    Examples
    --------
    >>> from hypothesis import find
    >>> find(rp.testing.menu_agents(2), lambda agent: True).kind
    'buyer'
    """
    goods = goods or draw(st.integers(1, 4))
    form = draw(st.sampled_from(["units", "bundles", "actions"] if goods > 1 else ["units", "bundles"]))
    count = goods if form == "units" else draw(st.integers(2, 6))
    scale = draw(st.sampled_from([0.0, 0.1, 1.0]))
    rng = np.random.default_rng(draw(SEEDS))
    if form == "actions":
        return ContractAgent.from_menu(rng.uniform(0, 1, count), rng.dirichlet(np.ones(goods), count), scale)
    bundles = np.eye(goods) if form == "units" else rng.integers(3, size=(count, goods))
    values = bundles.sum(axis=1) * rng.uniform(1, 3, count)
    return Buyer.from_menu(values, bundles, scale, outside=not draw(st.booleans()))
