"""An output directory and its manifest, which lists the files that crackseg may replace."""

import json
import os
import threading
import uuid
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from crackseg.errors import format_truncated_list, require, require_known_format
from crackseg.io.files import (
    compute_sha256,
    get_temporary_path,
    hash_content,
    store_content,
    write_atomically,
)
from crackseg.io.lock import SCRATCH_NAME

MANIFEST_NAME = ".crackseg-outputs.jsonl"
FORMAT_VERSION = 1


def format_manifest_entry(name: str, sha256: str, source: Sequence[str]) -> str:
    """The newline comes first, to separate the entry from one that a crash has truncated."""
    entry = {"format_version": FORMAT_VERSION, "name": name, "sha256": sha256, "source": source}
    return "\n" + json.dumps(entry)


class OutputDirectory:
    """Files are named by their POSIX path within the directory.

    Attributes:
        path: The directory.
        manifest: Maps each name to the SHA-256 of each of its versions, oldest first, and that to
            its source: the fingerprints of the image's path and content, or [] for a document.
    """

    def __init__(self, directory: Path) -> None:
        self.path, self.manifest_path = directory, directory / MANIFEST_NAME
        self.lock = threading.Lock()
        self.manifest: dict[str, dict[str, list[str]]] = defaultdict(dict)
        lines = self.manifest_path.read_bytes().splitlines() if self.manifest_path.exists() else []
        for line in lines:
            try:
                entry = json.loads(line)
                require_known_format(entry["format_version"], FORMAT_VERSION, directory)
                self._add_version(entry["name"], entry["sha256"], entry["source"])
            except ValueError, KeyError, TypeError:
                continue  # truncated by a crash; its file then counts as foreign

    def _add_version(self, name: str, sha256: str, source: Sequence[str]) -> None:
        self.manifest[name].pop(sha256, None)
        self.manifest[name][sha256] = [*source]

    def filter_existing(self, names: Iterable[str]) -> list[str]:
        """Return the `names` that crackseg wrote and that still exist."""
        return [name for name in names if name in self.manifest and (self.path / name).is_file()]

    def is_edited(self, name: str) -> bool:
        """Return whether an existing file differs from every version that crackseg wrote."""
        return compute_sha256(self.path / name) not in self.manifest.get(name, {})

    def get_source(self, name: str) -> list[str]:
        """Return a recorded file's source. An edited file has that of the latest version."""
        versions = self.manifest[name]
        *older_sources, latest_source = versions.values()
        path = self.path / name
        if all(source == latest_source for source in older_sources) or not path.is_file():
            return latest_source
        return versions.get(compute_sha256(path), latest_source)

    def require_free(self, names: Iterable[str]) -> None:
        """Raise InputError if any of `names` exists outside the manifest. It may be a label."""
        paths = [self.path / name for name in names if name not in self.manifest]
        foreign_paths = [path for path in paths if os.path.lexists(path)]
        require(
            not foreign_paths,
            f"crackseg did not write {format_truncated_list(foreign_paths)}, and will not replace "
            f"{'them' if foreign_paths[1:] else 'it'}. Pass another --out.",
        )

    def require_unedited(self, name: str) -> None:
        """Raise InputError if the file exists and is not as crackseg wrote it."""
        path = self.path / name
        require(
            not (os.path.lexists(path) and self.is_edited(name)),
            f"{path} has changed since crackseg wrote it, and is kept. "
            "Move it away, or pass another --out.",
        )

    def remove_temporary_files(self) -> None:
        """Remove the partial files of a killed process. The caller must hold the lock."""
        for name in self.manifest:
            if os.path.lexists(path := get_temporary_path(self.path / name)):
                path.unlink()

    def record_version(self, name: str, sha256: str, source: Sequence[str]) -> None:
        """Call this before the file is replaced, so that after a crash either version is known."""
        with self.lock:
            if list(self.manifest[name].items())[-1:] != [(sha256, [*source])]:
                self._add_version(name, sha256, source)
                with self.manifest_path.open("a") as file:
                    file.write(format_manifest_entry(name, sha256, source))

    def create_scratch_path(self) -> Path:
        """Return an unused path that is removed with the lock, which the caller must hold."""
        (self.path / SCRATCH_NAME).mkdir(exist_ok=True)
        return self.path / SCRATCH_NAME / uuid.uuid4().hex

    def write(self, name: str, content: bytes | Path, source: Sequence[str] = ()) -> None:
        """Record a file in the manifest and write it atomically, unless it has been edited.

        A path as `content` is a scratch file, which is moved.
        """
        self.require_unedited(name)
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        self.record_version(name, hash_content(content), source)
        with write_atomically(path) as temporary_path:
            store_content(content, temporary_path)
