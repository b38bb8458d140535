"""Compiled kernels, the threads that run them, and keeping linear algebra off those threads."""

import functools
import pickle
import signal
import threading
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")
_SETTINGS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}


@contextmanager
def _interrupt_held() -> Iterator[None]:
    """Put off a first Ctrl-C to the end. Amid loading or compiling, numba would swallow it or be left broken."""
    earlier = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(earlier):
        yield
        return
    held: list[tuple[Any, ...]] = []

    def hold(*interrupt: Any) -> None:
        held.append(interrupt)
        signal.signal(signal.SIGINT, earlier)

    signal.signal(signal.SIGINT, hold)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, earlier)
        if held:
            earlier(*held[0])


@functools.cache
def _numba() -> Any:
    with _interrupt_held():
        import numba

    return numba


def _forgiving_cache(function: Callable[..., Any]) -> Any:
    """Return numba's cache of a function, in which any fault only means that it is compiled again."""
    from numba.core import caching, serialize

    class CheckedImpl(caching.CompileResultCacheImpl):
        """Damaged machine code would load, and then crash the process."""

        def reduce(self, compiled: Any) -> tuple[int, bytes]:
            code = serialize.dumps(super().reduce(compiled))
            return zlib.crc32(code), code

        def rebuild(self, context: Any, stored: tuple[int, bytes]) -> Any:
            checksum, code = stored
            if zlib.crc32(code) != checksum:
                raise ValueError("the cached kernel is damaged")
            return super().rebuild(context, pickle.loads(code))

    class ForgivingCache(caching.FunctionCache):
        _impl_class = CheckedImpl

        def load_overload(self, *arguments: Any) -> Any:
            try:
                return super().load_overload(*arguments)
            except Exception:
                with suppress(OSError):
                    self.flush()  # A damaged index would also stop the new code from being saved.
                return None

        def save_overload(self, *arguments: Any) -> None:
            with suppress(Exception):
                super().save_overload(*arguments)

    return ForgivingCache(function)


class _Kernel:
    """Stands in for numba's dispatcher, so that numba is imported only when a kernel runs."""

    def __init__(self, function: Callable[..., Any], **targetoptions: Any) -> None:
        self.py_func, self.targetoptions = function, targetoptions  # Numba reads both, to inline a callee.
        functools.update_wrapper(self, function)

    @functools.cached_property
    def _dispatcher(self) -> Any:
        with _interrupt_held():
            dispatcher = _numba().njit(**_SETTINGS)(self.py_func)
            if dispatcher is not self.py_func:  # It is under NUMBA_DISABLE_JIT.
                dispatcher.compile = _interrupt_held()(dispatcher.compile)
                with suppress(RuntimeError, OSError):  # No cache folder is writable.
                    dispatcher._cache = _forgiving_cache(self.py_func)  # noqa: SLF001  As cache=True would.
        return dispatcher

    @property
    def _numba_type_(self) -> Any:
        """Numba asks for this when it compiles a kernel that calls this one."""
        return _numba().typeof(self._dispatcher)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        try:
            return self._dispatcher(*arguments, **options)
        except SystemError as error:  # So numba reports a Ctrl-C that arrives as a kernel hands back its arrays.
            cause: BaseException | None = error
            while isinstance(cause, SystemError):
                cause = cause.__cause__
            raise (cause if isinstance(cause, KeyboardInterrupt) else error) from None


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use. Kernels release the GIL: numba's own threading breaks under fork or threads."""
    return _Kernel(function)


def inlined_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Also paste it into the kernels that call it. In an inner loop, counting references to arrays costs the most."""
    return _Kernel(function, inline="always")


def cores() -> int:
    """Return the usable cores, which NUMBA_NUM_THREADS overrides."""
    return int(_numba().config.NUMBA_NUM_THREADS)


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
