"""Each hand-written continuous solver beside the library routines that could replace it.

A line gives our time and error, then each peer's time over ours and its error. numerics_graphs.py has the searches.
"""

import sys
import time
from functools import partial
from unittest.mock import patch

import numpy as np
from common import city, trial, trial_function
from scipy import linalg, optimize
from scipy.differentiate import jacobian

import revpref as rp
from revpref.consumers.spending import cheapest_logs
from revpref.consumers.taste_fits import TasteShape, fit_tastes
from revpref.core.functions.base import convex_form
from revpref.core.learners.losses import minimize_with_cuts
from revpref.core.learners.ridge_model import RidgeModel
from revpref.core.prices import PriceBox, Rules, climb, climb_together
from revpref.numerics import conjugate, ellipsoid, newton, planar
from revpref.numerics.black_box import BlackBox
from revpref.numerics.least_squares import Damping, TrialStep, bounded_step
from revpref.numerics.programs import minimize_quadratic
from revpref.numerics.regions import BoxRegion, Polyhedron, SimplexRegion
from revpref.support.compiled import one_blas_thread
from revpref.support.display import SILENT
from revpref.traffic.exact_fit import least_gap
from revpref.traffic.learner import _vague_start
from revpref.traffic.network import network_of
from revpref.traffic.paths import shortest_flows

GOODS = 5
LEAST_SECONDS = 0.2
TIGHT = {"L-BFGS-B": {"ftol": 0, "gtol": 1e-12}, "SLSQP": {"ftol": 1e-15, "maxiter": 1000}}
"""Our solvers aim at 1e-12, so the peers may not stop at their defaults."""


def process_time(work):
    """Return the mean process time of as many runs as fill ``LEAST_SECONDS``, and the result."""
    start, runs = time.process_time(), 0
    while (seconds := time.process_time() - start) < LEAST_SECONDS:
        result = work()
        runs += 1
    return seconds / runs, result


def race(name, error, ours, peers, *, warm_up=True):
    if warm_up:  # It may have to compile.
        ours()
    seconds, result = process_time(ours)
    line = f"  {name}: {seconds:.2g} s, {error(result):.2g}"
    for peer, work in peers.items():
        theirs, result = process_time(work)
        line += f"; {peer} {theirs / seconds:.3g} times, {error(result):.2g}"
    print(line, flush=True)


def distance_from(truth):
    return lambda answer: np.abs(answer - truth).max()


def row_by_row(loss, start, rows, method, **options):
    """Minimise ``loss(x, row)``, which also returns its gradient, for each row."""
    solve = partial(optimize.minimize, loss, start, jac=True, method=method, options=TIGHT[method], **options)
    return np.array([solve(args=(row,)).x for row in rows])


def log_sum_exp(function, x, slope):
    """Return the value and gradient of a ``LogSumExp`` less slope.x, in plain numpy."""
    terms = np.exp(function.slopes @ x + function.intercepts)
    total = terms.sum()
    value = np.log(total) + function.curvature * (x @ x) / 2 - slope @ x
    return value, terms @ function.slopes / total + function.curvature * x - slope


def bounded_steps(rng, count, width, damping):
    rows, targets, room = rng.normal(size=(count, width)), rng.normal(size=count), rng.uniform(0, 0.05, width)
    padded, wanted = np.vstack([rows, np.sqrt(damping) * np.eye(width)]), np.r_[targets, np.zeros(width)]

    def loss(step, _=None):
        misses = rows @ step - targets
        return (misses @ misses + damping * step @ step) / 2, misses @ rows + damping * step

    def by_nnls():  # On the Cholesky factor, which is smaller than the padded rows.
        root = linalg.cholesky(rows.T @ rows + damping * np.eye(width))
        shifted = linalg.solve_triangular(root, targets @ rows, trans="T") + root @ room
        return optimize.nnls(root, shifted)[0] - room

    peers = {
        "lsq_linear": lambda: optimize.lsq_linear(padded, wanted, (-room, np.inf), tol=1e-6).x,
        "nnls": by_nnls,
        "L-BFGS-B": lambda: row_by_row(loss, 0 * room, [None], "L-BFGS-B", bounds=optimize.Bounds(-room))[0],
    }
    ours = partial(bounded_step, -targets @ rows, rows, damping, room)
    race(f"{count} x {width}, damping {damping}", distance_from(by_nnls()), ours, peers)


