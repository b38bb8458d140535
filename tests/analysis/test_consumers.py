import numpy as np
import pandas as pd
import pytest

import revpref as rp
from revpref import analysis
from revpref import functions as f
from tests.fitting.test_budgets import passes


def panel(rng, subjects=4, rounds=12, noise=0.5):
    tables = []
    for subject in range(subjects):
        person = rp.Consumer(f.CES([1, 1 + subject], 0.3, 1), budget=10, noise=noise)
        seen = person.observe(rng.uniform(1, 3, (rounds, 2)), seed=rng)
        table = pd.DataFrame(np.hstack([seen.prices, seen.choices]), columns=["p_x", "p_y", "q_x", "q_y"])
        tables.append(table.assign(subject=f"s{subject}", round=np.arange(1, rounds + 1)))
    return pd.concat(tables, ignore_index=True)


def test_indices_of_two_crossed_rounds():
    table = pd.DataFrame(
        {"week": ["a", "b", "c"], "p_x": [2, 1, 1], "p_y": [1, 3, 1], "q_x": [2, 1, 9], "q_y": [1, 2, 9]}
    )
    row = analysis.audit(table, round="week", indices="all", draws=0).iloc[0]
    # Round a could have saved 1 of 5, and round b 2 of 7.
    assert (row.warp, row.sarp, row.harp, row.garp_rounds, row.houtman_maks) == (False, False, False, "a; b", 2)
    assert (row.warp_violations, row.sarp_violations, row.garp_violations) == (1, 1, 2)
    assert [row.ccei, row.varian, row.money_pump, row.harp_efficiency] == pytest.approx(
        [0.8, 0.2 / 3, 0.25, (4 / 7) ** 0.5]
    )
    assert row.dropped_rounds in ("a", "b")


def test_the_quick_table_equals_the_audits_and_a_bad_group_loses_no_other(rng):
    table, asked = panel(rng), ["warp", "sarp", "harp", "money_pump"]
    quick = analysis.garp(table, by="subject", indices=asked)
    table.loc[0, "q_x"] = -1
    with pytest.warns(rp.RevprefWarning, match="0 or more"):
        full = analysis.audit(table, by="subject", indices=asked, kind="consumer")
    assert full.loc[0, asked].isna().all() and "slack" not in full
    pd.testing.assert_frame_equal(full[quick.columns][1:], quick[1:], check_dtype=False)
    with pytest.raises(rp.RevprefError, match='Did you mean "varian"'):
        analysis.audit(table, by="subject", indices=["varain"])
    with pytest.raises(rp.RevprefError, match="kind"):
        analysis.audit(table, by="subject", kind="consumr")


def test_named_rounds_fail_or_pass_garp(rng):
    table = panel(rng, subjects=1, rounds=25, noise=0.8)
    row, (prices, choices) = (
        analysis.audit(table, houtman_maks=True).iloc[0],
        np.hsplit(table.to_numpy()[:, :4].astype(float), 2),
    )
    cycle, dropped = (np.array(rounds.split("; "), int) - 1 for rounds in (row.garp_rounds, row.dropped_rounds))
    assert not passes(prices[cycle], choices[cycle])
    assert passes(np.delete(prices, dropped, 0), np.delete(choices, dropped, 0))
    assert len(dropped) == 25 - row.houtman_maks


def test_random_choosers_match_geometry():
    # Each budget line has a third of its length inside the other, along which the cost ratio runs from 1/2 to 1.
    table = pd.DataFrame({"p_x": [1, 2], "p_y": [2, 1], "q_x": 1, "q_y": 1})
    row = analysis.audit(table, draws=20_000, kind="consumer").iloc[0]
    assert (row.random_ccei, row.ccei_p_value) == pytest.approx((8 / 9 + 5 / 54, 8 / 9), abs=0.006)


def test_an_index_cut_short_gives_bounds_and_says_so(rng):
    table = panel(rng, subjects=1, rounds=40, noise=0.9)
    exact = analysis.garp(table, indices=["varian", "houtman_maks"]).iloc[0]
    with pytest.warns(rp.RevprefWarning, match="time limit"):
        hurried = analysis.garp(table, indices=["varian", "houtman_maks"], time_limit=1e-9).iloc[0]
    for name in ("varian", "houtman_maks"):
        assert pd.isna(hurried[name]) and f"{name}_lower" not in exact
        assert hurried[f"{name}_lower"] <= exact[name] <= hurried[f"{name}_upper"]


