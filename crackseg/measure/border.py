"""The mask's width where it crosses the image border, which the sample points do not reach."""

from collections.abc import Iterator

import cv2
import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from crackseg.io.images import Mask
from crackseg.measure.geometry import Array

MAX_BORDER_GAP_PX = 3  # predicted and drawn masks often end slightly before the border


def _find_chords(mask: Mask, insets: Array) -> Iterator[Array]:
    """Yield the (x, y) pixels of each run of `mask` that follows the border at one distance."""
    y, x = np.divmod(np.flatnonzero(mask & (insets <= 1 + MAX_BORDER_GAP_PX)), mask.shape[1])
    points = np.column_stack([x, y, 2 * insets[y, x]])[insets[y, x] > 0]
    tree = KDTree(points)
    _, labels = connected_components(tree.sparse_distance_matrix(tree, 1.5), directed=False)
    yield from np.split(points[labels.argsort(), :2], np.bincount(labels).cumsum())[:-1]


def measure_border_widths(mask: Mask, valid_mask: Mask | None, points: Array) -> Array:
    """Return the mask's width in pixels at the border, for the nearest of `points`, and else 0.

    Invalid pixels count as outside the image.
    """
    is_valid = np.pad(np.ones_like(mask) if valid_mask is None else valid_mask, 1).view(np.uint8)
    insets = cv2.distanceTransform(is_valid, cv2.DIST_L1, 3, dstType=cv2.CV_8U)[1:-1, 1:-1]
    tree, widths = KDTree(points, balanced_tree=False), np.zeros(len(points))
    for chord in _find_chords(mask, insets):
        length = np.hypot(*np.ptp(chord, axis=0)) + 1
        low, high = (chord.min(axis=0) - int(length)).clip(0), chord.max(axis=0) + int(length) + 1
        crop = np.s_[low[1] : high[1], low[0] : high[0]]
        is_hidden = insets[crop] < insets[chord[0, 1], chord[0, 0]]
        distances = cv2.distanceTransform((mask[crop] | is_hidden).view(np.uint8), cv2.DIST_L2, 5)
        depths = distances[*(chord - low).T[::-1]]
        # A band of width w at an angle a to the border's normal has a chord of length w / cos(a),
        # whose maximum distance to the background is w / (1 + cos(a)). Solve for w.
        width = length / max(1, length / depths.max() - 1)
        distance, index = tree.query(chord[depths.argmax()])
        if distance < 2 * length + 10:  # otherwise the component has no sample points
            widths[index] = max(widths[index], width)
    return widths
