"""The location of datasets, and their download as verified zip archives."""

import hashlib
import io
import os
import shutil
import tempfile
import urllib.request
import zipfile
from collections.abc import Sequence
from http.client import HTTPException
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path
from tqdm import tqdm

from crackseg.errors import InputError
from crackseg.io.discovery import is_hidden_path


def get_dataset_directory(name: str, root: str | None) -> Path:
    """Return `root`, or else `name` in $CRACKSEG_DATA or in the user's cache directory."""
    data_directory = os.environ.get("CRACKSEG_DATA") or user_cache_path("crackseg")
    return Path(root or Path(data_directory, name)).expanduser()


def _download_archive(url: str, git_blob: str) -> io.BytesIO:
    archive = io.BytesIO()
    with (
        urllib.request.urlopen(url, timeout=30) as response,
        tqdm.wrapattr(
            archive, "write", int(response.headers.get("Content-Length", 0)), desc="Downloading"
        ) as progress,
    ):
        shutil.copyfileobj(response, progress)
    checksum = hashlib.sha1(b"blob %d\0%b" % (archive.tell(), archive.getvalue())).hexdigest()
    if checksum != git_blob:
        raise ValueError(f"its checksum is {checksum}, not {git_blob}")
    return archive


def download_directories(url: str, git_blob: str, names: Sequence[str], target: Path) -> None:
    """Atomically create `target` from the directories `names`, at any depth of a verified zip."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with (
            FileLock(target.with_name(f".{target.name}.lock")),
            tempfile.TemporaryDirectory(
                dir=target.parent, prefix=".download"
            ) as temporary_directory,
        ):
            if any(target.glob("*")):  # another process has downloaded it
                return
            extracted, staged = (
                Path(temporary_directory, "unpacked"),
                Path(temporary_directory, "gathered"),
            )
            zipfile.ZipFile(_download_archive(url, git_blob)).extractall(extracted)
            staged.mkdir()
            for name in names:
                matches = [
                    p for p in extracted.rglob(name) if not is_hidden_path(p.relative_to(extracted))
                ]
                if len(matches) != 1:
                    raise ValueError(f"it has {len(matches)} directories named {name}")
                matches[0].rename(staged / name)
            staged.rename(target)
    except (OSError, HTTPException, ValueError, zipfile.BadZipFile) as error:
        raise InputError(
            f"There is no dataset in {target}, and downloading it failed: {error}.\n"
            f"Get {url} and put its directories {', '.join(names)} into {target}, "
            f"or set CRACKSEG_DATA to a directory that contains {target.name}/."
        ) from error
