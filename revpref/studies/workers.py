"""Doing runs here, on local processes or on a Dask cluster. Workers write nothing."""

import hashlib
import itertools
import multiprocessing
import os
import pickle
import pkgutil
import signal
import tempfile
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent import futures
from contextlib import ExitStack, chdir, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path, PurePath
from typing import Any

from revpref.studies.given import GivenScenario, pickled
from revpref.studies.inputs import Inputs, file_changed
from revpref.studies.parts import Failure, Part, Task
from revpref.studies.simulation import simulate
from revpref.studies.study import Study
from revpref.studies.yaml_file import YamlFile
from revpref.support.errors import InputError, RevprefError, warn
from revpref.support.files import read_bytes
from revpref.support.version import __version__

_CONNECT_SECONDS = 10
_SECONDS_BETWEEN_CHECKS = 2.0
_LEAST_IN_FLIGHT = 8
_MOST_UNPACKED = 4
# The working folder and the imported modules belong to the process, and a Dask worker may have several threads.
_ONE_TASK_AT_A_TIME = threading.Lock()
Event = tuple[int, Part | Failure | None]
"""A run's number with a part that it has finished, or with its failure, or with None once it is over."""


@dataclass(frozen=True)
class Job:
    """Local workers read the files where they are. Others get their ``contents``, and paths under a new root."""

    version: str
    name: str
    text: str
    folder: str
    working: str
    digests: dict[str, str]
    module_digests: dict[str, list[str]]
    named: dict[str, str]
    arguments: dict[str, str]
    contents: dict[str, bytes] | None
    given: bytes | None
    """The pickled scenario, if it was given in Python."""


def portable(path: PurePath) -> str:
    """Spell an absolute path as a relative one that any system takes, with its drive as the first folder."""
    return "/".join(["_" + "".join(filter(str.isalnum, path.anchor)), *path.parts[1:]])


def job_for(study: Study, *, shipped: bool) -> Job:
    inputs = study.inputs
    spelt = portable if shipped else str
    return Job(
        version=__version__,
        name=study.file.name,
        text=study.file.text,
        folder=spelt(inputs.absolute(inputs.folder)),
        working=spelt(inputs.working),
        digests={spelt(path): digest for path, digest in inputs.digests.items()},
        module_digests={name: sorted(digests) for name, digests in inputs.module_digests.items()},
        named={name: spelt(path) for name, path in inputs.named.items()},
        arguments={name: spelt(path) for name, path in inputs.arguments.items()},
        contents={spelt(path): read_bytes(path) for path in inputs.digests} if shipped else None,
        given=pickled(study.file) if isinstance(study.file, GivenScenario) else None,
    )


def other_version(theirs: object, ours: str) -> InputError:
    return InputError(f"a Dask worker has revpref {theirs}, but this is {ours}. Install the same version on each.")


def _holds(name: str | Path, digest: str) -> bool:
    return os.path.isfile(path := os.path.expanduser(name)) and hashlib.sha256(read_bytes(path)).hexdigest() == digest


class _Unpacked:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.copies = None if job.contents is None else tempfile.TemporaryDirectory(prefix="revpref-")
        root = Path(self.copies.name if self.copies else "")
        for place, content in (job.contents or {}).items():
            (root / place).parent.mkdir(parents=True, exist_ok=True)
            (root / place).write_bytes(content)
        if changed := [place for place, digest in job.digests.items() if not _holds(root / place, digest)]:
            raise file_changed(changed[0])
        inputs = Inputs(root / job.folder, root / job.working)
        inputs.named = {name: root / place for name, place in job.named.items()}
        inputs.expected = {name: set(digests) for name, digests in job.module_digests.items()}
        # A user's class opens these for itself. Unless the worker shares the files, it must run among the copies.
        unshared = {name: place for name, place in job.arguments.items() if not _holds(name, job.digests[place])}
        self.moves = bool(unshared)
        if self.moves:
            inputs.working.mkdir(parents=True, exist_ok=True)
        inputs.replacements = {
            name: str(root / place)
            for name, place in unshared.items()
            if not _holds(inputs.working / name, job.digests[place])  # Such as an absolute path.
        }
        self.study = Study(pickle.loads(job.given) if job.given else YamlFile(job.name, job.text), inputs)


_unpacked: list[_Unpacked] = []


def work(job: Job, task: Task) -> list[Part | Failure]:
    if job.version != __version__:
        raise other_version(__version__, job.version)
    with _ONE_TASK_AT_A_TIME:
        if (unpacked := next((one for one in _unpacked if one.job == job), None)) is None:
            unpacked = _Unpacked(job)
            _unpacked[:] = [unpacked, *_unpacked][:_MOST_UNPACKED]
        with chdir(unpacked.study.inputs.working) if unpacked.moves else nullcontext():
            return list(simulate(unpacked.study, task))


class LostSchedulerError(RevprefError):
    def __init__(self, address: str) -> None:
        super().__init__(
            f"lost the Dask scheduler at {address}. Runs finished into a folder are kept; the same command resumes."
        )


class Cluster:
    def __init__(self, client: Any, address: str) -> None:
        self.client, self.address = client, address
        self.pool = client.get_executor(pure=False)
        self._checked: set[str] = set()
        self._idle = False

    def capacity(self) -> int:
        """Return how many tasks to keep in flight, after a look at the workers, which may come and go."""
        try:
            threads = self.client.nthreads()
        except OSError:
            raise LostSchedulerError(self.address) from None
        if not threads and not self._idle:
            # A cluster that scales on demand starts its workers only once there are tasks, so this is no error.
            warn(
                f"the Dask scheduler at {self.address} has no workers. Waiting for one; start it with "
                f"'dask worker {self.address}', or stop with Ctrl-C."
            )
        self._idle = not threads
        if joined := threads.keys() - self._checked:
            self._checked |= joined
            self._check_versions(sorted(joined))
        return max(_LEAST_IN_FLIGHT, 2 * sum(threads.values()))

    def _check_versions(self, workers: list[str]) -> None:
        """Ask with functions of Python's own, which a worker has whatever its revpref."""

        def answers(function: Any, argument: str) -> list[Any]:
            replies = self.client.run(function, argument, workers=workers, on_error="return").values()
            return [answer for answer in replies if not isinstance(answer, OSError)]  # That worker has just left.

        for theirs in answers(pkgutil.resolve_name, "revpref:__version__"):
            if isinstance(theirs, Exception):
                raise InputError(f"a Dask worker cannot import revpref ({theirs}). Install {__version__} on each.")
            if theirs != __version__:
                raise other_version(theirs, __version__)
        for library in ("numpy", "scipy"):
            ours = metadata.version(library)
            if others := {str(theirs) for theirs in answers(metadata.version, library)} - {ours}:
                warn(f"a Dask worker has {library} {min(others)}, and this is {ours}. Last digits may differ.")


@contextmanager
def connected(address: str) -> Iterator[Cluster]:
    try:
        import distributed
    except ImportError:
        raise InputError('--scheduler needs Dask. In the revpref checkout, run: pip install ".[dask]"') from None
    with ExitStack() as stack:
        try:
            client = stack.enter_context(distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False))
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach a Dask scheduler at {address} ({error}). Check the address.") from None
        try:
            yield Cluster(client, address)
        except Exception as error:
            # Dask cancels its tasks when the scheduler goes, and then fails in many ways.
            if isinstance(error, futures.CancelledError) or client.status != "running":
                raise LostSchedulerError(address) from None
            raise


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
