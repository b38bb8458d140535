import dataclasses
import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

import revpref as rp
from revpref.cli import app
from revpref.cli.terminal import show_table
from revpref.tables.sales import Layout
from tests.support import ROOT

AGENT = """
import numpy as np
import revpref as rp

class Good(rp.Buyer):
    domain = rp.Box([0], [10])
    def value(self, x):
        return 6 * np.log1p(x[0])

class Timid(Good):
    def respond(self, prices):
        return 0.98 * (6 / prices - 1)

class Faulty(Good):
    def value(self, x):
        return x[3]
"""


@pytest.mark.parametrize(
    ("name", "status", "words"),
    [
        ("Good", 0, "passed"),
        ("Timid", 1, "Optimality fails"),
        ("Faulty", 1, "return x[3]"),
        ("Goood", 2, 'Did you mean "Good"'),
    ],
)
def test_check(name, status, words, write, revpref):
    write("mine.py", AGENT)
    result = revpref("check", f"mine.py:{name}", "--low", 1, "--high", 2, "--examples", 4)
    assert result.exit_code == status and words in result.output


def test_new_keeps_edits_and_suggests_names(write, revpref):
    write("pricing.yaml", "mine")
    assert revpref("new", "pricing").exit_code == 2
    assert Path("pricing.yaml").read_text() == "mine"
    assert 'Did you mean "braess"' in revpref("new", "breass").stderr
    assert "contract_design" in revpref("new").stdout


def test_from_a_csv_to_prices(revpref, write):
    revpref("new", "sales")
    assert revpref("audit", "sales.csv", "--houtman-maks", "--draws", 5, "--out", "audit").exit_code == 0
    assert list(pd.read_csv("audit/audit.csv"))[:7] == [
        "observations",
        "quasilinear",
        "slack",
        "slack_share",
        "garp",
        "ccei",
        "houtman_maks",
    ]
    assert revpref("audit", "sales.csv", "--out", "audit").exit_code == 2
    assert revpref("learn", "sales.csv", "--out", "fit").exit_code == 0
    errors = pd.read_csv("fit/holdout.csv").set_index("model").error
    assert errors["demand"] < 0.15 < errors["median"]
    result = revpref(
        "predict", "fit/twin.json", write("new.csv", "p_tea,p_coffee,p_cocoa\n2.5,3,2.7\n1,3,2.7\n"), "--out", "next"
    )
    assert "unbounded" in result.stdout and "outside the observed range" in result.stderr
    assert pd.read_csv("next/predictions.csv").quantity[:3].tolist() == pytest.approx(
        rp.load("fit/twin.json").respond([3, 2.5, 2.7])
    )
    assert (
        revpref(
            "price",
            "fit",
            "--costs",
            write("costs.csv", "cost_tea,cost_coffee,cost_cocoa\n1,1.5,1.2\n"),
            "--out",
            "next",
        ).exit_code
        == 0
    )
    assert pd.read_csv("next/prices.csv").cost.tolist() == [1.5, 1, 1.2]


def test_groups_get_their_own_twins_and_a_bad_one_sets_the_status(revpref):
    rows = pd.read_csv(ROOT / "scenarios/sales.csv", skiprows=1)
    rows.assign(store=["../a"] * 39 + ["=b"] * 39 + ["tiny"] * 2).to_csv("stores.csv", index=False)
    result = revpref("learn", "stores.csv", "--by", "store", "--out", "out")
    assert result.exit_code == 1 and "store tiny: too few observations" in result.stderr
    assert len(list(Path("out/twins").glob("*.json"))) == 2
    assert set(pd.read_csv("out/holdout.csv").store) == {"../a", "'=b", "tiny"}


def test_help_imports_nothing_heavy():
    code = "import sys, revpref.cli; print({'numpy', 'pandas', 'pydantic', 'numba'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "set()\n"


def test_a_built_wheel_carries_the_scenarios_and_the_template(here):
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", here, ROOT],
        check=True,
        capture_output=True,
    )
    subprocess.run([sys.executable, "-m", "zipfile", "-e", next(here.glob("*.whl")), here], check=True)
    subprocess.run([sys.executable, "-m", "revpref", "new", "pricing"], check=True)
    assert (here / "revpref/studies/shipped/pricing.yaml").read_text() == (here / "pricing.yaml").read_text()
    assert (here / "revpref/pages/page.html.jinja").exists()


