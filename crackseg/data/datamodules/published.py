"""The base class of datasets in their published layout."""

import hashlib
from collections.abc import Iterable
from typing import Any

from crackseg.data.datamodules.base import CrackData
from crackseg.data.download import get_dataset_directory
from crackseg.errors import require


class PublishedData(CrackData):
    """A public dataset, or other images in its layout.

    Args:
        root: The dataset directory. By default it is in $CRACKSEG_DATA, or else in the user's
            cache directory.
    """

    name: str
    fingerprint: str

    def __init__(self, root: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.root = get_dataset_directory(self.name.lower(), root)

    def require_entries(self, entries: Iterable[str], hint: str) -> None:
        missing = [entry for entry in entries if not (self.root / entry).exists()]
        require(not missing, f"{self.name} lacks {', '.join(missing)} in {self.root}. {hint}")

    def verify_fingerprint(self, identifiers: Iterable[str]) -> None:
        """Set `is_public` and `title`. Users' own images in this layout must stay private."""
        fingerprint = hashlib.sha256("\n".join(sorted(identifiers)).encode()).hexdigest()
        self.is_public = fingerprint == self.fingerprint
        self.title = self.name if self.is_public else f"custom set in {self.name}'s layout"
