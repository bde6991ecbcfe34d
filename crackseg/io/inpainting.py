"""Replacement of transparent and nodata pixels, so that they form no edge in the image."""

from itertools import product

import numpy as np
from numpy.typing import NDArray


def _downsample_2x(
    pixels: NDArray[np.uint8], valid_mask: NDArray[np.bool_]
) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
    """Return the mean of the valid pixels of each 2x2 block, and the blocks that have any."""
    height, width = ((length + 1) // 2 for length in valid_mask.shape)
    sums = np.zeros((height, width, pixels.shape[2]), np.uint16)
    counts = np.zeros((height, width, 1), np.uint8)
    for row, column in product(range(2), repeat=2):
        weights = valid_mask[row::2, column::2, None]
        region = slice(weights.shape[0]), slice(weights.shape[1])
        sums[region] += pixels[row::2, column::2] * weights
        counts[region] += weights
    sums += counts // 2
    sums //= np.maximum(counts, 1)
    return sums.astype(np.uint8), counts[..., 0] > 0


def inpaint(pixels: NDArray[np.uint8], valid_mask: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """Return RGB `pixels` with those outside `valid_mask` interpolated from the valid ones.

    Push-pull interpolation takes linear time, whatever the size of the invalid regions.
    """
    import cv2

    if not valid_mask.any():
        return np.full_like(pixels, 128)
    if valid_mask.all():
        return pixels
    coarse = inpaint(*_downsample_2x(pixels, valid_mask))
    filled = np.asarray(cv2.resize(coarse, valid_mask.shape[::-1]), np.uint8)
    np.copyto(filled, pixels, where=valid_mask[..., None])
    return filled
