"""Each hand-written solver beside the scipy routine that could replace it."""

import numpy as np
from common import timed
from learners import true_gradient
from scipy.differentiate import jacobian
from scipy.optimize import least_squares, lsq_linear

import revpref as rp
from revpref.core.learners.ridge_model import RidgeModel
from revpref.numerics.black_box import BlackBox
from revpref.numerics.least_squares import Damping, TrialStep, bounded_step
from revpref.support.compiled import one_blas_thread


def bounded_steps(rng):
    print("A step within bounds, as in Latency. Time over ours, and the share of our gain that is reached:")
    for count, width in ((1500, 300), (300, 800)):
        rows, targets, room = rng.normal(size=(count, width)), rng.normal(size=count), rng.uniform(0, 0.05, width)
        padded, wanted = np.vstack([rows, np.sqrt(10) * np.eye(width)]), np.r_[targets, np.zeros(width)]
        ours, step = timed(bounded_step, -targets @ rows, rows, 10, room)
        best = wanted @ wanted - np.sum((padded @ step - wanted) ** 2)
        for method in ("trf", "bvls"):
            seconds, found = timed(lsq_linear, padded, wanted, (-room, np.inf), method=method, tol=1e-6)
            share = (wanted @ wanted - 2 * found.cost) / best
            print(f"  {count} x {width}: lsq_linear {method} {seconds / ours:.0f} times, {share:.4f}")


def descents(rng, name, rounds, goods, steps=20):
    x = rng.uniform(0.1, 1, (rounds, goods))
    z, slopes = ((side - side.mean(axis=0)) / side.std(axis=0) for side in (x, true_gradient(name, goods, rng)(x)))
    model = RidgeModel.quadratic(goods).with_axes(z, 3).with_planes(z, 12, rng).with_ridges(z, 8, 0.3, rng)

    def residuals(theta):
        return (model.with_parameters(theta).gradients(z) - slopes).T.ravel()

    def rows(theta):
        return model.with_parameters(theta).jacobian(z).reshape(len(theta), -1).T

    def ours(theta):
        def attempt(level):
            moved = theta - np.linalg.solve(gram + level * np.mean(np.diag(gram)) * np.eye(len(gram)), errors @ flat)
            return TrialStep(moved, errors @ errors - np.sum(residuals(moved) ** 2))

        damping = Damping(1e-4)
        for _ in range(steps):
            flat, errors = rows(theta), residuals(theta)
            gram = flat.T @ flat
            theta = trial.point if (trial := damping.step(attempt)) else theta
        return theta

    seconds, theta = timed(ours, model.parameters)
    for method in ("trf", "lm"):
        theirs, found = timed(least_squares, residuals, model.parameters, rows, method=method, max_nfev=steps + 5)
        error = np.linalg.norm(found.fun) / np.linalg.norm(residuals(theta))
        print(f"  {name}, {rounds} x {goods}: least_squares {method} {theirs / seconds:.1f} times, {error:.2f}")


def differences():
    print("A derivative of a user's function on x >= 0. Relative error and calls, ours and then scipy's:")
    cases = {
        "exp at 1": (np.exp, np.exp, 1.0),
        "-sqrt at 1e-6": (lambda x: -np.sqrt(x), lambda x: -0.5 / np.sqrt(x), 1e-6),
        "-log at 1e9": (lambda x: -np.log(x), lambda x: -1 / x, 1e9),
        "1e6 + x^2 at 0.001": (lambda x: 1e6 + x**2, lambda x: 2 * x, 1e-3),
        "|x - 1| at 1.00001": (lambda x: np.abs(x - 1), np.ones_like, 1.00001),
        "-log(1 + 1e6 x) at 0": (lambda x: -np.log1p(1e6 * x), lambda x: -1e6 / (1 + 1e6 * x), 0.0),
    }
    for name, (value, slope, at) in cases.items():
        x, calls = np.array([at]), []

        def counted(point, value=value, calls=calls):
            calls.append(point)
            return value(point[0])

        ours = BlackBox(counted, None, rp.Box([0], [np.inf]), "convex").gradient(x)
        # A competent user scales the first step to the point, and steps away from the bound.
        theirs = jacobian(value, x, initial_step=at / 2 or 0.5, step_direction=int(at == 0), maxiter=30)
        errors = [abs(found.item() / slope(x).item() - 1) for found in (ours, theirs.df)]
        print(f"  {name}: {errors[0]:.0e} in {len(calls)}; {errors[1]:.0e} in {theirs.nfev.item()}")


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    with one_blas_thread():
        bounded_steps(rng)
        print("Twenty steps of Smooth's model. Time over ours, and residual over ours:")
        descents(rng, "CES", 500, 5)
        descents(rng, "log-sum-exp", 2000, 5)
    differences()
