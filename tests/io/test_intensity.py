"""Conversion of every sample type to 8 bits, for files, arrays and PIL images alike."""

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from crackseg.errors import InputError
from crackseg.io.images import load_image, read_pixel_values
from tests.io.images import GRAY, GRAY_AS_RGB, RGB, assert_pixels_close, generate_image


@pytest.mark.parametrize("bit_depth", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("extension", ["png", "tif", "ppm"])
def test_low_bits_with_a_hot_pixel(tmp_path, extension, bit_depth):
    path = tmp_path / f"image.{extension}"
    samples, expected = RGB.astype(np.uint16) << bit_depth - 8, RGB.copy()
    samples[5, 5], expected[5, 5] = 65535, 255
    cv2.imwrite(path, samples[..., ::-1])
    with Image.open(path) as opened:
        for source in (path, samples, samples.astype(">u2"), opened):
            assert_pixels_close(load_image(source).pixels, expected)


@pytest.mark.parametrize("seed", range(20))
def test_outliers_do_not_change_other_pixels(seed):
    rng = np.random.default_rng(seed)
    expected = generate_image(seed, *rng.integers(120, 200, 2))
    samples = expected.astype(np.uint16) << int(rng.choice([0, 2, 4, 6]))
    is_hot = rng.random(samples.shape[:2]) < 0.001
    is_hot[:, rng.integers(120)] = True
    samples[is_hot] = rng.integers(20000, 65536, (is_hot.sum(), 1))
    samples[:10], is_hot[:10] = 65535, True
    assert_pixels_close(load_image(samples).pixels[~is_hot], expected[~is_hot])


def test_small_lit_region_of_a_dark_image_is_not_clipped():
    expected = np.full((600, 600, 3), 10, np.uint8)
    expected[:40, :40] = RGB[:40, :40]
    assert_pixels_close(load_image(expected * np.uint16(257)).pixels, expected)


@pytest.mark.parametrize(
    ("dtype", "scale", "offset"),
    [
        ("f2", 1 / 255, 0),
        ("f4", 1 / 255, 0),
        ("f4", 16 / 65535, 0),
        ("f4", 2 / 255, -1),
        ("f4", 1, 0),
        ("f8", 257, 0),
        ("i1", 1, -128),
        ("i2", 64, 0),
        ("i2", 128, 0),
        ("i2", 257, -32768),
        ("i4", 257, 0),
        ("i8", 1, 0),
        ("u4", 0x01010101, 0),
    ],
)
def test_sample_types(tmp_path, dtype, scale, offset):
    samples = (GRAY * float(scale) + offset).astype(dtype)
    tifffile.imwrite(path := tmp_path / "image.tif", samples)
    for source in (path, samples):
        assert_pixels_close(load_image(source).pixels, GRAY_AS_RGB, 1)


def test_dark_float_image_keeps_its_brightness():
    assert_pixels_close(load_image(RGB // 5 / 255).pixels, RGB // 5)


@pytest.mark.parametrize(
    "array", [RGB.transpose(2, 0, 1), RGB[:0], RGB[None], RGB.astype(complex), None]
)
def test_invalid_array_raises(array):
    with pytest.raises(InputError, match="Expected"):
        load_image(array)


@pytest.mark.parametrize("foreground_value", [1, 255, 65535])
def test_16_bit_color_mask_keeps_its_foreground(tmp_path, foreground_value):
    mask = GRAY < 100
    cv2.imwrite(tmp_path / "mask.png", np.dstack([mask] * 3) * np.uint16(foreground_value))
    assert np.array_equal(read_pixel_values(tmp_path / "mask.png") > 0, mask)
