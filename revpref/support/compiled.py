"""Kernels, which are compiled once the work repays it, and the threads that run them.

Compiling takes seconds, so a kernel first runs as the plain Python that it is. Which way a call goes depends on the
work before it, so both must give the same bits. Kernels therefore fuse no multiplication with an addition, and take
``exp`` and its kin from ``numerics/scalars.py``.

A kernel returns no named tuple. Numba crashes if Ctrl-C arrives as it builds one.
"""

import functools
import logging
import os
import pickle
import signal
import threading
import time
import zlib
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")
Function = Callable[..., Any]
_SETTINGS = {"nogil": True, "error_model": "numpy"}
_SMALL_STEPS = 1_000_000
"""A call of up to this many inner steps is small. Plain Python takes about a second for them."""
_SECONDS_TO_COMPILE, _SECONDS_TO_LOAD = 3.0, 0.5
"""Many small calls are large work too. A package's kernels run uncompiled until they have cost what the switch does."""
_seconds_spent: dict[str, float] = defaultdict(float)


class _Thread(threading.local):
    uncompiled = False
    """Whether an uncompiled kernel is under way. Those that it calls then stay uncompiled."""


_thread = _Thread()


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


@functools.cache
def _announce(message: str) -> None:
    """Say it once, on standard error unless the program has set up logging."""
    logging.getLogger("revpref").warning(message)


def _forgiving_cache(function: Function) -> Any:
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
                compiled = super().load_overload(*arguments)
            except Exception:
                compiled = None
                with suppress(OSError):
                    self.flush()  # A damaged index would also stop the new code from being saved.
            if compiled is None:
                _announce("Compiling for work of this size. That takes some seconds, and the result is kept.")
            return compiled

        def save_overload(self, *arguments: Any) -> None:
            with suppress(Exception):
                super().save_overload(*arguments)

    return ForgivingCache(function)


def entries(*arguments: Any) -> int:
    """Count the numbers in the arrays, which is the work of a kernel that passes over them once."""
    return sum(entries(*one) if isinstance(one, tuple) else getattr(one, "size", 0) for one in arguments)


def _pairs_of_entries(*arguments: Any) -> int:
    return entries(*arguments) ** 2 // 4


def _as_numba_returns(result: Any) -> Any:
    if type(result) is tuple:
        return tuple(map(_as_numba_returns, result))
    return result.item() if isinstance(result, np.generic) else result


class _Kernel:
    """Stands in for numba's dispatcher, so that numba is imported only when a kernel is worth compiling."""

    def __init__(self, function: Function, steps: Function, uncompiled: Function, **targetoptions: Any) -> None:
        self.py_func, self.targetoptions = function, targetoptions  # Numba reads both, to inline a callee.
        self._steps = steps
        self._uncompiled = uncompiled
        self._package = function.__module__.rpartition(".")[0]
        functools.update_wrapper(self, function)

    @functools.cached_property
    def _patience(self) -> float:
        """Look where numba usually keeps the compiled code. Asking it would cost its import."""
        source = Path(self.py_func.__code__.co_filename)
        cache = Path(os.environ.get("NUMBA_CACHE_DIR") or source.with_name("__pycache__"))
        kept = any(cache.rglob(f"{source.stem}.{self.py_func.__name__}-*.nbi"))
        return _SECONDS_TO_LOAD if kept else _SECONDS_TO_COMPILE

    @functools.cached_property
    def _dispatcher(self) -> Any:
        with _interrupt_held():
            dispatcher = _numba().njit(**_SETTINGS, fastmath=self.targetoptions.get("fastmath", False))(self.py_func)
            if dispatcher is not self.py_func:  # It is under NUMBA_DISABLE_JIT.
                dispatcher.compile = _interrupt_held()(dispatcher.compile)
                try:
                    dispatcher._cache = _forgiving_cache(self.py_func)  # noqa: SLF001  As cache=True would.
                except (RuntimeError, OSError):
                    _announce("Compiling, which takes some seconds. To keep the result, set NUMBA_CACHE_DIR.")
        return dispatcher

    @property
    def _numba_type_(self) -> Any:
        """Numba asks for this when it compiles a kernel that calls this one."""
        return _numba().typeof(self._dispatcher)

    def __call__(self, *arguments: Any) -> Any:
        if _thread.uncompiled:
            return self._uncompiled(*arguments)
        if _seconds_spent[self._package] < self._patience:
            if self._steps(*arguments) <= _SMALL_STEPS:
                return self._run_uncompiled(arguments)
            _seconds_spent[self._package] = np.inf
        return self._run_compiled(arguments)

    def _run_uncompiled(self, arguments: tuple[Any, ...]) -> Any:
        start = time.perf_counter()
        try:
            _thread.uncompiled = True
            with np.errstate(all="ignore"):
                return _as_numba_returns(self._uncompiled(*arguments))
        finally:
            _thread.uncompiled = False
            _seconds_spent[self._package] += time.perf_counter() - start

    def _run_compiled(self, arguments: tuple[Any, ...]) -> Any:
        try:
            return self._dispatcher(*arguments)
        except SystemError as error:  # So numba reports a Ctrl-C that arrives as a kernel hands back its arrays.
            cause: BaseException | None = error
            while isinstance(cause, SystemError):
                cause = cause.__cause__
            raise (cause if isinstance(cause, KeyboardInterrupt) else error) from None


