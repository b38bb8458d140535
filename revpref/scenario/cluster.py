"""A Dask cluster, watched for the ways in which it can leave a study waiting or wrong."""

import pkgutil
from collections.abc import Iterator
from concurrent import futures
from contextlib import ExitStack, contextmanager
from importlib import metadata
from typing import Any

from revpref.scenario.jobs import other_version
from revpref.support.errors import InputError, RevprefError, warn
from revpref.support.version import __version__

_CONNECT_SECONDS = 10
_LEAST_IN_FLIGHT = 8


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
            found = self.client.run(function, argument, workers=workers, on_error="return").values()
            return [answer for answer in found if not isinstance(answer, OSError)]  # That worker has just left.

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
