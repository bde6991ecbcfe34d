"""Deferred writes to an output directory, which stays unchanged until they are committed."""

import os
from collections.abc import Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from crackseg.io.files import get_temporary_path, hash_content, store_content, write_text
from crackseg.io.output_directory import OutputDirectory, format_manifest_entry


class StagedFile(NamedTuple):
    location: slice | Path  # a range of the spool, or a scratch file
    source: Sequence[str]


class OutputTransaction(OutputDirectory):
    """Stages every write in `spool`, an anonymous temporary file that cannot outlive a crash."""

    def __init__(self, directory: Path, spool: IO[bytes]) -> None:
        super().__init__(directory)
        self.spool = spool
        self.staged: dict[str, StagedFile] = {}

    def write(self, name: str, content: bytes | Path, source: Sequence[str] = ()) -> None:
        if isinstance(content, Path):
            self.staged[name] = StagedFile(content, source)
            return
        with self.lock:
            offset = self.spool.seek(0, os.SEEK_END)
            self.spool.write(content)
            self.spool.flush()
            self.staged[name] = StagedFile(slice(offset, offset + len(content)), source)

    def discard_writes(self, fingerprints: Set[str]) -> None:
        """Cancel the staged writes whose source has one of `fingerprints`."""
        self.staged = {
            name: file for name, file in self.staged.items() if fingerprints.isdisjoint(file.source)
        }

    def commit(self, removed_names: Sequence[str]) -> None:
        """Remove `removed_names` in order, then publish the staged files in order of writing.

        A staged file that is also in `removed_names` is absent while earlier ones are replaced.
        """
        # Signal handlers run in the main thread, which waits for the worker even if they raise.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(self._apply_changes, removed_names).result()

    def _apply_changes(self, removed_names: Sequence[str]) -> None:
        try:
            self._write_temporary_files()
            # The user may have saved a file since the command started.
            for name in dict.fromkeys([*removed_names, *self.staged]):
                self.require_unedited(name)
            for name in removed_names:
                (self.path / name).unlink(missing_ok=True)
            for name in self.staged:
                get_temporary_path(self.path / name).replace(self.path / name)
        except BaseException:
            self.remove_temporary_files()
            raise
        for name in removed_names:
            with suppress(OSError):  # the directory is not empty
                os.removedirs((self.path / name).parent)
        self._compact_manifest()

    def _read_spool(self, span: slice) -> bytes:
        self.spool.seek(span.start)
        return self.spool.read(span.stop - span.start)

    def _write_temporary_files(self) -> None:
        for name, (location, source) in self.staged.items():
            content = location if isinstance(location, Path) else self._read_spool(location)
            path = self.path / name
            self.record_version(name, hash_content(content), source)
            path.parent.mkdir(parents=True, exist_ok=True)
            store_content(content, get_temporary_path(path))

    def _compact_manifest(self) -> None:
        """Drop replaced versions, and the names of removed files."""
        entries = []
        for name in self.filter_existing(self.manifest):
            versions = list(self.manifest[name].items())
            for sha256, source in versions[-1:] if name in self.staged else versions:
                entries.append(format_manifest_entry(name, sha256, source))
        write_text(self.manifest_path, "".join(entries))
