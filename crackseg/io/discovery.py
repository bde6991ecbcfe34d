"""Recursive listing of files, without hidden files and system directories."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterator, Set
from pathlib import Path
from typing import NoReturn

from crackseg.errors import InputError, require
from crackseg.io.images import IMAGE_SUFFIXES

# Recycle bins, snapshots and thumbnail caches of Windows, macOS, Linux and NAS systems.
SYSTEM_DIRECTORY = re.compile(
    r"\$RECYCLE\.BIN|System Volume Information|FOUND\.\d{3}|lost\+found|__MACOSX"
    r"|Network Trash Folder|Temporary Items|Network Recycle Bin.*|Recycle Bin( - .*)?|trashbox"
    r"|[#@]Recycle|[#~]snapshot|@Recently-Snapshot|@sharesnap|@GMT-[-.\d]+"
    r"|@eaDir|@__thumb|@Transcode|@tmp"
    r"|(?-i:RECYCLE[DR])",  # in other cases these are plausible names for recycled concrete
    re.IGNORECASE,
)
# The index file in the recycle bins of Windows XP and earlier.
RECYCLE_BIN_INDEX = "INFO2"


def is_hidden_path(relative: Path) -> bool:
    """Return whether a component of the path is hidden or is a system directory."""
    return any(part.startswith(".") or SYSTEM_DIRECTORY.fullmatch(part) for part in relative.parts)


def normalize_name(name: str) -> str:
    """Return the key by which a file system that ignores case and normalization compares."""
    return unicodedata.normalize("NFC", name).casefold()


def _raise_listing_error(error: OSError) -> NoReturn:
    raise InputError(
        f"{error.filename} cannot be listed ({error.strerror}). Remove it from the input."
    )


def walk_files(
    root: Path,
    suffixes: Set[str] | None,
    skip: Callable[[Path, list[str]], bool] = lambda *_: False,
) -> Iterator[Path]:
    """Yield files recursively, following symbolic links and omitting hidden and system paths.

    Args:
        root: The directory to search.
        suffixes: Lowercase extensions to yield, or None for all files.
        skip: Called with each directory's resolved path and file names. True prunes it.
    """
    for current, subdirectories, files in os.walk(
        root, onerror=_raise_listing_error, followlinks=True
    ):
        directory, resolved = Path(current), Path(current).resolve()
        ancestors = directory.parents[: len(directory.relative_to(root).parts)]
        is_loop = directory.is_symlink() and any(
            resolved == parent.resolve() for parent in ancestors
        )
        if is_loop or (ancestors and RECYCLE_BIN_INDEX in files) or skip(resolved, files):
            subdirectories.clear()
            continue
        subdirectories[:] = sorted(
            name for name in subdirectories if not is_hidden_path(Path(name))
        )
        paths = (directory / name for name in sorted(files) if not is_hidden_path(Path(name)))
        yield from (path for path in paths if suffixes is None or path.suffix.lower() in suffixes)


def index_files_by_name(directory: Path, suffixes: Set[str] = IMAGE_SUFFIXES) -> dict[str, Path]:
    """Return the files under `directory`, sorted, by relative path without the extension."""
    require(directory.is_dir(), f"{directory} is not a directory. Check the path.")
    files: dict[str, Path] = {}
    for path in sorted(walk_files(directory, suffixes)):
        name = path.relative_to(directory).with_suffix("").as_posix()
        if name in files:
            raise InputError(f"{files[name]} and {path} share a name. Keep one of them.")
        files[name] = path
    require(bool(files), f"{directory} contains no image files. Check the path.")
    return files
