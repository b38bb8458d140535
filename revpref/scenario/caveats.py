"""What a study's own settings oblige its summary to say."""

from collections.abc import Iterator

import numpy as np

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
