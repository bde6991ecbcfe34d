"""Hard negative mining: crack-free images on which a model predicts cracks are drawn more often."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from tqdm import tqdm

from crackseg.data.mix.cache import CachedImage, select_crack_points
from crackseg.inference.predictor import Model

logger = logging.getLogger(__name__)

MINING_THRESHOLD = 0.1  # below a model's own, to include pixels that are nearly false positives
MAX_REPEAT_COUNT = 8


def oversample_hard_negatives(images: Sequence[CachedImage], model: Model) -> list[CachedImage]:
    """Append copies of the crack-free `images` with false positives, about a third of the result.

    The `crack_points` of a copy are its false positives, so that `on_crack` crops contain one.
    """
    hard_negatives = []
    for image in tqdm(images, "Mining hard negatives", leave=False, disable=None):
        if points := select_crack_points(model.segment(image.pixels[..., :3]).mask):
            hard_negatives.append(replace(image, crack_points=points))
    logger.info("%d of %d crack-free images are hard negatives.", len(hard_negatives), len(images))
    repeat_count = min(MAX_REPEAT_COUNT, max(1, len(images) // (2 * len(hard_negatives) or 1)))
    return [*images, *hard_negatives * repeat_count]
