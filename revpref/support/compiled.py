"""Compiled kernels and the threads that run them."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numba

Item = TypeVar("Item")
Result = TypeVar("Result")

_SETTINGS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use. Kernels release the GIL: numba's own threading breaks under fork or threads."""
    try:
        return numba.njit(cache=True, **_SETTINGS)(function)
    except RuntimeError:  # No cache folder is writable.
        return numba.njit(**_SETTINGS)(function)


def cores() -> int:
    """Return the usable cores, which NUMBA_NUM_THREADS overrides."""
    return int(numba.config.NUMBA_NUM_THREADS)


def on_all_cores(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Map in threads. Keep each item short: Ctrl-C waits for those under way."""
    if len(items) < 2 or cores() < 2:
        return [work(item) for item in items]
    pool = ThreadPoolExecutor(min(cores(), len(items)))
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)
