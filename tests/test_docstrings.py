"""Every public name says what it takes and returns, and shows an example that runs."""

import doctest
import inspect
import re

import numpy as np
import pandas as pd
import pytest

import revpref as rp
from tests.support import ROOT

MODULES = [rp, rp.functions, rp.learners, rp.principals, rp.pac, rp.analysis, rp.optimize, rp.testing, rp.envs]


def documented():
    found = {}
    for module in MODULES:
        for thing in filter(callable, (getattr(module, name) for name in module.__all__)):
            found[thing.__qualname__] = thing
            for name, member in inspect.getmembers(thing, inspect.isroutine) if inspect.isclass(thing) else ():
                if not name.startswith("_") and (getattr(member, "__module__", None) or "").startswith("revpref"):
                    found[member.__qualname__] = member
    return found


PUBLIC = documented()


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_is_documented(name, here):
    thing = PUBLIC[name]
    text = inspect.getdoc(thing) or ""
    if not (inspect.isclass(thing) and issubclass(thing, BaseException)):
        parameters = set(inspect.signature(thing).parameters) - {"self"}
        listed = {
            word for line in re.findall(r"^([\w*, ]+?)(?: :.*)?$", text, re.M) for word in re.findall(r"\w+", line)
        }
        assert not parameters - listed
    assert inspect.isclass(thing) or re.search("^(Returns|Raises)\n-", text, re.M)
    test = doctest.DocTestParser().get_doctest(text, {"rp": rp, "np": np, "pd": pd}, name, None, 0)
    assert test.examples
    report = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    assert not runner.run(test, out=report.append).failed, "".join(report)


def test_private_attributes_are_reached_in_few_places():
    assert sum(path.read_text().count("noqa: SLF001") for path in (ROOT / "revpref").rglob("*.py")) <= 24
