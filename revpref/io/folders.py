"""Writing into a results folder without losing what is there."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from revpref.support.errors import InputError


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold a folder against other commands. The system drops the lock if the holder is killed."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"another revpref command is writing to {folder}. Wait for it, or choose another --out."
        ) from None
    with lock:
        yield


def refuse_overwrite(out: Path, names: list[str], overwrite: bool, source: Path | None = None) -> None:
    if source is not None and source.resolve() in [(out / name).resolve() for name in names]:
        raise InputError(f"the results would replace {source} itself. Choose another --out.")
    if "report.html" in names and (out / "manifest.json").exists():
        raise InputError(f"{out} holds a study, whose report would be lost. Choose another --out.")
    for name in () if overwrite else names:
        if (out / name).exists():
            raise InputError(f"{out} already holds {name}. Choose another --out, or add --overwrite to replace it.")


@contextmanager
def writing(out: Path, names: list[str], overwrite: bool) -> Iterator[None]:
    with locked(out):
        refuse_overwrite(out, names, overwrite)
        yield
