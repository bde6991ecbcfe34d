"""The format of review.json, which report.html writes and `inspect --review` reads."""

import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, ValidationError, model_validator

from crackseg.errors import InputError, describe_validation_error, require, require_known_format

FORMAT_VERSION = 1
MAX_COORDINATE_PX = 1e7

Decision = Literal["accepted", "rejected"]
Sha256 = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
Coordinate = Annotated[float, Field(ge=-MAX_COORDINATE_PX, le=MAX_COORDINATE_PX)]
Polygon = Annotated[list[tuple[Coordinate, Coordinate]], Field(min_length=3)]


def _require_unique(name: str, values: Iterable[object]) -> None:
    if repeated := [value for value, count in Counter(values).items() if count > 1]:
        raise ValueError(f"{name} {repeated[0]} is listed twice")


class _Record(BaseModel):
    # A misspelled key would otherwise drop a decision silently.
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class CrackReview(_Record):
    """The decision on one crack, with a note and a crack gauge's reading."""

    number: int = Field(ge=1)
    decision: Decision | None = None
    note: str = ""
    gauge_mm: float | None = Field(default=None, ge=0)


class ImageReview(_Record):
    """The complete review of one image.

    Attributes:
        photo: The image's name in the report.
        image_sha256: `ImageResult.image_sha256`.
        run_sha256: `ImageResult.run_sha256`.
        reviewed: Whether the user has checked the whole image.
        cracks: The cracks that have a decision, a note or a reading.
        excluded_regions: Polygons of (x, y) points, in the coordinates of the centerlines.
        saved_at: When report.html saved it.
    """

    photo: str
    image_sha256: Sha256
    run_sha256: Sha256
    reviewed: bool = False
    cracks: list[CrackReview] = []
    excluded_regions: list[Polygon] = []
    saved_at: AwareDatetime | None = None

    @model_validator(mode="after")
    def _validate_numbers(self) -> Self:
        _require_unique("crack", (crack.number for crack in self.cracks))
        return self

    def _collect_decisions(self) -> dict[tuple[object, ...], object]:
        """Return each field that is set, with one key for each excluded region."""
        decisions: dict[tuple[object, ...], object] = {
            (crack.number, name): value
            for crack in self.cracks
            for name, value in crack.model_dump(exclude={"number"}, exclude_defaults=True).items()
        }
        decisions |= {tuple(region): True for region in self.excluded_regions}
        return decisions | ({("reviewed",): True} if self.reviewed else {})

    @property
    def is_empty(self) -> bool:
        return not self._collect_decisions()

    def has_same_decisions(self, other: ImageReview) -> bool:
        return self._collect_decisions() == other._collect_decisions()

    def is_superseded_by(self, other: ImageReview) -> bool:
        is_older = self.saved_at and other.saved_at and self.saved_at < other.saved_at
        return bool(is_older) and not self.has_same_decisions(other)

    def omits_decisions(self, other: ImageReview) -> bool:
        """A decision, note or reading that has only changed its value is not lacking."""
        return bool(other._collect_decisions().keys() - self._collect_decisions().keys())

    def select_numbers(self, decision: Decision) -> set[int]:
        return {crack.number for crack in self.cracks if crack.decision == decision}


class Review(_Record):
    """The content of review.json."""

    format_version: Literal[1]
    photos: list[ImageReview]

    @model_validator(mode="after")
    def _validate_names(self) -> Self:
        _require_unique("photo", (image.photo for image in self.photos))
        return self


def read_review(path: Path) -> Review:
    """Read a file in UTF-8, UTF-16 or UTF-32, with or without a byte order mark."""
    hint = "Pass the review.json that report.html saves."
    require(path.is_file(), f"--review={path} is not a file. {hint}")
    try:
        content = json.loads(path.read_bytes())
        match content:
            case {"masks_from": _}:
                raise InputError(f"{path} is a report's cracks.json. {hint}")
            case {"format_version": int(version)}:
                require_known_format(version, FORMAT_VERSION, path)
        return Review.model_validate(content)
    except ValidationError as error:
        cause = describe_validation_error(error)
        raise InputError(f"{path} is not a valid review ({cause}). {hint}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON ({error}). {hint}") from error
