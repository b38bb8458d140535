"""Regularised loss minimisation on convex features (Beigy's lecture; Shalev-Shwartz and Ben-David, ch. 13)."""

from dataclasses import dataclass
from typing import Annotated, Literal, cast

import numpy as np
from scipy.special import expit

from revpref.core.agents.base import Agent
from revpref.core.agents.kind import slopes_of
from revpref.core.domains import region_of
from revpref.core.functions.learned import Ridges
from revpref.core.learners.base import BuiltInLearner, bounded_domain, need_rounds, polyhedron_of, shape_of, twin_of
from revpref.core.learners.cautions import add_cautions, regression_wins
from revpref.core.learners.losses import GradientLoss, minimize_with_cuts
from revpref.core.learners.training import without_copies
from revpref.core.observations import Observations
from revpref.numerics.regions import Polyhedron
from revpref.numerics.responses import best_choices
from revpref.support.arrays import ROUNDING, Array, in_blocks, levelled, row_dots
from revpref.support.errors import SolverError, warn
from revpref.support.options import Real, Shape, Whole, about

Method = Annotated[Literal["exact", "sgd"], about("The exact minimiser, or projected SGD for large samples.")]

_BATCH = 128
_STEADY_PRICE = 1e-3
_SGD_STEPS = {"squared": 3000, "absolute": 3000, "regret": 300}
_AXIS_KNOTS = (-0.8, -0.4, 0.1, 0.6)
_AXIS_STEEPNESS = 5.0
_MOST_GOODS_PAIRED = 10
_FEWEST_ROUNDS_TO_WARN = 10
_NARROW_SHARE, _UNLIKE_PRICES = 0.02, 50
_LOWER_RISK = 0.99  # Validation takes a smaller lambda if it leaves at most this share of the risk.


@dataclass(frozen=True, kw_only=True)
class Regularized(BuiltInLearner):
    """Minimises the mean loss plus lambda |w|^2 over nonnegative mixes of fixed convex features.

    Parameters
    ----------
    loss : {"squared", "absolute", "regret"}
        Half the squared gradient error, its absolute sum, or the agent's regret under the model.
    regularization : float, "validation" or "theory"
        Lambda: a number, chosen on a held-out quarter, or as the theorems prescribe. With validation, each good's
        error is weighed by its width in the domain, so that the goods' units do not matter.
    norm_bound : float, optional
        B, the largest |w| to compete with. If absent it comes from the data, and no excess bound holds.
    method : {"exact", "sgd"}
        The exact minimiser, or projected stochastic gradient descent for large samples.
    ridges : int
        The number of random ridge features.
    seed : int
        Seeds the features, the validation split and the descent.

    Examples
    --------
    >>> shopper = rp.Buyer(rp.functions.Log([6, 4]), rp.Box([0, 0], [5, 5]))
    >>> seen = rp.principals.Random(low=1, high=3).interact(shopper, 100, seed=0)
    >>> rp.learners.Regularized().learn(seen).respond([2, 2]).round(1)
    array([2., 1.])
    """

    loss: Annotated[
        Literal["squared", "absolute", "regret"],
        about("Half the squared gradient error, its absolute sum, or the agent's regret under the model."),
    ] = "squared"
    regularization: Annotated[
        Annotated[Real, about("", gt=0)] | Literal["validation", "theory"],
        about("Lambda: a number, chosen on a held-out quarter, or as the theorems prescribe."),
    ] = "validation"
    norm_bound: Annotated[
        Annotated[Real, about("", gt=0)] | None,
        about("B, the largest |w| to compete with. If absent it comes from the data, and no excess bound holds."),
    ] = None
    method: Method = "exact"
    ridges: Annotated[Whole, about("The number of random ridge features.", ge=0, le=2000)] = 30
    seed: Annotated[Whole, about("Seeds the features, the validation split and SGD.", ge=0)] = 0

    _parametric = True

    def _learn(self, seen: Observations) -> Agent:
        self._need_rounds(seen, 2)
        validated = self.regularization == "validation"
        seen = without_copies(seen) if validated else seen
        problem = Problem(self, seen)
        if self.method == "exact" and self.loss != "regret":
            problem.gradient_loss(seen).check_size()
        spans = np.ptp(levelled(seen.choices), axis=0)
        telling = len(seen) >= _FEWEST_ROUNDS_TO_WARN
        if doubted := telling and np.any((spans > 0) & (spans < 2 * _NARROW_SHARE * problem.features.unit)):
            warn(
                "the choices fill under 2% of the domain, and the features are spread over all of it. "
                "Narrow the domain, or use Smooth."
            )
        moves = np.ptp(levelled(seen.prices, _STEADY_PRICE), axis=0)[spans > 0]
        if not validated and telling and moves.max(initial=0) > _UNLIKE_PRICES * moves[moves > 0].min(initial=np.inf):
            warn(
                "the goods' prices differ over 50-fold in scale, and the loss all but ignores the cheap ones. "
                "Measure the goods in like units, or use Smooth."
            )
        penalty = problem.penalty(seen)
        try:
            weights, gap = problem.weights(seen, penalty)
        except SolverError:
            if not validated:
                raise
            penalty *= 100  # A lambda that three quarters of the rows could bear may be too small for all.
            weights, gap = problem.weights(seen, penalty)
        measured = {
            "regularization": penalty,
            "rho": problem.rho,
            "beta": problem.beta,
            "norm_bound": problem.norm_bound(seen),
            "weight_norm": float(np.linalg.norm(weights)),
            "empirical_risk": float(problem.losses(weights, seen).mean()),
            "optimality_gap": gap,
        }
        known = {name: value for name, value in measured.items() if not np.isnan(value)}
        twin = twin_of(seen.kind, problem.features.function(weights, shape_of(seen)), problem.domain, **known)
        if validated and not doubted:  # A lambda that is given may be meant to flatten the fit.
            add_cautions(twin, regression_wins(self, twin, seen))
        return twin


