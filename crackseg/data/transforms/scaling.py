"""Resizing an image by a factor."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from crackseg.errors import require

MAX_SCALE = 8


def validate_scales(name: str, scales: Sequence[float] | None) -> list[float]:
    """Return the factors of the option `name`, where None means the native scale only."""
    factors = [1.0] if scales is None else list(scales)
    require(
        bool(factors) and all(0 < factor <= MAX_SCALE for factor in factors),
        f"Expected factors 0 < scale <= {MAX_SCALE} in {name}, such as [0.5,1], got {scales}.",
    )
    return factors


def scale_image(image: NDArray[np.uint8], scale: float) -> NDArray[np.uint8]:
    """Multiply the sides by `scale`. Reduction averages areas, and enlargement is bilinear."""
    size = [max(1, round(side * scale)) for side in image.shape[1::-1]]
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(image, size, interpolation=interpolation), np.uint8)
