"""Which crack a point or a mask pixel belongs to, by the nearest centerline."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import cv2
import numpy as np
from scipy.spatial import KDTree

from crackseg.io.images import Mask, get_size
from crackseg.measure import Crack
from crackseg.measure.geometry import Array, Polylines, expand_ranges

NO_CRACK = 0  # crack numbers start at 1


class CrackPixels(NamedTuple):
    """The N foreground pixels of a mask."""

    points: Array  # (N, 2) integer x and y within the mask
    numbers: Array  # (N,) NO_CRACK where a component is under the minimum length


class CenterlineIndex:
    """Samples of numbered centerlines, at most 1 px apart.

    Attributes:
        points: (N, 2).
        line_indices: (N,) the index of each point's polyline, counted over all cracks.
        numbers: (N,) the number of each point's crack.
    """

    def __init__(self, centerlines: Mapping[int, Sequence[Array]]) -> None:
        lines = [line for lines in centerlines.values() for line in lines]
        self.points, self.line_indices = np.empty((0, 2)), np.empty(0, int)
        if lines:
            polylines = Polylines(np.concatenate(lines), np.array([*map(len, lines)]))
            counts = polylines.lengths.astype(int) + 1
            self.line_indices, ranks = expand_ranges(counts)
            arc_lengths = (ranks + 0.5) * (polylines.lengths / counts)[self.line_indices]
            self.points = polylines.interpolate(self.line_indices, arc_lengths)
        line_numbers = [number for number, lines in centerlines.items() for _ in lines]
        self.numbers = np.array(line_numbers, int)[self.line_indices]

    @classmethod
    def from_cracks(cls, cracks: Mapping[int, Crack]) -> Self:
        return cls({number: crack.centreline_px for number, crack in cracks.items()})

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.points, balanced_tree=False)

    def find_numbers(self, points: Array, max_distance_px: float = np.inf) -> Array:
        """Return the nearest crack's number for each of (N, 2) `points`, or NO_CRACK."""
        indices = self.tree.query(points, distance_upper_bound=max_distance_px)[1]
        return np.asarray(np.append(self.numbers, NO_CRACK)[indices])

    def assign_pixels(self, mask: Mask, origin: tuple[int, int] = (0, 0)) -> CrackPixels:
        """Assign the pixels of `mask`, whose top left pixel is at `origin` in the image."""
        indices, size = np.flatnonzero(mask), get_size(mask)
        points = np.column_stack(np.divmod(indices, size[0])[::-1])
        if not (len(indices) and len(self.points)):
            return CrackPixels(points, np.full(len(indices), NO_CRACK))
        component_count, labels = cv2.connectedComponents(mask.astype(np.uint8))
        samples = np.rint(self.points - origin).astype(int)
        is_inside = ((samples >= 0) & (samples < size)).all(axis=1)
        sample_labels, sample_numbers = labels[*samples[is_inside].T[::-1]], self.numbers[is_inside]
        component_numbers = np.full(component_count, NO_CRACK)
        component_numbers[sample_labels] = sample_numbers
        # Only the components that several cracks share need the tree.
        shared_labels = sample_labels[component_numbers[sample_labels] != sample_numbers]
        pixel_labels: Array = labels.take(indices)
        numbers, is_shared = component_numbers[pixel_labels], np.isin(pixel_labels, shared_labels)
        if is_shared.any():
            numbers[is_shared] = self.find_numbers(points[is_shared] + origin)
        return CrackPixels(points, numbers)
