"""What a released program may rely on. Lines of public_surface.txt may be added, never changed or removed."""

import dataclasses
import inspect

import numpy as np
import pandas as pd
import typer

import revpref as rp
from revpref.cli import app
from revpref.studies.result_files import COLUMNS
from revpref.studies.schema import json_schema
from tests.support import ROOT

MODULES = [rp, rp.functions, rp.learners, rp.principals, rp.pac, rp.analysis, rp.optimize, rp.testing, rp.envs]


def parameters(name, function):
    """A line per parameter, so that a new keyword adds a line and changes none."""
    yield name
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        place = position if parameter.kind == parameter.POSITIONAL_OR_KEYWORD else parameter.kind.description
        if parameter.name != "self":
            yield f"{name}({place}: {parameter.replace(annotation=parameter.empty)})"


def python_lines():
    for module in MODULES:
        for key in module.__all__:
            name, thing = f"{module.__name__}.{key}", getattr(module, key)
            if not callable(thing) or (inspect.isclass(thing) and issubclass(thing, BaseException)):
                yield name
                continue
            yield from parameters(name, thing)
            fields = [field.name for field in dataclasses.fields(thing)] if dataclasses.is_dataclass(thing) else []
            for member, value in inspect.getmembers(thing) if inspect.isclass(thing) else ():
                if not member.startswith("_") and member not in fields:
                    yield from parameters(f"{name}.{member}", value) if callable(value) else [f"{name}.{member}"]


def command_lines():
    for name, command in typer.main.get_command(app).commands.items():
        for position, option in enumerate(command.params):
            place = "" if option.opts[0].startswith("-") else f"{position}: "
            yield f"revpref {name} {place}{option.opts[0]} = {option.default}"


def key_lines(path, schema):
    for key, option in schema.get("properties", {}).items():
        yield f"key {path}{key}" + (f" = {option['default']}" if option.get("default") is not None else "")
        yield from key_lines(f"{path}{key}.", option)
    if isinstance(schema.get("additionalProperties"), dict):
        yield from key_lines(f"{path}*.", schema["additionalProperties"])
    for family, definition in schema.get("$defs", {}).items():
        for case in definition["allOf"]:
            yield from key_lines(f"{family}:{case['if']['properties']['type']['const']}.", case["then"])


def consumer_tables(sales):
    seen = rp.analysis.read(sales, kind="consumer")[""]
    return {
        "budget_bounds": rp.analysis.budget_bounds(seen, [2, 2]),
        "money_metric": rp.analysis.money_metric(seen, [2, 2]),
        "consumer_audit": rp.analysis.audit(sales, kind="consumer", indices="all", draws=1),
        "consumer_holdout": rp.analysis.holdout(sales, kind="consumer"),
        "consumer_tax": rp.analysis.tax(rp.learners.Utility().learn(seen), -0.1),
        "consumer_predictions": rp.analysis.predict(rp.learners.Utility().learn(seen), [2, 2]),
    }


def traffic_tables():
    plan = rp.RoutingAgent([("a", "b", {"latency": [1, 1]}), ("a", "b", {"latency": [2, 1]})], {("a", "b"): 3})
    calibration = rp.analysis.calibrate(plan, pd.DataFrame({"link": ["a->b"], "count": [2]}))
    forecast = rp.analysis.flows(calibration.twin, draws=20)
    elastic = rp.analysis.flows(rp.RoutingAgent([(1, 2, {"latency": 1})], {(1, 2): 3}, elasticity=-1), 1)
    return {
        "calibrate.fit": calibration.fit,
        "calibrate.counters": calibration.counters,
        "calibrate.trips": calibration.trips,
        "flows.trips": elastic.trips,
        "flows.totals.elastic_rows": elastic.totals.index,
        "counters": rp.analysis.counters(calibration.twin, draws=20),
        "flows.links": forecast.links,
        "flows.totals": forecast.totals,
        "flows.totals.rows": forecast.totals.index,
    }


def menu_tables():
    rng = np.random.default_rng(0)
    people = {str(k): rp.Buyer.from_menu([2, 2], scale=1).observe(rng.uniform(1, 3, (60, 2)), seed=k) for k in range(3)}
    return {
        "picks_holdout": rp.analysis.holdout(people["0"]),
        "logit.coefficients": rp.learners.Logit().learn(people["0"]).coefficients,
        "logit.population.coefficients": rp.analysis.learn(people, pool=True)["0"].population.coefficients,
    }


def column_lines():
    prices = np.vstack([np.linspace([1, 3], [3, 1], 8), [[1, 1], [3, 3]]])
    sales = pd.DataFrame(np.hstack([prices, 6 / prices]), columns=["p_a", "p_b", "q_a", "q_b"])
    twin = rp.learners.Demand().learn(rp.analysis.read(sales)[""])
    tables = COLUMNS | {
        "audit": rp.analysis.audit(sales, houtman_maks=True, draws=1),
        "garp": rp.analysis.garp(sales),
        "holdout": rp.analysis.holdout(sales),
        "predictions": rp.analysis.predict(twin, prices[:1]),
        "bounds": rp.analysis.bounds(twin.observations, prices[:1]),
        "prices": rp.analysis.price(twin),
        "effects": rp.analysis.effects(twin),
        "elasticities": rp.analysis.elasticities(twin),
        "tax": rp.analysis.tax(twin, -0.1),
        **consumer_tables(sales),
        **traffic_tables(),
        **menu_tables(),
    }
    return (
        f"column {name} {position}: {column}" for name, table in tables.items() for position, column in enumerate(table)
    )


def surface():
    return sorted({*python_lines(), *command_lines(), *key_lines("", json_schema()), *column_lines()})


def test_the_public_surface_is_as_pinned():
    pinned, current = set((ROOT / "tests/public_surface.txt").read_text().splitlines()), set(surface())
    assert not pinned - current, "a released name changed or vanished"
    assert not current - pinned, "a new public name can never be taken back: pin it if it earns its place"


if __name__ == "__main__":
    print(*surface(), sep="\n")
