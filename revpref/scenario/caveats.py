"""What can be said of a study's scores before it runs."""

from collections.abc import Iterator

import numpy as np

from revpref.scenario.screening import SCREENED_PRICES, custom_parts, doubts
from revpref.scenario.setup import Setup


def other_distributions(setup: Setup) -> Iterator[str]:
    """A bound holds for the distribution that the rounds came from, and ``score.low`` and ``high`` set another."""
    for stage in setup.stages:
        scored, posted = stage.test_box, None if stage.design.probed is not None else stage.design.box
        if scored is None or (posted and np.array_equal([scored.lower, scored.upper], [posted.lower, posted.upper])):
            continue
        for name in stage.watchers:
            checks = setup.checks.get(name)
            if checks and (checks.bound or checks.certificate or checks.needed_size):
                yield (
                    f'The pac bounds, certificates and sample sizes of "{name}" hold for the distribution that '
                    f'"{stage.name}" draws from. score.low and score.high measure the miss rate on a different '
                    "distribution, where it may exceed them."
                )


def doubts_about_agents(setup: Setup) -> Iterator[str]:
    """Screen users' agents at prices within the principals' limits, as a run does at those that were posted."""
    for world in setup.worlds:
        boxes = [box for stage in world if (box := stage.design.box or stage.limits)]
        if len(boxes) == len(world) and custom_parts(world[0].agent):
            prices, rng = np.zeros((SCREENED_PRICES, world[0].agent.domain.dimension)), setup.stream("screening")
            for stage, box in zip(world, boxes):
                prices[:, slice(None) if stage.own is None else stage.own] = box.sample(SCREENED_PRICES, rng)
            yield from (f"agents.{world[0].faces[0]}: {doubt}" for doubt in doubts(world[0].agent, prices))
