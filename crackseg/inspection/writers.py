"""Serialization of an InspectionReport as CSV and JSON."""

import csv
import io
import json
from collections.abc import Iterable, Mapping
from dataclasses import fields
from functools import partial
from itertools import pairwise
from typing import Any, Literal

from crackseg import __version__
from crackseg.inspection.results import ImageResult, InspectionReport, WidthLimit
from crackseg.io.files import escape_csv_formula
from crackseg.measure.results import Crack, Measurements, Segment, round_value

FORMAT_VERSION = 2
REVIEW_COLUMNS = "decision", "note", "gauge_mm"
SUMMARY_REVIEW_COLUMNS = "reviewed", "accepted_count", "rejected_count", "excluded_count"

Record = dict[str, Any]


def _build_crack_record(image: ImageResult, limit: WidthLimit, number: int, crack: Crack) -> Record:
    record = image.get_crack_review(number).model_dump()
    record |= {"over_limit": limit.classify_crack(crack, record["gauge_mm"])} | crack.to_dict()
    record["segments"] = [
        {"segment": index + 1, "over_limit": limit.classify_crack(segment)}
        | record["segments"][index]
        for index, segment in enumerate(crack.segments)
    ]
    return record


def _summarize_image(image: ImageResult) -> Record:
    sizes = {
        "length_mm": image.length_mm,
        "length_px": image.length_px,
        "network_area_mm2": image.schedule.network_area_mm2,
        "network_area_px2": image.schedule.network_area_px2,
    }
    return {
        "photo": image.name,
        "mm_per_px": image.mm_per_px,
        "scale_from": image.calibration and image.calibration.source,
        "crack_count": len(image.cracks),
        "omitted_count": image.schedule.omitted_count,
        "speck_count": image.speck_count,
        "pattern": image.schedule.pattern,
        "reviewed": bool(image.review and image.review.reviewed),
        "accepted_count": sum(
            image.get_crack_review(n).decision == "accepted" for n in image.numbers
        ),
        "rejected_count": len(image.rejected_cracks),
        "excluded_count": len(image.excluded_cracks),
    } | {key: round_value(size, "_mm" in key) for key, size in sizes.items() if size is not None}


def _compute_class_lengths(image: ImageResult, limit: WidthLimit) -> list[float]:
    lengths = limit.compute_class_lengths(image.cracks)
    return [round_value(round(length, 9), limit.unit == "mm") for length in lengths]


def render_json(report: InspectionReport) -> str:
    limit, unit = report.limit, report.limit.unit
    images = []
    for image in report.images:
        *class_lengths, unresolved_length = _compute_class_lengths(image, limit)
        classes = zip(pairwise((0, *limit.class_edges, None)), class_lengths, strict=True)
        details: Record = {
            "size_px": image.size,
            "mask": image.mask_name,
            "image_sha256": image.image_sha256,
            "run_sha256": image.run_sha256,
            "earlier_runs": image.earlier_runs,
            "last_number": image.last_number,
            "review": image.review and image.review.model_dump(mode="json"),
            "review_mask": image.review_mask_name,
            **image.camera_metadata,
            "width_classes": [
                {f"from_{unit}": lower, f"to_{unit}": upper, f"length_{unit}": length}
                for (lower, upper), length in classes
            ],
            f"unresolved_length_{unit}": unresolved_length,
        }
        for key, cracks in (
            ("cracks", image.numbered_cracks),
            ("rejected_cracks", image.rejected_cracks),
            ("excluded_cracks", image.excluded_cracks),
        ):
            # The encoder builds one crack's record at a time, since profiles are large.
            details[key] = [partial(_build_crack_record, image, limit, *c) for c in cracks.items()]
        images.append(_summarize_image(image) | details)
    document = {
        "format_version": FORMAT_VERSION,
        "crackseg": __version__,
        "title": report.title,
        "site": report.site,
        "inspector": report.inspector,
        "date": report.date.isoformat(),
        "masks_from": report.mask_source,
        "predicted_by": report.predicted_by,
        "shipped_weights": report.uses_shipped_weights,
        "measured_edits": report.measured_edits,
        "min_length_px": report.min_length_px,
        "min_length_mm": report.min_length_mm,
        "smallest_width_px": 0,  # version 1 had a minimum
        f"limit_{report.limit.unit}": report.limit.value,
        "photos": images,
        "failed": [{"photo": name, "cause": message} for name, _, message in report.failures],
        "skipped": [{"photo": file.relative_path, "cause": file.reason} for file in report.skipped],
    }
    # The other values that need `default` are options that were passed as NumPy scalars.
    return json.dumps(
        document,
        allow_nan=False,
        default=lambda value: value() if callable(value) else float(value),
    )


