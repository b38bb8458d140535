"""The loss functions for benchmarks/minimize.py."""

import clarabel
import numpy as np
from scipy import optimize, sparse, special
from sklearn import datasets


class Logistic:
    """Loss (9): the mean logistic loss, with labels -1 and 1, plus penalty * |x|^2."""

    def __init__(self, features, labels, penalty):
        self.rows, self.penalty = np.ascontiguousarray(features * labels[:, None]), penalty
        self.start = np.zeros(features.shape[1])

    def both(self, x):
        """Share the work, so that a method which needs values pays little for them."""
        margins = self.rows @ x
        odds = np.exp(-np.abs(margins))
        value = np.mean(np.log1p(odds) - np.minimum(margins, 0)) + self.penalty * x @ x
        return value, self._gradient(x, margins, odds)

    def _gradient(self, x, margins, odds):
        return 2 * self.penalty * x - (np.where(margins > 0, odds, 1) / (1 + odds)) @ self.rows / len(margins)

    def value(self, x):
        return -special.log_expit(self.rows @ x).mean() + self.penalty * x @ x

    def gradient(self, x):
        margins = self.rows @ x
        return self._gradient(x, margins, np.exp(-np.abs(margins)))

    def optimum(self):
        """Newton's method, to rounding error."""
        x = self.start.copy()
        while np.abs(gradient := self.gradient(x)).max() > 1e-12:
            chances = special.expit(self.rows @ x)
            hessian = (self.rows.T * (chances * (1 - chances))) @ self.rows / len(chances)
            x -= np.linalg.solve(hessian + 2 * self.penalty * np.eye(len(x)), gradient)
        return self.value(x)


def standardized(features):
    return (features - features.mean(axis=0)) / np.where(features.std(axis=0) > 0, features.std(axis=0), 1)


def generated(rows, columns, binary):
    """Correlated measurements beside one-hot columns, as in the originals, with noisy labels."""
    rng = np.random.default_rng(columns)
    real = columns - binary
    measurements = special.ndtr(rng.normal(size=(rows, real)) @ rng.normal(0, real**-0.5, (real, real)))
    features = np.hstack([measurements, np.eye(binary)[rng.choice(binary, rows, p=rng.dirichlet(np.ones(binary)))]])
    scores = features @ rng.normal(0, 2, columns)
    return features, np.where(rng.random(rows) < special.expit(scores - np.median(scores)), 1.0, -1.0)


def data_sets(libsvm=None):
    if libsvm:
        features, labels = datasets.load_svmlight_file(libsvm)
        yield libsvm, features.toarray(), np.where(labels == labels.max(), 1.0, -1.0)
        return
    features, labels = datasets.load_breast_cancer(return_X_y=True)
    yield "breast cancer", standardized(features), 2.0 * labels - 1
    features, labels = datasets.load_digits(return_X_y=True)
    yield "digits", features / 16, np.where(labels < 5, 1.0, -1.0)
    yield "ijcnn1 shape", *generated(49_990, 22, 10)
    yield "covtype shape", *generated(581_012, 54, 44)


def conic_minimum(curvature, cost, rows, limits, cones):
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.tol_gap_abs, settings.tol_gap_rel, settings.tol_feas = (False, 1e-10, 1e-10, 1e-10)
    matrices = sparse.csc_matrix(curvature), cost, sparse.csc_matrix(rows), limits
    return np.array(clarabel.DefaultSolver(*matrices, cones, settings).solve().x)


def nonsmooth_problems(seed=0):
    """Yield a name, value, gradient, start, and the optimum by an LP or conic solver."""
    rng = np.random.default_rng(seed)
    _, features, labels = next(data_sets())
    signed, (count, d) = features * labels[:, None], features.shape
    rows = sparse.block_array([[-signed, -sparse.eye_array(count)], [None, -sparse.eye_array(count)]])
    curvature, cost = (np.diag(np.r_[np.full(d, 0.02), np.zeros(count)]), np.r_[np.zeros(d), np.ones(count) / count])
    best = conic_minimum(
        curvature, cost, rows, np.r_[-np.ones(count), np.zeros(count)], [clarabel.NonnegativeConeT(2 * count)]
    )

    def hinge(x):
        return np.maximum(1 - signed @ x, 0).mean() + 0.01 * x @ x

    yield "hinge", hinge, lambda x: 0.02 * x - (signed @ x < 1) @ signed / count, np.zeros(d), hinge(best[:d])

    design = rng.normal(size=(500, 20)) * rng.uniform(0.2, 5, 20)
    targets = design @ rng.normal(size=20) + rng.standard_t(2, 500)
    least = -optimize.linprog(-targets, A_eq=design.T, b_eq=np.zeros(20), bounds=(-1, 1)).fun / 500
    yield (
        "absolute error",
        lambda x: np.abs(design @ x - targets).mean(),
        lambda x: np.sign(design @ x - targets) @ design / 500,
        np.zeros(20),
        least,
    )

    roots, tilts = rng.normal(size=(8, 15, 15)) / 4, rng.normal(size=(8, 15))

    def heights(x):
        return np.sum((roots @ x) ** 2, axis=1) + tilts @ x + np.arange(8) / 8

    def slope(x):
        top = np.argmax(heights(x))
        return 2 * roots[top].T @ roots[top] @ x + tilts[top]

    # |Rx|^2 <= u, for u = t - tilt.x - offset, is the cone |(2Rx, u - 1)| <= u + 1.
    blocks = [np.vstack([np.r_[b, -1], np.r_[b, -1], np.c_[-2 * r, np.zeros(15)]]) for r, b in zip(roots, tilts)]
    limits = np.concatenate([np.r_[1 - k / 8, -1 - k / 8, np.zeros(15)] for k in range(8)])
    best = conic_minimum(
        np.zeros((16, 16)), np.eye(16)[-1], np.vstack(blocks), limits, [clarabel.SecondOrderConeT(17)] * 8
    )
    yield "max of quadratics", lambda x: heights(x).max(), slope, np.ones(15), heights(best[:15]).max()
