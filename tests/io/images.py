"""A synthetic image whose 8-bit pixels are the expected result of decoding."""

import numpy as np
from PIL import Image


def generate_image(seed=0, height=96, width=128):
    """Return a textured RGB surface with a dark line. It has no symmetry."""
    pixels = np.random.default_rng(seed).normal(150, 8, (height, width, 1)) + np.array([12, 0, -15])
    pixels += np.linspace(0, 30, width)[:, None]
    pixels[height // 4 : height // 4 + 3, : width // 2] -= 100
    return pixels.clip(1, 254).astype(np.uint8)


RGB = generate_image()
GRAY = np.ascontiguousarray(RGB[..., 1])
GRAY_AS_RGB = np.dstack([GRAY] * 3)
VALID_MASK = np.ones(GRAY.shape, bool)
VALID_MASK[:, 80:86] = VALID_MASK[64:, :32] = False


def store_with_orientation(upright, orientation):
    """Return the stored pixels for an EXIF orientation, by Pillow's transpositions."""
    names = "FLIP_LEFT_RIGHT ROTATE_180 FLIP_TOP_BOTTOM TRANSPOSE ROTATE_90 TRANSVERSE ROTATE_270"
    if orientation == 1:
        return upright
    method = Image.Transpose[names.split()[orientation - 2]]
    return np.asarray(Image.fromarray(upright).transpose(method))


def assert_pixels_close(actual, expected, tolerance=0):
    """Compare the mean absolute error."""
    assert actual.dtype == np.uint8
    assert actual.shape == expected.shape
    assert np.abs(actual.astype(int) - expected).mean() <= tolerance
