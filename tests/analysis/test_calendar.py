"""One calendar for a history and its plans. The truth is a seasonal shop whose sales are known for any date."""

import warnings

import numpy as np
import pandas as pd
import pytest

import revpref as rp
from revpref import analysis

MONDAYS = pd.date_range("2021-01-04", periods=104, freq="7D")
LAST_FRIDAY = pd.offsets.LastWeekOfMonth(weekday=4)
MONTHS = pd.date_range("2021-01-01", periods=36, freq="MS")


def level(phase):
    return 500 * np.exp(0.4 * np.sin(2 * np.pi * np.asarray(phase, float)))


def shop(labels, phases):
    prices = np.random.default_rng(0).uniform(0.8, 1.2, len(phases))
    return pd.DataFrame(labels | {"item": "tea", "price": prices, "quantity": level(phases) / prices**2})


def forecast(history, plan, season, **layout):
    rp.save(analysis.learn(history, good="item", season=season, **layout), "twins")
    plan = pd.DataFrame(plan).assign(item="tea", price=1.0)
    return analysis.predict(rp.load("twins"), plan).quantity.to_numpy()


def reading(table, **layout):
    return " ".join(analysis.garp(table, **layout).attrs["reading"])


def iso(days):
    return {name: pd.DatetimeIndex(days).isocalendar()[name].to_numpy(int) for name in ("year", "week")}


def spelt(form, name="week"):
    return lambda days: {name: days.strftime(form)}


def short_code(days):
    return {"wm_yr_wk": 10_000 + 100 * (iso(days)["year"] % 100) + iso(days)["week"]}


pytestmark = [pytest.mark.usefixtures("here"), pytest.mark.filterwarnings("ignore:.*lie well outside their bounds")]


@pytest.mark.parametrize("weeks", [52, 104])
@pytest.mark.parametrize(
    ("past", "planned", "layout"),
    [
        (iso, iso, {}),
        (iso, lambda days: {"week": iso(days)["week"]}, {}),
        (spelt("%G-W%V"), spelt("%F"), {}),
        (spelt("%G%V"), spelt("%G%V"), {}),
        (short_code, short_code, {"round": "wm_yr_wk"}),
        (spelt("%V/%G"), spelt("%V/%G"), {"date_format": "%V/%G"}),
        (spelt("%F", "date"), iso, {}),
        (spelt("%F", "date"), lambda days: {"date": days + pd.Timedelta(days=6)}, {}),
        (lambda days: {"date": days - pd.Timedelta(days=1)}, lambda days: {"date": days + pd.Timedelta(days=5)}, {}),
        (spelt("%F", "date"), spelt("%G%V", "date"), {}),
        (spelt("%F", "date"), lambda days: {"week": iso(days)["week"]}, {}),
        (spelt("%G%V"), lambda days: {"week": iso(days)["week"]}, {}),
        (spelt("%y-W%W"), spelt("%y-W%W"), {"date_format": "%y-W%W"}),
        (spelt("%d/%m/%Y", "date"), spelt("%d/%m/%Y", "date"), {}),
        (spelt("%d%m%Y", "date"), spelt("%d%m%Y", "date"), {}),
        (spelt("%m%d%y", "Tag"), spelt("%F", "Tag"), {"date_format": "%m%d%y"}),
    ],
)
def test_a_weekly_plan_continues_its_history(past, planned, layout, weeks):
    ahead = weeks + np.array([9, 22, 37])
    plan = planned(MONDAYS[0] + pd.to_timedelta(7 * ahead, "D"))
    found = forecast(shop(past(MONDAYS[:weeks]), np.arange(weeks) / 52), plan, 52, **layout)
    assert found == pytest.approx(level(ahead / 52), rel=0.015)


def test_a_plans_year_counts_for_a_trend():
    history = shop(iso(MONDAYS[:40]), np.zeros(40))
    twins = analysis.learn(history.assign(quantity=history.quantity * 1.01 ** np.arange(40)), good="item", trend=True)
    plan = pd.DataFrame({"year": [2021, 2022], "week": 45, "p_tea": 1.0})
    assert analysis.predict(twins, plan).quantity.tolist() == pytest.approx(500 * 1.01 ** np.array([44, 96]), rel=0.02)
    assert analysis.predict(twins, plan[1:]).quantity.tolist() == pytest.approx([500 * 1.01**96], rel=0.02)


