"""The connected components of a mask, as flat pixel lists that are processed all at once."""

from itertools import product

import cv2
import numpy as np

from crackseg.io.images import Mask, get_size
from crackseg.measure.geometry import Array, sample_nearest

# The eight rotations and reflections of the pixel grid, with shape (8, 2, 2).
ORIENTATIONS = np.array(
    [np.diag(signs)[order] for signs in product((1, -1), repeat=2) for order in ([0, 1], [1, 0])]
)
# Counterclockwise from the east: edge neighbors have even indices, and diagonal neighbors odd ones.
NEIGHBORS = np.array([(1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1)])
SMALL_HOLE_AREA_PX2, SMALL_HOLE_AREA_IN_WIDTHS2 = 4, 0.5  # the larger one applies


def _fill_small_holes(raster: Array, labels: Array, areas: Array) -> None:
    """Fill the holes that would add a loop to the skeleton, in both `raster` and `labels`."""
    contours = cv2.findContours(raster, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    owners = [int(labels[contour[0, 0, 1], contour[0, 0, 0]]) for contour in contours]
    perimeters = np.bincount(np.array(owners, int), [*map(len, contours)], len(areas))
    widths = 2 * areas / np.maximum(1, perimeters)
    max_areas = np.maximum(SMALL_HOLE_AREA_PX2, SMALL_HOLE_AREA_IN_WIDTHS2 * widths**2)
    for contour, label in zip(contours, owners, strict=True):
        area = cv2.contourArea(contour, oriented=True)  # positive for a hole
        if area > 0 and area - len(contour) / 2 + 1 <= max_areas[label]:  # Pick's theorem
            x, y, width, height = cv2.boundingRect(contour)
            box = np.s_[y : y + height, x : x + width]
            filled = cv2.fillPoly(
                np.zeros((height, width), np.uint8), [contour], 1, offset=(-x, -y)
            )
            enclosed = labels[box][filled > 0]
            if ((enclosed == 0) | (enclosed == label)).all():  # no other component is inside
                raster[box][filled > 0], labels[box][filled > 0] = 1, label


def _select_orientations(points: Array, labels: Array, label_count: int) -> Array:
    """Return for each label the index of the orientation that maximizes a sum of its moments."""

    def compute_means(values: Array) -> Array:
        sums = [np.bincount(labels, part, label_count) for part in (values.real, values.imag)]
        return np.asarray((sums[0] + 1j * sums[1]) / np.bincount(labels, None, label_count).clip(1))

    centered = points @ (1, 1j)
    centered -= compute_means(centered)[labels]
    squares = centered * centered
    second, third = compute_means(squares), compute_means(squares * centered)
    # An orientation maps z to u * z, or to u * conj(z) if it is a reflection.
    units, is_reflection = ORIENTATIONS[:, 0] @ (1, 1j), np.linalg.det(ORIENTATIONS) < 0
    second, third = (
        np.where(is_reflection, m.conj()[:, None], m[:, None]) for m in (second, third)
    )
    # The phase is arbitrary. It separates the orientations that mirror each other.
    return np.asarray(((second * units**2 + third * units**3) * np.exp(0.4j)).real.argmax(axis=1))


class Components:
    """The 8-connected components of `mask & valid_mask`, with small holes filled.

    Points are in image coordinates. Indices refer to the flattened `raster`.

    Attributes:
        raster: The 0/1 mask, padded by 1 px.
        labels: The component of each pixel of `raster`, from 1.
        areas: The pixel count of each label, excluding filled holes.
        indices: The foreground pixels.
        boundary_indices: The foreground pixels with an 8-neighbor in the background.
        orientations: The index in ORIENTATIONS of each pixel's component's canonical orientation,
            which makes its skeleton invariant to flips and 90 degree rotations of the mask.
    """

    def __init__(self, mask: Mask, valid_mask: Mask | None = None) -> None:
        self.image_size, self._invalid_distances = get_size(mask), None
        if valid_mask is not None:
            mask = mask & valid_mask
            self._invalid_distances = cv2.distanceTransform(
                valid_mask.astype(np.uint8), cv2.DIST_L1, 3, dstType=cv2.CV_8U
            )
        self.raster: Array = np.zeros((len(mask) + 2, mask.shape[1] + 2), np.uint8)
        self.raster[1:-1, 1:-1] = mask
        self.labels: Array = np.asarray(cv2.connectedComponents(self.raster)[1], np.int32)
        self.areas = np.bincount(self.labels[self.raster.view(np.bool_)], minlength=1)
        _fill_small_holes(self.raster, self.labels, self.areas)
        self.indices = np.flatnonzero(self.raster.view(np.bool_))
        self.neighbor_offsets: Array = NEIGHBORS @ (1, self.raster.shape[1])
        is_interior = cv2.erode(self.raster, np.ones((3, 3), np.uint8)).take(self.indices)
        self.boundary_indices: Array = self.indices[is_interior == 0]
        orientations = _select_orientations(
            self.unravel_indices(self.boundary_indices),
            self.labels.take(self.boundary_indices),
            len(self.areas),
        )
        self.orientations = np.zeros_like(self.raster)
        self.orientations.put(self.indices, orientations[self.labels.take(self.indices)])

    def find_outer_boundary(self) -> Array:
        """Return the background points with a 4-neighbor in the foreground."""
        neighbors = np.sort((self.boundary_indices + self.neighbor_offsets[::2, None]).ravel())
        is_first = np.diff(neighbors, prepend=-1) > 0
        return self.unravel_indices(neighbors[is_first & (self.raster.take(neighbors) == 0)])

    def unravel_indices(self, indices: Array) -> Array:
        rows, columns = np.divmod(indices, self.raster.shape[1])
        return np.asarray(np.stack([columns, rows], axis=-1) - 1.0)

    def get_labels(self, x: Array, y: Array) -> Array:
        """Return the labels of the nearest pixels, with 0 for the background."""
        return sample_nearest(self.labels, x + 1, y + 1)

    def compute_border_distances(self, points: Array) -> Array:
        """Return the distances to the last valid pixel of the image. They are negative outside."""
        distances = np.minimum(points, np.subtract(self.image_size, points) - 1).min(axis=-1)
        if self._invalid_distances is not None:
            invalid_distances = sample_nearest(self._invalid_distances, *points.T)
            return np.asarray(
                np.where(
                    invalid_distances < 255,
                    np.minimum(distances, invalid_distances - 1.0),
                    distances,
                )
            )
        return np.asarray(distances)
