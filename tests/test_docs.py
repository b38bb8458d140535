"""Every example in the manual runs, in order, in an empty folder."""

import inspect
import re
import shlex
import sys

import pytest

import revpref as rp
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="(\S+)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if "```python" in page.read_text() or "```sh\nrevpref" in page.read_text()],
    ids=lambda page: page.stem,
)
def test_examples_run(page, here, write, revpref, monkeypatch, capsys):
    monkeypatch.syspath_prepend(here)
    names = {"__name__": "example"}
    for language, file, text in BLOCK.findall(page.read_text()):
        if file:
            write(file, text)
        elif language == "python":
            capsys.readouterr()
            exec(compile(text, page.name, "exec"), names)
        elif language == "output":
            assert capsys.readouterr().out.split() == text.split()
        elif language == "sh":
            for words in map(shlex.split, text.splitlines()):
                if words[0] == "revpref":
                    assert (result := revpref(*words[1:])).exit_code == 0, result.output
    sys.modules.pop("models", None)


def test_the_key_reference_is_current(revpref):
    assert (ROOT / "docs/scenario-keys.md").read_text() == revpref("schema", "--markdown").stdout


def test_every_public_module_is_in_the_reference():
    modules = [
        module.__name__ for module in (rp, *(getattr(rp, name) for name in rp.__all__)) if inspect.ismodule(module)
    ]
    assert sorted(re.findall(r"^::: (.+)", (ROOT / "docs/api.md").read_text(), re.MULTILINE)) == sorted(modules)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([\w./-]+)[#)]", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
