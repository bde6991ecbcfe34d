"""A synthetic dataset for smoke tests. Scores on it do not predict those on real images."""

from functools import partial
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from crackseg.data.datamodules.base import CrackData, Splits
from crackseg.data.samples import Sample
from crackseg.errors import require
from crackseg.io.images import Mask, RGBImage


def _generate_noise(rng: np.random.Generator, size: int, cell_size: int) -> NDArray[Any]:
    coarse = rng.standard_normal((size // cell_size + 2,) * 2, np.float32)
    return cv2.resize(coarse, (size, size), interpolation=cv2.INTER_CUBIC)


def _draw_crack(rng: np.random.Generator, mask: NDArray[np.uint8]) -> None:
    """Draw a random walk of varying width through a point near the center."""
    step_count = len(mask) // 4
    headings = rng.uniform(0, np.pi) + rng.normal(0, 0.12, step_count).cumsum()
    headings += rng.normal(0, 0.45, step_count)
    points = 4 * np.stack([np.cos(headings), np.sin(headings)], axis=1).cumsum(axis=0)
    points += rng.uniform(0.25, 0.75, 2) * len(mask) - points[step_count // 2]
    widths = np.clip(rng.uniform(1, 4) + rng.normal(0, 0.25, step_count).cumsum(), 1, 6)
    vertices = points.round().astype(int).tolist()
    for start, end, width in zip(vertices, vertices[1:], widths, strict=False):
        cv2.line(mask, start, end, 1, round(width))


def generate_sample(size: int, *seed: int) -> tuple[RGBImage, Mask]:
    """Return a (size, size, 3) image with cracks, stains and pits, and its crack mask."""
    rng = np.random.default_rng(seed)
    mask, pits = np.zeros((2, size, size), np.uint8)
    for _ in range(rng.integers(1, 3)):
        _draw_crack(rng, mask)
    for center in rng.integers(size, size=(size // 16, 2)).tolist():
        cv2.circle(pits, center, int(rng.integers(1, 4)), 1, cv2.FILLED)
    surface = 1 + sum(0.05 * _generate_noise(rng, size, cell_size) for cell_size in (1, 3, 24))
    stains = np.clip(_generate_noise(rng, size, 40) - 0.5, 0, 0.6)
    depth = cv2.GaussianBlur(np.maximum(mask, pits).astype(np.float32), (0, 0), 0.7)
    brightness = surface * (1 - 0.5 * stains) * (1 - rng.uniform(0.35, 0.7) * depth)
    tint = rng.uniform(110, 200) * rng.uniform(0.96, 1.04, 3)
    return np.clip(brightness[..., None] * tint, 0, 255).astype(np.uint8), mask != 0


class GeneratedCracks(CrackData):
    """Deterministic, procedurally generated images of cracks.

    Args:
        train_images: The number of training and validation images.
        test_images: The number of test images.
        image_size: Their side length, in pixels.
    """

    title = "generated cracks"
    is_public = True

    def __init__(
        self, train_images: int = 160, test_images: int = 24, image_size: int = 160, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        require(
            min(train_images, test_images) >= 1,
            f"Expected data.train_images and data.test_images >= 1, got {train_images} and "
            f"{test_images}.",
        )
        require(image_size >= 16, f"Expected data.image_size >= 16, got {image_size}.")
        self.counts = {"train": train_images, "test": test_images}
        self.image_size = image_size

    def parts(self) -> Splits:
        return {split: self._list_samples(split) for split in self.counts}

    def _list_samples(self, split: str) -> list[Sample]:
        names = [f"generated-{split}-{index:03}" for index in range(self.counts[split])]
        return [
            Sample(
                name, name, partial(generate_sample, self.image_size, int(split == "test"), index)
            )
            for index, name in enumerate(names)
        ]
