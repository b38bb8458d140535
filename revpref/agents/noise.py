"""How a choice is recorded."""

from typing import Annotated

import numpy as np

from revpref.numerics.regions import Region
from revpref.support.arrays import Array, Seed
from revpref.support.options import Real, about, check

Noise = Annotated[Real, about("Standard deviation of each recorded quantity, as a share of the true one.", ge=0)]


def checked_noise(noise: Noise) -> float:
    return check(checked_noise, locals())["noise"]


def with_noise(choices: Array, noise: float, region: Region, seed: Seed) -> Array:
    """Multiply by lognormal factors of mean 1, and round to the region."""
    spread = np.sqrt(np.log1p(noise**2))
    return region.nearest(choices * np.random.default_rng(seed).lognormal(-(spread**2) / 2, spread, choices.shape))
