"""Multi-scale inference: coarse levels of an image pyramid add the cracks too wide for the net.

The native level is never lowered, so thin cracks keep the edges that the net gave them. A coarse
level contributes only wide regions, whose edges are placed by the image's own gray levels.
"""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from crackseg.inference.gaps import (
    GrayImage,
    apply_morphology,
    dilate,
    find_traced_gaps,
    select_gaps,
)
from crackseg.inference.tiling import Logits, predict_tiled
from crackseg.io.images import Mask, RGBImage
from crackseg.io.intensity import iterate_strips

# The downsampling from each level to the next: 1/4, 1/8, 1/16 and 1/32 add 8% to the net's work.
LEVEL_RATIOS = (4, 2, 2, 2)
MIN_LEVEL_SIDE_PX = 16
MIN_WIDTH_PX = 5  # of a region that a level contributes, in that level's pixels; odd
EDGE_RADIUS_PX = 2  # how far an edge may move in upsampling, in the coarser level's pixels
MIN_EDGE_CONTRAST = 20  # in gray levels
MIN_RELIABLE_AREA_PX = 100**2  # a smaller level has too little context to detect a region alone
GAP_LOGIT = 5.0  # of a gap that the net only outlines
MIN_MERGED_LOGIT = -2.0  # lower coarse logits are ignored, which skips most tiles
MERGE_TILE_PX = 128  # in pixels of the first coarse level


def downsample(image: RGBImage, ratio: int) -> RGBImage:
    """Average blocks of `ratio` pixels a side. Incomplete blocks are padded by edge replication."""
    height, width = image.shape[:2]
    size = -(-width // ratio), -(-height // ratio)
    result = np.empty((*size[::-1], *image.shape[2:]), np.uint8)
    for rows in iterate_strips(size[1], width * ratio):
        strip = image[rows.start * ratio : rows.stop * ratio]
        padded = cv2.copyMakeBorder(
            strip, 0, -len(strip) % ratio, 0, -width % ratio, cv2.BORDER_REPLICATE
        )
        strip_size = size[0], rows.stop - rows.start
        result[rows] = cv2.resize(padded, strip_size, interpolation=cv2.INTER_AREA)
    return result


def _convert_to_gray(image: RGBImage) -> GrayImage:
    return np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), np.uint8)


def _upsample(array: Any, ratio: int, shape: tuple[int, ...]) -> Any:
    return cv2.resize(array, None, fx=ratio, fy=ratio)[: shape[0], : shape[1]]