def kernel(function: Function) -> Function:
    """Make a kernel whose work grows at most with the square of its input.

    Compiled, it releases the interpreter's lock, since numba's own threading breaks under fork or threads.
    """
    return _Kernel(function, _pairs_of_entries, function)


def kernel_taking(steps: Function) -> Callable[[Function], Function]:
    """Make a kernel whose work is about ``steps`` of the same arguments."""
    return lambda function: _Kernel(function, steps, function)


def always_compiled(function: Function) -> Function:
    """Make a kernel that small inputs never reach. With no other bits to match, it may fuse its arithmetic."""
    return _Kernel(function, lambda *_: np.inf, function, fastmath={"contract"})


def inlined_kernel(function: Function, uncompiled: Function | None = None) -> Function:
    """Also paste it into the kernels that call it. In an inner loop, counting references to arrays costs the most."""
    return _Kernel(function, _pairs_of_entries, uncompiled or function, inline="always")


def uncompiled_as(twin: Function) -> Callable[[Function], Function]:
    """Make an inlined kernel of one innermost loop or formula. Uncompiled kernels call its ``twin`` in its place."""
    return lambda function: inlined_kernel(function, twin)


def cores() -> int:
    """Return the usable cores, which NUMBA_NUM_THREADS overrides."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = os.environ.get("NUMBA_NUM_THREADS", "")
    return int(asked) if asked.isdecimal() else usable


def on_all_cores(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Map in threads. Keep each item short: Ctrl-C waits for those under way."""
    if len(items) < 2 or cores() < 2:
        return [work(item) for item in items]
    results: list[Any] = [None] * len(items)
    failures: dict[int, Exception] = {}
    pending = enumerate(items)

    def take_turns() -> None:
        try:
            for place, item in pending:
                results[place] = work(item)
        except Exception as error:
            failures[place] = error
        finally:
            deque(pending, maxlen=0)  # After a failure, nobody starts another.

    # This thread works too. Handing it every item as a future would cost a millisecond a call.
    with ThreadPoolExecutor(helpers := min(cores(), len(items)) - 1) as pool:
        helping = [pool.submit(take_turns) for _ in range(helpers)]
        take_turns()
    for helper in helping:
        helper.result()
    if failures:
        raise failures[min(failures)]  # The one that a single core would meet.
    return results


@functools.cache
def _controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  Its BLAS must be loaded to be found.

    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[Any]:
    """Make sums repeat bit for bit. At our sizes it is also faster: numpy's and scipy's pools fight."""
    return _controller().limit(limits=1, user_api="blas")