def descents(rng, name, rounds, steps=20):
    z, slopes = ((side - side.mean(axis=0)) / side.std(axis=0) for side in trial(name, rounds, GOODS))
    model = RidgeModel.quadratic(GOODS).with_axes(z, 3).with_planes(z, 12, rng).with_ridges(z, 8, 0.3, rng)

    def residuals(theta):
        return (model.with_parameters(theta).in_standard_units().convex_gradient(z) - slopes).T.ravel()

    def rows(theta):
        return model.with_parameters(theta).jacobian(z).dense().reshape(len(theta), -1).T

    def ours():
        def attempt(level):
            moved = theta - np.linalg.solve(gram + level * np.mean(np.diag(gram)) * np.eye(len(gram)), errors @ flat)
            return TrialStep(moved, errors @ errors - np.sum(residuals(moved) ** 2))

        theta, damping = model.parameters, Damping(1e-4)
        for _ in range(steps):
            flat, errors = rows(theta), residuals(theta)
            gram = flat.T @ flat
            theta = taken.point if (taken := damping.step(attempt)) else theta
        return theta

    def theirs(method):
        return optimize.least_squares(residuals, model.parameters, rows, method=method, max_nfev=steps + 5).x

    peers = {method: partial(theirs, method) for method in ("trf", "lm")}
    race(f"{name}, {rounds} rounds", lambda theta: np.sqrt(np.mean(residuals(theta) ** 2)), ours, peers)


def least_squares(rng):
    print("A step within bounds, as in Latency. The error is the distance from the exact step:")
    for count, width, damping in ((1500, 300, 10), (300, 800, 10), (300, 800, 0.01)):
        bounded_steps(rng, count, width, damping)
    print("Twenty steps of Smooth's model, against least_squares. The error is the residual:")
    descents(rng, "CES", 500)
    descents(rng, "log-sum-exp", 2000)


def differences(rng):
    print("A derivative of a user's function on x >= 0. The error is relative:")
    cases = {
        "exp at 1": (np.exp, np.exp, 1.0),
        "-sqrt at 1e-6": (lambda x: -np.sqrt(x), lambda x: -0.5 / np.sqrt(x), 1e-6),
        "-log at 1e9": (lambda x: -np.log(x), lambda x: -1 / x, 1e9),
        "1e6 + x^2 at 0.001": (lambda x: 1e6 + x**2, lambda x: 2 * x, 1e-3),
        "|x - 1| at 1.00001": (lambda x: np.abs(x - 1), np.ones_like, 1.00001),
        "-log(1 + 1e6 x) at 0": (lambda x: -np.log1p(1e6 * x), lambda x: -1e6 / (1 + 1e6 * x), 0.0),
    }

    def compare(name, value, slope, at):
        x = np.array([at])
        ours = BlackBox(lambda point: value(point[0]), None, rp.Box([0], [np.inf]), "convex")
        # A competent user scales the first step to the point, and steps away from the bound.
        theirs = partial(jacobian, value, x, initial_step=at / 2 or 0.5, step_direction=int(at == 0), maxiter=30)
        peers = {"scipy.differentiate": lambda: theirs().df}
        race(
            name, lambda answer: abs(answer.item() / slope(x).item() - 1), lambda: ours.convex_gradient(x[None]), peers
        )

    for name, case in cases.items():
        compare(name, *case)


