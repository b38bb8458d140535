"""``minimize``, and its adapter for scipy."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, Literal

import numpy as np
from scipy.optimize import Bounds, OptimizeResult

from revpref.core.fit import fit
from revpref.optimize.methods import NO_CONVEX_FIT, AtAKink, smcf, stabilized
from revpref.optimize.oracle import GRADIENT_NOISE, WINDOW, Ending, Evaluation, Oracle, Stop, stacked
from revpref.support import limits
from revpref.support.arrays import Array, Seed, numbers, vector
from revpref.support.errors import InputError, suggest
from revpref.support.options import Real, Whole, about, checked

_STEEPEST_FITTED = 1e100  # Larger gradients would overflow in the test of convexity.


@checked
def minimize(
    gradient: Callable[[Array], Any],
    x0: Any,
    value: Callable[[Array], Any] | None = None,
    bounds: Any = None,
    method: Annotated[Literal["stabilized", "smcf", "smcf0"], about("The method.")] = "stabilized",
    tol: Annotated[Real, about("The largest gradient entry to accept.", gt=0)] = 1e-6,
    *,
    max_calls: Annotated[Whole | None, about("5,000 for stabilized, 400 for the others.", ge=1)] = None,
    radius: Annotated[Real, about("How far from x0 the paper's methods search, without bounds.", gt=0)] = 10.0,
    seed: Seed = 0,
    callback: Callable[[OptimizeResult], Any] | None = None,
) -> OptimizeResult:
    """Minimise a convex function from its gradients, and its values if given.

    Parameters
    ----------
    gradient
        A function of x that returns the gradient, or at a kink any subgradient.
    x0
        The starting point.
    value
        A function of x that returns the value. It helps at kinks, and "smcf0" needs it.
    bounds
        A (low, high) pair per variable, with None for no bound, or scipy's ``Bounds``.
    method
        "stabilized", or the paper's Algorithm 2 without values ("smcf") or with them ("smcf0").
    tol
        The largest gradient entry to accept.
    max_calls
        The most calls of ``gradient``: by default 5,000 for "stabilized" and 400 for the others.
    radius
        How far from ``x0`` the paper's methods search, where there are no bounds.
    seed
        Seeds the random starts of the paper's methods.
    callback
        Called with each new best point, as a result with ``x``, ``fun`` and ``jac``. It may raise StopIteration.

    Returns
    -------
    scipy.optimize.OptimizeResult
        ``success`` means that the gradient, or at a kink a mix of nearby gradients, has no entry above ``tol``.
        Otherwise ``x`` is the best point so far and ``message`` says why. ``fun`` is NaN without ``value``, and
        ``history`` holds ``x``, ``jac`` and ``fun`` at every call.

    Examples
    --------
    >>> best = rp.optimize.minimize(lambda x: 2 * (x - [1, 3]), [0, 0], bounds=[(0, None), (0, 2)])
    >>> best.success, best.x.round(4).tolist()
    (True, [1.0, 2.0])
    """
    start = vector("x0", x0)
    limits.VARIABLES.check(len(start))
    if method == "smcf0" and value is None:
        raise InputError('method "smcf0" needs the function\'s values; pass value=, or use "smcf"')
    report = None if callback is None else lambda point: callback(_described(point))
    calls = max_calls or (5000 if method == "stabilized" else 400)
    oracle = Oracle(gradient, value, *_box(bounds, len(start)), calls, report)
    start = np.clip(start, oracle.lower, oracle.upper)
    try:
        if method == "stabilized":
            stabilized(oracle, start, tol)
        else:
            smcf(oracle, start, tol, radius, np.random.default_rng(seed), use_values=method == "smcf0")
    except Stop as stop:
        ending, message, kinked = stop.ending, stop.message, isinstance(stop, AtAKink)
    x, gradients, values = stacked(oracle.history)
    # Gradients can agree pair by pair and still fit no convex function, which would void a kink's certificate.
    if kinked or ending in (Ending.OUT_OF_CALLS, Ending.STALLED, Ending.UNBOUNDED):
        rows = np.flatnonzero([np.abs(slope).max() < _STEEPEST_FITTED for slope in gradients])[: 10 * WINDOW]
        if len(rows) and not fit(x[rows], gradients[rows], tolerance=GRADIENT_NOISE, progress=False).rationalizable:
            ending, message = Ending.NOT_CONVEX, NO_CONVEX_FIT
    result = _described(oracle.best or Evaluation(start, np.full(len(start), np.nan), np.nan))
    result.update(success=ending == Ending.CONVERGED, status=int(ending), message=message, nit=max(oracle.steps - 1, 0))
    result.update(njev=oracle.calls, nfev=0 if value is None else oracle.calls)
    result.update(history=OptimizeResult(x=x, jac=gradients, fun=values))
    return result


def scipy_method(
    fun: Callable[..., Any],
    x0: Any,
    args: tuple[Any, ...] = (),
    *,
    jac: Any = None,
    hess: Any = None,
    hessp: Any = None,
    constraints: Any = (),
    callback: Any = None,
    maxiter: int | None = None,
    **options: Any,
) -> OptimizeResult:
    """Pass this as ``method=`` to ``scipy.optimize.minimize``; its ``options`` go to ``minimize``.

    scipy's ``maxiter`` and ``gtol`` stand for ``max_calls`` and ``tol``, and ``disp`` is ignored.

    Parameters
    ----------
    fun, jac
        The function and its gradient. Both are required.
    x0
        The starting point.
    args
        Further arguments to ``fun`` and ``jac``.
    hess, hessp
        Ignored.
    constraints
        Must be empty, since only bounds are supported.
    callback
        Called with each new best point, in either of scipy's two ways.
    maxiter
        The most calls of ``jac``.
    **options
        Options of ``rp.optimize.minimize``.

    Returns
    -------
    scipy.optimize.OptimizeResult
        As from ``rp.optimize.minimize``.

    Examples
    --------
    >>> from scipy.optimize import minimize
    >>> best = minimize(lambda x: abs(x - 2).sum(), [5], jac=lambda x: np.sign(x - 2), method=rp.optimize.scipy_method)
    >>> best.x.round(4).tolist()
    [2.0]
    """
    if not callable(jac):
        raise InputError("pass the gradient as jac=; these methods do not estimate it")
    if constraints:
        raise InputError("only bounds are supported", "constraints")
    if callback is not None and set(inspect.signature(callback).parameters) != {"intermediate_result"}:
        options["callback"] = lambda result: callback(result.x)
    elif callback is not None:
        options["callback"] = lambda result: callback(intermediate_result=result)
    options.setdefault("max_calls", maxiter)
    options.pop("disp", None)
    if "gtol" in options:
        options["tol"] = options.pop("gtol")
    known = set(inspect.signature(minimize).parameters) - {"gradient", "x0", "value"}
    if unknown := sorted(options.keys() - known):
        raise InputError(f'unknown option "{unknown[0]}". {suggest(unknown[0], sorted(known))}', "options")
    return minimize(lambda x: jac(x, *args), x0, lambda x: fun(x, *args), **options)


def _described(point: Evaluation) -> OptimizeResult:
    return OptimizeResult(x=point.x.copy(), fun=point.value, jac=point.gradient.copy())


def _box(bounds: Any, size: int) -> tuple[Array, Array]:
    if bounds is None:
        bounds = Bounds()
    elif not isinstance(bounds, Bounds):
        try:
            pairs = [(-np.inf if low is None else low, np.inf if high is None else high) for low, high in bounds]
        except (TypeError, ValueError):
            raise InputError("give a (low, high) pair per variable, or scipy's Bounds", "bounds") from None
        bounds = Bounds(*numbers("bounds", pairs, infinite=True).T)
    lower, upper = (vector("bounds", np.squeeze(side), size, infinite=True) for side in (bounds.lb, bounds.ub))
    if np.any(lower > upper):
        raise InputError("a lower bound is above its upper bound", "bounds")
    return lower, upper