@pytest.mark.parametrize(("goods", "rho", "needs"), [(2, 0.5, 0), (3, -2, 0), (2, None, [2, 0.5])])
def test_bounds_contain_the_truth_and_narrow_with_data(goods, rho, needs, rng):
    weights = np.arange(1, goods + 1) / (goods * (goods + 1) / 2)
    person = rp.Consumer(f.CES(weights, rho, 1) if rho else f.StoneGeary(weights, needs), [12, 30])

    def cost(prices, bundle):
        """The utilities are homogeneous above subsistence."""
        floor = prices @ np.broadcast_to(needs, goods)
        return floor + person.utility(bundle) / person.utility(person.respond(prices, floor + 1))

    seen, new, before = (
        person.observe(rng.uniform(1, 3, (200, goods)), seed=0),
        rng.uniform(1.4, 2.6, (6, goods)),
        np.full(goods, 2.0),
    )
    bundles = np.vstack([seen.choices[:4], rng.uniform(2.5, 7, (6, goods))])
    truths = {
        "quantity": person.respond(new, 20).ravel(),
        "compensating": np.repeat([20 - cost(after, person.respond(before, 20)) for after in new], goods),
        "equivalent": np.repeat([cost(before, person.respond(after, 20)) - 20 for after in new], goods),
        "worth": np.array([cost(before, bundle) for bundle in bundles]),
    }
    widths = []
    for rounds in (8, 200):
        table = analysis.budget_bounds(seen[:rounds], new, budget=20, baseline=before)
        ends = {name: table[[f"{name}_lower", f"{name}_upper"]].to_numpy() for name in list(truths)[:3]}
        ends["worth"] = analysis.money_metric(seen[:rounds], before, bundles)[["lower", "upper"]].to_numpy()
        for name, truth in truths.items():
            assert np.all((ends[name][:, 0] - 1e-7 <= truth) & (truth <= ends[name][:, 1] + 1e-7))
        widths.append(np.array([np.diff(ends[name]).mean() for name in truths]))
    assert np.all(widths[1] < 0.8 * widths[0])


def test_demand_bounds_are_the_bundles_that_keep_garp(rng):
    seen = rp.Consumer(f.CES([1, 1], 0.3, 1), [8, 12]).observe(rng.uniform(1, 3, (15, 2)), seed=0)
    amounts = np.linspace(0, 5, 1001)
    kept = [x for x in amounts if passes(np.vstack([seen.prices, [2, 2]]), np.vstack([seen.choices, [x, 5 - x]]))]
    row = analysis.budget_bounds(seen, [2, 2], budget=10).iloc[0]
    assert (row.quantity_lower, row.quantity_upper) == pytest.approx((min(kept), max(kept)), abs=0.006)


def test_welfare_bounds_shrink_with_the_change_and_doubt_irrational_data(rng):
    seen = rp.Consumer(f.CES([1, 1], 0.3, 1), 10, noise=0.7).observe(rng.uniform(1, 3, (30, 2)), seed=0)
    with pytest.warns(rp.RevprefWarning, match="fail GARP"):
        row = analysis.budget_bounds(seen, [2 + 1e-6, 2], baseline=[2, 2]).iloc[0]
    assert -5.1e-6 <= row.compensating_lower <= row.compensating_upper <= 1e-12


def test_the_audit_command_for_consumers(revpref, here, rng):
    panel(rng).to_csv("lab.csv", index=False)
    assert "--kind consumer" in revpref("audit", "lab.csv", "--by", "subject", "--draws", 0, "--out", "plain").output
    flags = "--by", "subject", "--kind", "consumer", "--indices", "warp,varian", "--draws", 5
    result = revpref("audit", "lab.csv", *flags, "--draw-group", "s2", "--out", "out")
    assert result.exit_code == 0 and "--kind" not in result.output
    assert {"warp", "varian", "random_ccei"} <= set(pd.read_csv("out/audit.csv"))
    page = (here / "out/report.html").read_text()
    assert page.count("<img") == 2 and "The budgets of subject s2" in page
    assert 'no group "s9"' in revpref("audit", "lab.csv", *flags, "--draw-group", "s9").output