@pytest.mark.parametrize(
    ("past", "planned"),
    [
        (MONTHS, ["2024-01-31", "2024-02-29", "2024-05-31"]),
        (MONTHS + pd.offsets.MonthEnd(), ["2024-01-01", "2024-02-01", "2024-05-01"]),
        (pd.date_range("2021-01-01", periods=36, freq=LAST_FRIDAY), ["Jan 2024", "Feb 2024", "May 2024"]),
        (MONTHS, ["2024-01", "2024-02", "2024-05"]),
        (MONTHS.strftime("%m/%d/%Y"), ["01/01/2024", "02/01/2024", "05/01/2024"]),
        (MONTHS.strftime("%m%Y").astype(int), [12024, 22024, 52024]),
        (MONTHS.tz_localize("Europe/Berlin"), ["2024-01", "2024-02", "2024-05"]),
    ],
)
def test_a_month_is_a_month_whichever_day_names_it(past, planned):
    found = forecast(shop({"date": past}, np.arange(36) / 12), {"date": planned}, 12)
    assert found == pytest.approx(level(np.array([0, 1, 4]) / 12), rel=0.015)


@pytest.mark.parametrize(
    ("open_on", "season"), [("Mon Wed Sat", 3), ("Mon Wed Sat", 7), ("Tue Wed Thu Fri Sat", 5), ("Tue Fri", 2)]
)
def test_a_week_of_a_shop_that_closes_on_some_days(open_on, season):
    days = pd.bdate_range("2024-03-04", periods=66, freq="C", weekmask=open_on).delete(17)
    history = shop({"date": days[:60]}, days[:60].day_of_week / 7)
    assert forecast(history, {"date": days[62:]}, season) == pytest.approx(level(days[62:].day_of_week / 7), rel=0.015)
    assert f"A round is a day, with sales on {open_on.replace(' ', ', ')}. 1 round is missing." in reading(
        history, good="item"
    )


@pytest.mark.parametrize(
    ("labels", "sentence"),
    [
        (MONDAYS[[0, 2, 3, 5, 7, 10]], "A round is a week. 5 rounds are missing."),
        (MONDAYS[:40:4], "A round is 4 weeks. No round is missing."),
        (["2023Q3", "2023Q4", "2024Q2"], "A round is a quarter. 1 round is missing."),
        ([20233, 20234, 20241, 20242], "A round is a quarter. No round is missing."),
        ([f"{year}-P{part:02}" for year in (2022, 2023) for part in range(1, 14)], "No round is missing."),
        (["2020-W52", "2020-W53", "2021-W01", "2021-W52", "2022-W01"], "A round is a week. 50 rounds are missing."),
        ([10, 20, 40], "A round is a step of 10. 1 round is missing."),
        (
            pd.date_range("2024-01-01", periods=12, freq="SMS"),
            "days apart, and --period would state their length. No round",
        ),
        (pd.date_range("2024-01-01", periods=60, freq="h"), "about 60 minutes apart"),
        (MONTHS[:9].strftime("%m/%d/%Y"), "If they are dates, month first, give --date-format."),
    ],
)
def test_the_reading_says_what_a_round_is(labels, sentence):
    assert sentence in reading(shop({"period": labels}, np.zeros(len(labels))), good="item")


def test_a_jump_that_may_be_a_new_year_is_named():
    days = pd.date_range("2023-12-01", periods=60)
    history = shop({"day": days.strftime("%Y%j").astype(int)}, np.zeros(60))
    with pytest.warns(rp.RevprefWarning, match="from 2023365 to 2024001.*--date-format"):
        analysis.read(history, good="item")
    assert "No round is missing" in reading(history, good="item", date_format="%Y%j")


