"""Operations on vectors of shape (..., 2) and on polylines of shape (N, 2)."""

from collections.abc import Iterator
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

Array = NDArray[Any]

MAX_BATCH_ELEMENTS = 2**17


def rotate_90(vectors: Array) -> Array:
    return vectors[..., ::-1] * (1, -1)


def compute_norms(vectors: Array) -> Array:
    return np.asarray(np.hypot(vectors[..., 0], vectors[..., 1]))


def normalize_vectors(vectors: Array) -> Array:
    return np.asarray(vectors / np.maximum(compute_norms(vectors)[..., None], 1e-9))


def compute_angles(first: Array, second: Array) -> Array:
    """Return the angles between unit vectors, in radians from 0 to pi."""
    return np.asarray(np.arccos(np.vecdot(first, second).clip(-1, 1)))


def expand_ranges(counts: Array) -> tuple[Array, Array]:
    """Concatenate `range(count)` for all `counts`. Return each element's range index and value."""
    indices = np.repeat(np.arange(len(counts)), counts)
    return indices, np.arange(len(indices)) - (counts.cumsum() - counts)[indices]


def iterate_batches(sizes: Array) -> Iterator[tuple[Array, int]]:
    """Yield the indices of rows of similar `sizes`, and their maximum size as an integer."""
    buckets = (2 * np.log2(np.maximum(sizes, 64))).astype(int)
    for bucket in np.unique(buckets):
        indices = np.flatnonzero(buckets == bucket)
        size = int(sizes[indices].max()) + 1
        step = max(1, MAX_BATCH_ELEMENTS // size)
        for start in range(0, len(indices), step):
            yield indices[start : start + step], size


def sample_nearest(image: Array, x: Array, y: Array) -> Array:
    """Return the nearest pixels of an image of shape (height, width), with replicated borders."""
    height, width = image.shape
    columns = (x + 0.5).astype(np.intp).clip(0, width - 1)
    return np.asarray(image.take((y + 0.5).astype(np.intp).clip(0, height - 1) * width + columns))


class Polylines:
    """Many polylines in one array, so that an operation on all of them is one NumPy call.

    Polyline `i` has the end indices `2 * i` and `2 * i + 1`, for its first and its last vertex.

    Args:
        points: The concatenated vertices, of shape (N, 2).
        counts: The vertex count of each polyline, which is at least 2.
    """

    def __init__(self, points: Array, counts: Array) -> None:
        self.points, self.counts, self.starts = points, counts, counts.cumsum() - counts
        self.indices = np.repeat(np.arange(len(counts)), counts)
        steps = compute_norms(np.diff(points, axis=0, prepend=points[:1]))
        steps[self.starts] = 1  # keeps the polylines apart in `interpolate`
        self._positions = steps.cumsum()
        self.arc_lengths: Array = self._positions - self._positions[self.starts][self.indices]
        self.lengths: Array = self.arc_lengths[self.starts + counts - 1]

    def interpolate(self, indices: Array, arc_lengths: Array) -> Array:
        """Return the points at `arc_lengths` along the polylines `indices`, clipped to them."""
        offsets = self._positions[self.starts[indices]]
        positions = offsets + np.clip(arc_lengths, 0, self.lengths[indices])
        vertices = self.points[:, 0] + 1j * self.points[:, 1]  # one np.interp call for x and y
        return np.asarray(np.interp(positions, self._positions, vertices)[..., None].view(float))

    def interpolate_from_ends(self, ends: Array, distances: Array) -> Array:
        """Return the points at the arc lengths `distances` from `ends`."""
        arc_lengths = np.where(ends % 2, self.lengths[ends // 2] - distances, distances)
        return self.interpolate(ends // 2, arc_lengths)

    def replace_ends(self, trim_lengths: Array, end_points: Array) -> Self:
        """Cut `trim_lengths` (2 P,) off the ends, and continue to `end_points` (2 P, 2)."""
        ends = np.arange(len(trim_lengths))
        lower, upper = trim_lengths[::2], self.lengths - trim_lengths[1::2]
        is_kept = (self.arc_lengths > lower[self.indices]) & (
            self.arc_lengths < upper[self.indices]
        )
        cut_points = self.interpolate_from_ends(ends, trim_lengths)
        # The parts are in the order of a polyline's vertices, which the stable sort preserves.
        parts = end_points[::2], cut_points[::2], self.points[is_kept], cut_points[1::2]
        points = np.concatenate([*parts, end_points[1::2]])
        indices = np.concatenate(
            [ends[::2] // 2] * 2 + [self.indices[is_kept]] + [ends[::2] // 2] * 2
        )
        return type(self)(points[indices.argsort(kind="stable")], np.bincount(indices))

    def _extend(self, indices: Array, vertex_numbers: Array, is_closed: Array) -> Array:
        """Return vertices by number. Beyond its ends, a polyline is periodic or point-reflected."""
        starts, last = self.starts[indices], self.counts[indices] - 1
        periods, numbers = np.divmod(vertex_numbers, np.where(is_closed, last, 2 * last))
        first_points, last_points = self.points[starts], self.points[starts + last]
        points = self.points[starts + last - np.abs(numbers - last)]
        points = np.where((numbers > last)[:, None], 2 * last_points - points, points)
        return np.asarray(points + 2 * periods[:, None] * (last_points - first_points))

    def smooth_vertices(self, sigmas: Array, is_closed: Array) -> Self:
        """Apply Gaussians of about `sigmas` vertices with twicing, which limits shrinkage."""
        points, levels = np.empty_like(self.points), np.rint(4 * np.log2(sigmas))
        for level in np.unique(levels):
            sigma, selected = 2 ** (level / 4), np.flatnonzero(levels == level)
            margin = int(6 * sigma) + 1
            rows, numbers = expand_ranges(self.counts[selected] + 2 * margin)
            indices, numbers = selected[rows], numbers - margin
            padded = self._extend(indices, numbers, is_closed[indices])
            smoothed = gaussian_filter1d(padded, sigma, axis=0, truncate=3)
            corrected = 2 * smoothed - gaussian_filter1d(smoothed, sigma, axis=0, truncate=3)
            is_inside = (numbers >= 0) & (numbers < self.counts[indices])
            points[(self.starts[indices] + numbers)[is_inside]] = corrected[is_inside]
        return type(self)(points, self.counts)


def simplify_polyline(polyline: Array, tolerance: float) -> Array:
    """Apply the Douglas-Peucker algorithm."""
    if len(polyline) <= 2:
        return polyline
    # Split it, because OpenCV treats a closed polyline as a polygon.
    middle = len(polyline) // 2
    first, second = (
        cv2.approxPolyDP(half.astype(np.float32), tolerance, False).reshape(-1, 2)
        for half in (polyline[: middle + 1], polyline[middle:])
    )
    return np.concatenate([first, second[1:]], dtype=float)
