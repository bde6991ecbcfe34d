"""The result types of `inspect_images`."""

import datetime
import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from crackseg.errors import require
from crackseg.inspection.review.schema import CrackReview, ImageReview
from crackseg.io.images import Size
from crackseg.io.inputs import SkippedFile
from crackseg.measure import Calibration, Crack, CrackSchedule
from crackseg.measure.geometry import Array
from crackseg.measure.results import Measurements, Unit

LimitStatus = Literal["yes", "no", "unknown"]

DEFAULT_CLASS_EDGES = {"mm": (0.3, 1, 3, 10), "px": (2, 5, 10, 20)}
CLASS_EDGES_IN_LIMITS = 0.5, 1, 2, 4


@dataclass(frozen=True)
class WidthLimit:
    """The report's unit, which is "mm" if there is a scale, and the optional limit in that unit."""

    unit: Unit
    value: float | None = None

    def __post_init__(self) -> None:
        require(
            self.value is None or 0 < self.value < math.inf,
            f"Expected a finite limit_{self.unit} > 0, got {self.value}.",
        )

    @property
    def class_edges(self) -> tuple[float, ...]:
        """The widths between the five width classes. Each belongs to the class below it."""
        if self.value is None:
            return DEFAULT_CLASS_EDGES[self.unit]
        return tuple(factor * float(self.value) for factor in CLASS_EDGES_IN_LIMITS)

    @property
    def class_labels(self) -> list[str]:
        """The names of the width classes, and last that of the unresolved widths."""
        edges = [f"{edge:g}" for edge in self.class_edges]
        ranges = [f"up to {edges[0]}", *map(" to ".join, pairwise(edges)), f"over {edges[-1]}"]
        return [*(f"{text} {self.unit}" for text in ranges), "unresolved"]

    def classify_widths(self, widths: Array) -> Array:
        """Return each width's index in `class_labels`. An unresolved width is NaN."""
        # NaN sorts after inf.
        return np.asarray(np.searchsorted([*self.class_edges, np.inf], widths))

    def is_exceeded_by_gauge(self, gauge_mm: float | None) -> bool:
        return self.unit == "mm" and self.value is not None and (gauge_mm or 0) > self.value

    def classify_crack(
        self, crack: Measurements, gauge_mm: float | None = None
    ) -> LimitStatus | None:
        """Return the `over_limit` status of a crack or a segment, or None if there is no limit.

        A `gauge_mm` within the limit has no effect, since the crack may be wider elsewhere.
        """
        if self.value is None:
            return None
        low = crack.get_size("max_width_low") or 0
        if low > self.value or self.is_exceeded_by_gauge(gauge_mm):
            return "yes"
        bound = crack.get_size("width_bound")
        return "no" if bound is not None and bound <= self.value else "unknown"

    def compute_class_lengths(self, cracks: Sequence[Crack]) -> list[float]:
        """Return the length in each of `class_labels`, by the width along each segment."""
        profiles = [segment.profile for crack in cracks for segment in crack.segments]
        widths = np.concatenate([[], *(profile.widths for profile in profiles)])
        lengths = np.concatenate([[], *(profile.lengths for profile in profiles)])
        resolved = np.bincount(self.classify_widths(widths), lengths, len(self.class_labels))[:-1]
        unresolved = sum(
            (crack.get_size("length") or 0) * (1 - crack.resolved_fraction) for crack in cracks
        )
        return [*map(float, resolved), max(0.0, unresolved)]


