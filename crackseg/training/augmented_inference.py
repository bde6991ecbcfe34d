"""Test-time augmentation: averaging a net's predictions over flipped and resized images."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from crackseg.data.transforms.scaling import scale_image
from crackseg.inference.tiling import Logits
from crackseg.io.images import RGBImage

FLIP_AXES = ((), (0,), (1,), (0, 1))


def predict_augmented(
    predict: Callable[[RGBImage], Logits], image: RGBImage, flips: bool, scales: Sequence[float]
) -> Logits:
    """Return the logits (H, W) of the mean probability over all `scales` and, optionally, flips."""
    if not flips and list(scales) == [1]:
        return predict(image)
    # Probabilities are summed as logarithms, since `ods` resolves logits far beyond saturation.
    crack: NDArray[Any] = np.full(image.shape[:2], -np.inf, np.float32)
    background = crack.copy()
    for scale, axes in product(scales, FLIP_AXES if flips else FLIP_AXES[:1]):
        view = np.ascontiguousarray(np.flip(scale_image(image, scale), axes))
        logits = cv2.resize(np.flip(predict(view), axes), image.shape[1::-1])
        crack = np.logaddexp(crack, -np.logaddexp(0, -logits))
        background = np.logaddexp(background, -np.logaddexp(0, logits))
    return np.asarray(crack - background, np.float32)