def test_a_table_of_consumers_is_learned_scored_and_questioned(rng):
    table = panel(rng, noise=0)
    twins = analysis.learn(table, by="subject", kind="consumer", pool=True)
    assert [twin.diagnostics["substitution"] for twin in twins.values()] == pytest.approx([1 / 0.7] * 4)
    again = analysis.learn(analysis.read(table, by="subject", kind="consumer"))
    assert again["s1"].respond([1, 2]) == pytest.approx(twins["s1"].respond([1, 2]))
    errors = analysis.holdout(table, by="subject", kind="consumer").groupby("model").error.max()
    assert errors["utility"] < 1e-8 < errors["mean_share"]

    row = analysis.predict(twins, {"y": 2, "x": 3}, budget=12, baseline=[2, 2]).iloc[0]
    index = ((3 ** (-3 / 7) + 2 ** (-3 / 7)) / (2 * 2 ** (-3 / 7))) ** (-7 / 3)  # The CES price index of subject s0.
    assert (row.compensating, row.equivalent) == pytest.approx((12 - 12 * index, 12 / index - 12))
    assert row.compensating_lower <= row.compensating <= row.compensating_upper
    with pytest.raises(rp.RevprefError, match="last_prices: is for buyers"):
        analysis.learn(table, by="subject", kind="consumer", last_prices=True)
    for function in (analysis.read, analysis.learn, analysis.holdout):
        with pytest.raises(rp.RevprefError, match="kind"):
            function(table, by="subject", kind="consumr")


def test_variations_with_subsistence_follow_the_expenditure_function(rng):
    person = rp.Consumer(f.StoneGeary([0.25, 0.75], [2, 0]), [12, 30])
    twin = rp.learners.Utility().learn(person.observe(rng.uniform(1, 3, (30, 2)), seed=0))
    row = analysis.predict(twin, [3, 2], budget=20, baseline=[2, 2]).iloc[0]
    assert (row.compensating, row.equivalent) == pytest.approx((14 - 16 * 1.5**0.25, 14 / 1.5**0.25 - 16))


def test_a_fixed_budget_without_a_kind_is_doubted_and_a_bad_subject_is_named(rng):
    table = panel(rng, subjects=2)
    with pytest.warns(rp.RevprefWarning) as doubts:
        analysis.learn(table, by="subject")
    assert any("fixed budget" in str(doubt.message) for doubt in doubts)
    table.loc[2, "p_y"] = 0
    with pytest.warns(rp.RevprefWarning, match='subject s0: in the round "3", y is free'):
        assert list(analysis.learn(table, by="subject", kind="consumer")) == ["s1"]


def test_the_learn_and_predict_commands_for_consumers(revpref, write, rng):
    panel(rng, noise=0).to_csv("lab.csv", index=False)
    assert revpref("learn", "lab.csv", "--by", "subject", "--kind", "consumer", "--pool", "--out", "out").exit_code == 0
    assert pd.read_csv("out/parameters.csv").substitution.tolist() == pytest.approx([1 / 0.7] * 4)
    assert revpref("predict", "out", write("new.csv", "p_y,p_x\n2,1\n"), "--budget", 7, "--out", "new").exit_code == 0
    found = pd.read_csv("new/predictions.csv")
    assert (found.price * found.quantity).groupby(found.group).sum().tolist() == pytest.approx([7] * 4)
    assert "for buyers" in revpref("price", "out").output


@pytest.mark.parametrize("rho", [0.97, 0.99])
def test_bounds_hold_for_near_perfect_substitutes(rho):
    """Amounts of 1e-40 stand beside ones of 10. The truth is the CES expenditure function."""
    for seed in range(6):
        rng = np.random.default_rng(seed)
        weights, prices = rng.dirichlet([5, 5, 5]), rng.uniform(1, 4, (25, 3))
        seen = rp.Consumer(rp.functions.CES(weights, rho, 1), budget=[5, 15]).observe(prices, seed=seed)
        bundles = seen.choices * rng.uniform(0.8, 1.2, (25, 1))
        worths = (bundles**rho @ weights) ** (1 / rho) * np.sum(weights ** (1 / (1 - rho))) ** (1 - 1 / rho)
        found = analysis.money_metric(seen, [1, 1, 1], bundles)
        assert np.all((found.lower <= worths * (1 + 1e-7)) & (worths <= found.upper * (1 + 1e-7)))
