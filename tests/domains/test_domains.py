import numpy as np
import pytest

import revpref as rp
from revpref.core.domains import region_of


def test_a_polytope_finds_its_bounds_and_equalities(rng):
    domain = rp.Polytope([[1, 1, 1], [-1, -1, -1], [1, 0, 0]], [2, -2, 0.5])
    assert domain.upper == pytest.approx([0.5, 2, 2])
    drawn = region_of(domain).sample(200, rng)
    assert drawn.sum(axis=1) == pytest.approx(2)
    assert domain.contains(drawn).all()
    assert not domain.contains([0.6, 0.7, 0.7])
    assert region_of(domain).free_directions(np.array([0.5, 1, 0.5])).shape == (3, 1)


def test_a_simplex_agrees_with_the_same_polytope(rng):
    simplex, polytope = rp.Simplex(4), rp.Polytope([[1] * 4, [-1] * 4], [1, -1])
    points, pulls, unit = rng.normal(0.25, 0.5, (20, 4)), rng.normal(size=(20, 4)), rng.uniform(1, 3, 4)
    nearest = region_of(simplex).nearest(points)
    assert nearest == pytest.approx(region_of(polytope).nearest(points), abs=1e-6)
    assert region_of(simplex).face_projectors(nearest, pulls, unit) == pytest.approx(
        region_of(polytope).face_projectors(nearest, pulls, unit)
    )


@pytest.mark.parametrize(
    "make", [lambda: rp.Box([0, 2], [1, 1]), lambda: rp.Polytope([[1, 1]], [-1]), lambda: rp.Simplex(1)]
)
def test_empty_domains_are_refused(make):
    with pytest.raises(rp.RevprefError):
        make()