def test_a_folder_of_twins_is_priced_with_a_limit_on_one_good(revpref, write):
    rows = pd.read_csv(ROOT / "scenarios/sales.csv", skiprows=1)
    rows.assign(store=[10] * 40 + [9] * 40).to_csv("stores.csv", index=False)
    Path("out").mkdir()
    write("out/holdout.png", "mine")
    assert revpref("learn", "stores.csv", "--by", "store", "--out", "out").exit_code == 2
    assert Path("out/holdout.png").read_text() == "mine"
    learned = revpref("learn", "stores.csv", "--by", "store", "--out", "out", "--overwrite")
    for text in (learned.stdout, Path("out/report.html").read_text()):
        assert "3 goods (coffee, tea, cocoa) in 40 rounds" in text and "from 33 to 40 of store 10" in text
    for folder in ("out", "out/twins"):
        assert revpref("price", folder, "--low", "tea=2.6", "--out", "next", "--overwrite").exit_code == 0
        prices = pd.read_csv("next/prices.csv").set_index(["group", "good"]).price
        assert prices[9, "tea"] >= 2.6 and prices[10, "coffee"] >= rows.p_coffee[:40].min()
    new = write("new.csv", "p_tea;p_coffee\n2,5;3\n")
    result = revpref("predict", "out", new, "--available", "tea,coffee", "--out", "next")
    assert 'The decimal mark is ","' in result.stdout and "group 9, 10: cocoa was always on sale" in result.stderr
    assert pd.read_csv("next/predictions.csv").query("good == 'cocoa'").quantity.tolist() == [0, 0]


def test_a_letter_that_the_output_lacks_is_escaped(write):
    write("sales.csv", "p_\u03b2,q_\u03b2\n1,2\n2,1\n")
    result = CliRunner(charset="cp1252").invoke(app, ["audit", "sales.csv", "--draws", "0"], catch_exceptions=False)
    assert result.exit_code == 0 and r"1 good (\u03b2)" in result.stdout


def test_every_keyword_of_analysis_is_a_flag():
    commands = typer.main.get_command(app).commands
    for function in ("audit", "holdout", "learn", "predict", "elasticities", "price", "tax"):
        command = "learn" if function == "holdout" else function
        parameters = inspect.signature(getattr(rp.analysis, function)).parameters
        keywords = [name for name, parameter in parameters.items() if parameter.kind == parameter.KEYWORD_ONLY]
        keywords += [field.name for field in dataclasses.fields(Layout)] if "layout" in parameters else []
        flags = {flag for option in commands[command].params for flag in option.opts}
        assert {f"--{keyword.replace('_', '-')}" for keyword in keywords} <= flags


def test_from_stores_with_promotions_to_prices_and_taxes(revpref):
    revpref("new", "stores")
    layout = "--by store --good item --covariates deal,holiday --costs cost --pool --per-good --origins 2 --out fit"
    assert revpref("learn", "stores.csv", *layout.split()).exit_code == 0
    found = pd.read_csv("fit/elasticities.csv").query("good == price_of").groupby("good", sort=False).elasticity.mean()
    assert found.tolist() == pytest.approx([-2.6, -2.3, -2.8], abs=0.35) and "good" in pd.read_csv("fit/holdout.csv")
    rules = "--endings 0.09 --max-change 0.1 --fixed tea --max-index 1.01 --covariates deal_cocoa=1,holiday=0 --out fit"
    result = revpref("price", "fit", *rules.split())
    prices = pd.read_csv("fit/prices.csv").set_index("good")
    assert "90% interval" in result.stdout and "in response to demand" in Path("fit/prices.html").read_text()
    assert prices.cost["tea"].eq(1.5).all() and prices.change["tea"].eq(0).all()
    assert (prices.price.drop("tea") * 100 % 10).tolist() == pytest.approx([9] * 6)
    again = revpref("predict", "fit", "fit/prices.csv", "--covariates", "deal_cocoa=1,holiday=0", "--out", "fit")
    assert again.exit_code == 0
    assert pd.read_csv("fit/predictions.csv").mean_quantity.tolist() == pytest.approx(prices.quantity.tolist())
    result = revpref("tax", "fit/twins/north.json", "--rates", "coffee=0.1", "--out", "fit")
    assert '"holiday" was not given' in result.stderr and pd.read_csv("fit/tax.csv").revenue.gt(0).sum() == 1
    assert 'Did you mean "holiday"' in revpref("elasticities", "fit", "--covariates", "holliday=1").stderr


