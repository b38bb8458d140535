"""Every way to write the same picks gives the same estimates, and a faulty round is named by its line."""

import numpy as np
import pandas as pd
import pytest

import revpref as rp
from revpref import analysis
from tests.menus.picks import LAYOUT, picks

WHOLE = picks(rounds=200).drop(columns="person")
ABSENT = (WHOLE.brand == "oat") & (WHOLE.chosen == 0) & (WHOLE.trip % 4 == 0)
LONG = WHOLE[~ABSENT]
NAMED = LONG[LONG.chosen == 1].set_index("trip").brand


def wide(heading="{}_{}", table=LONG, names=("price", "deal")):
    cells = table.pivot(index="trip", columns="brand", values=list(names))
    return cells.set_axis([heading.format(*pair) for pair in cells.columns], axis=1)


def estimates(data, **layout):
    twin = analysis.learn(data, covariates=["deal"], **layout)[""]
    return [*twin.coefficients.estimate[["price", "deal"]], twin.diagnostics["log_likelihood"]]


NUMBERED = {"tea": 1, "jam": 2, "oat": 3}
WRITINGS = {
    "shuffled": (LONG.sample(frac=1, random_state=0), LAYOUT),
    "yes and no": (LONG.assign(chosen=LONG.chosen.map({0: "No", 1: "YES"})), LAYOUT),
    "true and false": (LONG.assign(chosen=LONG.chosen == 1), LAYOUT),
    "the name on every row": (LONG.assign(chosen=LONG.trip.map(NAMED).str.upper()), LAYOUT),
    "the number on every row": (
        LONG.assign(brand=LONG.brand.map(NUMBERED), chosen=LONG.trip.map(NAMED).map(NUMBERED)),
        LAYOUT,
    ),
    "a column of availability": (WHOLE.assign(there=1 - ABSENT), LAYOUT | {"available": "there"}),
    "empty prices": (WHOLE.assign(price=WHOLE.price.mask(ABSENT), deal=WHOLE.deal.mask(ABSENT)), LAYOUT),
    "dates": (LONG.assign(trip=pd.to_datetime(LONG.trip, unit="D").dt.strftime("%d/%m/%Y")), LAYOUT),
    "wide": (wide().assign(pick=NAMED), {"choice": "pick"}),
    "wide as in R": (wide("{}.{}").assign(pick=NAMED), {"choice": "pick"}),
    "wide with marks": (wide(names=("price", "deal", "chosen")), {"choice": "chosen"}),
    "wide with codes": (
        wide("{}{}", WHOLE.assign(brand=WHOLE.brand.map(NUMBERED), av=1 - ABSENT), ("price", "deal", "av")).assign(
            pick=NAMED.map(NUMBERED)
        ),
        {"choice": "pick", "prices": "price*", "available": "av"},
    ),
}


@pytest.mark.parametrize("name", WRITINGS)
def test_the_layout_does_not_matter(name, here):
    table, layout = WRITINGS[name]
    table.to_csv("picks.csv", index=False, sep=";", decimal=",")
    table.to_parquet("picks.parquet")
    for data in (table, "picks.csv", "picks.parquet"):
        assert estimates(data, **layout) == pytest.approx(estimates(LONG, **LAYOUT))


def test_unnamed_options_need_no_column_of_names():
    expected = estimates(LONG, unnamed=True, **LAYOUT)
    layout = {"round": "trip", "unnamed": True}
    assert estimates(LONG.drop(columns="brand"), **layout) == pytest.approx(expected)
    assert estimates(LONG.assign(brand=np.arange(len(LONG))), good="brand", **layout) == pytest.approx(expected)


def test_no_purchase_may_be_written_in_words():
    table = picks(rounds=200, outside=True)
    names = table[table.chosen == 1].set_index("trip").brand
    expected = estimates(table, outside=True, **LAYOUT)
    for nothing in ("None", np.nan):
        rows = wide(table=table).assign(pick=names).fillna({"pick": nothing})
        assert estimates(rows, choice="pick", outside=True) == pytest.approx(expected)


