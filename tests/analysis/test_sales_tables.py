"""Sales tables as shops export them: gaps, receipts, totals, dates and encodings."""

import unicodedata

import numpy as np
import pandas as pd
import pytest

import revpref as rp
from revpref import analysis
from revpref.tables.cells import frame_text

HEADER = "week,item,price,quantity\n"
SALES = HEADER + "1,tea,2,10\n1,jam,4,30\n2,tea,3,8\n2,jam,4,24\n3,tea,2,15\n3,jam,5,5\n"
WEEKS = pd.date_range("2024-04-29", periods=8, freq="7D")


def read(source, **layout):
    return analysis.read(source, **layout)[""]


def reading(source, **layout):
    return "\n".join(analysis.garp(source, **layout).attrs["reading"])


@pytest.mark.parametrize("gap", ["", "2,jam,0,0\n", "2,jam,,0\n", "2,jam,,\n"])
def test_a_good_without_a_price_or_a_sale_was_not_on_sale(gap, write):
    source = write("a.csv", SALES.replace("2,jam,4,24\n", gap))
    assert read(source, good="item").available.tolist() == [[True, True], [True, False], [True, True]]
    assert "Not on sale: jam in 1 round (2)." in reading(source, good="item")


def test_a_free_good_and_an_unsold_one_were_on_sale():
    assert read(pd.DataFrame({"p_a": [0, 2], "q_a": [3, 0]})).available is None


def test_a_misspelt_good_is_not_taken_silently_for_a_new_one(write):
    with pytest.warns(rp.RevprefWarning, match='a.csv:4: "tae" never shares a round with "tea"'):
        read(write("a.csv", SALES.replace("2,tea", "2,tae")), good="item")


def test_receipt_lines_and_returns_are_added_up(write):
    lines = "1,tea,3,10\n1,tea,2,10\n1,tea,3,-4\n2,tea,3,1\n2,tea,3,-1\n3,tea,2,5\n3,tea,9,-4\n"
    seen = read(write("a.csv", HEADER + lines), good="item", sum_lines=True)
    assert (seen.prices.ravel().tolist(), seen.choices.ravel().tolist()) == ([38 / 16, 3, 2], [16, 0, 1])
    wide = read(pd.DataFrame({"week": [2, 1, 2], "p_a": [1, 5, 4], "q_a": [2, 1, 1]}), sum_lines=True)
    assert (wide.prices.ravel().tolist(), wide.choices.ravel().tolist()) == ([5, 2], [1, 3])
    with pytest.raises(rp.RevprefError, match=r"a.csv:9: .* more returned than bought"):
        read(write("a.csv", HEADER + lines + "4,tea,2,-1\n"), good="item", sum_lines=True)


@pytest.mark.parametrize("name", ["Total", "all products", "Gesamt"])
def test_subtotals_are_reported(name, write):
    totals = f"1,{name},3.5,40\n2,{name},3.75,32\n3,{name},2.75,20\n"
    with pytest.raises(rp.RevprefError, match=f'a.csv:8: "{name}" adds up'):
        read(write("a.csv", SALES + totals), good="item")
    wide = pd.DataFrame({"p_a": [2, 3, 2], "p_b": [4, 4, 5], "q_a": [10, 8, 15], "q_b": [30, 24, 5]})
    with pytest.raises(rp.RevprefError, match="adds up"):
        read(wide.assign(**{f"p_{name}": [3.5, 3.75, 2.75], f"q_{name}": [40, 32, 20]}))


def test_a_good_that_only_looks_like_a_total_is_kept(write):
    assert len(read(write("a.csv", SALES + "1,cup,1,40\n2,cup,1,32\n3,cup,1,20\n"), good="item").goods) == 3
    with pytest.warns(rp.RevprefWarning, match='"Total 0%" counts as a good'):
        assert read(write("a.csv", SALES.replace("jam", "Total 0%")), good="item").goods == ("tea", "Total 0%")


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("month", pd.date_range("2019-09-01", periods=8, freq="MS").strftime("%m.%Y")),
        ("month", pd.date_range("2019-09-01", periods=8, freq="MS").strftime("%m.%Y").astype(float)),
        ("month", pd.date_range("2019-09-01", periods=8, freq="MS").strftime("%m.%y")),
        ("month", [f"2023.{month}" for month in range(5, 13)]),
        ("time", 2022 + np.arange(8) / 4),
        ("quarter", [f"Q{1 + k % 4} {2022 + k // 4}" for k in range(8)]),
        ("ds", WEEKS.strftime("%Y-%m-%d")),
        ("Zeitpunkt", WEEKS.strftime("%d.%m.%Y")),
        ("WeekEnding", WEEKS.strftime("%m/%d/%y")),
        ("date", WEEKS.strftime("%y-%m-%d")),
        ("date", pd.date_range("2021-01-01", periods=8, freq="5MS").strftime("28/%m/%y")),
        ("date", (WEEKS - pd.Timedelta(days=21)).strftime("%d-%b-%Y")),
        ("date", WEEKS.strftime("%B %d, %Y")),
        ("week", WEEKS.to_period("W")),
        ("date", [*WEEKS[:4], *WEEKS[4:].strftime("%d/%m/%Y")]),
    ],
)
def test_newest_first_is_put_in_time_order(name, labels):
    frame = pd.DataFrame({name: labels, "p_a": np.arange(8), "q_a": 1})
    for rows in (frame, frame[::-1], frame[::-1].set_index(name)):
        assert read(rows).prices.ravel().tolist() == list(range(8))


