"""Per-image scales from a spreadsheet's CSV export: a value, two points or four corners."""

import csv
import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import combinations
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from crackseg.errors import InputError, format_truncated_list, require
from crackseg.io.discovery import normalize_name
from crackseg.io.inputs import InputImage
from crackseg.measure.calibration import Calibration, compute_jacobians, project_points
from crackseg.measure.geometry import Array

# Headers in lowercase, with only their letters.
IMAGE_HEADERS = ("photo", "file", "filename", "image", "name", "path")
SCALE_HEADERS = ("mmperpx", "mmperpixel", "mmpx", "mmpixel")
SIZE_HEADERS = {"distancemm": "distance_mm", "widthmm": "width_mm", "heightmm": "height_mm"}
COORDINATE_COLUMNS = [f"{axis}{number}" for number in "1234" for axis in "xy"]
POINT_COLUMNS = [*COORDINATE_COLUMNS[:4], "distance_mm"]
CORNER_COLUMNS = [*COORDINATE_COLUMNS, "width_mm", "height_mm"]
POINT_ERROR_PX = 1  # of each coordinate that a user picks, at 90% confidence
MIN_POINT_DISTANCE_PX = 10
MAX_ANISOTROPY, MAX_SWAP_GAIN = 1.5, 1.25  # 1.5 is a tilt of 48 degrees; both must be exceeded


class ScaleRow(NamedTuple):
    line_number: int
    image_name: str
    cells: dict[str, str]  # by column name, without the empty ones
    delimiter: str


class ImageScale(NamedTuple):
    calibration: Calibration
    points: Array  # that the row gives, with shape (0, 2), (2, 2) or (4, 2)


def _normalize_key(name: str) -> str:
    return normalize_name(name).strip().replace("\\", "/").removeprefix("./")


def _normalize_header(cell: str) -> str:
    if match := re.fullmatch("([xy][1-4])(px)?", re.sub("[^a-z0-9]", "", cell.lower())):
        return match[1]
    letters = re.sub("[^a-z]", "", cell.lower())
    return "mm_per_px" if letters in SCALE_HEADERS else SIZE_HEADERS.get(letters, letters)


def _read_rows(path: Path) -> Iterator[ScaleRow]:
    """Yield the rows below the header, using the first delimiter that gives a header row."""
    lines = path.read_text("utf-8-sig").splitlines(keepends=True)
    for delimiter in ",;\t|":
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        for row in reader:
            headers = [*map(_normalize_header, row)]
            image_columns = [headers.index(name) for name in IMAGE_HEADERS if name in headers]
            # Without coordinates, a column such as distance_mm holds the user's own notes.
            known = {"mm_per_px", *(POINT_COLUMNS + CORNER_COLUMNS if "x1" in headers else ())}
            columns = {name: index for index, name in enumerate(headers) if name in known}
            if not (image_columns and columns):
                continue
            for name in columns:
                require(
                    headers.count(name) == 1, f"{path} has several scale columns {name}. Keep one."
                )
            column_count = max(index for index, cell in enumerate(row) if cell.strip()) + 1
            for cells in reader:
                require(
                    not "".join(cells[column_count:]).strip(),
                    f"{path}, line {reader.line_num}, has more cells than the header. "
                    "Use a decimal point, and quote names that contain commas.",
                )
                cells += [""] * column_count
                texts = {name: text for name, i in columns.items() if (text := cells[i].strip())}
                yield ScaleRow(reader.line_num, cells[image_columns[0]], texts, delimiter)
            return
    raise InputError(
        f"{path} has no header row. Expected CSV UTF-8 with the columns photo and mm_per_px, or "
        f"photo, {', '.join(POINT_COLUMNS)}."
    )


def _parse_number(row: ScaleRow, name: str) -> float:
    text = row.cells[name]
    # Locales that group digits with a point do not delimit cells with a comma.
    separators = "," if row.delimiter == "," else ",."
    require(
        name == "mm_per_px" or not re.fullmatch(rf"[1-9]\d{{0,2}}[{separators}]\d{{3}}", text),
        f"{name} {text!r} is ambiguous. Use no thousands separator, and at most two decimals.",
    )
    value = math.nan
    with suppress(ValueError):  # float() would accept underscores between digits
        value = float(text.replace(",", ".").replace("_", " "))
    is_coordinate = name in COORDINATE_COLUMNS
    require(
        abs(value) < 1e9 and (is_coordinate or value > 0),
        f"invalid {name} {text!r}. Expected a {'' if is_coordinate else 'positive '}number "
        "such as 0.25.",
    )
    return value