@dataclass(frozen=True)
class ImageResult:
    """The measurements of one image.

    Attributes:
        name: The image's POSIX path, relative to its input directory.
        size: Width and height in pixels.
        calibration: The scale, if there is one.
        schedule: The cracks that the review has kept, without their parts in excluded regions.
        mask_name: The mask's POSIX path, relative to the output directory.
        preview_name: Likewise for the annotated preview.
        camera_metadata: Any of "camera", "taken", "latitude" and "longitude", if requested.
        speck_count: The detections that were erased for lack of evidence, or None if no model ran.
        numbers: The identifier of each of `cracks`. It survives a review and a second survey.
        image_sha256: The hash of the image file.
        run_sha256: The hash of the numbered cracks before the review.
        earlier_runs: That hash of each run whose masks were edited into this one's.
        last_number: The highest number that a crack has had, in those runs too.
        review: The decisions that were applied, if any.
        review_mask_name: The path of their label image, like `mask_name`.
        rejected_cracks: The cracks that the review rejects, by number.
        excluded_cracks: The other cracks that its excluded regions remove entirely, by number.
    """

    name: str
    size: Size
    calibration: Calibration | None
    schedule: CrackSchedule
    mask_name: str
    preview_name: str
    camera_metadata: dict[str, str]
    speck_count: int | None = None
    _: KW_ONLY
    numbers: list[int]
    image_sha256: str
    run_sha256: str
    earlier_runs: list[str] = field(default_factory=list)
    last_number: int = 0
    review: ImageReview | None = None
    review_mask_name: str | None = None
    rejected_cracks: dict[int, Crack] = field(default_factory=dict)
    excluded_cracks: dict[int, Crack] = field(default_factory=dict)

    @property
    def cracks(self) -> list[Crack]:
        """In descending order of maximum width, then of area."""
        return self.schedule.cracks

    @property
    def numbered_cracks(self) -> dict[int, Crack]:
        """`cracks` by number, in the same order."""
        return dict(zip(self.numbers, self.cracks, strict=True))

    @cached_property
    def _crack_reviews(self) -> dict[int, CrackReview]:
        return {crack.number: crack for crack in self.review.cracks} if self.review else {}

    def get_crack_review(self, number: int) -> CrackReview:
        """Return a crack's decision, note and gauge reading, which may all be empty."""
        return self._crack_reviews.get(number) or CrackReview(number=number)

    @property
    def mm_per_px(self) -> float | None:
        """The nominal scale."""
        return self.calibration.mm_per_px if self.calibration else None

    @property
    def length_px(self) -> float:
        return math.fsum(crack.length_px for crack in self.cracks)

    @property
    def length_mm(self) -> float | None:
        lengths = (crack.length_mm or 0 for crack in self.cracks)
        return math.fsum(lengths) if self.calibration else None


class ImageFailure(NamedTuple):
    """An image that could not be inspected."""

    name: str
    message: str
    redacted_message: str  # without local paths, for the report's files


@dataclass(frozen=True)
class InspectionReport:
    """The content of a report directory.

    Attributes:
        images: The inspected images, in input order.
        failures: The images that failed, sorted by name.
        skipped: The videos, unsupported images and further frames, which were not processed.
        limit: The unit and the width limit.
        mask_source: A description of the model or of the external masks.
        min_length_px: The length below which cracks were omitted.
        min_length_mm: Likewise, in millimeters.
        title: The user's title, if any. `site` and `inspector` are optional too.
        date: The local date on which the report was written.
        uses_shipped_weights: Whether the shipped weights predicted a mask, also in the earlier
            report that the masks come from. Their terms then apply.
        predicted_by: A description of the model behind that earlier report, if there is one.
        measured_edits: The SHA-256 of each edited mask or annotation file that went into it.
    """

    images: list[ImageResult]
    failures: list[ImageFailure]
    skipped: list[SkippedFile]
    limit: WidthLimit
    mask_source: str
    min_length_px: float
    min_length_mm: float = 0
    _: KW_ONLY
    title: str | None = None
    site: str | None = None
    inspector: str | None = None
    date: datetime.date = field(default_factory=datetime.date.today)
    uses_shipped_weights: bool = False
    predicted_by: str | None = None
    measured_edits: list[str] = field(default_factory=list)

    @property
    def cracks(self) -> list[Crack]:
        """The cracks of all images."""
        return [crack for image in self.images for crack in image.cracks]

    def count_cracks(self, status: LimitStatus) -> int:
        """Count the cracks whose `over_limit` is `status`."""
        return sum(
            self.limit.classify_crack(crack, image.get_crack_review(number).gauge_mm) == status
            for image in self.images
            for number, crack in image.numbered_cracks.items()
        )