@pytest.mark.parametrize("form", ["%d%m%Y", "%m%d%Y", "%d%m%y", "%y%m%d"])
def test_dates_as_digits_keep_their_order_or_ask_for_their_format(form):
    history = shop({"date": MONDAYS.strftime(form).astype(int)}, np.zeros(104))
    assert analysis.read(history, good="item")[""].prices.ravel().tolist() == history.price.tolist()
    shuffled = history.sample(frac=1, random_state=0)
    assert analysis.read(shuffled, good="item", date_format=form)[""].prices.ravel().tolist() == history.price.tolist()
    try:
        assert analysis.read(shuffled, good="item")[""].prices.ravel().tolist() == history.price.tolist()
    except rp.RevprefError as error:
        assert "--date-format" in str(error)


@pytest.mark.parametrize("layout", [{}, {"sum_lines": True}])
@pytest.mark.parametrize("start", ["2019-01-07", "2019-06-03", "2020-06-05"])
def test_dates_overrule_an_iso_week_beside_a_calendar_year(start, layout):
    days = pd.date_range(start, periods=60, freq="7D")
    history = shop({"year": days.year, "week": iso(days)["week"], "date": days}, np.zeros(60))
    assert analysis.read(history, good="item", **layout)[""].prices.ravel().tolist() == history.price.tolist()
    with pytest.warns(rp.RevprefWarning, match="ISO year"):
        analysis.read(history.drop(columns="date"), good="item", sum_lines=True)


def test_days_are_still_added_up_by_their_week():
    days = pd.date_range("2019-12-02", periods=56)
    history = shop({"year": days.year, "week": iso(days)["week"], "date": days}, np.zeros(56)).assign(quantity=10)
    assert analysis.read(history, good="item", sum_lines=True)[""].choices.ravel().tolist() == [70] * 8


@pytest.fixture
def receipts(rng):
    minutes = np.sort(np.repeat(np.arange(28), 9) * 1440 + rng.integers(480, 1200, 252))
    moments = pd.Timestamp("2024-05-06") + pd.to_timedelta(minutes, "min")
    return pd.DataFrame({"timestamp": moments, "item": "tea", "price": 1.0 + moments.day % 3, "quantity": 3})


def test_receipts_ask_for_a_period(receipts):
    with pytest.warns(rp.RevprefWarning, match="--period"):
        analysis.read(receipts, good="item", sum_lines=True)
    for period, sales in (("day", [27] * 28), ("week", [189] * 4)):
        assert analysis.read(receipts, good="item", sum_lines=True, period=period)[""].choices.ravel().tolist() == sales
    with pytest.warns(rp.RevprefWarning, match="the first week has fewer dates"):
        analysis.read(receipts[20:], good="item", sum_lines=True, period="week")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"period": "day"}, "--sum-lines"),
        ({"period": "fortnight"}, 'period: should be "day" or'),
        ({"gaps": 0}, 'gaps: should be "unavailable" or "zero"'),
        ({"date_format": "ddmmyyyy"}, "date_format: should be a format"),
        ({"date_format": "%Q"}, "date_format: should be a format"),
        ({"round": "item", "date_format": "%d%m%Y"}, "do not fit the --date-format"),
        ({"round": "item", "period": "day"}, "do not say when"),
        ({"round": "month", "period": "day"}, '"month" has months'),
    ],
)
def test_a_calendar_that_does_not_fit_is_refused(options, message, receipts):
    with pytest.raises(rp.RevprefError, match=message):
        analysis.read(receipts.assign(month="May 2024"), good="item", **options)


@pytest.mark.parametrize("goods", [["tea"], ["tea", "jam"]])
def test_days_without_a_sale(goods, rng):
    days = pd.bdate_range("2024-01-01", periods=90, freq="C", weekmask="1111110")
    whole = pd.concat(pd.DataFrame({"date": days, "item": good, "quantity": rng.poisson(1.0, 90)}) for good in goods)
    whole.loc[[0, 30, 89], "quantity"] = 1
    whole["price"] = np.where(whole.index < 30, 2.0, 3.0)
    sold = whole[whole.quantity > 0]
    with pytest.warns(rp.RevprefWarning, match="--gaps zero"):
        analysis.read(sold, good="item")
    with warnings.catch_warnings(action="error"):
        assert analysis.read(sold, good="item", gaps="unavailable")[""].choices.sum() == sold.quantity.sum()
    found, truth = analysis.read(sold, good="item", gaps="zero")[""], analysis.read(whole, good="item")[""]
    assert (found.prices.tolist(), found.choices.tolist()) == (truth.prices.tolist(), truth.choices.tolist())
    assert found.available is None
    plan = pd.DataFrame({"date": "2024-04-20", "item": goods, "price": 2.5})
    sales = [
        analysis.predict(analysis.learn(table, good="item", gaps="zero", season=6, trend=True), plan).quantity.tolist()
        for table in (sold, whole)
    ]
    assert sales[0] == pytest.approx(sales[1])