def smooth_responses(rng):
    print("Newton's methods on a log-sum-exp. The error is the step that the projected gradient still takes:")
    function = trial_function("log-sum-exp", GOODS, rng)
    form, loss = convex_form(function), partial(log_sum_exp, function)
    box, simplex = BoxRegion(np.zeros(GOODS), np.ones(GOODS)), SimplexRegion(GOODS)
    whole = {"type": "eq", "fun": lambda x: x.sum() - 1, "jac": np.ones_like}

    def compare(name, method, region, peers, count, batch, **options):
        slopes = function.gradient(rng.uniform(-0.2, 1.2, (count, GOODS)))

        def error(x):
            return np.abs(region.nearest(x - function.gradient(x) + slopes) - x).max()

        def ours():
            return np.vstack([method(form, region, slopes[k : k + batch]) for k in range(0, len(slopes), batch)])

        theirs = partial(row_by_row, loss, region.centre, slopes, bounds=optimize.Bounds(0, 1), **options)
        race(f"{name}, {batch} at a time", error, ours, {peer: partial(theirs, peer) for peer in peers})

    for sizes in ((200, 200), (20, 1)):
        compare("projected, on a box", newton.minimize_on_box, box, ("L-BFGS-B", "SLSQP"), *sizes)
        compare("interior, on a simplex", newton.minimize, simplex, ("SLSQP",), *sizes, constraints=whole)


def kinked_responses(rng):
    print("The ellipsoid method, on two problems a line. The error is the largest distance, or inf if it gives up:")
    box, bounds = BoxRegion(np.zeros(GOODS), np.ones(GOODS)), optimize.Bounds(0, 1)
    by_values = {
        "Nelder-Mead": {"xatol": 1e-12, "fatol": 1e-13, "maxfev": 50_000, "adaptive": True},
        "Powell": {"xtol": 1e-12, "ftol": 1e-13},
        "SLSQP": TIGHT["SLSQP"],
    }

    def problem(mixes, best, curvature, least):
        def value(x):
            return least + np.abs(mixes @ (x - best)).sum() + curvature * np.sum((x - best) ** 2) / 2

        return value, lambda x: np.sign(mixes @ (x - best)) @ mixes + curvature * (x - best)

    def compare(name, kinks, curvature, least, exact):
        optima = rng.uniform(0, 1, (2, GOODS))
        problems = [problem(rng.normal(size=(kinks, GOODS)), best, curvature, least) for best in optima]
        problems = [(value, gradient if exact else None) for value, gradient in problems]

        def ours():
            functions = [BlackBox(value, gradient, box, "convex") for value, gradient in problems]
            try:
                return np.array([ellipsoid.minimize(one, box, np.zeros(GOODS), exact=exact) for one in functions])
            except rp.SolverError:
                return np.inf

        def theirs(method, options):
            solve = partial(optimize.minimize, x0=box.centre, method=method, bounds=bounds, options=options)
            return np.array([solve(value, jac=gradient).x for value, gradient in problems])

        methods = TIGHT if exact else by_values
        peers = {method: partial(theirs, method, options) for method, options in methods.items()}
        given = "with subgradients" if exact else "from values"
        race(f"{name}, {given}", distance_from(optima), ours, peers, warm_up=False)

    for exact in (True, False):
        compare("a sharp corner", kinks=10, curvature=0, least=1, exact=exact)
        compare("a kinked valley", kinks=2, curvature=1, least=1, exact=exact)
        compare("a kinked valley whose least value is 0", kinks=2, curvature=1, least=0, exact=exact)


def planar_responses(rng):
    print("The dual simplex on 200 slopes, against HiGHS from its last basis. The error is the distance from HiGHS:")

    def compare(goods, pieces):
        x, p = trial("log-sum-exp", pieces + 200, goods)
        function = convex_form(rp.fit(x[:pieces], p[:pieces]).function)
        ours = partial(planar.planar_choices, function, BoxRegion(np.zeros(goods), np.ones(goods)), p[pieces:])
        theirs = patch.object(planar, "_MOST_GOODS_WALKED", 0)(lambda: ours())
        race(f"{goods} goods, {pieces} planes", distance_from(theirs()), ours, {"HiGHS": theirs})

    for goods, pieces in ((2, 20), (5, 200), (20, 200)):
        compare(goods, pieces)


