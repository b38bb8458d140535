import io

import pandas as pd
import pytest

import revpref as rp
from revpref import analysis

WIDE = "store,week,p_tea,p_jam,q_tea,q_jam\n007,1,1.5,2,3,1200\n007,2,2.5,1,2,1500\nNA,1,1,1,0,5\n"
LONG = "week,item,price,quantity\n1,tea,1.5,3\n1,jam,2,4\n3,jam,1,6\n3,tea,2.5,2\n"
LONG_LAYOUT = {"good": "item", "round": "week"}


def assert_is_wide(groups):
    assert list(groups) == ["007", "NA"]
    assert groups["007"].prices.tolist() == [[1.5, 2], [2.5, 1]]
    assert groups["007"].choices.tolist() == [[3, 1200], [2, 1500]]


@pytest.mark.parametrize(
    "text",
    [
        WIDE,
        WIDE.replace(",", ";").replace(".", ","),
        WIDE.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
        WIDE.replace(",", "\t"),
        WIDE.replace(",", ", "),
        WIDE.upper(),
        "\ufeff" + WIDE.replace("\n", "\r\n"),
        "Sales, weekly,,,,\n\n" + WIDE.replace("\n", "\n,,,,,\n"),
        WIDE.replace("1200", '"1,200"').replace("1.5", "$1.5"),
        WIDE.replace(",1,1.5", ",31/01/2024,1.5").replace(",2,2.5", ",07/02/2024,2.5").replace("NA,1", "NA,31/01/2024"),
        "store,week,q_jam,q_tea,p_tea,p_jam\n007,10,1500,2,2.5,1\n007,9,1200,3,1.5,2\nNA,1,5,0,1,1\n",
    ],
)
def test_files_as_people_save_them(text, write):
    assert_is_wide(analysis.read(write("sales.csv", text), by="store"))


def test_excel_parquet_and_frames(here):
    frame = pd.read_csv(io.StringIO(WIDE), dtype={"store": str}, keep_default_na=False)
    frame.to_excel("sales.xlsx", index=False, startrow=2)
    frame.to_parquet("sales.parquet")
    for source in ("sales.xlsx", "sales.parquet", frame, frame.set_index(["store", "week"])):
        assert_is_wide(analysis.read(source, by="store"))


def test_a_long_file_with_missing_weeks(write):
    seen = analysis.read(write("long.csv", LONG), **LONG_LAYOUT)[""]
    assert (seen.goods, seen.choices.tolist()) == (("tea", "jam"), [[3, 4], [2, 6]])


def test_a_deflator_puts_prices_in_the_last_rounds_money(write):
    assert analysis.read(write("a.csv", "cpi,p_a,q_a\n50,2,1\n100,6,1\n"), deflator="CPI")[
        ""
    ].prices.ravel().tolist() == [4, 6]


@pytest.mark.parametrize(
    ("text", "layout", "message"),
    [
        (WIDE.replace("2.5", ""), {}, 'a.csv:3: column "p_tea" is empty'),
        (WIDE.replace("2.5", "n/a"), {}, 'a.csv:3: column "p_tea" holds "n/a"'),
        (WIDE.replace("2.5", "-2"), {}, "a.csv:3: .* 0 or more"),
        (WIDE.replace("1500", "1500,9"), {}, "a.csv:3: this row has 7 fields"),
        (WIDE.replace("q_jam", "q_ham"), {}, "a.csv:1: .*no partner"),
        (WIDE, {"by": "stor"}, 'Did you mean "store"'),
        ('p_a,q_a\n1,"1,200"\n', {}, "could be 1200 or 1.2"),
        (LONG + "3,tea,2.5,2\n", LONG_LAYOUT, "a.csv:6: .* also at a.csv:5. Give --sum-lines"),
        (LONG + "4,tea,2.5,-2\n", LONG_LAYOUT, "a.csv:6: .* --sum-lines"),
        ("date,p_a,q_a\n01/02/2024,1,1\n03/03/2024,1,1\n02/01/2024,1,1\n", {}, "day-first or month-first"),
        ("", {}, "empty"),
        ("week;p_a;q_a\n1;2;1.200\n2;3;950\n", {}, "could be 1.2 or 1200"),
        ("week,p_a,q_a\n1,2,3\n2,3,1\nTotal,5,4\n", {}, 'a.csv:4: column "week" is "Total"'),
    ],
)
def test_bad_files_get_their_line(text, layout, message, write):
    with pytest.raises(rp.RevprefError, match=message):
        analysis.read(write("a.csv", text), **({"by": "store"} if "store" in text else {}) | layout)


