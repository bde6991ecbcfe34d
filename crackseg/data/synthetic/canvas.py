"""A square image with its mask, and the random fields and drawing primitives for it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from crackseg.io.images import Mask, RGBImage

Field = NDArray[Any]  # float32, one value for each pixel
Points = NDArray[Any]  # (n, 2): x and y
SUBPIXEL_BITS = 4
MAX_MEAN_BRIGHTNESS = 0.72


def sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def blur(field: Field, sigma: float) -> Field:
    return cv2.GaussianBlur(field, (0, 0), sigma)


def get_unit_vector(angle: float) -> Points:
    return np.array([np.cos(angle), np.sin(angle)])


@dataclass
class Canvas:
    pixels: Field  # RGB, about 0 to 1
    mask: Mask
    rng: np.random.Generator

    @classmethod
    def from_image(cls, image: RGBImage, mask: Mask, rng: np.random.Generator) -> Self:
        """Dim a bright image, so that later gains do not clip its cracks."""
        divisor = max(255, cv2.mean(image)[1] / MAX_MEAN_BRIGHTNESS)
        return cls(image * np.float32(1 / divisor), mask, rng)

    @property
    def size(self) -> int:
        return len(self.mask)

    def sample_bernoulli(self, probability: float) -> bool:
        return self.rng.random() < probability

    def sample_log_uniform(self, low: float, high: float) -> float:
        return sample_log_uniform(self.rng, low, high)

    def sample_point(self) -> Points:
        return self.rng.uniform(0, self.size, 2)

    def sample_direction(self) -> Points:
        return get_unit_vector(self.rng.uniform(0, 2 * np.pi))

    def sample_color(self, sigma: float) -> Field:
        """Return log-normal RGB gains around 1."""
        return np.asarray(np.exp(sigma * self.rng.standard_normal(3, np.float32)))

    def generate_noise(self, cell_size: float, stretch: float = 1) -> Field:
        """Return value noise of about unit variance, with cells `stretch` times as tall as wide."""
        shape = [int(self.size / side) + 2 for side in (cell_size * stretch, cell_size)]
        coarse = self.rng.standard_normal(shape, np.float32)
        return cv2.resize(coarse, self.mask.shape, interpolation=cv2.INTER_CUBIC)

    def generate_fractal_noise(self, cell_size: float) -> Field:
        noise: Field = 0.85 * self.generate_noise(cell_size) + sum(
            self.generate_noise(max(1, cell_size / divisor)) / divisor for divisor in (2.5, 6)
        )
        return noise

    def sample_fractal_noise(self, min_cell_size: float, max_cell_size: float) -> Field:
        return self.generate_fractal_noise(self.sample_log_uniform(min_cell_size, max_cell_size))

    def blur_randomly(self, field: Field, min_sigma: float, max_sigma: float) -> Field:
        return blur(field, self.sample_log_uniform(min_sigma, max_sigma))

    def rasterize_lines(self, lines: Iterable[Points], width: float = 1) -> Field:
        """Return the antialiased coverage of the polylines, from 0 to 1."""
        bitmap = np.zeros(self.mask.shape, np.uint8)
        corners = [np.rint(line * 2**SUBPIXEL_BITS).astype(np.int32) for line in lines]
        cv2.polylines(bitmap, corners, False, 255, max(1, round(width)), cv2.LINE_AA, SUBPIXEL_BITS)
        return bitmap / np.float32(255)

    def compute_shading(self, height: Field) -> Field:
        """Return the shading of a height field under light from a random direction."""
        across, down = self.sample_direction().tolist()
        slope = np.array([[0, down, 0], [across, 0, -across], [0, -down, 0]], np.float32)
        return cv2.filter2D(height, -1, slope)

    def shade(self, factor: Field) -> None:
        self.pixels *= cv2.cvtColor(np.maximum(factor, 0.02), cv2.COLOR_GRAY2RGB)

    def paint(self, coverage: Field, color: Field, occludes: bool = True) -> None:
        """Alpha-blend a color or an image. With `occludes`, covered cracks leave the mask."""
        coverage = np.clip(coverage, 0, 1)
        layer = np.ascontiguousarray(np.broadcast_to(color, self.pixels.shape), np.float32)
        self.pixels = cv2.blendLinear(layer, self.pixels, coverage, 1 - coverage)
        if occludes:
            self.mask &= coverage < 0.7