def conjugate_responses(rng):
    print("Multipliers of a surplus on a box, 200 rounds. The error is the worst breach of their conditions:")
    surplus = trial_function("log-sum-exp", GOODS, rng)
    constraints = conjugate.Constraints.of(BoxRegion(np.zeros(GOODS), np.ones(GOODS)), np.ones(GOODS))
    slopes, normals, limits = rng.normal(size=(200, GOODS)), constraints.normals, constraints.limits

    def dual(multipliers, slope):
        value, choice = log_sum_exp(surplus, slope - multipliers @ normals, 0 * slope)
        return value + limits @ multipliers, limits - normals @ choice

    def error(multipliers):
        return max(np.abs(np.minimum(row, dual(row, slope)[1])).max() for row, slope in zip(multipliers, slopes))

    theirs = partial(row_by_row, dual, 0 * limits, slopes, bounds=optimize.Bounds(0, np.inf))
    peers = {method: partial(theirs, method) for method in TIGHT}
    race("Newton", error, lambda: conjugate.respond(convex_form(surplus), constraints, slopes).multipliers, peers)


def projections(rng):
    print("On a simplex, 1,000 rows. The error is the distance from the peer:")
    simplex, unit = SimplexRegion(GOODS), rng.uniform(1, 2, GOODS)
    points, pull = rng.normal(size=(2, 1000, GOODS))
    theirs = partial(Polyhedron.nearest, simplex, points)
    race("the nearest point", distance_from(theirs()), partial(simplex.nearest, points), {"PIQP": theirs})
    faces = simplex.nearest(points), pull, unit
    theirs = partial(Polyhedron.face_projectors, simplex, *faces)
    race("the pressed face", distance_from(theirs()), partial(simplex.face_projectors, *faces), {"nnls": theirs})


def spending(rng):
    print("Prices that support 200 bundles under CES. The error is the largest gap in a budget share:")
    weights, none = rng.uniform(1, 2, GOODS), np.zeros(GOODS)
    amounts = rng.uniform(0.2, 2, (200, GOODS))

    def log_cost(logs):
        return -np.log(np.exp(-logs) @ weights)

    def shares(logs):
        return weights * np.exp(log_cost(logs)[..., None] - logs)

    def loss(logs, bundle):
        spent = np.exp(logs) * bundle
        return np.log(spent.sum()) - log_cost(logs), spent / spent.sum() - shares(logs)

    def error(logs):
        return max(np.abs(loss(*pair)[1]).max() for pair in zip(logs, amounts))

    ours = partial(cheapest_logs, log_cost, shares, np.zeros(200), amounts, 0 * amounts, amounts + np.inf)
    race("Newton", error, ours, {method: partial(row_by_row, loss, none, amounts, method) for method in TIGHT})


def tastes(rng, consumers=200, noise=0.03):
    print("One taste each for 200 consumers of 25 rounds. The error is the mean distance from the true shares:")
    shape = TasteShape(3)
    means, deviations = shape.prior()
    logs = rng.normal(0, 0.4, (consumers, 25, shape.goods))
    prices, start = np.exp(logs), np.tile(means, (consumers, 1))
    truth = shape.shares(rng.normal(means, deviations / 2, start.shape), logs, prices)
    seen = truth + rng.laplace(0, noise, truth.shape)

    def residuals(parameters, k):  # The peer is told the noise, which we have to estimate.
        misses = shape.shares(parameters[None], logs[k : k + 1], prices[k : k + 1]) - seen[k]
        return np.r_[misses.ravel() / noise, (parameters - means) / deviations]

    def theirs(**options):
        solve = partial(optimize.least_squares, residuals, means, ftol=1e-3, **options)
        return np.array([solve(args=(k,)).x for k in range(consumers)])

    race(
        "Levenberg-Marquardt",
        lambda parameters: np.abs(shape.shares(parameters, logs, prices) - truth).mean(),
        lambda: fit_tastes(shape, logs, seen, start, shape.prior(), np.full(consumers, -np.inf)).parameters,
        {"least_squares lm": partial(theirs, method="lm"), "soft_l1": partial(theirs, loss="soft_l1")},
    )