def test_one_bad_group_does_not_lose_the_others(write):
    with pytest.warns(rp.RevprefWarning, match="store 007: a.csv:3"):
        found = analysis.audit(write("a.csv", WIDE.replace("2.5", "?")), by="store")
    assert found.problem.notna().tolist() == [True, False]
    assert found.garp[1]


@pytest.mark.parametrize(
    ("labels", "order"),
    [
        ("Nov-23 Dec-23 Jan-24", [0, 1, 2]),
        ("11/23 12/23 01/24", [0, 1, 2]),
        ("Q4_2023 Q1_2024 Q2_2024", [0, 1, 2]),
        ("-3 -2 -1", [0, 1, 2]),
        ("2024-W02 2024-W01 2023-W52", [2, 1, 0]),
        ("2024-02-01 2023-12-31 2024-01-15", [1, 2, 0]),
        ("w10 w9 w8", [2, 1, 0]),
    ],
)
def test_rounds_are_sorted_only_by_labels_that_say_when(labels, order):
    frame = pd.DataFrame({"week": labels.split(), "p_a": [0, 1, 2], "q_a": 1})
    assert analysis.read(frame)[""].prices.ravel().tolist() == order


@pytest.mark.parametrize(("weeks", "message"), [([51, 52, 1], "rises and falls"), ([2, 1, 2], "comes again")])
def test_doubtful_weeks_keep_the_files_order_with_a_warning(weeks, message):
    with pytest.warns(rp.RevprefWarning, match=message):
        assert analysis.read(pd.DataFrame({"week": weeks, "p_a": [0, 1, 2], "q_a": 1}))[""].prices.ravel().tolist() == [
            0,
            1,
            2,
        ]


def test_letter_case_joins_goods_but_only_warns_of_stores(write):
    assert analysis.read(write("a.csv", LONG.replace("3,tea", "3,Tea")), **LONG_LAYOUT)[""].goods == ("tea", "jam")
    with pytest.warns(rp.RevprefWarning, match='"na" and "NA"'):
        assert len(analysis.read(write("a.csv", WIDE.replace("007", "na")), by="store")) == 2


@pytest.mark.parametrize(
    "header, labels",
    [
        ("month", ["Jan 2025", "Dec 2024", "Nov 2024"]),
        ("month", ["01/2025", "12/2024", "11/2024"]),
        ("month", ["Jan-25", "Dec-24", "Nov-24"]),
        ("year,month", ["2025,1", "2024,12", "2024,11"]),
        ("month,year", ["January,2025", "December,2024", "November,2024"]),
        ("year,week", ["2025,W1", "2024,W52", "2024,W51"]),
        ("sale date", ["2025-01-02", "2024-12-26", "2024-12-19"]),
    ],
)
def test_a_newest_first_export_is_put_in_time_order(header, labels, write):
    rows = "".join(f"{label},{3 - age},1\n" for age, label in enumerate(labels))
    assert analysis.read(write("sales.csv", f"{header},p_tea,q_tea\n{rows}"))[""].prices[:, 0].tolist() == [1, 2, 3]


def test_weeks_that_start_again_without_a_year_get_a_warning(write):
    rows = "".join(f"{week},tea,1,1\n" for week in (51, 52, 1, 2))
    with pytest.warns(rp.RevprefWarning, match="year column"):
        analysis.read(write("sales.csv", f"week,item,price,quantity\n{rows}"), **LONG_LAYOUT)


def test_each_group_is_deflated_to_its_own_last_round(write):
    text = "store,week,cpi,p_tea,q_tea\nuk,1,50,1,1\nuk,2,100,3,1\nus,1,200,2,1\nus,2,250,3,1\n"
    groups = analysis.read(write("sales.csv", text), by="store", deflator="cpi")
    assert [seen.prices[:, 0].tolist() for seen in groups.values()] == [[2, 3], [2.5, 3]]


def test_a_total_is_known_by_its_numbers(write):
    rows = "".join(f"{week},{week},{11 - week}\n" for week in range(1, 11))
    with pytest.raises(rp.RevprefError, match=r"sales.csv:12.*total"):
        analysis.read(write("sales.csv", f"KW,p_tea,q_tea\n{rows}Summe,55,55\n"))


def test_one_column_with_three_decimals(write):
    seen = rp.Observations(prices=[2, 3], choices=[2, 1], kind="buyer", goods=["tea"])
    assert analysis.bounds(seen, write("new.csv", "p_tea\n2.499\n")).price.tolist() == [2.499]
