"""Serialization of a Comparison as CSV, JSON and HTML."""

import json
from dataclasses import fields
from pathlib import Path

from crackseg import __version__
from crackseg.inspection.comparison.results import (
    GROWTH_STATUSES,
    Comparison,
    CrackChange,
    ImageComparison,
)
from crackseg.inspection.page.document import ASSET_DIRECTORY, quote_url, render_document
from crackseg.inspection.page.formatting import format_length, format_size
from crackseg.inspection.report_directory import COMPARISON_NAME
from crackseg.inspection.writers import Record, format_csv
from crackseg.io.files import escape_csv_formula
from crackseg.measure.geometry import Array, simplify_polyline
from crackseg.measure.results import round_value

FORMAT_VERSION = 1


def _list_columns(comparison: Comparison) -> list[str]:
    has_scale = comparison.report.limit.unit == "mm"
    return [f.name for f in fields(CrackChange) if f.repr and (has_scale or "_mm" not in f.name)]


def _build_row(change: CrackChange, columns: list[str]) -> Record:
    return {name: round_value(getattr(change, name), "_mm" in name) for name in columns}


def _serialize_lines(lines: list[Array]) -> list[list[list[float]]]:
    return [simplify_polyline(line, 0.5).round(1).tolist() for line in lines]


def render_csv(comparison: Comparison) -> str:
    columns = _list_columns(comparison)
    rows = (
        _build_row(change, columns)
        | {"photo": image.name, "cause": change.cause and escape_csv_formula(change.cause)}
        for image in comparison.images
        for change in image.changes
    )
    return format_csv(["photo", *columns], rows)


def _build_marks(change: CrackChange) -> Record:
    return {name: _serialize_lines(getattr(change, name)) for name in ("new_px", "wider_px")}


def render_json(comparison: Comparison) -> str:
    columns = _list_columns(comparison)

    def build_record(image: ImageComparison) -> Record:
        listed_numbers = {None, *(image.image.numbers if image.image else [])}
        return {
            "photo": image.name,
            "before_photo": image.before_name,
            "scale_ratio": round_value(image.scale_ratio, False),
            "cause": image.cause,
            "changes": [_build_row(one, columns) | _build_marks(one) for one in image.changes],
            # cracks.json lacks these, and the next survey may find them again.
            "absent_cracks": [
                {"number": one.number, "centreline_px": _serialize_lines(one.centreline_px)}
                for one in image.changes
                if one.number not in listed_numbers
            ],
        }

    header = {"format_version": FORMAT_VERSION, "crackseg": __version__}
    return json.dumps(header | {"photos": [*map(build_record, comparison.images)]}, allow_nan=False)


def _rank_change(change: CrackChange) -> int:
    return 0 if change.status in GROWTH_STATUSES else 1 if change.cause else 2


def _build_page_record(image: ImageComparison, unit: str) -> Record:
    assert image.image
    scale, calibration = image.image.mm_per_px, image.image.calibration
    cracks = image.image.numbered_cracks

    def build_change(change: CrackChange) -> Record:
        record = _build_row(change, ["number", "status", "cause", "merged_into", "split_from"])
        for name, format_value in (("length", format_length), ("width", format_size)):
            values = (getattr(change, f"{end}{name}_change_{unit}") for end in ("", "least_"))
            record[name] = [format_value(value, scale) for value in values if value is not None]
        crack = cracks.get(change.merged_into or change.number or 0)
        return (
            record
            | _build_marks(change)
            | {
                "lines": _serialize_lines(change.centreline_px),
                "line_width": round(crack.mask_width_px) if crack else 4,
                "percentage": round(100 * change.compared_fraction),
            }
        )

    return {
        "name": image.name,
        "size": image.image.size,
        "homography": calibration.homography.tolist() if calibration else None,
        "urls": [*map(quote_url, image.layer_names)],
        "changes": [*map(build_change, sorted(image.changes, key=_rank_change))],
    }


def render_html(comparison: Comparison) -> str:
    report, template = comparison.report, Path(__file__).with_name("changes.html")
    compared = [image for image in comparison.images if not image.cause]
    compared.sort(key=lambda image: min(map(_rank_change, image.changes), default=3))
    return render_document(
        template,
        [ASSET_DIRECTORY / "dom.js", template.with_suffix(".css"), template.with_suffix(".js")],
        report.title or "Changes between two surveys",
        comparison=comparison,
        data=[_build_page_record(image, report.limit.unit) for image in compared],
    )


DOCUMENT_RENDERERS = {
    "changes.csv": render_csv,
    COMPARISON_NAME: render_json,
    "changes.html": render_html,
}
