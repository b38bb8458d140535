"""The paper's baselines on loss (9). Each yields its point after every pass over the data."""

import itertools

import numba
import numpy as np


def lipschitz(problem):
    return np.linalg.eigvalsh(problem.rows.T @ problem.rows)[-1] / (4 * len(problem.rows)) + 2 * problem.penalty


def gradient_descent(problem):
    x, step = problem.start, 1 / lipschitz(problem)
    while True:
        yield (x := x - step * problem.gradient(x))


def backtracking(problem):
    """Armijo's rule. Every trial counts as a pass."""
    x, step = problem.start, 1.0
    value, gradient = problem.both(x)
    while True:
        trial = problem.both(x - step * gradient)
        if trial[0] <= value - 1e-4 * step * gradient @ gradient:
            x, (value, gradient), step = x - step * gradient, trial, 2 * step
        else:
            step /= 2
        yield x


def quadratic_surrogate(problem):
    """Mairal's basic scheme: minimise a quadratic upper bound, raising its curvature until it is one."""
    x, curvature = problem.start, lipschitz(problem) / 1024
    value, gradient = problem.both(x)
    while True:
        trial = problem.both(x - gradient / curvature)
        if trial[0] <= value - gradient @ gradient / (2 * curvature) + 1e-15:
            x, (value, gradient) = x - gradient / curvature, trial
        else:
            curvature *= 2
        yield x


@numba.njit
def _sgd_pass(rows, penalty, x, order, done, offset):
    for count, s in enumerate(order):
        step, miss = 1 / (2 * penalty * (done + count) + offset), 1 / (1 + np.exp(rows[s] @ x))
        for k in range(len(x)):
            x[k] -= step * (2 * penalty * x[k] - miss * rows[s, k])


def _sample(problem):
    return problem.rows[: max(len(problem.rows) // 20, 10)]


def _loss(rows, penalty, x):
    return np.logaddexp(0, -(rows @ x)).mean() + penalty * x @ x


def _sgd(rows, penalty, offset):
    x, rng = np.zeros(rows.shape[1]), np.random.default_rng(0)
    for done in itertools.count(0, len(rows)):
        _sgd_pass(rows, penalty, x, rng.permutation(len(rows)), done, offset)
        yield x


def sgd(problem):
    """Choose the first step by one pass over 5% of the rows, as MISO1 chooses its curvature."""
    sample, penalty = _sample(problem), problem.penalty
    offsets = np.mean(np.sum(sample**2, axis=1)) * 2.0 ** np.arange(-6, 10)
    offset = min(offsets, key=lambda offset: _loss(sample, penalty, next(_sgd(sample, penalty, offset))))
    return _sgd(problem.rows, penalty, offset)


@numba.njit
def _miso_pass(rows, penalty, curvature, anchors, misses, anchor_mean, pull_mean, order):
    """Each row keeps a quadratic surrogate of its loss; x minimises their mean plus the penalty."""
    x, excess = np.empty(rows.shape[1]), 0.0
    for s in order:
        margin, old_margin, distance = 0.0, 0.0, 0.0
        for k in range(len(x)):
            x[k] = (curvature * anchor_mean[k] + pull_mean[k]) / (curvature + 2 * penalty)
            margin += rows[s, k] * x[k]
            old_margin += rows[s, k] * anchors[s, k]
            distance += (x[k] - anchors[s, k]) ** 2
        surrogate = np.logaddexp(0, -old_margin) - misses[s] * (margin - old_margin) + curvature * distance / 2
        excess += np.logaddexp(0, -margin) - surrogate
        miss = 1 / (1 + np.exp(margin))
        for k in range(len(x)):
            anchor_mean[k] += (x[k] - anchors[s, k]) / len(rows)
            pull_mean[k] += (miss - misses[s]) * rows[s, k] / len(rows)
            anchors[s, k] = x[k]
        misses[s] = miss
    return x, excess


def _miso(rows, penalty, curvature, adaptive):
    rng, state = (
        np.random.default_rng(0),
        (np.zeros(rows.shape), np.full(len(rows), 0.5), np.zeros(rows.shape[1]), rows.mean(axis=0) / 2),
    )
    while True:
        x, excess = _miso_pass(rows, penalty, curvature, *state, rng.permutation(len(rows)))
        if adaptive and excess > 1e-12 * len(rows):
            curvature *= 2
        yield x


def miso1(problem, shrink=1.0, adaptive=False):
    """Choose the curvature by one pass over 5% of the rows."""
    sample = _sample(problem)

    def loss_after_a_pass(curvature):
        return _loss(sample, problem.penalty, next(_miso(sample, problem.penalty, curvature, False)))

    curvature = min(np.max(np.sum(sample**2, axis=1)) / 4 / 2.0 ** np.arange(16), key=loss_after_a_pass)
    return _miso(problem.rows, problem.penalty, shrink * curvature, adaptive)


def miso2(problem):
    """Start from a twentieth of MISO1's curvature, and double it when the surrogates fall below the losses."""
    return miso1(problem, 0.05, adaptive=True)


BASELINES = {
    "GD": gradient_descent,
    "GD-B": backtracking,
    "QS": quadratic_surrogate,
    "SGD": sgd,
    "MISO1": miso1,
    "MISO2": miso2,
}
