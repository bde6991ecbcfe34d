"""The parts of the markers' paper that could be taken for cracks: its print, edge and shadow.

Blank paper is not excluded, since a white specimen on a dark background looks the same.
"""

from collections.abc import Sequence
from itertools import combinations

import cv2
import numpy as np

from crackseg.inference.gaps import apply_morphology, dilate
from crackseg.inspection.marker_sheet import (
    CARD_RATIO,
    CELL_COUNT,
    MARKER_CENTERS_MM,
    PAPER_SIZE_MM,
    TEXT_RECTANGLES_MM,
    UNIT_SQUARE,
    get_marker_centers,
)
from crackseg.inspection.markers import Marker
from crackseg.io.images import Mask
from crackseg.measure.calibration import project_points
from crackseg.measure.geometry import Array, sample_nearest

WORKING_SIDE_PX = 48  # the marker's side in the reduced image that is searched
MAX_PAPER_DIAMETER_MM, MAX_PAPER_DIAMETER_SIDES = 450, 3  # the larger one applies
BRIGHTNESS_THRESHOLDS = (0.95, 0.9, 0.8, 0.7, 0.55)  # fractions of the marker's white level
MIN_MARGIN_BRIGHTNESS = 0.6  # likewise, beside the marker's corners
MIN_SOLIDITY = 0.75  # the print can form notches where the image border cuts the sheet
MAX_SURROUND_BRIGHTNESS = 0.93  # of the surface to the paper, on both sides of its edge
MARGIN_SIDES, MIN_MARGIN_PX = 0.08, 4  # covers the edge's shadow
LAYOUT_TOLERANCE = 0.1
SAMPLE_STEP_MM = 0.25
MAX_PRINT_BRIGHTNESS, MIN_PAPER_BRIGHTNESS = 0.7, 0.9  # fractions of the marker's white level
MIN_BLACK_FRACTION, MIN_PAPER_FRACTION = 0.1, 0.75  # of a rectangle's visible part
MAX_DARK_FRAME_FRACTION = 0.02  # allows for the cut marks
MIN_GLYPH_COUNT = 15


def _has_white_margin(gray: Array, marker: Marker) -> bool:
    corners = project_points(marker.homography, (1 + 0.5 / CELL_COUNT) * UNIT_SQUARE)
    levels = sample_nearest(gray, *corners.T)
    return bool(np.median(levels) >= MIN_MARGIN_BRIGHTNESS * marker.white_level)


