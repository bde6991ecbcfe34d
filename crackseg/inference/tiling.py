"""Inference on an image of any size, by blending overlapping tiles."""

import math
from collections.abc import Callable, Sequence
from itertools import batched, product
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from crackseg.io.images import RGBImage

Logits = NDArray[np.float32]

# For nets that accept any size. Every image of the public datasets fits in one tile.
MAX_TILE_SIZE = 1024
# Tiles start on multiples of the nets' largest stride, so their pooling grids coincide.
STRIDE = 32
PIXELS_PER_BATCH = 2**18


@runtime_checkable
class ImagePredictor(Protocol):
    """A net that tiles and blends on its own device."""

    def predict_image(self, image: RGBImage) -> Logits:
        """Map a uint8 image (H, W, 3) of any size to logits (H, W)."""


def _compute_spans(length: int, tile_size: int, is_fixed_size: bool) -> list[slice]:
    """Return evenly spaced tile ranges along one axis. Fixed-size tiles are not stride-aligned."""
    side, overlap = min(tile_size, length), tile_size // 8
    tile_count = 1 + math.ceil((length - side) / (tile_size - overlap))
    if is_fixed_size or tile_count == 1:
        starts = np.linspace(0, length - side, tile_count, dtype=int).tolist()
        return [slice(start, start + side) for start in starts]
    step = STRIDE * math.ceil((length - overlap) / tile_count / STRIDE)
    starts = range(0, length - overlap, step)
    return [slice(start, min(length, start + step + overlap)) for start in starts]


def _add_blend_weights(spans: list[slice]) -> list[tuple[slice, Logits]]:
    """Pair each span with its blending weights, which sum to 1 at every pixel."""
    total, weights = np.zeros(spans[-1].stop, np.float32), []
    for span in spans:
        # Weights are small but positive at a tile's edge, where the net has the least context.
        edge_distance = np.arange(span.stop - span.start, dtype=np.float32) + 0.5
        weights.append(np.minimum(edge_distance, edge_distance[::-1]) ** 2)
        total[span] += weights[-1]
    return [(span, weight / total[span]) for span, weight in zip(spans, weights, strict=True)]


def compute_tile_axes(
    shape: Sequence[int], image_size: int | None, max_tile_size: int = MAX_TILE_SIZE
) -> list[list[tuple[slice, Logits]]]:
    """Return the spans and blending weights along each axis. The tiles are their product."""
    return [
        _add_blend_weights(_compute_spans(length, image_size or max_tile_size, bool(image_size)))
        for length in shape
    ]


def _predict_padded(
    net: Callable[[RGBImage], Logits], tiles: RGBImage, image_size: int | None
) -> Logits:
    """Pad tiles smaller than `image_size` by edge replication, and crop their logits."""
    _, height, width, _ = tiles.shape
    if image_size:
        padding = (0, 0), (0, image_size - height), (0, image_size - width), (0, 0)
        tiles = np.pad(tiles, padding, "edge")
    return net(tiles)[:, :height, :width]


def predict_tiled(
    net: Callable[[RGBImage], Logits],
    image: RGBImage,
    image_size: int | None,
    max_tile_size: int = MAX_TILE_SIZE,
) -> Logits:
    """Return float32 logits of shape (H, W).

    Args:
        net: Maps uint8 tiles (N, h, w, 3) to logits (N, h, w). An `ImagePredictor` receives the
            whole image instead.
        image: uint8 RGB of shape (H, W, 3).
        image_size: The side length in pixels that `net` requires, or None if it accepts any.
        max_tile_size: The largest side length in pixels, if `image_size` is None.
    """
    if isinstance(net, ImagePredictor):
        return net.predict_image(image)
    axes = compute_tile_axes(image.shape[:2], image_size, max_tile_size)
    if len(axes[0]) == len(axes[1]) == 1:
        return np.asarray(_predict_padded(net, image[None], image_size)[0])
    logits = np.zeros(image.shape[:2], np.float32)
    batch_size = max(1, PIXELS_PER_BATCH // image_size**2) if image_size else 1
    for batch in batched(product(*axes), batch_size, strict=False):
        tiles = np.stack([image[rows, columns] for (rows, _), (columns, _) in batch])
        outputs = _predict_padded(net, tiles, image_size)
        for output, ((rows, row_weights), (columns, column_weights)) in zip(
            outputs, batch, strict=True
        ):
            logits[rows, columns] += output * row_weights[:, None] * column_weights
    return logits
