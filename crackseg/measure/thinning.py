"""Guo-Hall thinning with the result of `skimage.morphology.thin`.

scikit-image scans every pixel in each iteration. This visits only the neighbors of deleted pixels.
"""

import cv2
import numpy as np

from crackseg.io.images import Mask
from crackseg.measure.components import NEIGHBORS, ORIENTATIONS
from crackseg.measure.geometry import Array

NEIGHBOR_BITS = (1 << np.arange(8)).astype(np.uint8)


def _build_deletion_table(subiteration: int, orientation: Array) -> Array:
    """Return whether the center pixel is deleted, for each of the 256 neighborhoods."""
    is_same_neighbor = (NEIGHBORS[:, None] == NEIGHBORS @ orientation).all(axis=2)
    bits = NEIGHBOR_BITS[is_same_neighbor.argmax(axis=1)]
    neighbors = np.roll(np.arange(256)[:, None] & bits > 0, 4 * subiteration, axis=1)
    edges, corners = neighbors[:, ::2], neighbors[:, 1::2]
    next_edges = np.roll(edges, -1, axis=1)
    is_simple = (~edges & (corners | next_edges)).sum(axis=1) == 1
    pair_count = np.minimum((edges | corners).sum(axis=1), (corners | next_edges).sum(axis=1))
    is_deferred = (neighbors[:, 1] | neighbors[:, 2] | ~neighbors[:, 7]) & neighbors[:, 0]
    return np.asarray(is_simple & (pair_count >= 2) & (pair_count <= 3) & ~is_deferred)


# Indexed by subiteration, orientation and neighborhood.
DELETION_TABLES = np.array(
    [
        [_build_deletion_table(index, orientation) for orientation in ORIENTATIONS]
        for index in (0, 1)
    ]
)


def compute_skeleton(raster: Array, orientations: Array | None = None) -> Array:
    """Return the sorted flat indices of the 1 px wide skeleton.

    Args:
        raster: A 0/1 uint8 mask of shape (height, width), whose outermost pixels are 0.
        orientations: For each pixel, the index in ORIENTATIONS of the frame to thin it in.
    """
    offsets = (NEIGHBORS @ (1, raster.shape[1]))[:, None]
    current = np.flatnonzero(raster > cv2.erode(raster, np.ones((3, 3), np.uint8)))
    # A pixel is revisited if a neighbor was deleted, or if the next subiteration may delete it.
    raster, previous, subiteration = raster.flatten(), current[:0], 0
    while len(pending := np.concatenate([current, previous])):
        pending = pending[raster.take(pending).view(np.bool_)]
        neighborhoods = np.einsum("i,ij->j", NEIGHBOR_BITS, raster.take(offsets + pending))
        table_indices = 0 if orientations is None else orientations.take(pending)
        deleted, previous = (
            pending[DELETION_TABLES[index][table_indices, neighborhoods]]
            for index in (subiteration, 1 - subiteration)
        )
        raster[deleted] = 0
        neighbors = (offsets + deleted).ravel()
        # Deduplicate by sorting. np.unique hashes, which is slower here.
        neighbors = np.sort(neighbors[raster.take(neighbors).view(np.bool_)])
        is_first = np.ones(len(neighbors), np.bool_)
        is_first[1:] = neighbors[1:] > neighbors[:-1]
        current, subiteration = neighbors[is_first], 1 - subiteration
    return np.flatnonzero(raster.view(np.bool_))


def thin_mask(mask: Mask) -> Mask:
    """Return the skeleton of a mask of shape (height, width)."""
    raster = np.pad(mask, 1).astype(np.uint8, order="C")
    skeleton = np.zeros(raster.shape, bool)
    skeleton.put(compute_skeleton(raster), True)
    return skeleton[1:-1, 1:-1]
