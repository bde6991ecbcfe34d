"""The result of segmenting one image."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from crackseg.inference.tiling import Logits
from crackseg.io.images import Mask, RGBImage
from crackseg.io.intensity import iterate_strips

HALF_RED = np.array([127, 0, 0], np.uint8)


def _sigmoid(logits: Logits) -> Logits:
    return np.asarray(0.5 + 0.5 * np.tanh(logits / 2), np.float32)  # tanh cannot overflow


@dataclass(frozen=True, eq=False)
class Segmentation:
    """The prediction for one image. Every array has the upright image's height and width.

    Attributes:
        photo: The image as uint8 RGB, of shape (height, width, 3).
        logits: The float32 crack logits.
        threshold: The minimum probability of a crack pixel.
        valid_mask: False at transparent and nodata pixels, which are never crack. None if there
            are none.
    """

    photo: RGBImage = field(repr=False)
    logits: Logits = field(repr=False)
    threshold: float
    valid_mask: Mask | None = field(default=None, repr=False)

    @cached_property
    def mask(self) -> Mask:
        """True on cracks."""
        with np.errstate(divide="ignore"):
            min_logit = np.log(self.threshold) - np.log1p(-self.threshold)
        return np.greater_equal(self.logits, np.float32(min_logit))

    @cached_property
    def probabilities(self) -> NDArray[np.float32]:
        return _sigmoid(self.logits)

    @property
    def crack_fraction(self) -> float:
        """The fraction of the valid pixels that are crack."""
        valid_count = self.mask.size if self.valid_mask is None else int(self.valid_mask.sum())
        return int(np.count_nonzero(self.mask)) / max(1, valid_count)

    def quantize_probabilities(self) -> NDArray[np.uint8]:
        """Return the probabilities scaled to 0 to 255."""
        pixel_values = np.empty(self.logits.shape, np.uint8)
        for rows in iterate_strips(*self.logits.shape):
            pixel_values[rows] = np.rint(255 * _sigmoid(self.logits[rows]))
        return pixel_values

    def overlay(self) -> RGBImage:
        """Return the image with its cracks blended with red."""
        overlay = self.photo.copy()
        for rows in iterate_strips(*self.mask.shape):
            strip, cracks = overlay[rows], np.nonzero(self.mask[rows])
            strip[cracks] = strip[cracks] // 2 + HALF_RED
        return overlay
