"""A cell that a spreadsheet could not work out is never read as an empty one."""

import openpyxl
import pytest

import revpref as rp
from revpref import analysis

BROKEN = pytest.mark.parametrize("cell", ["#REF!", "#DIV/0!", "#N/A", "=A1*2"])
CITY = rp.RoutingAgent([("a", "b", {"latency": [1, 1]}), ("b", "c", {"latency": 1})], {("a", "c"): 3})


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save("book.xlsx")
    return "book.xlsx"


@BROKEN
def test_a_broken_toll(cell, here):
    with pytest.raises(rp.RevprefError, match=r'book.xlsx.*:3: column "toll" holds'):
        analysis.flows(CITY, workbook(["link", "toll"], ["a->b", 1], ["b->c", cell]))


@BROKEN
def test_a_broken_trip(cell, write):
    links = write("links.csv", "from,to,latency\na,b,1\nb,a,1\n")
    with pytest.raises(rp.RevprefError, match=r'book.xlsx.*:3: column "a" holds'):
        analysis.read_network(links, workbook(["", "a", "b"], ["a", 0, 5], ["b", cell, 0]))


@BROKEN
@pytest.mark.parametrize("broken", ["price quantity", "item", "store", "display"])
def test_a_broken_sale(cell, broken, here):
    row = {"store": "north", "week": 1, "item": "tea", "price": 2, "quantity": 5, "display": "aisle"}
    last = row | {"week": 2} | dict.fromkeys(broken.split(), cell)
    with pytest.raises(rp.RevprefError, match=f'book.xlsx.*:3: column "{broken.split()[0]}" holds'):
        analysis.read(
            workbook([*row], [*row.values()], [*last.values()]), by="store", good="item", covariates="display"
        )


@BROKEN
def test_a_broken_cell_that_is_not_read_does_no_harm(cell, here):
    seen = analysis.read(workbook(["p_tea", "q_tea", "margin"], [2, 5, cell], [3, 4, 0.2]))[""]
    assert seen.choices.tolist() == [[5], [4]]
