"""Exclusive access to an output directory."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from crackseg.errors import InputError, require

LOCK_NAME = ".crackseg-lock"
SCRATCH_NAME = ".crackseg-scratch"  # a directory for files that are too large for memory


def _remove_scratch_directory(directory: Path) -> None:
    shutil.rmtree(directory / SCRATCH_NAME, ignore_errors=True)


@contextmanager
def lock_output_directory(directory: Path) -> Iterator[None]:
    """Create and lock `directory`. Directories that it created are removed if still empty."""
    require(not directory.is_file(), f"{directory} is a file. Pass a directory as --out.")
    created_directories = [
        path for path in (directory, *directory.parents) if not os.path.lexists(path)
    ]
    directory.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(directory / LOCK_NAME).acquire(blocking=False)
    except Timeout as error:
        raise InputError(
            f"Another crackseg command is writing to {directory}. Wait, or pass another --out."
        ) from error
    try:
        with lock:
            try:
                _remove_scratch_directory(directory)  # of a killed process
                yield
            finally:
                _remove_scratch_directory(directory)
                # On Unix, filelock rejects a lock on an unlinked file, so unlinking is safe only
                # while the lock is held. On Windows this fails, and filelock unlinks on release.
                with suppress(OSError):
                    (directory / LOCK_NAME).unlink()
    finally:
        with suppress(OSError):
            for path in created_directories:
                path.rmdir()
