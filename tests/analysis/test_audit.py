import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from revpref import analysis
from revpref.fitting.cycle_mean import reordered_margins
from tests.support import convex_sample, karp_margin


def frame(prices, choices):
    return pd.DataFrame(np.hstack([prices, choices]), columns=["p_a", "p_b", "q_a", "q_b"])


def test_a_tie_fails_garp_with_full_efficiency():
    row = analysis.audit(frame([[1, 1], [1, 2]], [[2, 0], [0, 2]]).assign(week=["May", "June"])).iloc[0]
    assert (row.garp, row.ccei, row.quasilinear, row.slack, row.worst_rounds) == (False, 1, False, 1, "May; June")


def cycles(rows):
    return (cycle for size in range(2, len(rows) + 1) for cycle in itertools.permutations(rows, size))


@given(
    st.lists(
        st.tuples(*[st.integers(1, 4)] * 2, *[st.integers(0, 4)] * 2).filter(lambda row: any(row[2:])),
        min_size=1,
        max_size=5,
    )
)
def test_budget_tests_equal_brute_force(rows):
    prices, choices = np.hsplit(np.array(rows), 2)
    ratios = prices @ choices.T / np.sum(prices * choices, axis=1)[:, None]

    def passes(kept):
        return not any(
            (arcs := ratios[cycle, np.roll(cycle, -1)]).max() <= 1 and arcs.min() < 1 for cycle in cycles(kept)
        )

    everyone = range(len(rows))
    found = analysis.audit(frame(prices, choices), houtman_maks=True, draws=0).iloc[0]
    assert found.garp == passes(everyone)
    assert found.ccei == pytest.approx(
        min([1, *(ratios[cycle, np.roll(cycle, -1)].max() for cycle in cycles(everyone))])
    )
    assert found.houtman_maks == max(
        size for size in range(len(rows) + 1) if any(map(passes, itertools.combinations(everyone, size)))
    )


def test_shuffled_margins_equal_karps(rng):
    x, p = convex_sample(rng, 30, 2)
    orders = np.array([rng.permutation(30) for _ in range(5)])
    assert reordered_margins(x, p, orders) == pytest.approx([karp_margin(x[order], p) for order in orders])


def test_bronars_power_matches_geometry():
    # Each budget line has a third of its length inside the other.
    assert analysis.audit(frame([[1, 2], [2, 1]], [[1, 1], [1, 1]]), draws=4000).bronars_power[0] == pytest.approx(
        1 / 9, abs=0.02
    )


@pytest.mark.parametrize(
    ("name", "layout"),
    [
        ("lab_choices.csv", {"by": "subject"}),
        (
            "orange_juice.csv",
            {"by": "store", "good": "brand", "round": "week", "prices": "price", "quantities": "quantity"},
        ),
    ],
)
def test_expected_values(name, layout, data):
    expected, found = pd.read_csv(data / "expected" / name), analysis.audit(data / name, draws=0, **layout)
    assert found[layout["by"]].tolist() == expected[layout["by"]].astype(str).tolist()
    assert found.garp.tolist() == expected.garp.tolist()
    for column in ("observations", "slack", "slack_share", "ccei"):
        assert found[column].to_numpy() == pytest.approx(expected[column].to_numpy(), rel=1e-9)


def test_expected_houtman_maks(data):
    expected, rows = pd.read_csv(data / "expected/lab_choices.csv")[::12], pd.read_csv(data / "lab_choices.csv")
    found = analysis.audit(rows[rows.subject.isin(expected.subject)], by="subject", houtman_maks=True, draws=0)
    assert found.houtman_maks.tolist() == expected.houtman_maks.tolist()


def test_tuna_and_meat_to_their_digits(data):
    tuna = analysis.audit(data / "tuna.csv", draws=0).iloc[0]
    assert (round(tuna.slack, 4), round(tuna.slack_share, 6), round(tuna.ccei, 6)) == (39625.3733, 0.742503, 0.985635)
    meat = analysis.audit(data / "us_meat.csv", prices="*_p", quantities="*_q", draws=0).iloc[0]
    assert (round(meat.slack, 6), round(meat.slack_share, 6), round(meat.ccei, 6)) == (177.020464, 0.021038, 0.994148)
    errors = analysis.holdout(data / "tuna.csv").set_index("model").error
    assert round(errors["loglog"], 4) == 0.5058


@pytest.mark.parametrize("seed", range(25))
def test_goods_off_sale_are_unaffordable_as_in_brute_force(seed):
    rng = np.random.default_rng(seed)
    available = rng.random((6, 2)) > [0, 0.4]
    prices, choices = rng.uniform(1, 4, (6, 2)) * available, rng.uniform(1, 4, (6, 2)) * available
    choices[:, 1] *= rng.choice([0, 1e-12, 1, 1], 6)  # No finite price would put so small a purchase out of reach.
    costs = np.where(~available @ (choices > 0).T, np.inf, prices @ choices.T)
    ratios, gains = costs / costs.diagonal()[:, None], costs.diagonal()[:, None] - costs
    worst = {cycle: ratios[cycle, np.roll(cycle, -1)].max() for cycle in cycles(range(6))}
    broken = [set(cycle) for cycle, ratio in worst.items() if ratio < 1]
    kept = (set(rows) for size in range(7) for rows in itertools.combinations(range(6), size))
    found = analysis.audit(frame(prices, choices), houtman_maks=True, draws=3).iloc[0]
    assert found.slack == pytest.approx(
        max(0, *(gains[cycle, np.roll(cycle, -1)].mean() for cycle in worst)), abs=1e-12
    )
    assert (found.garp, found.ccei) == (not broken, pytest.approx(min(1, *worst.values())))
    assert found.houtman_maks == max(len(rows) for rows in kept if not any(cycle <= rows for cycle in broken))
    assert found.shuffled_slack <= costs[np.isfinite(costs)].max()


def test_a_faint_violation_shows_beside_goods_off_sale(rng):
    prices = rng.uniform(2, 4, (300, 2)) * (rng.random((300, 2)) > [0, 0.3])
    choices = np.where(prices > 0, 10 - prices, 0)
    assert analysis.audit(frame(prices, choices), draws=0).quasilinear[0]
    prices[:2], choices[:2] = [[3, 3], [3.001, 3]], [[7, 7], [7.001, 7]]
    assert analysis.audit(frame(prices, choices), draws=0).slack[0] == pytest.approx(5e-7, rel=1e-5)


def test_random_choosers_buy_only_what_is_on_sale():
    sales = frame([[1, 2], [2, 1]], [[1, 1], [1, 1]]).assign(p_c=0, q_c=0)
    assert analysis.audit(sales, draws=2000).bronars_power[0] == pytest.approx(1 / 9, abs=0.025)