class Features:
    """Linear terms with free weights, then squares and softplus ridges with nonnegative ones.

    All are functions of z, the choice rescaled to [-1, 1], times a length that makes weights prices.
    """

    def __init__(self, domain: Polyhedron, random_ridges: int, seed: int) -> None:
        d, rng = domain.dimension, np.random.default_rng(seed)
        self.origin = (domain.lower + domain.upper) / 2
        radius = (domain.upper - domain.lower) / 2
        self.free = radius > ROUNDING * np.abs(self.origin)
        self.length = float(radius[self.free].mean()) if self.free.any() else 1.0
        self.unit = np.where(self.free, radius, self.length)
        axes = np.eye(d)
        first, second = np.triu_indices(d if d <= _MOST_GOODS_PAIRED else 0, 1)
        self.squares = np.vstack([axes, (axes[first] + axes[second]) / 2, (axes[first] - axes[second]) / 2])
        along = [np.column_stack([axes, np.full(d, -knot)]) * _AXIS_STEEPNESS for knot in _AXIS_KNOTS]
        slopes = 3 * rng.normal(size=(random_ridges, d)) / np.sqrt(d)
        offsets = -np.sum(slopes * rng.uniform(-1, 1, slopes.shape), axis=1)
        self.ridges = np.vstack([*along, np.column_stack([slopes, offsets])])
        self.sizes = 1 / np.linalg.norm(self.ridges[:, :-1], axis=1)
        self.lower = np.r_[np.full(d, -np.inf), np.zeros(len(self.squares) + len(self.ridges))]
        self.directions = np.vstack([axes, self.squares, self.ridges[:, :-1] * self.sizes[:, None]])
        self.directions *= self.length / self.unit

    def _levels(self, x: Array) -> tuple[Array, Array, Array]:
        z = (x - self.origin) / self.unit
        return z, z @ self.squares.T, z @ self.ridges[:, :-1].T + self.ridges[:, -1]

    def values(self, x: Array) -> Array:
        z, turned, levels = self._levels(x)
        return self.length * np.hstack([z, turned**2 / 2, np.logaddexp(0, levels) * self.sizes])

    def rises(self, x: Array) -> Array:
        """Return per round the multiple of its direction that each feature's gradient is."""
        z, turned, levels = self._levels(x)
        return np.hstack([np.ones(z.shape), turned, expit(levels)])

    @property
    def widest(self) -> float:
        """Bound the distance between ``values`` at any two choices."""
        reach, offsets = np.abs(self.ridges[:, :-1]).sum(axis=1), self.ridges[:, -1]
        rises = (np.logaddexp(0, offsets + reach) - np.logaddexp(0, offsets - reach)) * self.sizes
        return self.length * float(np.sqrt(4 * len(self.unit) + len(self.squares) / 4 + rises @ rises))

    def function(self, weights: Array, shape: Shape) -> Ridges:
        d = len(self.unit)
        linear, bends, amplitudes = np.split(self.length * np.maximum(weights, self.lower), [d, d + len(self.squares)])
        root = self.squares.T * np.sqrt(bends)
        amplitudes *= self.sizes
        no_planes = np.zeros((1, d + 1))
        return Ridges(self.origin, self.unit, linear, root, self.ridges, amplitudes, no_planes, height=0.0, shape=shape)