def _build_row(
    image: ImageResult, limit: WidthLimit, item: Measurements, gauge_mm: float | None = None
) -> Record:
    row = item.to_dict(include_centerline=False)
    row["widest_x_px"], row["widest_y_px"] = row.pop("widest_at_px") or (None, None)
    if image.calibration:
        row |= {"mm_per_px": image.mm_per_px, "scale_from": image.calibration.source}
    if status := limit.classify_crack(item, gauge_mm):
        row["over_limit"] = status
    return row


def build_crack_rows(
    image: ImageResult, limit: WidthLimit, cracks: Mapping[int, Crack]
) -> list[Record]:
    """Return the flat record of each of `cracks`, in order."""
    return [
        {"photo": image.name}
        | (review := image.get_crack_review(number)).model_dump()
        | _build_row(image, limit, crack, review.gauge_mm)
        for number, crack in cracks.items()
    ]


def build_segment_rows(image: ImageResult, limit: WidthLimit) -> list[Record]:
    """Return the flat record of each segment of each crack, in order."""
    return [
        {"photo": image.name, "number": number, "segment": segment_number}
        | _build_row(image, limit, segment)
        for number, crack in image.numbered_cracks.items()
        for segment_number, segment in enumerate(crack.segments, 1)
    ]


def list_columns(limit: WidthLimit, table: Literal["cracks", "segments"]) -> list[str]:
    """Return the keys of a table's rows. Those of version 1 come first, in their old order."""
    sizes = "length", "mean_width", "p95_width", "max_width", "width_bound", "mask_width"
    columns = ["photo", "number", "segment", *(f"{size}_mm" for size in sizes), "area_mm2"]
    columns += ["mm_per_px", *(f"{size}_px" for size in sizes), "area_px2", "width_from"]
    columns += ["widest_x_px", "widest_y_px", "direction_deg", "branch_count", "over_limit"]
    columns += [item.name for item in fields(Crack) if item.repr and item.name not in columns]
    columns += ["segment_count", "scale_from"]
    excluded = {"widest_at_px", "segment"}
    if table == "segments":
        excluded = {item.name for item in fields(Crack)} - {item.name for item in fields(Segment)}
        excluded ^= {"widest_at_px", "segment_count", "mm_per_px"}
    if limit.unit == "px":
        excluded |= {"scale_from", *(name for name in columns if "mm" in name)}
    if limit.value is None:
        excluded.add("over_limit")
    review_columns = REVIEW_COLUMNS if table == "cracks" else ()
    return [*(name for name in columns if name not in excluded), *review_columns]


def format_csv(columns: list[str], rows: Iterable[Record]) -> str:
    buffer = io.StringIO()
    buffer.write("\ufeff")  # Excel needs the byte order mark to detect UTF-8
    writer = csv.DictWriter(buffer, columns, extrasaction="ignore", quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    for row in rows:
        texts = {key: escape_csv_formula(row[key]) for key in ("photo", "note") if key in row}
        writer.writerow(row | texts)
    return buffer.getvalue()


def render_crack_table(report: InspectionReport) -> str:
    rows = (
        row
        for image in report.images
        for row in build_crack_rows(image, report.limit, image.numbered_cracks)
    )
    return format_csv(list_columns(report.limit, "cracks"), rows)


def render_segment_table(report: InspectionReport) -> str:
    rows = (row for image in report.images for row in build_segment_rows(image, report.limit))
    return format_csv(list_columns(report.limit, "segments"), rows)


def render_summary_table(report: InspectionReport) -> str:
    limit, unit = report.limit, report.limit.unit
    names = [f"length_{unit}_{label.removesuffix(f' {unit}')}" for label in limit.class_labels]
    names = [name.replace(" ", "_") for name in names]
    columns = ["photo", "crack_count", "omitted_count", "speck_count", "pattern"]
    rows = (
        _summarize_image(image)
        | dict(zip(names, _compute_class_lengths(image, limit), strict=True))
        for image in report.images
    )
    return format_csv(
        [*columns, f"network_area_{unit}2", f"length_{unit}", *names, *SUMMARY_REVIEW_COLUMNS], rows
    )


# The CSV files are replaced first, since a spreadsheet may have locked one.
TABLE_RENDERERS = {
    "cracks.csv": render_crack_table,
    "segments.csv": render_segment_table,
    "summary.csv": render_summary_table,
    "cracks.json": render_json,
}
