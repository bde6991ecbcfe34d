"""Geometric, compositing and photometric augmentation of single crops."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from crackseg.data.mix.cache import CachedImage
from crackseg.data.mix.weak_labels import PixelLabel
from crackseg.data.synthetic.canvas import sample_log_uniform
from crackseg.io.images import RGBImage

Labels = NDArray[np.uint8]  # (H, W) of PixelLabel

NATIVE_PROBABILITY = 0.2  # of a crop that is not resampled, if its scale range includes 1
ROTATION_PROBABILITY = 0.5  # of an angle that is no multiple of 90 degrees
MAX_ASPECT_RATIO = 1.2
MIN_TRANSPLANT_CONTRAST = 0.3
MIN_TRANSPLANT_BRIGHTNESS = 70


def warp_random_crop(
    image: CachedImage,
    size: int,
    scale_range: tuple[float, float],
    on_crack: float,
    rng: np.random.Generator,
) -> NDArray[np.uint8]:
    """Return a scaled, rotated and flipped (size, size, 4) crop, reflected at the image border."""
    scale, aspect, angle = 1.0, 1.0, rng.integers(4) * math.pi / 2
    if rng.random() >= NATIVE_PROBABILITY or not scale_range[0] <= 1 <= scale_range[1]:
        scale = sample_log_uniform(rng, *scale_range)
        aspect = math.sqrt(sample_log_uniform(rng, 1 / MAX_ASPECT_RATIO, MAX_ASPECT_RATIO))
        angle += rng.uniform(0, math.pi / 2) * (rng.random() < ROTATION_PROBABILITY)
    cos, sin, flip = math.cos(angle), math.sin(angle), rng.choice([-1, 1])
    linear = np.array([[cos, -sin], [sin, cos]]) * (flip * aspect / scale, 1 / aspect / scale)

    image_size, extent = np.array(image.pixels.shape[1::-1]), size / scale
    center = rng.random(2) * image_size
    if image.crack_points and rng.random() < on_crack:
        y, x = divmod(image.crack_points[rng.integers(len(image.crack_points))], image_size[0])
        center = (x, y) + rng.uniform(-0.45, 0.45, 2) * extent
    margin = np.minimum(extent, image_size) / 2
    center = np.floor(np.clip(center, margin, image_size - margin)) + size % 2 / 2

    radius = np.abs(linear).sum(axis=1) * size / 2 + 2 / min(1, scale)
    start = np.maximum(0, center - radius).astype(int)
    stop = np.ceil(center + radius).astype(int)
    window, center = image.pixels[start[1] : stop[1], start[0] : stop[0]], center - start
    while scale < 0.7 and min(window.shape[:2]) > 1:  # bilinear sampling alone would alias
        height, width = window.shape[0] // 2, window.shape[1] // 2
        even = window[: 2 * height, : 2 * width]
        window = np.asarray(cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA))
        scale, linear, center = 2 * scale, linear / 2, center / 2
    matrix = np.column_stack([linear, center - 0.5 - linear.sum(axis=1) * (size - 1) / 2])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    crop = cv2.warpAffine(window, matrix, (size, size), None, flags, cv2.BORDER_REFLECT_101)
    return np.asarray(crop, np.uint8)


def transplant_cracks(
    image: RGBImage, labels: Labels, background: RGBImage, rng: np.random.Generator
) -> RGBImage:
    """Darken `background` as the cracks darken `image`. Returns `image` if they would not show."""
    mask = (labels == PixelLabel.CRACK).astype(np.float32)
    support = cv2.blur(cv2.dilate(mask, np.ones((5, 5), np.uint8)), (3, 3))
    gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) + np.float32(5)
    surface = cv2.blur(gray * (1 - support), (71, 71)) / (cv2.blur(1 - support, (71, 71)) + 1e-3)
    ratio = np.minimum(gray / (surface + 1e-3), 1.3)
    contrast = ((1 - ratio) * mask).sum() / (mask.sum() + 1)
    brightness = cv2.mean(background, mask.astype(np.uint8))[1]
    if contrast < MIN_TRANSPLANT_CONTRAST or brightness < MIN_TRANSPLANT_BRIGHTNESS:
        return image
    gain = 1 + support * (ratio ** rng.uniform(1, 1.6) - 1)
    return np.asarray(cv2.convertScaleAbs(background * gain[..., None]), np.uint8)


def replace_half_plane(
    crop: tuple[RGBImage, Labels], other: tuple[RGBImage, Labels], rng: np.random.Generator
) -> tuple[RGBImage, Labels]:
    """Return `crop` with a random half-plane, at most half of its area, taken from `other`."""
    size, angle = len(crop[1]), rng.uniform(0, 4)
    angle = (angle if rng.random() < 0.5 else math.floor(angle)) * math.pi / 2
    offsets = np.arange(size, dtype=np.float32) - size / 2
    distance = offsets[:, None] * math.cos(angle) + offsets * math.sin(angle)
    alpha = np.clip((distance - rng.uniform(0, 0.4) * size) / 2 + 0.5, 0, 1)
    image = np.asarray(cv2.blendLinear(other[0], crop[0], alpha, 1 - alpha), np.uint8)
    return image, np.where(alpha > 0.5, other[1], crop[1])


def jitter_colors(image: RGBImage, max_factor: float, rng: np.random.Generator) -> RGBImage:
    """Scale saturation, contrast, brightness and gamma by up to `max_factor`, and add a tint."""
    exponents = rng.uniform(-1, 1, 4) * (1.5, 1, 0.8, 0.7)
    saturation, contrast, brightness, gamma = max_factor**exponents
    saturation *= max_factor == 1 or rng.random() > 0.08
    tint = max_factor ** rng.normal(0, 0.5 if rng.random() < 0.2 else 0.1, 3)
    gains = (brightness * tint)[:, None]
    matrix = gains * contrast * (saturation * np.eye(3) + (1 - saturation) / 3)
    offset = gains * (1 - contrast) * np.mean(cv2.mean(image)[:3])
    # Limit the gain, so that clipping erases no crack on a white wall.
    headroom = min(1, 245 / (1 + gains.mean() * np.mean(cv2.mean(image)[:3])))
    image = np.asarray(cv2.transform(image, np.hstack([matrix, offset]) * headroom), np.uint8)
    table = np.rint(255 * np.linspace(0, 1, 256) ** gamma).astype(np.uint8)
    return np.asarray(cv2.LUT(image, table), np.uint8)