@pytest.mark.parametrize("elasticity", [-2, 0])
def test_price_changes_on_days_without_a_sale_do_not_bend_the_elasticity(elasticity, rng):
    """With the last price kept until the next sale, -2 comes out near -1.4."""
    prices = rng.choice([1.5, 2.0, 2.5], 600).repeat(5)
    sales = rng.poisson(0.7 * (prices / 2) ** elasticity)
    table = pd.DataFrame({"day": range(len(sales)), "item": "jam", "price": prices, "quantity": sales})
    with pytest.warns(rp.RevprefWarning, match="days of those changes are estimated"):
        seen = analysis.read(table[sales > 0], good="item", gaps="zero")[""]

    def slope(prices, sales):
        return np.log(sales[prices == 2.5].mean() / sales[prices == 1.5].mean()) / np.log(2.5 / 1.5)

    assert slope(seen.prices, seen.choices) == pytest.approx(slope(prices, sales), abs=0.35)


def test_zeros_carry_covariates_and_leave_a_withdrawn_good_withdrawn():
    rows = [(1, "tea", 2, 5, 1), (1, "jam", 3, 1, 0), (2, "jam", 0, 0, 0), (4, "tea", 1, 7, 0)]
    table = pd.DataFrame(rows, columns=["week", "item", "price", "quantity", "deal"])
    with pytest.warns(rp.RevprefWarning, match='such as "3", take their covariates'):
        seen = analysis.read(table, good="item", gaps="zero", covariates="deal")[""]
    assert seen.choices[:, 0].tolist() == [5, 0, 0, 7] and seen.covariates["deal"][:, 0].tolist() == [1, 1, 1, 0]
    assert seen.available[:, 1].tolist() == [True, False, False, False]


def test_pooled_stores_share_one_calendar():
    weekly = shop({"store": "a", "date": MONDAYS}, np.arange(104) / 52)
    history = pd.concat([weekly, weekly[::2].assign(store="b", date=MONDAYS[::2] + pd.Timedelta(days=5))])
    found = forecast(history, {"date": [MONDAYS[-1] + pd.Timedelta(weeks=10)]}, 52, by="store", pool=True)
    assert found == pytest.approx(level([9 / 52] * 2), rel=0.015)


def test_a_plan_that_cannot_be_placed_says_so():
    with pytest.warns(rp.RevprefWarning, match="taken to follow the last round seen"):
        found = forecast(shop({"week": range(104)}, np.arange(104) / 52), {"week": MONDAYS[5:7]}, 52)
    assert found == pytest.approx(level([0, 1 / 52]), rel=0.015)


def test_a_twin_that_keeps_no_calendar_counts_as_it_was_fitted():
    (twin,) = analysis.learn(shop({"date": MONTHS}, np.arange(36) / 12), good="item", season=12).values()
    object.__setattr__(twin.source, "calendar", None)
    plan = pd.DataFrame({"date": ["2024-03-31"], "p_tea": 1.0})
    assert analysis.predict(twin, plan).quantity.tolist() == pytest.approx(level([2 / 12]), rel=0.015)


def rounds_ahead(history, plan, **layout):
    """Read them off a trend of 5% a round."""
    history = shop(history, np.zeros(len(next(iter(history.values())))))
    history["quantity"] *= 1.05 ** np.arange(1 - len(history), 1)
    twins = analysis.learn(history, good="item", trend=True, **layout)
    sold = analysis.predict(twins, pd.DataFrame(plan).assign(item="tea", price=1.0)).quantity
    return np.round(np.log(sold / 500) / np.log(1.05)).tolist()


