"""A fifth kind of agent needs only what the architecture page lists: a folder, and its name in one place."""

import subprocess
import sys

FOLDER = {
    "__init__.py": """
from revpref.support.subjects import Subject

SUBJECT = Subject(
    kinds={"farm": "agent:FARM"}, codecs={"farms": "agent:CODECS"}, agent_types={"farm": "agent:described"}
)
""",
    "agent.py": '''
from typing import Annotated

from revpref.core.agents.base import Agent, configure
from revpref.core.agents.described import Context
from revpref.core.agents.kind import Kind
from revpref.core.domains import Box
from revpref.storage.codecs import Codec
from revpref.support.options import about


class FarmKind(Kind):
    name, function_name, shape, price_sign, terms = "farm", "cost", "convex", 1.0, "rewards"

    def twin(self, function, domain):
        return Farm(function, domain)


FARM = FarmKind()


class Farm(Agent):
    kind, _kind = FARM.name, FARM

    def __init__(self, function, domain):
        configure(self, function, domain)

    def cost(self, x):
        return self._each_row("x", x, self._as_model().given_level)


def described(context: Context, cost: Annotated[dict, about("A convex function.")]):
    """Grows what pays."""
    return Farm(context.function(cost, 1, "convex"), Box([0], [9]))


CODECS = (Codec("Farm", Farm, "function domain"),)
''',
}
STUDY = """
agents: {farm: {type: farm, cost: {type: quadratic, matrix: [2], linear: [0]}}}
principals: {mill: {type: random, low: 1, high: 3, rewards: 4}}
learners: {separable: {type: separable}}
rounds: 20
score: {test_size: 20}
"""
PROGRAM = """
import numpy as np
import revpref as rp
from revpref.support import subjects

rp.__path__.append("more")
subjects.SUBJECTS += ("farms",)
from revpref.farms.agent import Farm

farm = Farm(rp.functions.Quadratic([2]), rp.Box([0], [9]))  # It grows half the price.
seen = rp.principals.Random(low=1, high=3).interact(farm, 20, seed=0)
rp.save(rp.analysis.learn(seen, learner=rp.learners.Separable()), "twins")
twin = rp.load("twins")[""]
assert isinstance(twin, Farm) and np.allclose(twin.respond([2]), 1)
assert rp.analysis.holdout(seen, learner=rp.learners.Separable())["error"][0] < 0.01
assert rp.pac.score(twin, farm, [[1.5], [2.5]]).miss_rate == 0
rp.testing.check_agent(rp.Drifting(farm, rate=0.1), examples=1)
scores = rp.run("study.yaml").scores.groupby("metric")["value"].last()
assert scores["response_rmse"] < 0.05 and np.isclose(scores["payoff"] + scores["regret"], 2), scores
"""


def test_a_new_kind_works_everywhere_once_its_folder_is_listed(here, write):
    (here / "more" / "farms").mkdir(parents=True)
    for name, text in FOLDER.items():
        write(f"more/farms/{name}", text)
    write("study.yaml", STUDY)
    finished = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
