"""What a later run needs from the cracks.json of an earlier report."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Protocol

from pydantic import BaseModel, ConfigDict, field_validator

from crackseg.data.annotations.reports import RECORD_NAME
from crackseg.errors import InputError
from crackseg.inspection.review.schema import ImageReview
from crackseg.io.inputs import InputImage

# Release 0.1.0 recorded only the hash of its shipped safetensors or ONNX file.
FIRST_RELEASE_WEIGHTS = "SHA-256 47c72dd8606e", "SHA-256 4ca793b32041"


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


class CrackRecord(_Record):
    number: int
    centreline_px: list[list[tuple[float, float]]]
    confidence: float | None = None


class ImageRecord(_Record):
    """The fields are those of `ImageResult`. `mask` and `review_mask` are its file names."""

    photo: str
    image_sha256: str
    run_sha256: str
    earlier_runs: list[str] = []
    last_number: int
    mask: str
    cracks: list[CrackRecord]
    rejected_cracks: list[CrackRecord] = []
    excluded_cracks: list[CrackRecord] = []
    review: ImageReview | None = None
    review_mask: str | None = None

    @property
    def all_cracks(self) -> list[CrackRecord]:
        return [*self.cracks, *self.rejected_cracks, *self.excluded_cracks]

    @property
    def runs(self) -> list[str]:
        """The hashes of all runs whose numbers this one continues, including its own."""
        return [*self.earlier_runs, self.run_sha256]


class ReportRecord(_Record):
    masks_from: str
    predicted_by: str | None = None
    shipped_weights: bool = False
    measured_edits: list[str] = []
    photos: list[ImageRecord]

    @property
    def has_shipped_weights(self) -> bool:
        return self.shipped_weights or any(
            label in self.masks_from for label in FIRST_RELEASE_WEIGHTS
        )

    @field_validator("photos", mode="before")
    @classmethod
    def _drop_unhashed_images(cls, photos: Any) -> Any:
        """Release 0.1.0 recorded no hashes."""
        return [photo for photo in photos if "run_sha256" in photo]


def _drop_segments(record: dict[str, Any]) -> dict[str, Any]:
    """Their width profiles would take most of the memory."""
    record.pop("segments", None)
    return record


def read_report_record(directory: Path) -> ReportRecord | None:
    """Return None if `directory` has no cracks.json."""
    if not (path := directory / RECORD_NAME).is_file():
        return None
    try:
        content = json.loads(path.read_bytes(), object_hook=_drop_segments)
        return ReportRecord.model_validate(content)
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(
            f"{path} is not as crackseg wrote it, so its crack numbers and decisions are unknown. "
            "Restore it, or move it away."
        ) from error


class _Entry(Protocol):
    @property
    def photo(self) -> str: ...
    @property
    def image_sha256(self) -> str: ...


def match_entries[Entry: _Entry](
    entries: Iterable[Entry], images: Sequence[InputImage]
) -> dict[InputImage, Entry]:
    """Match by name and content, then by content alone, and last by name alone."""
    unmatched = {entry.photo: entry for entry in entries}
    matches = {
        image: unmatched.pop(entry.photo)
        for image in images
        if (entry := unmatched.get(image.relative_path)) and entry.image_sha256 == image.sha256
    }
    names = {entry.image_sha256: name for name, entry in unmatched.items()}
    for image in images:
        if unmatched and image not in matches and image.sha256 in names:
            matches[image] = unmatched.pop(names.pop(image.sha256))
    for image in images:
        if image not in matches and image.relative_path in unmatched:
            matches[image] = unmatched.pop(image.relative_path)
    return matches