SUNDAYS = pd.date_range(end="2024-02-18", periods=40, freq="7D")


@pytest.mark.parametrize(
    ("history", "plan", "ahead"),
    [
        ({"date": MONTHS}, {"date": ["2024-01", "2024-03"]}, [1, 3]),
        ({"week_start": SUNDAYS}, {"week_start": ["2024-02-25", "2024-02-28", "2024-03-02"]}, [1, 1, 1]),
        ({"week_ending": SUNDAYS}, {"week_ending": ["2024-02-25", "2024-02-28", "2024-03-02"]}, [1, 2, 2]),
        ({"date": SUNDAYS}, {"date": ["2024-02-26", "2024-03-04"]}, [1, 2]),
        ({"date": SUNDAYS}, {"date": ["2024-02-19", "2024-02-26"]}, [1, 2]),
        ({"week": range(1, 51), "year": 2023}, {"week": [51, 52, 1, 2]}, [1, 2, 3, 4]),
        ({"month": MONTHS[:12].strftime("%b")}, {"month": ["Jan", "Feb"]}, [1, 2]),
        (
            {"period": [*range(1, 14)] * 2, "year": np.repeat([2022, 2023], 13)},
            {"period": [1, 2], "year": 2024},
            [1, 2],
        ),
        ({"period": [f"{2010 + k // 2}H{1 + k % 2}" for k in range(24)]}, {"period": ["2022H1", "2023H1"]}, [1, 3]),
        ({"week": range(1, 41), "order_date": SUNDAYS[::-1]}, {"week": [41, 50]}, [1, 10]),
    ],
)
def test_a_plan_lies_as_far_ahead_as_it_says(history, plan, ahead):
    assert rounds_ahead(history, plan) == ahead


def test_a_shops_own_weeks_stay_whole_beside_their_dates():
    days = pd.date_range("2023-10-04", periods=140)
    table = pd.DataFrame({"week": (39 + np.arange(140) // 7) % 52 + 1, "date": days, "p_a": 1 + np.arange(140) // 7})
    table.loc[30, "date"] = days[99]
    assert analysis.read(table.assign(q_a=1), sum_lines=True)[""].prices.ravel().tolist() == list(range(1, 21))


def test_moments_as_plain_numbers_are_not_taken_for_periods(receipts):
    receipts["timestamp"] = receipts.timestamp.dt.strftime("%Y%m%d%H%M%S")
    with pytest.warns(rp.RevprefWarning, match="--period"):
        analysis.read(receipts, good="item", sum_lines=True)
    with pytest.raises(rp.RevprefError, match="--date-format"):
        analysis.read(receipts, good="item", sum_lines=True, period="day")
    assert len(analysis.read(receipts, good="item", sum_lines=True, period="day", date_format="%Y%m%d%H%M%S")[""]) == 28


@pytest.mark.parametrize("form", [None, "%Y-%m-%dT%H:%M%z"])
def test_a_day_goes_by_the_shops_clock(form, receipts):
    receipts["timestamp"] = receipts.timestamp.dt.strftime("%Y-%m-%dT%H:%M-0800")
    assert analysis.read(receipts, good="item", sum_lines=True, period="day", date_format=form)[""].choices.std() == 0


@pytest.mark.parametrize("slip", ["1921-03-01", "9999-12-31"])
def test_a_slip_in_the_year_is_named(slip):
    table = shop({"date": [*MONDAYS[:8].strftime("%F"), slip]}, np.zeros(9))
    with warnings.catch_warnings(action="error"), pytest.raises((rp.RevprefWarning, rp.RevprefError), match="row 8"):
        analysis.read(table, good="item")


def test_each_store_keeps_its_own_closed_days():
    table = shop({"store": "a", "date": pd.date_range("2024-01-01", periods=70)}, np.zeros(70))
    table = pd.concat([table, table[table.date.dt.day_of_week < 5].assign(store="b")])
    assert [*map(len, analysis.read(table, good="item", by="store", gaps="zero").values())] == [70, 50]
