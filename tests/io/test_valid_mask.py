"""Transparent and nodata pixels."""

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from crackseg.io.images import load_image
from tests.helpers import run_cli, save_image
from tests.io.images import GRAY, GRAY_AS_RGB, RGB, VALID_MASK, assert_pixels_close

ALPHA = VALID_MASK * np.uint8(255)
RGBA = np.dstack([RGB * VALID_MASK[..., None], ALPHA])


def assert_masked(source, expected=RGB, tolerance=0):
    image = load_image(source)
    assert np.array_equal(image.valid_mask, VALID_MASK)
    assert_pixels_close(image.pixels[VALID_MASK], expected[VALID_MASK], tolerance)
    assert_pixels_close(image.pixels[~VALID_MASK], expected[~VALID_MASK], 10)


@pytest.mark.parametrize("extension", ["png", "tif", "webp", "jp2", "avif", "heic"])
def test_alpha_channel(tmp_path, extension):
    path = tmp_path / f"image.{extension}"
    Image.fromarray(RGBA).save(path, **({} if extension == "tif" else {"quality": 95}))
    assert_masked(path, tolerance=2)


@pytest.mark.parametrize("extension", ["png", "tif"])
def test_12_bit_color_with_16_bit_alpha(tmp_path, extension):
    samples = RGBA[..., [2, 1, 0, 3]] * np.uint16([16, 16, 16, 257])
    cv2.imwrite(path := tmp_path / f"image.{extension}", samples)
    assert_masked(path)


def test_arrays_and_pillow_images():
    with_nan = np.where(VALID_MASK[..., None], RGB / 255, np.nan)
    for source in (
        RGBA,
        RGBA / 255,
        Image.fromarray(RGBA),
        with_nan,
        np.ma.masked_invalid(with_nan),
    ):
        assert_masked(source)
    assert_masked(np.ma.masked_equal(GRAY * VALID_MASK, 0), GRAY_AS_RGB)


@pytest.mark.parametrize(("extension", "scale"), [("png", 1), ("png", 257), ("gif", 1)])
def test_transparent_color_key(tmp_path, extension, scale):
    path, samples = tmp_path / f"image.{extension}", GRAY * VALID_MASK
    Image.fromarray(samples * np.min_scalar_type(scale).type(scale)).save(path, transparency=0)
    assert_masked(path, GRAY_AS_RGB)


@pytest.mark.parametrize(
    ("dtype", "nodata"),
    [("u1", 0), ("u1", 255), ("u2", 65535), ("i2", -32768), ("f4", -1), ("f4", "nan")],
)
@pytest.mark.parametrize("pixels", [RGB, GRAY], ids=["rgb", "gray"])
def test_gdal_nodata(tmp_path, dtype, nodata, pixels):
    samples, path = pixels.astype(dtype), tmp_path / "image.tif"
    samples[~VALID_MASK] = float(nodata)
    tifffile.imwrite(
        path,
        samples,
        photometric="rgb" if pixels.ndim == 3 else "minisblack",
        extratags=[(42113, "s", 0, str(nodata), True)],
    )
    assert_masked(path, RGB if pixels.ndim == 3 else GRAY_AS_RGB)


@pytest.mark.parametrize(
    ("dtype", "fill_value"), [("i2", -9999), ("i4", -9999), ("f4", -32767), ("f8", -99999)]
)
def test_undeclared_fill_value(dtype, fill_value):
    samples = GRAY.astype(dtype)
    samples[~VALID_MASK] = fill_value
    assert_masked(samples, GRAY_AS_RGB)
    samples[VALID_MASK] -= 200
    assert load_image(samples).valid_mask is None


def test_one_band_at_the_nodata_value_is_valid(tmp_path):
    path = tmp_path / "image.tif"
    tifffile.imwrite(path, RGB * np.uint8([1, 1, 0]), extratags=[(42113, "s", 0, "0", True)])
    assert load_image(path).valid_mask is None


@pytest.mark.parametrize("is_external", [False, True])
def test_gdal_mask(tmp_path, is_external):
    tifffile.imwrite(path := tmp_path / "image.tif", RGBA[..., :3])
    if is_external:
        tifffile.imwrite(tmp_path / "image.tif.msk", ALPHA)
    else:
        tifffile.imwrite(path, VALID_MASK, photometric="mask", subfiletype=4, append=True)
    assert_masked(path)


def test_omitted_tiles_of_a_sparse_tiff(tmp_path):
    tiles = iter([GRAY[:32, :32], None, GRAY[32:64, :32], GRAY[32:64, 32:64]])
    tifffile.imwrite(
        path := tmp_path / "image.tif", tiles, shape=(64, 60), dtype="u1", tile=(32, 32)
    )
    expected = np.ones((64, 60), bool)
    expected[:32, 32:] = False
    assert np.array_equal(load_image(path).valid_mask, expected)


def test_associated_alpha_does_not_darken(tmp_path):
    alpha = np.where(VALID_MASK, 255, 128).astype(np.uint8)
    samples = np.dstack([np.rint(RGB * (alpha[..., None] / 255)).astype(np.uint8), alpha])
    tifffile.imwrite(path := tmp_path / "image.tif", samples, extrasamples=["assocalpha"])
    image = load_image(path)
    assert image.valid_mask is None
    assert_pixels_close(image.pixels, RGB, 0.2)


def test_translucent_pixels_are_invalid_only_next_to_transparent_ones():
    alpha = np.full_like(GRAY, 255)
    alpha[:, :20], alpha[:, 79:87], alpha[:, 80:86] = 60, 150, 0
    valid_mask = load_image(np.dstack([RGB, alpha])).valid_mask
    assert np.array_equal(np.flatnonzero(~valid_mask.all(axis=0)), np.arange(79, 87))


@pytest.mark.parametrize("seed", range(20))
def test_hidden_colors_have_no_effect(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(1, 70, 2))
    valid_mask = rng.random(shape) < rng.random()
    valid_mask[0, 0] = True
    pixels = np.where(valid_mask[..., None], [90, 140, 200], rng.integers(256, size=(*shape, 3)))
    image = load_image(np.dstack([pixels, valid_mask * 255]).astype(np.uint8))
    assert (image.pixels == [90, 140, 200]).all()


def test_unused_fourth_byte_of_a_bmp_is_not_alpha(tmp_path):
    cv2.imwrite(path := tmp_path / "image.bmp", np.dstack([RGB[..., ::-1], 0 * GRAY]))
    image = load_image(path)
    assert image.valid_mask is None
    assert_pixels_close(image.pixels, RGB)


def test_fully_transparent_image_fails_instead_of_passing_as_crack_free(tmp_path):
    path = save_image(tmp_path / "empty.png", np.zeros((40, 40, 4), np.uint8))
    save_image(tmp_path / "wall.png", RGB)
    result = run_cli("inspect", path, "wall.png", "--out", "report")
    result.assert_failed("empty.png", "only transparent")
    assert [file.name for file in tmp_path.glob("report/masks/*")] == ["wall.png"]
