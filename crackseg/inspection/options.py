"""The options of an inspection, which `inspect` and `compare` share."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from crackseg.errors import require
from crackseg.inference.predictor import Model
from crackseg.inspection.results import WidthLimit
from crackseg.inspection.review.schema import Review
from crackseg.io.files import StrPath
from crackseg.measure.calibration import validate_scale

if TYPE_CHECKING:
    from torch import nn

SCALE_OPTIONS = "--mm_per_px, --scales, --marker_mm or a georeferenced image"


@dataclass(frozen=True, kw_only=True)
class InspectionOptions:
    """The keyword arguments of `inspect_images`.

    Args:
        model: A loaded Model, a run directory, a model file or an ONNX file. None selects the
            shipped model.
        mm_per_px: The scale of all images, or of those that have no other.
        scales: A CSV file with each image's mm_per_px, two points or four corners.
        marker_mm: The side of the DICT_4X4_50 markers that give the images their scale and plane.
        limit_mm: The width above which a crack is flagged. Requires a scale.
        limit_px: The same limit for a report without a scale.
        min_length_px: Shorter cracks are omitted.
        min_length_mm: Likewise. Requires a scale.
        review: The decisions to apply: a review.json file, or its content.
        masks: A directory of masks or LabelMe files, or a COCO file, to measure instead of running
            a model.
        crack: The mask values that are crack: "bright", "dark", or values, colors or class names.
        line_width_px: The width at which the lines of annotations are drawn into the mask.
        segment_missing: Run the model on images that have no mask in `masks`.
        accept_edited_photos: Use `masks` and `review` even if their images have changed since.
        title: The report's title.
        site: The structure or location that was inspected.
        inspector: The person who inspected it.
        metadata: Include each image's camera model, capture time and GPS position.
        device: "auto", "cpu" or "cuda".
        threshold: The minimum crack probability. None selects the model's own.
        net_class: The class of the model file's net, if crackseg does not bundle it.
        batched: "fp32" or "fp16" batches tiles and images on the GPU, in that precision.
    """

    model: Model | StrPath | None = None
    mm_per_px: float | None = None
    scales: StrPath | None = None
    marker_mm: float | None = None
    limit_mm: float | None = None
    limit_px: float | None = None
    min_length_px: float = 12
    min_length_mm: float = 0
    review: Review | StrPath | None = None
    masks: StrPath | None = None
    crack: str | None = None
    line_width_px: float = 5
    segment_missing: bool = False
    accept_edited_photos: bool = False
    title: str | None = None
    site: str | None = None
    inspector: str | None = None
    metadata: bool = False
    device: str = "auto"
    threshold: float | None = None
    net_class: "type[nn.Module] | None" = None  # noqa: UP037 (dataclass evaluates it)
    batched: str | None = None

    def __post_init__(self) -> None:
        validate_scale(self.mm_per_px)
        require(
            self.marker_mm is None or 0 < self.marker_mm < math.inf,
            f"Expected a finite marker_mm > 0, got {self.marker_mm}.",
        )
        for name in ("min_length_px", "min_length_mm"):
            length = getattr(self, name)
            require(0 <= length < math.inf, f"Expected {name} >= 0, got {length}.")
        require(
            self.segment_missing or not (self.masks and (self.model or self.threshold)),
            "--masks runs no model. Omit --model and --threshold, or pass --segment_missing.",
        )

    def create_limit(self, has_scale: bool) -> WidthLimit:
        """Raises InputError if an option is in another unit than the report."""
        if has_scale:
            require(
                self.limit_px is None,
                f"--limit_px={self.limit_px} conflicts with a scale. Use --limit_mm.",
            )
            return WidthLimit("mm", self.limit_mm)
        require(self.limit_mm is None, f"--limit_mm={self.limit_mm} requires {SCALE_OPTIONS}.")
        require(
            not self.min_length_mm,
            f"--min_length_mm={self.min_length_mm} requires {SCALE_OPTIONS}.",
        )
        return WidthLimit("px", self.limit_px)
