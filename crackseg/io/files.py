"""File hashes and atomic writes."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

type StrPath = str | os.PathLike[str]


def compute_sha256(path: Path) -> str:
    """Return the hexadecimal SHA-256 of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_bytes(content: bytes) -> str:
    """Return the hexadecimal SHA-256 of `content`."""
    return hashlib.sha256(content).hexdigest()


def hash_content(content: bytes | Path) -> str:
    return compute_sha256(content) if isinstance(content, Path) else hash_bytes(content)


def store_content(content: bytes | Path, path: Path) -> None:
    """Write bytes to `path`, or move a file there."""
    if isinstance(content, Path):
        content.move(path)
    else:
        path.write_bytes(content)


def get_temporary_path(path: Path) -> Path:
    """Return a hidden sibling of `path` whose name has a fixed length."""
    return path.with_name(f".{hash_bytes(os.fsencode(path.name))[:16]}.partial")


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` if the block exits without an exception."""
    temporary_path = get_temporary_path(path)
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, indent=1, allow_nan=False) + "\n")


def escape_csv_formula(text: str) -> str:
    """Prefix an apostrophe to `text` if a spreadsheet would evaluate it as a formula."""
    return f"'{text}" if text.startswith(tuple("=+-@\t\r")) else text