def cutting_planes(rng, penalty=1e-3):
    print("A penalised hinge loss of 20 weights. The error is the excess over the optimum, of which we ask 1e-6:")
    margins = rng.normal(0.2, 1, (300, 20))
    count, width = margins.shape

    def hinge(weights):
        short = np.maximum(1 - margins @ weights, 0)
        return short.mean(), -np.sign(short) @ margins / count

    def total(weights, _=None):
        value, slope = hinge(weights)
        return value + penalty * weights @ weights, slope + 2 * penalty * weights

    curvature = np.diag(np.r_[np.full(width, 2 * penalty), np.zeros(count)])
    cost, lower = np.r_[np.zeros(width), np.full(count, 1 / count)], np.r_[np.full(width, -np.inf), np.zeros(count)]
    best = minimize_quadratic(curvature, cost, np.c_[margins, np.eye(count)], 1.0, lower=lower).x[:width]
    race(
        "cuts",
        lambda weights: abs(total(np.ravel(weights))[0] - total(best)[0]),
        lambda: minimize_with_cuts(hinge, penalty, lower[:width], 1e-6)[0],
        {method: partial(row_by_row, total, np.zeros(width), [None], method) for method in TIGHT},
    )


def gap_descent(rng, rounds=20):
    print("Latencies of Sioux Falls from 20 rounds, in 5,000 loadings. The error is the mean relative gap:")
    agent = city("SiouxFalls")
    network = network_of(agent.domain)
    seen = agent.observe(rng.uniform(0, 5, (rounds, network.dimension)))
    start, rates = _vague_start(seen, np.array([0.0, 4.0]))
    rates = np.broadcast_to(rates, start.coefficients.shape)
    loads = (seen.choices / start.capacities)[..., None] ** start.powers

    def costs_and_excess(weights):
        costs = np.sum(weights * loads, axis=2) + seen.prices
        return costs, seen.choices - [shortest_flows(network.roads, row) for row in costs]

    def error(weights):
        costs, excess = costs_and_excess(weights)
        return np.mean(np.sum(costs * excess, axis=1) / np.sum(costs * seen.choices, axis=1))

    def gap(steps):  # In units of our own step sizes.
        costs, excess = costs_and_excess(steps.reshape(rates.shape) * rates)
        return np.sum(costs * excess), (np.sum(excess[..., None] * loads, axis=0) * rates).ravel()

    def theirs():
        first, options = (start.coefficients / rates).ravel(), TIGHT["L-BFGS-B"] | {"maxfun": 5000 // rounds}
        bounds = optimize.Bounds(1e-3 * first)
        steps = optimize.minimize(gap, first, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
        return steps.reshape(rates.shape) * rates

    race("Adam", error, lambda: least_gap(network, seen, start, rates, SILENT)[0].coefficients, {"L-BFGS-B": theirs})


def price_draws(rng, count=200):
    print("The best prices of 200 draws of a demand, as for price intervals. The error is the distance from the truth:")
    elasticities, box = rng.normal(-3, 0.2, (count, GOODS)), PriceBox(np.ones(GOODS), np.full(GOODS, 2.5))
    start = np.full(GOODS, 1.5)

    def profit(prices, own=elasticities):  # Each unit costs 1.
        sold = (prices / start) ** own
        return np.sum((prices - 1) * sold, axis=-1), sold * (1 + own * (prices - 1) / prices)

    starts, rules = np.tile(start, (count, 1)), Rules(box, np.ones(GOODS))
    peers = {"L-BFGS-B": lambda: [climb(partial(profit, own=own), start, box, 1.0).prices for own in elasticities]}
    ours = partial(climb_together, profit, starts, rules, np.full(GOODS, 8.0))
    race("together", distance_from(elasticities / (1 + elasticities)), ours, peers)


def run(*parts):
    with one_blas_thread(), np.errstate(all="ignore"):
        for part in parts:
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part(np.random.default_rng(0))


if __name__ == "__main__":
    run(smooth_responses, kinked_responses, planar_responses, conjugate_responses, projections, differences)
    run(least_squares, spending, tastes, cutting_planes, gap_descent, price_draws)
