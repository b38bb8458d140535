"""Doing runs here, on local processes or on a Dask cluster. Workers compute; only the caller writes."""

import hashlib
import itertools
import os
import signal
import tempfile
import threading
import time
from collections.abc import Generator, Iterable, Iterator
from concurrent import futures
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from revpref.scenario.inputs import Inputs, mirrored
from revpref.scenario.results import Outcome
from revpref.scenario.simulation import simulate
from revpref.scenario.study import Study
from revpref.support.errors import InputError


@dataclass(frozen=True)
class Job:
    """All that a worker needs. Local workers read the files where they are, and get no ``contents``."""

    name: str
    text: str
    folder: Path
    working: Path
    digests: dict[Path, str]
    contents: dict[Path, bytes] | None


_unpacked: dict[str, tuple[Study, Any]] = {}
_UNPACKING = threading.Lock()


def _study_in(job: Job) -> Study:
    key = repr((job.name, job.text, job.folder, job.working, job.digests))
    if key not in _unpacked:
        copies = None if job.contents is None else tempfile.TemporaryDirectory(prefix="revpref-")
        mirror = None if copies is None else Path(copies.name)
        for path, content in (job.contents or {}).items():
            mirrored(path, mirror).parent.mkdir(parents=True, exist_ok=True)
            mirrored(path, mirror).write_bytes(content)
        for path, digest in job.digests.items():
            if hashlib.sha256(mirrored(path, mirror).read_bytes()).hexdigest() != digest:
                raise InputError(f"{path} changed while the study was running. Restore it and run again to resume.")
        _unpacked[key] = (Study(job.name, job.text, Inputs(job.folder, job.working, mirror)), copies)
    return _unpacked[key][0]


def _work(job: Job, run: int) -> Outcome:
    with _UNPACKING:
        study = _study_in(job)
    return simulate(study, run)


def _follow_parent(parent: int) -> None:
    """Exit when the command that started this worker is gone, however it went."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    threading.Thread(target=watch, daemon=True).start()


def outcomes(
    study: Study, runs: list[int], workers: int, scheduler: str | None
) -> Generator[tuple[int, Outcome], None, None]:
    """Yield each run's outcome as it finishes."""
    if not runs or (scheduler is None and workers == 1):
        yield from ((run, simulate(study, run)) for run in runs)
        return
    inputs = study.inputs
    contents = None if scheduler is None else {path: path.read_bytes() for path in inputs.digests}
    job = Job(study.file.name, study.file.text, inputs.folder, inputs.working, dict(inputs.digests), contents)
    if scheduler is not None:
        yield from _on_cluster(job, runs, scheduler)
        return
    waiting = iter(runs)
    while suspects := (yield from _on_processes(job, waiting, min(workers, len(runs)))):
        for run in suspects:  # One of them killed its process and took the others along. Find out which.
            if (yield from _on_processes(job, [run], 1)):
                yield (
                    run,
                    Outcome(failure=f"the worker process died in run {study.labels(run)}: a crash, or no memory."),
                )


def _on_processes(job: Job, runs: Iterable[int], workers: int) -> Any:
    import loky

    threads = str(max(1, loky.cpu_count() // workers))
    pool = loky.ProcessPoolExecutor(
        workers,
        initializer=_follow_parent,
        initargs=(os.getpid(),),
        env={"NUMBA_NUM_THREADS": threads, "OPENBLAS_NUM_THREADS": "1"},
    )
    try:
        return (yield from _drain(pool, job, runs, 2 * workers))
    finally:
        pool.shutdown(wait=True, kill_workers=True)


def _on_cluster(job: Job, runs: list[int], scheduler: str) -> Iterator[tuple[int, Outcome]]:
    try:
        import distributed
    except ImportError:
        raise InputError('--scheduler needs Dask. In the revpref checkout, run: pip install ".[dask]"') from None
    with ExitStack() as stack:
        try:
            client = stack.enter_context(distributed.Client(scheduler, timeout=10, set_as_default=False))
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach a Dask scheduler at {scheduler} ({error}). Check the address.") from None
        window = max(8, 2 * sum(client.nthreads().values()))
        yield from _drain(client.get_executor(pure=False), job, runs, window)


def _drain(pool: Any, job: Job, runs: Iterable[int], window: int) -> Any:
    """Keep ``window`` runs in flight, so that memory stays flat. Return those lost with a broken pool."""
    waiting = iter(runs)
    flying: dict[futures.Future[Outcome], int] = {}
    lost: list[int] = []
    while True:
        for run in () if lost else itertools.islice(waiting, window - len(flying)):
            try:
                flying[pool.submit(_work, job, run)] = run
            except futures.BrokenExecutor:
                lost.append(run)
        if not flying:
            return lost
        for future in futures.wait(flying, return_when=futures.FIRST_COMPLETED).done:
            run, error = flying.pop(future), future.exception()
            if isinstance(error, futures.BrokenExecutor):
                lost.append(run)
            elif isinstance(error, InputError):
                raise error
            else:
                yield (run, future.result() if error is None else Outcome(failure=f"the worker failed: {error!r}"))