def _calibrate_from_corners(corners: Array, width_mm: float, height_mm: float) -> Calibration:
    require(
        cv2.isContourConvex(corners.astype(np.float32)),
        "the corners form no convex quadrilateral. List them in order around the rectangle.",
    )
    rectangle = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * (width_mm, height_mm)
    displacements = POINT_ERROR_PX * np.eye(9, 8, -1).reshape(9, 4, 2)  # the first is zero
    homography, *perturbations = (
        cv2.getPerspectiveTransform(*np.array([points, rectangle], np.float32))
        for points in corners + displacements
    )
    center = project_points(np.linalg.pinv(homography), rectangle.mean(axis=0))
    jacobian, aspect_ratio = compute_jacobians(homography, center), width_mm / height_mm
    swapped = np.diag([1 / aspect_ratio, aspect_ratio]) @ jacobian
    require(
        np.linalg.cond(jacobian) <= max(MAX_ANISOTROPY, MAX_SWAP_GAIN * np.linalg.cond(swapped)),
        f"width_mm {width_mm:g} and height_mm {height_mm:g} appear to be swapped. width_mm is from "
        "corner 1 to 2. If the view is that oblique, give the corners of a square.",
    )
    return Calibration.from_homography(homography, center, "corners", 0, perturbations)


def _parse_scale(row: ScaleRow) -> ImageScale:
    """Raises InputError with a message that follows the row's location."""
    columns = next(
        (c for c in (["mm_per_px"], POINT_COLUMNS, CORNER_COLUMNS) if set(c) == set(row.cells)), []
    )
    require(
        bool(columns),
        f"it has {', '.join(row.cells)}. Expected only mm_per_px, only x1 to y2 with distance_mm, "
        "or only x1 to y4 with width_mm and height_mm.",
    )
    values = [_parse_number(row, name) for name in columns]
    points = np.reshape(values[: len(set(columns) & set(COORDINATE_COLUMNS))], (-1, 2))
    if not len(points):
        return ImageScale(Calibration.from_scale(values[0]), points)
    distance_px = min(math.dist(*pair) for pair in combinations(points, 2))
    require(
        distance_px >= MIN_POINT_DISTANCE_PX,
        f"two points are {distance_px:.1f} px apart. Expected at least {MIN_POINT_DISTANCE_PX} px.",
    )
    if len(points) == 4:
        return ImageScale(_calibrate_from_corners(points, *values[-2:]), points)
    error = math.sqrt(2) * POINT_ERROR_PX / distance_px
    return ImageScale(Calibration.from_scale(values[-1] / distance_px, "points", error), points)


def _list_candidate_keys(path: Path) -> list[str]:
    """Return each trailing part of `path`, longest first, with and without the extension."""
    parts = Path(os.path.abspath(path)).parts  # noqa: PTH100 (symbolic links keep their names)
    keys = [_normalize_key(Path(*parts[start:]).as_posix()) for start in range(len(parts))]
    return [name for key in keys for name in (key, key.removesuffix(_normalize_key(path.suffix)))]


def read_scales(
    path: Path, images: Sequence[InputImage], ignored_paths: Sequence[Path]
) -> dict[InputImage, ImageScale]:
    """Return the scale of each image that has one in the CSV file `path`.

    A row that matches neither `images` nor `ignored_paths` is an error.
    """
    require(path.is_file(), f"There is no file {path}. Check --scales.")
    rows_by_key = defaultdict(list)
    try:
        for row in _read_rows(path):
            rows_by_key[_normalize_key(row.image_name)].append(row)
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from error
    keys = {
        image: next((key for key in _list_candidate_keys(image.path) if key in rows_by_key), None)
        for image in images
    }
    scales: dict[InputImage, ImageScale] = {}
    match_counts = Counter(keys.values())
    for image, key in keys.items():
        require(
            not key or match_counts[key] == 1,
            f"{key} in {path} matches several images. Add the directory and the extension.",
        )
        for row in filter(attrgetter("cells"), rows_by_key[key] if key else []):
            try:
                scale = _parse_scale(row)
            except InputError as error:
                raise InputError(f"{path}, line {row.line_number}: {error}") from error
            first = scales.setdefault(image, scale)
            require(
                np.array_equal(first.calibration.homography, scale.calibration.homography),
                f"{path} has different scales for {key}. Keep one.",
            )
    missing = format_truncated_list([i.relative_path for i in images if i not in scales])
    matched_keys = set(match_counts).union(*map(_list_candidate_keys, ignored_paths))
    unmatched_rows = [
        f"{row.image_name!r} (line {row.line_number})"
        for key, rows in rows_by_key.items()
        for row in rows
        if row.cells and key not in matched_keys
    ]
    require(
        not unmatched_rows,
        f"{path} has rows that match no image: {format_truncated_list(unmatched_rows)}. Correct "
        "or delete them." + (f" Images without a row: {missing}." if missing else ""),
    )
    require(bool(scales or not images), f"{path} has no scale for {missing}. Add rows.")
    return scales