def test_an_unnamed_index_of_dates_orders_the_rounds():
    assert read(pd.DataFrame({"p_a": np.arange(8), "q_a": 1}, index=WEEKS)[::-1]).prices[0, 0] == 0


def test_two_spellings_of_a_date_are_one_round(write):
    rows = "2024-05-27,tea,1,1\n27 May 2024,jam,1,1\n2024-05-20,tea,2,1\n20 May 2024,jam,2,1\n"
    assert read(write("a.csv", HEADER + rows), good="item").prices.tolist() == [[2, 2], [1, 1]]


@pytest.mark.parametrize(
    "column", [{"launch_date": WEEKS[::-1]}, {"launched": WEEKS[[3, 1, 2, 0, 7, 6, 4, 5]]}, {"week": list("hgfedcba")}]
)
def test_an_order_in_doubt_is_kept_and_warned_of(column):
    with pytest.warns(rp.RevprefWarning, match="--round"):
        assert read(pd.DataFrame(column | {"p_a": np.arange(8), "q_a": 1})).prices.ravel().tolist() == list(range(8))


@pytest.mark.parametrize("separator", ["\t", ",", ";"])
def test_a_point_that_may_group_thousands_needs_the_flag(separator, write):
    source = write("a.csv", "p_a q_a\n850 1.320\n1.210 940\n".replace(" ", separator))
    with pytest.raises(rp.RevprefError, match="--decimal"):
        read(source)
    assert read(source, decimal=",").prices.ravel().tolist() == [850, 1210]
    assert read(source, decimal=".").prices.ravel().tolist() == [850, 1.21]


def test_three_decimals_are_only_doubted(write):
    text = "p_a,q_a\n2,950\n1.479,1200\n"
    assert "If 1.479 has a thousands point, give --decimal" in reading(write("a.csv", text))
    with pytest.warns(rp.RevprefWarning, match="--decimal"):
        assert read(write("a.tsv", text.replace(",", "\t"))).prices.ravel().tolist() == [2, 1.479]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_asked_for(encoding, here):
    (here / "a.csv").write_bytes(SALES.replace("tea", "th\u00e9").encode(encoding))
    with pytest.raises(rp.RevprefError, match="--encoding"):
        read("a.csv", good="item")
    assert read("a.csv", good="item", encoding=encoding).goods == ("th\u00e9", "jam")
    with pytest.raises(rp.RevprefError, match="unknown"):
        read("a.csv", good="item", encoding="klingon")


def test_spellings_of_a_name_are_one_good(write):
    text = SALES.replace("2,tea", "2," + unicodedata.normalize("NFD", "TH\u00c9")).replace("tea", "th\u00e9")
    seen = read(write("a.csv", text), good="item")
    assert (seen.goods, seen.available) == (("th\u00e9", "jam"), None)


def test_our_own_csv_round_trips(write):
    frame = pd.DataFrame({"round": 1, "good": ["=1+1", "'=2", "'plain"], "price": 1, "quantity": [1, 5, 9]})
    assert read(write("a.csv", frame_text(frame)), good="good").goods == tuple(frame.good)


def test_the_reading_says_what_was_understood(write):
    text = "Shop 4\ndate;note;p_tea;q_tea\n20.01.2024;x;1,5;3\n13.01.2024;y;2,5;2\n"
    assert reading(write("a.csv", text)).splitlines() == [
        "Read a.csv: 1 good (tea) in 2 rounds, from 13.01.2024 to 20.01.2024.",
        'Rounds are ordered by "date", read as dates, day first.',
        'The decimal mark is ",".',
        "A round is a week. No round is missing.",
        "Left out: 1 row above the header; 1 column (note).",
    ]


def test_dates_order_weeks_that_come_again():
    frame = pd.DataFrame({"week": [2, 1, 2, 1], "date": WEEKS[3::-1], "p_a": [3, 2, 1, 0], "q_a": 1})
    assert read(frame).prices.ravel().tolist() == [0, 1, 2, 3]


def test_a_table_of_purchases_alone_is_doubted():
    with pytest.warns(rp.RevprefWarning, match="most goods have no row"):
        read(pd.DataFrame({"week": [1, 2, 3], "item": list("abc"), "price": 1, "quantity": 1}), good="item")
