"""A study as a worker gets it. Only text and bytes travel, since the worker may run on another system."""

import hashlib
import os
import tempfile
import threading
from contextlib import chdir, nullcontext
from dataclasses import dataclass
from pathlib import Path, PurePath

from revpref.scenario.inputs import Inputs, file_changed
from revpref.scenario.results import Failure, Part, Task
from revpref.scenario.simulation import simulate
from revpref.scenario.study import Study
from revpref.support.errors import InputError
from revpref.support.files import read_bytes
from revpref.support.version import __version__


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


def portable(path: PurePath) -> str:
    """Spell an absolute path as a relative one that any system takes, with its drive as the first folder."""
    return "/".join(["_" + "".join(filter(str.isalnum, path.anchor)), *path.parts[1:]])


def job_for(study: Study, *, shipped: bool) -> Job:
    inputs, spelt = study.inputs, portable if shipped else str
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
        self.study = Study(job.name, job.text, inputs)


_unpacked: list[_Unpacked] = []
# The working folder and the imported modules belong to the process, and a Dask worker may have several threads.
_ONE_TASK_AT_A_TIME = threading.Lock()
_MOST_UNPACKED = 4


def work(job: Job, task: Task) -> list[Part | Failure]:
    if job.version != __version__:
        raise other_version(__version__, job.version)
    with _ONE_TASK_AT_A_TIME:
        if (unpacked := next((one for one in _unpacked if one.job == job), None)) is None:
            _unpacked[:] = [unpacked := _Unpacked(job), *_unpacked[: _MOST_UNPACKED - 1]]
        with chdir(unpacked.study.inputs.working) if unpacked.moves else nullcontext():
            return list(simulate(unpacked.study, task))
