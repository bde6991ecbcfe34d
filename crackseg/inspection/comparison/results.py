"""The result types of `compare_images`. Pixels and coordinates are those of the later image."""

from dataclasses import dataclass, field
from typing import Literal

from crackseg.inspection.results import ImageResult, InspectionReport
from crackseg.measure.geometry import Array

Status = Literal["new", "longer", "wider", "not_comparable", "unchanged"]
GROWTH_STATUSES = "new", "longer", "wider"


@dataclass(frozen=True, kw_only=True)
class CrackChange:
    """A row of changes.csv, which docs/comparing.md describes. An unknown value is None.

    Attributes:
        centreline_px: The crack's polylines, or else where the earlier survey had them.
        new_px: The polylines (N, 2) along which it is new.
        wider_px: Those along which it has widened.
    """

    number: int | None
    status: Status = "not_comparable"
    length_change_mm: float | None = None
    least_length_change_mm: float | None = None
    width_change_mm: float | None = None
    least_width_change_mm: float | None = None
    length_change_px: float | None = None
    least_length_change_px: float | None = None
    width_change_px: float | None = None
    least_width_change_px: float | None = None
    compared_fraction: float = 0.0
    merged_into: int | None = None
    split_from: int | None = None
    cause: str | None = None
    centreline_px: list[Array] = field(default_factory=list, repr=False, compare=False)
    new_px: list[Array] = field(default_factory=list, repr=False, compare=False)
    wider_px: list[Array] = field(default_factory=list, repr=False, compare=False)


@dataclass(frozen=True)
class ImageComparison:
    """The changes in one image.

    Attributes:
        name: The later image's name in the report, or the earlier one's if it has no partner.
        changes: One for each crack of either survey, by number. If the image was not compared and
            has no cracks, there is one without a number.
        cause: Why the image was not compared, or None.
        has_failed: Whether that is an error, and not just a file without a partner.
        image: The later image's measurements, if it was inspected.
        before_name: The earlier image's name, if it has been registered.
        scale_ratio: The earlier image's pixels per pixel of the later one.
        layer_names: The registered earlier image and the later one, within the output directory.
    """

    name: str
    changes: list[CrackChange]
    cause: str | None = None
    has_failed: bool = False
    image: ImageResult | None = field(default=None, repr=False)
    before_name: str | None = None
    scale_ratio: float | None = None
    layer_names: tuple[str, ...] = ()


@dataclass(frozen=True)
class Comparison:
    """The content of a comparison's directory. `report` is the inspection of the later survey."""

    images: list[ImageComparison]
    report: InspectionReport

    @property
    def failures(self) -> list[ImageComparison]:
        """The pairs that could not be read or registered."""
        return [image for image in self.images if image.has_failed]

    def count_cracks(self, status: Status) -> int:
        changes = (change for image in self.images for change in image.changes)
        return sum(change.status == status for change in changes if change.number)