def _remove_thin_regions(logits: Logits) -> Logits:
    return apply_morphology(cv2.MORPH_OPEN, logits, MIN_WIDTH_PX // 2)


def _upsample_logits(
    logits: Logits, coarse_image: RGBImage, fine_image: RGBImage, ratio: int
) -> Logits:
    """Upsample `logits`, and move their edges to where `fine_image` is at half contrast.

    This is a toggle mapping: a pixel on the dark side of an edge takes the highest logit nearby,
    and one on the bright side the lowest. Without an edge, it is bilinear interpolation.
    """
    coarse, fine = _convert_to_gray(coarse_image), _convert_to_gray(fine_image)
    operations = cv2.MORPH_ERODE, cv2.MORPH_DILATE
    darkest, brightest = (apply_morphology(op, coarse, EDGE_RADIUS_PX + 1) for op in operations)
    has_edge = brightest - darkest >= MIN_EDGE_CONTRAST
    extrema = (apply_morphology(op, logits, EDGE_RADIUS_PX) for op in operations)
    lowest, highest = (
        _upsample(np.where(has_edge, extremum, logits), ratio, fine.shape) for extremum in extrema
    )
    midpoint = _upsample(cv2.addWeighted(darkest, 0.5, brightest, 0.5, 0), ratio, fine.shape)
    return np.asarray(np.where(fine < midpoint, highest, lowest))


def _find_unconfirmed_regions(
    mask: Mask, level_masks: Sequence[Mask], level_areas: Sequence[int]
) -> Mask:
    """Return the components of `mask` that neither one large level nor two small ones detect."""
    labels: NDArray[Any] = cv2.connectedComponents(mask.view(np.uint8))[1]
    votes = np.zeros(labels.max() + 1, int)
    for level_mask, area in zip(level_masks, level_areas, strict=True):
        votes[np.unique(labels[level_mask])] += 2 if area >= MIN_RELIABLE_AREA_PX else 1
    return np.asarray(mask & (votes < 2)[labels])


def _fuse_coarse_levels(images: Sequence[RGBImage], level_logits: Sequence[Logits]) -> Logits:
    """Return the logits of the wide regions at level 1. Level 0 is the native one."""
    fused = _remove_thin_regions(level_logits[-1])
    for level in range(len(images) - 2, 0, -1):
        logits = level_logits[level]
        if fused.max() > MIN_MERGED_LOGIT:
            upsampled = _upsample_logits(
                fused, images[level + 1], images[level], LEVEL_RATIOS[level]
            )
            logits = np.maximum(logits, upsampled)
        fused = _remove_thin_regions(logits)
    native_mask = np.greater(level_logits[0], 0).view(np.uint8)
    native_mask *= 255
    level_masks = [downsample(native_mask, LEVEL_RATIOS[0]) > 0]
    for level, logits in enumerate(level_logits[1:], 1):
        level_masks.append(_upsample(logits, int(np.prod(LEVEL_RATIOS[1:level])), fused.shape) > 0)
    level_areas = [logits.size for logits in level_logits]
    unconfirmed = _find_unconfirmed_regions(fused > MIN_MERGED_LOGIT, level_masks, level_areas)
    fused[unconfirmed] = 2 * MIN_MERGED_LOGIT
    gray = _convert_to_gray(images[1])
    gaps = find_traced_gaps(gray, level_masks[0] | (fused > 0))
    np.maximum(fused, GAP_LOGIT, out=fused, where=gaps)
    selected = select_gaps(gray, fused > 0, level_masks[0])
    fused[~dilate(selected, EDGE_RADIUS_PX)] = 2 * MIN_MERGED_LOGIT
    return fused


def _merge_into_native(
    logits: Logits, image: RGBImage, coarse: Logits, coarse_image: RGBImage
) -> None:
    """Raise the native `logits` to the upsampled `coarse` ones, in place and tile by tile."""
    ratio, margin = LEVEL_RATIOS[0], EDGE_RADIUS_PX + MIN_WIDTH_PX
    for corner in product(*(range(0, side, MERGE_TILE_PX) for side in coarse.shape)):
        window = tuple(slice(max(0, i - margin), i + MERGE_TILE_PX + margin) for i in corner)
        if coarse[window].max() <= MIN_MERGED_LOGIT:
            continue
        native_window = tuple(slice(ratio * span.start, ratio * span.stop) for span in window)
        upsampled = _remove_thin_regions(
            _upsample_logits(coarse[window], coarse_image[window], image[native_window], ratio)
        )
        tile = tuple(
            slice(ratio * (i - span.start), ratio * (i - span.start + MERGE_TILE_PX))
            for i, span in zip(corner, window, strict=True)
        )
        target, source = logits[native_window][tile], upsampled[tile]
        np.maximum(target, source, out=target, where=source > MIN_MERGED_LOGIT)


def predict_pyramid(
    net: Callable[[RGBImage], Logits], image: RGBImage, image_size: int | None
) -> Logits:
    """Return logits (H, W) for an image (H, W, 3). The arguments are those of `predict_tiled`."""
    images = [image]
    for ratio in LEVEL_RATIOS:
        if min(images[-1].shape[:2]) < ratio * MIN_LEVEL_SIDE_PX:
            break
        images.append(downsample(images[-1], ratio))
    level_logits = [predict_tiled(net, level_image, image_size) for level_image in images]
    if len(images) > 1:
        coarse = _fuse_coarse_levels(images, level_logits)
        _merge_into_native(level_logits[0], image, coarse, images[1])
    return level_logits[0]
