"""Compiled kernels, the threads that run them, and keeping linear algebra off those threads."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")
_SETTINGS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}


class _Kernel:
    """Stands in for numba's dispatcher, so that numba is imported only when a kernel runs."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.py_func = function
        functools.update_wrapper(self, function)

    @functools.cached_property
    def _dispatcher(self) -> Any:
        import numba

        try:
            return numba.njit(cache=True, **_SETTINGS)(self.py_func)
        except RuntimeError:  # No cache folder is writable.
            return numba.njit(**_SETTINGS)(self.py_func)

    @property
    def _numba_type_(self) -> Any:
        """Numba asks for this when it compiles a kernel that calls this one."""
        import numba

        return numba.typeof(self._dispatcher)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self._dispatcher(*arguments, **options)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use. Kernels release the GIL: numba's own threading breaks under fork or threads."""
    return _Kernel(function)


def cores() -> int:
    """Return the usable cores, which NUMBA_NUM_THREADS overrides."""
    import numba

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


@functools.cache
def _controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  Its BLAS must be loaded to be found.

    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[Any]:
    """Make sums repeat bit for bit. At our sizes it is also faster: numpy's and scipy's pools fight."""
    return _controller().limit(limits=1, user_api="blas")