def test_cautions_reach_the_terminal_and_the_reports_once(revpref, rng):
    cost, shock, deal = rng.normal(size=200), rng.normal(size=200), rng.integers(2, size=200)
    prices = 2 * np.exp(0.1 * cost + 0.06 * shock)
    demand = 100 * (prices / 2) ** -2 * 1.3**deal * np.exp(0.2 * shock)
    table = pd.DataFrame({"p_tea": prices, "q_tea": np.minimum(demand, 140), "empty": demand >= 140})
    table.assign(cost=cost, deal=deal).to_csv("shop.csv", index=False)
    for words, page in (("learn shop.csv --out naive", "report"), ("price naive --costs 1 --out naive", "prices")):
        assert revpref(*words.split()).output.count("one ceiling") == 1
        assert Path(f"naive/{page}.html").read_text().count("one ceiling") == 1
    flags = "--instruments cost --sold-out empty --covariates deal --out fit"
    output = revpref("learn", "shop.csv", *flags.split()).output
    assert "F statistic" in output and "one ceiling" not in output
    assert pd.read_csv("fit/elasticities.csv").elasticity[0] == pytest.approx(-2, abs=0.4)
    assert revpref("effects", "fit", "--out", "fit").exit_code == 0
    assert pd.read_csv("fit/effects.csv").estimate[0] == pytest.approx(0.3, abs=0.08)


@pytest.mark.parametrize("sample", ["sales", "stores"])
def test_the_command_that_a_sample_suggests_runs(sample, revpref):
    assert revpref(*revpref("new", sample).stdout.split("Next: revpref ")[1].split()).exit_code == 0


@pytest.mark.parametrize("labelled", [True, False])
def test_learning_again_removes_its_own_earlier_files_and_no_others(labelled, revpref, here, rng):
    prices = rng.uniform(1, 3, (24, 2))
    table = pd.DataFrame(np.c_[prices, 6 / prices], columns=["p_a", "p_b", "q_a", "q_b"])
    table.assign(who=["North", "north"] * 12).to_csv("first.csv", index=False)
    table.assign(who="south").to_csv("second.csv", index=False)
    assert revpref("learn", "first.csv", "--by", "who", "--kind", "buyer", "--out", "out").exit_code == 0
    twins = sorted((here / "out/twins").iterdir())
    for path in () if labelled else twins:  # As earlier releases wrote them.
        path.write_text(
            json.dumps({k: v for k, v in json.loads(path.read_text()).items() if k not in ("group", "digest")})
        )
    assert list(rp.load("out")) == ["North", "north"]
    own = ["notes.csv", ".draft.partial", "twins/kept.json"]
    for name in [*own, ".holdout.png.4242.partial", "twins/.North.json.4242.partial"]:
        (here / "out" / name).write_text(twins[0].read_text())
    done = revpref("learn", "second.csv", "--by", "who", "--kind", "consumer", "--out", "out", "--overwrite")
    left = {path.relative_to(here / "out").as_posix() for path in (here / "out").rglob("*") if path.is_file()}
    written = {"holdout.csv", "holdout.png", "parameters.csv", "report.html", "twins/south.json"}
    written |= {"summary.csv", "elasticities.csv", "engel.png"}
    assert done.exit_code == 0 and left - {".lock"} == {*own, *written}


def test_help_lists_every_command_whole_under_a_subject(revpref):
    text = revpref("--help").stdout
    listed = re.findall(r"^  ([a-z]+) +[A-Z].*[a-z]\.$", text, re.MULTILINE)
    assert sorted(listed) == sorted(command.callback.__name__ for command in app.registered_commands)
    assert "Road networks:\n  calibrate" in text


def test_a_question_refuses_a_used_folder_before_it_answers(revpref):
    revpref("new", "sales")
    revpref("learn", "sales.csv", "--out", "learned")
    first, second = (revpref("tax", "learned", "--rates", "0.1", "--out", "next") for _ in range(2))
    assert (first.exit_code, second.exit_code, second.stdout) == (0, 2, "")


def test_a_split_table_repeats_labels_that_follow_a_number(capsys):
    wide = {f"a_long_name_for_score_{k}": [0.5, 0.25] for k in range(8)}
    show_table(pd.DataFrame({"noise": [0.0, 0.1], "learner": ["first", "second"], **wide}))
    text = capsys.readouterr().out
    assert text.count("second") == text.count("noise") > 1
