"""The checks across all labels of a dataset: classes, polarity and polygon types."""

from collections.abc import Sequence
from dataclasses import dataclass

from crackseg.data.annotations.masks import require_one_foreground_value
from crackseg.data.annotations.pairs import ImageLabelPair
from crackseg.data.annotations.polygons import PolygonType
from crackseg.data.duplicates import Descriptor
from crackseg.data.samples import Sample
from crackseg.errors import format_count, format_truncated_list, require
from crackseg.io.images import Size

MAX_CRACK_FRACTION = 0.5
# Of the area of all polygons. Below it, a shape of that kind is more likely an unusual outline.
MAX_AMBIGUOUS_AREA_FRACTION = 0.1
AMBIGUOUS_POLYGONS: dict[PolygonType, tuple[str, str]] = {
    "box": (
        "bounding boxes",
        "Export crack outlines instead, or skip those images with --skip_unusable.",
    ),
    "line": ("open lines", "To draw them as lines, pass their width, as in --line_width_px=3."),
}


@dataclass(frozen=True, kw_only=True)
class LabeledImage(Sample):
    """A sample that has been read from files, with the statistics that validation needs."""

    pair: ImageLabelPair
    dimensions: Size
    descriptor: Descriptor
    foreground_value: str | None
    crack_pixel_count: int
    polygon_areas: Sequence[tuple[PolygonType, float]]

    @property
    def crack_fraction(self) -> float:
        return self.crack_pixel_count / self.pixel_count


def compute_crack_fraction(samples: Sequence[LabeledImage]) -> float:
    pixel_count = sum(sample.pixel_count for sample in samples)
    return sum(sample.crack_pixel_count for sample in samples) / max(1, pixel_count)


def _validate_polarity(samples: Sequence[LabeledImage]) -> None:
    masks = [
        sample
        for sample in samples
        if not sample.pair.annotation and sample.pair.options.crack != "bright"
    ]
    fraction = compute_crack_fraction(masks)
    require(
        fraction <= MAX_CRACK_FRACTION,
        f"The masks are {fraction:.0%} foreground. Pass --crack=dark if cracks are dark, "
        "or --crack=bright if the masks are correct.",
    )


def _validate_annotation_coverage(samples: Sequence[LabeledImage]) -> None:
    """Reject shapes that outline the surface or its background instead of the cracks."""
    annotated = [
        sample
        for sample in samples
        if sample.pair.annotation and sample.crack_pixel_count and not sample.pair.options.polygons
    ]
    fraction = compute_crack_fraction(annotated)
    require(
        fraction <= MAX_CRACK_FRACTION,
        f"The annotations cover {fraction:.0%} of their images. Export the cracks, not the "
        "background. If they do outline cracks, pass --polygons=outlines.",
    )


def _validate_polygons(samples: Sequence[LabeledImage], polygon_type: PolygonType) -> list[str]:
    matches = [
        (sample.pair, area)
        for sample in samples
        for label_type, area in sample.polygon_areas
        if label_type == polygon_type
    ]
    if not matches:
        return []
    areas = [area for sample in samples for _, area in sample.polygon_areas]
    description, hint = AMBIGUOUS_POLYGONS[polygon_type]
    image_names = list(dict.fromkeys(pair.image_path.name for pair, _ in matches))
    message = (
        f"{len(matches)} of {format_count(len(areas), 'polygon')} look like {description}, "
        f"in {format_truncated_list(image_names)}."
    )
    if polygon_type == "line" and matches[0][0].options.line_width_px:
        remainder = " The others are filled; --polygons=lines draws all as lines."
        return [f"{message} They are drawn as lines.{remainder * (len(matches) < len(areas))}"]
    require(
        sum(area for _, area in matches) < MAX_AMBIGUOUS_AREA_FRACTION * sum(areas),
        f"{message} {hint} If they do outline cracks, pass --polygons=outlines.",
    )
    return [f"{message} They are filled as outlines. {hint}"]


def validate_labels(samples: Sequence[LabeledImage]) -> list[str]:
    """Raise InputError if the labels of `samples` are inconsistent or ambiguous. Return notes."""
    require_one_foreground_value(
        (sample.pair.label_path or sample.pair.image_path, sample.foreground_value)
        for sample in samples
    )
    _validate_polarity(samples)
    notes = [note for kind in AMBIGUOUS_POLYGONS for note in _validate_polygons(samples, kind)]
    _validate_annotation_coverage(samples)
    return notes
