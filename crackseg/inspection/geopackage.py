"""The cracks, segments and excluded regions of orthomosaics as the layers of a GeoPackage."""

import struct
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio.raw

from crackseg.inspection.results import ImageResult, InspectionReport, WidthLimit
from crackseg.inspection.review.schema import Polygon
from crackseg.inspection.writers import Record, build_crack_rows, build_segment_rows, list_columns
from crackseg.io.geotiff import Georeference
from crackseg.measure.geometry import Array

WKB_LINE_STRING, WKB_POLYGON, WKB_MULTI_LINE_STRING = 2, 3, 5
# An empty layer has no values to infer its types from.
TEXT_COLUMNS = "photo", "width_from", "over_limit", "scale_from", "pattern", "decision", "note"
INTEGER_SUFFIXES = "number", "segment", "_count"


def _encode_points(points: Array, transform: Any) -> bytes:
    """Return well-known binary. A geotransform counts from a pixel's corner, not its center."""
    coordinates = np.column_stack(transform @ tuple(points.T + 0.5)).astype("<f8")
    return struct.pack("<I", len(coordinates)) + coordinates.tobytes()


def _encode_line(polyline: Array, transform: Any) -> bytes:
    return struct.pack("<BI", 1, WKB_LINE_STRING) + _encode_points(polyline, transform)


def _build_column(name: str, rows: Sequence[Record]) -> Array:
    values = [row.get(name) for row in rows]
    if name in TEXT_COLUMNS:
        return np.array(values, object)
    return np.array(values, int if name.endswith(INTEGER_SUFFIXES) else float)  # None is NULL


def _encode_lines(polylines: Sequence[Array], transform: Any) -> bytes:
    header = struct.pack("<BII", 1, WKB_MULTI_LINE_STRING, len(polylines))
    return header + b"".join(_encode_line(line, transform) for line in polylines)


def _encode_polygon(vertices: Polygon, transform: Any) -> bytes:
    ring = _encode_points(np.array([*vertices, vertices[0]]), transform)
    return struct.pack("<BII", 1, WKB_POLYGON, 1) + ring


def _iterate_features(
    image: ImageResult, limit: WidthLimit, transform: Any
) -> Iterator[tuple[str, bytes, Record]]:
    """Yield each feature's layer, geometry and attributes."""
    for layer, cracks in (
        ("cracks", image.numbered_cracks),
        ("rejected_cracks", image.rejected_cracks),
        ("excluded_cracks", image.excluded_cracks),
    ):
        for crack, row in zip(cracks.values(), build_crack_rows(image, limit, cracks), strict=True):
            yield layer, _encode_lines(crack.centreline_px, transform), row
    lines = (line for crack in image.cracks for line in crack.centreline_px)
    for line, row in zip(lines, build_segment_rows(image, limit), strict=True):
        yield "segments", _encode_line(line, transform), row
    for region in image.review.excluded_regions if image.review else ():
        yield "excluded_regions", _encode_polygon(region, transform), {"photo": image.name}


def write_geopackage(
    path: Path, report: InspectionReport, georeferences: Mapping[str, Georeference]
) -> None:
    """Write the images that `georeferences` names. Each further CRS gets numbered layers."""
    layers_by_crs: dict[str | None, dict[str, list[tuple[bytes, Record]]]] = {}
    for image in (image for image in report.images if image.name in georeferences):
        _, transform, crs = georeferences[image.name]
        # The layers of a review exist only if they have features.
        layers = layers_by_crs.setdefault(
            crs.to_wkt() if crs else None, {"cracks": [], "segments": []}
        )
        for layer, geometry, row in _iterate_features(image, report.limit, transform):
            layers.setdefault(layer, []).append((geometry, row))
    crack_schema = "MultiLineString", list_columns(report.limit, "cracks")
    schemas = {
        "segments": ("LineString", list_columns(report.limit, "segments")),
        "excluded_regions": ("Polygon", ["photo"]),
    }
    for number, (crs, layers) in enumerate(layers_by_crs.items(), 1):
        for layer, features in layers.items():
            geometry_type, columns = schemas.get(layer, crack_schema)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "'crs' was not provided")
                pyogrio.raw.write(
                    str(path),
                    np.array([geometry for geometry, _ in features], object),
                    [_build_column(name, [row for _, row in features]) for name in columns],
                    columns,
                    layer=layer if number == 1 else f"{layer}_{number}",
                    driver="GPKG",
                    geometry_type=geometry_type,
                    crs=crs,
                    dataset_options={"VERSION": "1.2"},  # older QGIS releases warn of later ones
                )
