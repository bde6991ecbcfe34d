"""Bridges: straight links across short gaps between endpoints that face each other."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import KDTree

from crackseg.io.images import RGBImage
from crackseg.measure.centerlines import Centerlines
from crackseg.measure.geometry import (
    Array,
    compute_angles,
    compute_norms,
    normalize_vectors,
    rotate_90,
    sample_nearest,
)

# A gap is short relative to the radius or to the length of both centerlines, within a range.
# A longer gap, or one at a corner, needs a line that is almost as dark as the crack, and must be
# shorter than both centerlines.
MAX_GAP_IN_RADII, MAX_GAP_FRACTION, MAX_GAP_RANGE_PX = 16, 0.3, (40, 120)
MAX_GAP_IN_LENGTHS = 1.5  # of the longer centerline, so that pores are not strung together
# The angle between a bridge and the centerline at each of its ends is limited, by the gap's length.
GAP_KNOTS_PX, MAX_ANGLE_KNOTS = (10, 30), np.radians([100, 55])
MIN_LENGTH_PX = 3  # of a centerline that is bridged
CANDIDATE_COUNT = 8  # nearest endpoints
BAND_SHAPE = 12, 11  # samples along and across
MIN_CONTRAST_GRAY_LEVELS = 4
MIN_CONTRAST_FRACTIONS = 0.25, 0.6  # of the crack's at both ends, for a likely bridge and others
MAX_DIRECTION_COSINE = 0.3  # between the outward directions of two ends
MIN_RIDGE_LOGITS, MIN_RIDGE_FRACTION = 0.7, 0.65


class Bridges(NamedTuple):
    """B links between two endpoints of `Centerlines`."""

    ends: Array  # (B, 2) end indices
    points: Array  # (B, 2, 2) the endpoints
    inner_points: Array  # (B, 2, 2) on the centerlines, shortly before the endpoints
    radii: Array  # (B,) of the narrower centerline
    is_likely: Array  # (B,) short, and aligned with both centerlines


def _find_candidates(centerlines: Centerlines) -> Bridges:
    """Return the pairs of endpoints of different components that face each other, best first."""
    polylines, ends = centerlines.polylines, np.flatnonzero(centerlines.is_endpoint)
    ends = ends[polylines.lengths[ends // 2] >= MIN_LENGTH_PX]
    radii, lengths = centerlines.radii[ends // 2], polylines.lengths[ends // 2]
    points, inner_points = polylines.interpolate_from_ends(ends, np.outer([0, 1], 4 * radii + 6))
    directions = normalize_vectors(points - inner_points)
    neighbors = KDTree(points).query(
        points, CANDIDATE_COUNT + 1, distance_upper_bound=MAX_GAP_RANGE_PX[1]
    )[1]
    sources, ranks = np.nonzero(neighbors < len(ends))
    pairs = np.unique(np.sort([sources, neighbors[sources, ranks]], axis=0).T, axis=0)
    first, second = pairs.T
    gaps = compute_norms(points[second] - points[first])
    # Step back from the endpoints, since the direction across a very short gap is noise.
    anchors = points - directions * (radii + 2)[:, None]
    across = normalize_vectors(anchors[second] - anchors[first])
    angles = compute_angles(directions[pairs], np.stack([across, -across], axis=1))
    angles *= (lengths > 4 * radii)[pairs]  # a blob has no direction
    max_gaps = np.maximum(MAX_GAP_IN_RADII * radii, MAX_GAP_FRACTION * lengths)[pairs].min(axis=1)
    is_short = gaps <= max_gaps.clip(*MAX_GAP_RANGE_PX)
    is_valid = gaps <= MAX_GAP_IN_LENGTHS * lengths[pairs].max(axis=1)
    max_angles = np.interp(gaps, GAP_KNOTS_PX, MAX_ANGLE_KNOTS)
    is_aligned = angles.max(axis=1) <= max_angles
    # A short gap at a corner continues one of the centerlines.
    is_corner = (angles.min(axis=1) <= max_angles) & (angles.max(axis=1) <= MAX_ANGLE_KNOTS[0])
    is_valid &= is_aligned | (is_short & is_corner)
    is_likely = is_short & is_aligned
    is_valid &= is_likely | (gaps <= lengths[pairs].min(axis=1))
    is_valid &= (
        np.vecdot(directions[first], directions[second]) < MAX_DIRECTION_COSINE
    ) | ~angles.all(axis=1)
    is_valid &= np.ptp(centerlines.labels[ends[pairs] // 2], axis=1) > 0
    costs = (gaps + 4) * (1 + angles.sum(axis=1))
    order = np.flatnonzero(is_valid)[costs[is_valid].argsort()]
    columns = ends[pairs], points[pairs], inner_points[pairs], radii[pairs].min(axis=1), is_likely
    return Bridges(*(column[order] for column in columns))


def _sample_bands(image: Array, starts: Array, stops: Array, radii: Array) -> Array:
    """Sample a band along each line and one on each side, with shape (3, B, *BAND_SHAPE).

    A longer band is wider, since a crack does not cross a gap in a straight line.
    """
    row_count, column_count = BAND_SHAPE
    along = (np.arange(row_count)[:, None] + 0.5) / row_count
    across = np.linspace(-1, 1, column_count) + np.array([0, -2.5, 2.5])[:, None, None, None]
    half_widths = radii + 1 + compute_norms(stops - starts) / 10
    normals = rotate_90(normalize_vectors(stops - starts)) * half_widths[:, None]
    origins, vectors, normals = (a.T[..., None, None] for a in (starts, stops - starts, normals))
    x, y = (origins + along * vectors)[:, None] + across * normals[:, None]
    return sample_nearest(image, x, y)


def _compute_contrast(gray: Array, starts: Array, stops: Array, radii: Array) -> Array:
    """Return how much darker most of each band is than the side bands, which control texture."""
    center, *sides = _sample_bands(gray, starts, stops, radii).min(axis=3).astype(float)
    return np.asarray(np.median(np.minimum(*sides) - center, axis=1))


def find_bridges(
    centerlines: Centerlines,
    image: RGBImage | None,
    logits: Array | None = None,
    min_logit: float = 0,
) -> Bridges:
    """Return the bridges that `image` or `logits` support. They close no loop.

    The image supports a bridge if a dark line crosses the gap, and the logits do if, along most
    of a likely bridge, they reach `min_logit` or exceed those on both sides.
    """
    candidates = _find_candidates(centerlines)
    starts, stops = candidates.points.swapaxes(0, 1)
    is_supported = np.zeros(len(starts), bool)
    if image is not None and len(starts):
        gray, radii = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), candidates.radii
        references = [
            _compute_contrast(gray, candidates.inner_points[:, i], candidates.points[:, i], radii)
            for i in (0, 1)
        ]
        fractions = np.where(candidates.is_likely, *MIN_CONTRAST_FRACTIONS)
        min_contrast = fractions * np.mean(references, axis=0)
        contrast = _compute_contrast(gray, starts, stops, radii)
        is_supported |= contrast >= min_contrast.clip(MIN_CONTRAST_GRAY_LEVELS)
    if logits is not None:
        ridges, *sides = _sample_bands(logits, starts, stops, candidates.radii).max(axis=3)
        is_ridge = ridges >= np.minimum(min_logit, np.maximum(*sides) + MIN_RIDGE_LOGITS)
        is_supported |= candidates.is_likely & (is_ridge.mean(axis=1) >= MIN_RIDGE_FRACTION)
    selected, components = [], DisjointSet(centerlines.labels.tolist())
    for index in np.flatnonzero(is_supported):
        if components.merge(*centerlines.labels[candidates.ends[index] // 2].tolist()):
            selected.append(index)
    return Bridges(*(column[selected] for column in candidates))