HEAD = "trip,brand,price,there,chosen\n1,tea,1,1,1\n1,jam,2,1,0\n"


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("2,tea,2,1,0\n2,jam,1,1,0", 'picks.csv:4: the round "2" has no pick.*--outside'),
        ("2,tea,2,1,1\n2,jam,1,1,1", r'picks.csv:4: the round "2" has more than one pick \(tea, jam\)'),
        ("2,tea,2,0,1\n2,jam,1,1,0", 'picks.csv:4: the round "2" picks tea, which was not available'),
        ("2,tea,2,1,1\n2,jam,1,1,0\n1,jam,2,1,0", 'picks.csv:6: the option "jam" .* is also at picks.csv:3'),
        ("2,tea,2,1,1\n2,jam,,1,0", "picks.csv:5: an option is marked as available, but its price is empty"),
        ("2,tea,2,1,1\n2,jam,-1,1,0", "picks.csv:5: a price is negative"),
        ("2,tea,2,1,1\n2,jam,#REF!,1,0", 'picks.csv:5: column "price" holds "#REF!"'),
        ("2,tea,2,1,1\n2,jam,1,1,maybe", 'picks.csv:5: column "chosen" holds "maybe"'),
    ],
)
def test_a_faulty_round_is_named(rows, message, write):
    with pytest.raises(rp.RevprefError, match=message):
        analysis.learn(write("picks.csv", HEAD + rows), available="there", **LAYOUT)


def test_a_misspelt_pick_is_named():
    with pytest.raises(rp.RevprefError, match=r'holds "jamm", which is no option\. Did you mean "jam"'):
        analysis.learn(wide().assign(pick=NAMED.replace("jam", "jamm")), choice="pick")


def test_one_person_s_fault_does_not_lose_the_others():
    table = picks(20, 10)
    table.loc[:2, "chosen"] = 1
    with pytest.warns(rp.RevprefWarning, match="person 0: .* more than one pick"):
        assert len(analysis.learn(table, by="person", pool=True, **LAYOUT)) == 19


def test_unnamed_offers_may_be_picked_by_their_ids():
    table = LONG.assign(brand=(LONG.brand.map(NUMBERED) + LONG.trip) % 5)
    named = table.assign(chosen=table.trip.map(table[table.chosen == 1].set_index("trip").brand))
    assert estimates(named, unnamed=True, **LAYOUT) == pytest.approx(estimates(LONG, unnamed=True, **LAYOUT))
    named.loc[named.trip == 1, "chosen"] = 0
    with pytest.raises(rp.RevprefError, match="the pick was not available"):
        estimates(named, unnamed=True, **LAYOUT)


def test_a_survey_may_give_the_opt_out_a_row():
    table = picks(rounds=200, outside=True)
    opt_outs = (1 - table.groupby("trip").chosen.sum()).reset_index().assign(brand="Opt out", deal=0)
    found = estimates(pd.concat([table, opt_outs]).sort_values("trip", kind="stable"), unnamed=True, **LAYOUT)
    assert found == pytest.approx(estimates(table, unnamed=True, outside=True, **LAYOUT))


def test_files_as_r_and_pandas_write_them(here):
    table = wide("{}.{}", LONG.assign(brand=LONG.brand.map(NUMBERED))).assign(pick=NAMED.map(NUMBERED) * 1.0)
    table.to_csv("picks.csv", na_rep="NA")
    assert estimates("picks.csv", choice="pick") == pytest.approx(estimates(LONG, **LAYOUT))


@pytest.mark.parametrize(
    ("table", "layout", "message"),
    [
        (LONG.assign(deal=LONG.trip + (LONG.index == 7)), LAYOUT, '"deal" differs between the options in only 1'),
        (LONG.assign(brand=LONG.brand.mask(LONG.index == 7, "jam.")), LAYOUT, '"jam." is rare'),
        (wide().rename(columns={"deal_jam": "deal_jelly"}).assign(pick=NAMED), {"choice": "pick"}, "names no option"),
    ],
)
def test_a_likely_slip_gets_a_warning(table, layout, message):
    with pytest.warns(rp.RevprefWarning) as said:
        estimates(table, **layout)
    assert message in str(said[0].message)


@pytest.mark.parametrize("form", ["long", "wide"])
def test_a_twin_forecasts_the_table_that_it_learned_from(form):
    """A logit with constants has the observed shares as its mean chances."""
    table, layout = wide("fare {1}", names=["price"]).assign(pick=NAMED), {"choice": "pick", "prices": "fare *"}
    twin = analysis.learn(table if form == "wide" else LONG, **(layout if form == "wide" else LAYOUT))[""]
    forecast = analysis.predict(twin, table if form == "wide" else LONG.assign(trip=LONG.trip % 10))
    shares = NAMED.value_counts(normalize=True).sort_index()
    assert forecast.groupby("good").quantity.mean().tolist() == pytest.approx(shares.tolist(), abs=1e-5)
