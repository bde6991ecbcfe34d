"""TIFF layouts, photometric interpretations and subfiles."""

import numpy as np
import pytest
import tifffile
from PIL import Image

from crackseg.errors import InputError
from crackseg.io.images import UnreadFramesWarning, count_pixels, load_image, read_pixel_values
from tests.io.images import GRAY, GRAY_AS_RGB, RGB, assert_pixels_close, store_with_orientation

pytestmark = pytest.mark.filterwarnings("error::crackseg.io.images.UnreadFramesWarning")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "image.tif"


@pytest.mark.parametrize("compression", [None, "lzw", "zlib", "zstd", "packbits", "jpeg"])
@pytest.mark.parametrize("tile", [None, (32, 48)])
@pytest.mark.parametrize("planarconfig", ["contig", "separate"])
def test_storage_layouts(path, compression, tile, planarconfig):
    samples = RGB if planarconfig == "contig" else RGB.transpose(2, 0, 1)
    options = {"compression": compression, "tile": tile, "planarconfig": planarconfig}
    tifffile.imwrite(path, samples, photometric="rgb", byteorder=">", bigtiff=True, **options)
    assert_pixels_close(load_image(path).pixels, RGB, 3 * (compression == "jpeg"))


@pytest.mark.parametrize(
    "samples",
    [255 - GRAY, 65535 - GRAY * np.uint16(257), 4095 - GRAY * np.uint16(16), 1 - GRAY / 255],
    ids=["8", "16", "12", "float"],
)
def test_white_is_zero(path, samples):
    tifffile.imwrite(path, samples, photometric="miniswhite")
    assert_pixels_close(load_image(path).pixels, GRAY_AS_RGB)


@pytest.mark.parametrize("bit_depth", [1, 2, 4, 10, 12, 14])
def test_packed_samples(path, bit_depth):
    maximum = 2**bit_depth - 1
    samples = np.rint(GRAY / 255 * maximum).astype(np.uint8 if bit_depth < 8 else np.uint16)
    tifffile.imwrite(path, samples, bitspersample=bit_depth, photometric="minisblack")
    assert_pixels_close(load_image(path).pixels[..., 0], samples / maximum * 255, 0.5)


@pytest.mark.parametrize("mode", ["1", "P", "LA", "CMYK", "YCbCr", "LAB"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_color_modes_match_pillow(path, mode, orientation):
    stored = Image.fromarray(store_with_orientation(RGB, orientation)).convert(mode, dither=0)
    stored.save(path, tiffinfo={274: orientation})
    image = load_image(path)
    restored = store_with_orientation(image.pixels, orientation)
    assert_pixels_close(restored, np.asarray(stored.convert("RGB")), mode == "YCbCr")


def test_16_bit_cmyk_with_black_ink(path):
    inks = np.dstack([RGB[::-1] // 4, 255 - GRAY])
    tifffile.imwrite(path, inks * np.uint16(257), photometric="separated")
    assert_pixels_close(load_image(path).pixels, (255 - inks[..., :3]) / 255 * GRAY_AS_RGB, 0.5)


@pytest.mark.parametrize("band_count", [2, 3, 4, 5, 8])
@pytest.mark.parametrize("planarconfig", ["contig", "separate", None])
def test_extra_bands_are_not_alpha(path, band_count, planarconfig):
    bands = np.dstack([RGB, np.tri(*GRAY.shape)[..., None].repeat(5, 2)])[..., :band_count]
    bands = bands.astype(np.uint16) * 16
    samples = bands.transpose(2, 0, 1) if planarconfig == "separate" else bands
    tifffile.imwrite(path, samples, photometric="minisblack", planarconfig=planarconfig)
    image = load_image(path)
    assert_pixels_close(image.pixels, RGB[..., [0, 0, 0]] if band_count == 2 else RGB)
    assert image.valid_mask is None


@pytest.mark.parametrize("subifds", [0, 2])
def test_thumbnail_and_overview_are_ignored(path, subifds):
    with tifffile.TiffWriter(path) as writer:
        writer.write(RGB[::8, ::8], subfiletype=1, subifds=subifds)
        writer.write(RGB)
        writer.write(RGB[::2, ::2], subfiletype=1)
    assert count_pixels(path) == GRAY.size
    assert_pixels_close(load_image(path).pixels, RGB)


def test_unflagged_thumbnail_is_reported_as_a_page(path):
    with tifffile.TiffWriter(path) as writer:
        writer.write(RGB[::8, ::8])
        writer.write(RGB)
    with pytest.warns(UnreadFramesWarning, match=r"image\.tif.*2 pages"):
        assert_pixels_close(load_image(path).pixels, RGB)


@pytest.mark.parametrize("dtype", [bool, "u1", "u2", "i2", "i4", "f4"])
def test_mask_values_are_not_scaled(path, dtype):
    values = (GRAY // 100).astype(dtype)
    tifffile.imwrite(path, values, photometric="minisblack", extratags=[(42113, "s", 0, "0", True)])
    assert np.array_equal(read_pixel_values(path), values)


@pytest.mark.parametrize("compression", ["lzw", "zlib", "jpeg"])
@pytest.mark.parametrize("is_truncated", [False, True])
def test_damaged_segment_raises(path, compression, is_truncated):
    tifffile.imwrite(path, RGB, compression=compression)
    data = path.read_bytes()
    middle = len(data) // 2
    path.write_bytes(data[:middle] + (b"" if is_truncated else bytes(900) + data[middle + 900 :]))
    with pytest.raises(InputError, match="is damaged"):
        load_image(path)


def test_renamed_dng_raises(path):
    tifffile.imwrite(path, RGB, extratags=[(50706, "B", 4, (1, 4, 0, 0), True)])
    with pytest.raises(InputError, match="Camera RAW"):
        load_image(path)
