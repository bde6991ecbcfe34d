"""The lines to examine: the later survey's cracks, and new lines that start at them."""

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree

from crackseg.inspection.comparison.equalization import equalize_images
from crackseg.inspection.comparison.sections import SECTION, resample_polyline, sample_sections
from crackseg.io.images import Mask
from crackseg.measure import Crack, Segment, assemble_cracks, trace_cracks
from crackseg.measure.geometry import Array

BORDER_PX = 3  # of the overlap, where resampling and vignetting by fill colors differ
MAX_START_DISTANCE_PX = 35  # from a crack's edge to an end of a line that continues it
MIN_RIDGE_STRENGTH, MIN_LINE_LENGTH_PX, MAX_SHORT_WIDTH_PX = 2.4, 10, 7


def _sample_segment(segment: Segment, mm_per_px: float | None) -> tuple[Array, Array]:
    """Return points along the centerline, and the width of a band that holds the crack at each."""
    points, profile = resample_polyline(segment.centreline_px), segment.profile
    widths = np.full(len(points), segment.mask_width_px)
    if len(profile.widths):
        nearest = KDTree(profile.points_px).query(points)[1]
        measured = profile.widths[nearest] / (mm_per_px or 1)
        widths = np.fmax(measured, np.fmin(widths, measured + 3)).clip(max=1.5 * widths + 2)
        widths = gaussian_filter1d(widths, 2)
    return points, widths


def _trace_added_lines(is_line: Mask) -> list[Crack]:
    mask = cv2.morphologyEx(is_line.view(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3)))
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(mask)
    is_long = np.hypot(*boxes[:, 2:4].T) >= MIN_LINE_LENGTH_PX
    is_long[0] = False
    lines = assemble_cracks(trace_cracks(is_long[labels]), split_components=False).cracks
    # A short, wide one is the lobe of a stain.
    return [one for one in lines if one.mask_width_px < max(MAX_SHORT_WIDTH_PX, one.length_px / 5)]


def sample_cracks(
    before: Array, after: Array, overlap: Mask, cracks: list[Crack]
) -> list[tuple[Array, Array]]:
    """Return the sections of each crack, and those of the added lines that start at it.

    Args:
        before: The earlier uint8 gray image, on the grid of `after`.
        after: The later image.
        overlap: True where both are valid.
        cracks: Those of the later image, at least one.
    """
    kernel = np.ones((2 * BORDER_PX + 1,) * 2)
    overlap = cv2.erode(overlap.view(np.uint8), kernel, borderValue=0).view(bool)
    lines = [[_sample_segment(s, crack.mm_per_px) for s in crack.segments] for crack in cracks]
    points, widths = map(np.concatenate, zip(*(s for line in lines for s in line), strict=True))
    is_texture = overlap.copy()
    for center, width in zip(points.round().astype(int).tolist(), widths, strict=True):
        cv2.circle(is_texture.view(np.uint8), center, int(0.6 * width + 4), 0, cv2.FILLED)
    pair = equalize_images(before, after, is_texture, points)
    overlap &= pair.gain > 0

    sections = [
        np.concatenate([sample_sections(pair, overlap, *segment) for segment in line])
        for line in lines
    ]
    owners = np.repeat(np.arange(len(cracks)), [*map(len, sections)])
    tree, extensions = KDTree(points), [[np.zeros(0, SECTION)] for _ in cracks]
    for line in _trace_added_lines(is_texture & (pair.added_ridges > MIN_RIDGE_STRENGTH)):
        distances, indices = tree.query(np.concatenate([p[[0, -1]] for p in line.centreline_px]))
        if (distances - widths[indices] / 2).min() <= MAX_START_DISTANCE_PX:
            extensions[owners[indices[distances.argmin()]]] += [
                sample_sections(pair, overlap, *_sample_segment(s, None)) for s in line.segments
            ]
    return [*zip(sections, map(np.concatenate, extensions), strict=True)]
