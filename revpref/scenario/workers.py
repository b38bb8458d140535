"""Doing runs here, on local processes or on a Dask cluster. Workers compute; only the caller writes."""

import itertools
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent import futures
from contextlib import closing, suppress
from typing import Any

from revpref.scenario.cluster import connected
from revpref.scenario.jobs import Job, job_for, work
from revpref.scenario.results import Failure, Part, Task
from revpref.scenario.simulation import simulate
from revpref.scenario.study import Study
from revpref.support.errors import InputError

Event = tuple[int, Part | Failure | None]
"""A run's number with a part that it has finished, or with its failure, or with None once it is over."""
_SECONDS_BETWEEN_CHECKS = 2.0


def outcomes(study: Study, tasks: Iterator[Task], workers: int, scheduler: str | None) -> Generator[Event, None, None]:
    """Yield what the tasks give, as it comes."""
    if not workers:
        return
    if scheduler is not None:
        with connected(scheduler) as cluster:
            yield from _drain(cluster.pool, job_for(study, shipped=True), tasks, cluster.capacity)
    elif workers == 1:
        for task in tasks:
            with closing(simulate(study, task)) as parts:
                yield from ((task.run, part) for part in parts)
            yield task.run, None
    else:
        job = job_for(study, shipped=False)
        while suspects := (yield from _on_processes(job, tasks, workers)):
            for task in suspects:  # One of them killed its process and took the others along. Find out which.
                if (yield from _on_processes(job, [task], 1)):
                    cause = f"the worker process died in run {study.labels(task.run)}: a crash, or no memory."
                    yield from ((task.run, Failure(cause)), (task.run, None))


def _follow_parent(pipe: Any) -> None:
    """Exit when the command that started this worker is gone. However it went, the system closes its end."""

    def watch() -> None:
        with suppress(EOFError, OSError):
            pipe.poll(None)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    threading.Thread(target=watch, daemon=True).start()


def _on_processes(job: Job, tasks: Iterable[Task], workers: int) -> Generator[Event, None, list[Task]]:
    import loky

    limits = {"NUMBA_NUM_THREADS": str(max(1, loky.cpu_count() // workers)), "OPENBLAS_NUM_THREADS": "1"}
    theirs, ours = multiprocessing.Pipe(duplex=False)
    with theirs, ours:
        pool = loky.ProcessPoolExecutor(workers, initializer=_follow_parent, initargs=(theirs,), env=limits)
        try:
            return (yield from _drain(pool, job, tasks, lambda: 2 * workers))
        finally:
            pool.shutdown(wait=True, kill_workers=True)


def _drain(
    pool: Any, job: Job, tasks: Iterable[Task], capacity: Callable[[], int]
) -> Generator[Event, None, list[Task]]:
    """Keep ``capacity()`` tasks in flight, so that memory stays flat. Return those lost with a broken pool."""
    waiting = iter(tasks)
    flying: dict[futures.Future[list[Part | Failure]], Task] = {}
    lost: list[Task] = []
    while True:
        for task in () if lost else itertools.islice(waiting, max(0, capacity() - len(flying))):
            try:
                flying[pool.submit(work, job, task)] = task
            except futures.BrokenExecutor:
                lost.append(task)
        if not flying:
            return lost
        done = futures.wait(flying, _SECONDS_BETWEEN_CHECKS, futures.FIRST_COMPLETED).done
        # Finished runs go first, so that they are stored before any error ends the study.
        for future in sorted(done, key=lambda one: one.cancelled() or one.exception() is not None):
            task, error = flying.pop(future), future.exception()
            if isinstance(error, futures.BrokenExecutor):
                lost.append(task)
            elif isinstance(error, InputError):
                raise error
            else:
                parts = future.result() if error is None else [Failure(f"the worker failed: {error!r}")]
                yield from ((task.run, part) for part in (*parts, None))