class Problem:
    """One loss on one set of features: the convex learning problem that the theorems speak of."""

    def __init__(self, learner: Regularized, seen: Observations) -> None:
        self.learner = learner
        self.loss = learner.loss
        self.domain = bounded_domain(seen)
        self.region = cast(Polyhedron, region_of(self.domain))
        self.features = features = Features(self.region, learner.ridges, learner.seed)
        self.validated = learner.regularization == "validation"
        # A lambda that is given belongs to the loss in the data's units. One that is validated need not, so there
        # each good's error is weighed by its width in the domain. A good that the domain fixes has no weight.
        self.unit = (features.unit / features.length if self.validated else 1.0) * features.free
        # Each feature's gradient is its direction times at most 1.
        steepest = float(np.linalg.norm(features.directions * self.unit, 2))
        self.beta = steepest**2 if self.loss == "squared" else np.nan
        self.rho = {"absolute": np.sqrt(len(self.unit)) * steepest, "regret": features.widest}.get(self.loss, np.nan)

    def gradient_loss(self, seen: Observations) -> GradientLoss:
        levels, directions = self.features.rises(seen.choices), self.features.directions
        squared = self.loss == "squared"
        return GradientLoss(levels, directions, seen.choices, slopes_of(seen), polyhedron_of(seen), self.unit, squared)

    def _price_sizes(self, seen: Observations) -> Array:
        return np.linalg.norm(seen.prices * self.unit, axis=1)

    def _regrets(self, weights: Array, seen: Observations) -> tuple[Array, Array]:
        """Return how much better than the observed choices the model's own are, and the mean subgradient."""
        best = best_choices(self.features.function(weights, "convex"), self.region, slopes_of(seen))
        changes = self.features.values(seen.choices) - self.features.values(best)
        return changes @ weights - row_dots(slopes_of(seen), seen.choices - best), changes.mean(axis=0)

    def losses(self, weights: Array, seen: Observations) -> Array:
        if self.loss == "regret":
            return self._regrets(weights, seen)[0]
        width = len(weights) + len(self.unit) ** 2
        return in_blocks(lambda rows: self.gradient_loss(seen[rows]).losses(weights), width, np.arange(len(seen)))

    def minimize(self, seen: Observations, penalty: float) -> tuple[Array, float]:
        """Return the exact minimiser, and the gap left where cutting planes find it."""
        if self.loss != "regret":
            return self.gradient_loss(seen).minimize(penalty, self.features.lower), 0.0

        def mean_regret(weights: Array) -> tuple[float, Array]:
            regrets, slope = self._regrets(weights, seen)
            return float(regrets.mean()), slope

        return minimize_with_cuts(mean_regret, penalty, self.features.lower, tolerance=1e-6)

    def _descend(self, seen: Observations, penalty: float) -> Array:
        """Projected SGD with AdaGrad's step sizes; the second half of the iterates is averaged."""
        lower, rng = self.features.lower, np.random.default_rng(self.learner.seed)
        weights = np.zeros(len(lower))
        squares = np.full(len(lower), 1e-30)
        total = np.zeros(len(lower))
        reach = float(np.sqrt(np.mean(self._price_sizes(seen) ** 2) / len(self.unit)))
        steps = _SGD_STEPS[self.loss]
        for step in range(steps):
            batch = seen[rng.integers(len(seen), size=_BATCH)]
            if self.loss == "regret":
                slope = self._regrets(weights, batch)[1]
            else:
                slope = self.gradient_loss(batch).subgradient(weights)
            slope += 2 * penalty * weights
            squares += slope**2
            weights = np.maximum(weights - reach * slope / np.sqrt(squares), lower)
            if step >= steps // 2:
                total += weights
        return total / (steps // 2)

    def _theory_penalty(self, rounds: int, norm_bound: float) -> float:
        if self.loss != "squared":
            return float(np.sqrt(2 * self.rho**2 / (norm_bound**2 * rounds)))
        excess = np.sqrt(150 * self.beta * norm_bound**2 / rounds)
        return float(max(excess / (3 * norm_bound**2), 2 * self.beta / rounds))

    def weights(self, seen: Observations, penalty: float) -> tuple[Array, float]:
        """Return the weights by the learner's method, and their optimality gap where it is known."""
        if self.learner.method == "exact":
            return self.minimize(seen, penalty)
        return self._descend(seen, penalty), np.nan

    def norm_bound(self, seen: Observations) -> float:
        return self.learner.norm_bound or 2 * float(self._price_sizes(seen).max()) or 1.0

    def penalty(self, seen: Observations) -> float:
        if not isinstance(self.learner.regularization, str):
            return self.learner.regularization
        theory = self._theory_penalty(len(seen), self.norm_bound(seen))
        if not self.validated:
            return theory
        need_rounds(self.learner, seen, 4)
        order = np.random.default_rng(self.learner.seed).permutation(len(seen))
        held_out, training = np.split(order, [len(seen) // 4])
        # Under the squared loss lambda has no unit, unlike the theorem's, which falls as prices grow.
        top = (self.beta if self.loss == "squared" else theory) / 10 or 1.0
        decades = 4 if self.loss == "regret" else 10
        patience = 3 if self.loss != "regret" and self.learner.method == "exact" else 1
        best, least, misses = top, np.inf, 0
        for penalty in top * 10.0 ** -np.arange(decades):
            try:
                risk = self.losses(self.weights(seen[training], penalty)[0], seen[held_out]).mean()
            except SolverError:  # So little regularisation leaves the problem too ill-conditioned.
                break
            if risk <= _LOWER_RISK * least:
                best, least, misses = float(penalty), risk, 0
            elif (misses := misses + 1) == patience:
                break
        return best