def _find_outline(gray: Array, marker: Marker, marker_mm: float) -> Array | None:
    """Return the hull of the white region around `marker`, if it is convex and ends in a step."""
    max_diameter = max(MAX_PAPER_DIAMETER_MM / marker_mm, MAX_PAPER_DIAMETER_SIDES)
    zoom = min(1, WORKING_SIDE_PX / marker.side_px)
    reduced = cv2.resize(gray, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    seeds = (project_points(marker.homography, 1.15 * UNIT_SQUARE) + 0.5) * zoom
    seeds = np.clip(seeds.astype(int), 0, np.subtract(reduced.shape[::-1], 1))
    for fraction in BRIGHTNESS_THRESHOLDS:
        is_white = apply_morphology(cv2.MORPH_OPEN, reduced > fraction * marker.white_level, 1)
        labels = cv2.connectedComponents(is_white.view(np.uint8), connectivity=4)[1]
        seed_labels = labels[seeds[:, 1], seeds[:, 0]]
        region = is_white & (labels == seed_labels.max())
        if not region.any():
            continue
        [contour], _ = cv2.findContours(
            region.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
        )
        hull = cv2.convexHull(contour)
        outline: Array = (hull.reshape(-1, 2) + 0.5) / zoom - 0.5
        extent = project_points(np.linalg.inv(marker.homography), outline).astype(np.float32)
        if 2 * cv2.minEnclosingCircle(extent)[1] > max_diameter:
            break  # lower thresholds give supersets
        inside = cv2.fillConvexPoly(np.zeros_like(reduced), hull, 1).view(np.bool_)
        inner_ring = reduced[region & dilate(~inside, 4)]
        outer_ring = reduced[dilate(inside, 7) & ~dilate(inside, 3)]
        if (
            inner_ring.size
            and outer_ring.size
            and inside[seeds[:, 1], seeds[:, 0]].all()
            and cv2.contourArea(contour) >= MIN_SOLIDITY * cv2.contourArea(hull)
            and np.percentile(outer_ring, 90) <= MAX_SURROUND_BRIGHTNESS * np.median(inner_ring)
        ):
            return outline
    return None


def _find_uncut_sheet(markers: Sequence[Marker], marker_mm: float) -> list[Array]:
    """Return the sheet's corners if three markers lie as printed, or else an empty list."""
    printed = [marker for marker in markers if marker.marker_id < len(MARKER_CENTERS_MM)]
    for first, *others in combinations(printed, 3):
        group = first, *others
        centers = MARKER_CENTERS_MM[[marker.marker_id for marker in group]]
        points = np.array([marker.center for marker in group])
        offsets = project_points(np.linalg.inv(first.homography), points)
        errors = np.abs(offsets * marker_mm - (centers - centers[0]))
        if errors.max() <= LAYOUT_TOLERANCE * np.ptp(MARKER_CENTERS_MM):
            corners = [project_points(marker.homography, UNIT_SQUARE) for marker in group]
            layout = centers[:, None] + marker_mm * UNIT_SQUARE
            homography, _ = cv2.findHomography(np.vstack(layout), np.vstack(corners))
            return [project_points(homography, UNIT_SQUARE * PAPER_SIZE_MM)]
    return []


def _clip_polygon(polygon: Array, outline: Array) -> Array:
    """Return the intersection of two convex polygons, which may be empty."""
    _, points = cv2.intersectConvexConvex(polygon.astype(np.float32), outline.astype(np.float32))
    return np.empty((0, 2)) if points is None else points.reshape(-1, 2)


def _sample_rectangle(gray: Array, homography: Array, center: Array, size: Array) -> Array:
    """Return the gray levels of a rectangle of the sheet, with NaN outside the image."""
    offsets = (np.arange(-side / 2, side / 2, SAMPLE_STEP_MM) for side in size)
    x, y = project_points(homography, center + np.dstack(np.meshgrid(*offsets))).T
    is_visible = (x >= 0) & (x < gray.shape[1]) & (y >= 0) & (y < gray.shape[0])
    return np.where(is_visible, sample_nearest(gray, x, y), np.nan)


def _find_nearby_print(gray: Array, marker: Marker, marker_mm: float) -> list[Array]:
    """Return the other markers and the text of an uncut sheet, where the image shows print."""
    centers, areas = get_marker_centers(marker_mm), []
    if marker.marker_id >= len(centers):
        return []
    to_marker = np.diag([1, 1, float(marker_mm)])
    to_marker[:2, 2] = -centers[marker.marker_id]
    homography = marker.homography @ to_marker
    others = np.delete(centers, marker.marker_id, axis=0)
    cards = [(center, np.full(2, CARD_RATIO * marker_mm)) for center in others]
    for index, (center, size) in enumerate([*cards, *TEXT_RECTANGLES_MM]):
        levels = _sample_rectangle(gray, homography, center, size) / marker.white_level
        is_dark, visible_count = levels < MAX_PRINT_BRIGHTNESS, np.isfinite(levels).sum()
        if index < len(cards):  # a marker that the image border cuts: black, in a white frame
            frame = np.concatenate([is_dark[0], is_dark[-1], is_dark[:, 0], is_dark[:, -1]])
            is_print = (
                frame.mean() < MAX_DARK_FRAME_FRACTION
                and is_dark.sum() > MIN_BLACK_FRACTION * visible_count
            )
        else:
            is_print = (
                cv2.connectedComponents(is_dark.astype(np.uint8))[0] > MIN_GLYPH_COUNT
                and (levels > MIN_PAPER_BRIGHTNESS).sum() > MIN_PAPER_FRACTION * visible_count
            )
        if is_print:
            areas.append(project_points(homography, center + size * UNIT_SQUARE))
    return areas


def find_paper(gray: Array, markers: Sequence[Marker], marker_mm: float) -> Mask:
    """Return True on the markers, their cards, their paper's outline and the sheet's text."""
    paper, sheets = np.zeros_like(gray), _find_uncut_sheet(markers, marker_mm)
    for marker in markers:
        square, card = (project_points(marker.homography, r * UNIT_SQUARE) for r in (1, CARD_RATIO))
        areas, outline = [square], None
        if _has_white_margin(gray, marker):
            outline = _find_outline(gray, marker, marker_mm)
            printed = [card, *(sheets or _find_nearby_print(gray, marker, marker_mm))]
            areas += [area if outline is None else _clip_polygon(area, outline) for area in printed]
        margin = round(max(MIN_MARGIN_PX, MARGIN_SIDES * marker.side_px))
        polygons = [np.rint(area).astype(np.int32) for area in areas if len(area)]
        for polygon in polygons:
            cv2.fillConvexPoly(paper, polygon, 1)
        if outline is not None:
            polygons.append(np.rint(outline).astype(np.int32))
        cv2.polylines(paper, polygons, True, 1, 2 * margin)
    return paper.view(np.bool_)
