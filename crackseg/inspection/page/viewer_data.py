"""What the scripts of report.html read: an index of all images, and one record for each."""

import json
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from crackseg.inspection.page.findings import Finding
from crackseg.inspection.page.formatting import format_length, format_width, format_width_interval
from crackseg.inspection.page.outlines import build_outline, get_legend_entry, locate_anchor
from crackseg.inspection.results import ImageResult, WidthLimit
from crackseg.inspection.tracing import TracedImage
from crackseg.io.files import hash_bytes
from crackseg.measure import Crack, Segment
from crackseg.measure.geometry import Array

PAGE_DIRECTORY = "report_files"

Record = dict[str, Any]


def get_page_directory(image: ImageResult) -> str:
    """Return the directory of an image's record, close-ups and tiles."""
    return f"{PAGE_DIRECTORY}/{hash_bytes(image.preview_name.encode(errors='surrogatepass'))[:16]}"


def _list_cracks(image: ImageResult, findings: Sequence[Finding]) -> dict[int, Crack]:
    """Return the ranked cracks by number, followed by those that the review has removed."""
    ranked = {finding.number: finding.crack for finding in findings}
    return ranked | image.excluded_cracks | image.rejected_cracks


def build_index_entry(image: ImageResult, findings: Sequence[Finding], limit: WidthLimit) -> Record:
    widest, length = image.cracks[0] if image.cracks else None, image.length_mm or image.length_px
    return {
        "photo": image.name,
        "imageSha256": image.image_sha256,
        "runSha256": image.run_sha256,
        "earlierRuns": image.earlier_runs,
        "directory": get_page_directory(image),
        "review": image.review and image.review.model_dump(mode="json"),
        "statuses": {
            number: limit.classify_crack(crack)
            for number, crack in _list_cracks(image, findings).items()
        },
        "excludedNumbers": list(image.excluded_cracks),
        "width": widest and widest.get_size("max_width"),
        "widthText": format_width(widest) if widest and widest.max_width_px else "",
        "length": length,
        "lengthText": format_length(length, image.mm_per_px) if widest else "",
    }


def _serialize_array(values: Array, decimals: int = 4) -> Any:
    return np.asarray(values, float).round(decimals).tolist()


def _serialize_box(points: Array, margin_px: float) -> Any:
    return _serialize_array(np.append(points.min(0) - margin_px, points.max(0) + margin_px), 1)


def _build_segment_record(segment: Segment, limit: WidthLimit) -> Record:
    points, parts = build_outline(segment, limit)
    profile = segment.profile
    return {
        "points": _serialize_array(points, 1),
        "box": _serialize_box(points, max(part.width_px for part in parts)),
        "parts": [(start, stop, level, round(width, 1)) for start, stop, level, width in parts],
        "length": segment.get_size("length"),
        "samples": _serialize_array(np.column_stack([profile.distances, *profile[3:]])),
    }


def _build_crack_record(number: int, crack: Crack, limit: WidthLimit) -> Record:
    point, normal, width_px = locate_anchor(crack)
    return {
        "number": number,
        "legend": get_legend_entry(crack, limit)._asdict(),
        "width": crack.get_size("max_width"),
        "widthText": format_width(crack),
        "intervalText": format_width_interval(crack),
        "widthFrom": crack.width_from,
        "length": crack.get_size("length"),
        "lengthText": format_length(crack.get_size("length"), crack.mm_per_px),
        "confidence": crack.confidence,
        "pattern": crack.pattern,
        "anchor": _serialize_array(point, 1),
        "normal": _serialize_array(normal, 2),
        "widthPx": round(width_px, 1),
        "box": _serialize_box(np.vstack(crack.centreline_px), width_px),
        "segments": [_build_segment_record(segment, limit) for segment in crack.segments],
    }


def render_image_script(
    traced: TracedImage,
    image: ImageResult,
    findings: Sequence[Finding],
    limit: WidthLimit,
    sources: Record,
) -> bytes:
    """Return an image's record as a script, since a page from file:// cannot fetch JSON.

    `sources` has the `url` of the whole image, and its `tiles`. NaN and Infinity are valid here.
    """
    contours: Sequence[Any] = []
    if traced.excluded_mask is not None:
        mask = traced.excluded_mask.view(np.uint8)
        contours, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    cracks = _list_cracks(image, findings)
    record = sources | {
        "runSha256": image.run_sha256,
        "size": image.size,
        "homography": image.calibration and image.calibration.homography.tolist(),
        "details": describe_image(image),
        "specks": [] if traced.speck_points is None else _serialize_array(traced.speck_points, 1),
        "uninspectedContours": [contour[:, 0].tolist() for contour in contours],
        "cracks": [_build_crack_record(number, crack, limit) for number, crack in cracks.items()],
    }
    text = json.dumps(record, separators=(",", ":"), default=float)
    return f"document.currentScript.record = {text};\n".encode()


def describe_image(image: ImageResult) -> str:
    """Return its size, scale and camera metadata, and what was detected but is not listed."""
    parts = ["{} x {} px".format(*image.size)]
    if image.calibration:
        parts.append(f"{image.mm_per_px:.4g} mm/px ({image.calibration.source})")
    parts += [f"{name} {value}" for name, value in image.camera_metadata.items()]
    if image.schedule.omitted_count:
        parts.append(f"{image.schedule.omitted_count} omitted as too short")
    if image.speck_count:
        parts.append(f"{image.speck_count} circled as too uncertain to measure")
    return ", ".join(parts)
