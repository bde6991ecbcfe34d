"""Supported formats, orientations, and errors for unsupported or damaged files."""

import io
import struct
import subprocess
import sys

import cv2
import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image

from crackseg.errors import InputError
from crackseg.inspection.camera import read_camera_metadata
from crackseg.io.images import count_pixels, load_image, open_upright
from tests.io.images import (
    GRAY,
    GRAY_AS_RGB,
    RGB,
    assert_pixels_close,
    store_with_orientation,
)

ENCODERS = {
    "jxl": lambda pixels: imagecodecs.jpegxl_encode(pixels, lossless=True),
    "jxr": imagecodecs.jpegxr_encode,
    "jls": imagecodecs.jpegls_encode,
    "exr": lambda pixels: imagecodecs.exr_encode(pixels / np.float32(255)),
    "hdr": lambda pixels: imagecodecs.rgbe_encode(pixels / np.float32(255)),
}


@pytest.mark.parametrize(
    "extension",
    [*"avif bmp dds dib HIF j2k jp2 jpe pcx png ppm qoi sgi tga tif webp".split(), *ENCODERS],  # noqa: SIM905
)
def test_format_is_decoded(tmp_path, extension):
    path = tmp_path / f"image.{extension}"
    if extension in ENCODERS:
        path.write_bytes(ENCODERS[extension](RGB))
    else:
        Image.fromarray(RGB).save(path, **({} if extension == "tif" else {"quality": 98}))
    image = load_image(path)
    assert_pixels_close(image.pixels, RGB, 2)
    assert image.valid_mask is None
    assert count_pixels(path) == GRAY.size
    assert read_camera_metadata(path) == {}


@pytest.mark.parametrize("extension", ["jpg", "png", "tif", "webp", "heic", "avif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_and_returned(tmp_path, extension, orientation):
    path, exif, upright = tmp_path / f"image.{extension}", Image.Exif(), RGB[:40, :70]
    exif[274] = orientation
    options = {} if extension == "tif" else {"quality": 98}
    stored = Image.fromarray(store_with_orientation(upright, orientation))
    stored.save(path, exif=exif.tobytes(), **options)
    image, applied = open_upright(path)
    assert applied == load_image(path).orientation == orientation
    assert_pixels_close(np.asarray(image.convert("RGB")), upright, 2)
    with Image.open(path) as opened:
        assert_pixels_close(load_image(opened).pixels, upright, 2)
        opened.load()
        assert_pixels_close(load_image(opened).pixels, upright, 2)


def test_heif_orientation_comes_from_the_container(tmp_path):
    path, exif = tmp_path / "image.heic", Image.Exif()
    exif[274] = 3
    Image.fromarray(RGB[::-1, ::-1]).save(path, exif=exif.tobytes(), quality=98)
    tag = b"\x01\x12\x00\x03\x00\x00\x00\x01\x00"
    assert tag + b"\x03" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(tag + b"\x03", tag + b"\x01"))
    image = load_image(path)
    assert image.orientation == 3
    assert_pixels_close(image.pixels, RGB, 2)


@pytest.mark.parametrize("bit_depth", [10, 12])
@pytest.mark.parametrize("pixels", [RGB, GRAY], ids=["rgb", "gray"])
@pytest.mark.parametrize("extension", ["avif", "heic", "jp2", "jxl", "jpg"])
def test_declared_bit_depth(tmp_path, monkeypatch, extension, pixels, bit_depth):
    path = tmp_path / f"image.{extension}"
    if extension == "heic":
        monkeypatch.setattr(pillow_heif.options, "SAVE_HDR_TO_12_BIT", bit_depth == 12)
        mode, data = "RGB;16" if pixels.ndim == 3 else "I;16", pixels * np.uint16(257)
        pillow_heif.from_bytes(mode, GRAY.shape[::-1], data.tobytes()).save(path, quality=98)
    else:
        codec = {"jp2": "jpeg2k", "jxl": "jpegxl", "jpg": "jpeg8"}.get(extension, extension)
        encode = getattr(imagecodecs, f"{codec}_encode")
        samples = pixels.astype(np.uint16) << bit_depth - 8
        path.write_bytes(encode(samples, 100, bitspersample=12 if codec == "jpeg8" else bit_depth))
    assert_pixels_close(load_image(path).pixels, RGB if pixels.ndim == 3 else GRAY_AS_RGB, 2)


@pytest.mark.parametrize("extension", ["jpg", "png", "tif", "webp", "bmp", "avif", "jp2", "ppm"])
def test_truncated_file_raises(tmp_path, capfd, extension):
    path = tmp_path / f"cut.{extension}"
    Image.fromarray(RGB).save(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match=rf"cut\.{extension} is damaged"):
        load_image(path)
    assert not capfd.readouterr().err


@pytest.mark.parametrize("extension", ["png", "jpg", "heic", "avif"])
def test_zeroed_sector_raises(tmp_path, extension):
    path = tmp_path / f"image.{extension}"
    Image.fromarray(RGB).save(path, quality=95)
    data = bytearray(path.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 1024] = bytes(1024)
    path.write_bytes(data)
    with pytest.raises(InputError, match="is damaged"):
        load_image(path)


@pytest.mark.parametrize("extension", ["jpg", "heic", "avif"])
def test_zeros_in_metadata_and_uniform_regions_are_not_damage(tmp_path, extension):
    path, exif, pixels = tmp_path / f"image.{extension}", Image.Exif(), np.zeros((512, 512), "u1")
    exif[37500] = bytes(4096)
    Image.fromarray(pixels).save(path, exif=exif.tobytes())
    assert_pixels_close(load_image(path).pixels[..., 0], pixels, 1)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("clip.MP4", b"stub", "Videos are not read"),
        ("clip.jpg", b"\0\0\0\x18ftypmp42" + bytes(99), "Videos are not read"),
        ("image.NEF", imagecodecs.tiff_encode(RGB), "Camera RAW"),
        ("empty.png", b"", "is empty"),
        ("script.jpg", b"%!PS-Adobe-3.0 EPSF-3.0\n" * 9, "no supported image format"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_error_gives_the_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        load_image(tmp_path / name)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "TIFF", "GIF", "BMP", "WEBP"])
def test_mutated_header_decodes_or_raises_input_error(tmp_path, image_format):
    buffer, rng, path = io.BytesIO(), np.random.default_rng(0), tmp_path / "image.png"
    Image.fromarray(RGB[:16, :16]).save(buffer, image_format)
    for _ in range(40):
        data = np.frombuffer(buffer.getvalue(), np.uint8).copy()
        data[rng.integers(min(len(data), 200), size=2)] = rng.integers(8, size=2)
        path.write_bytes(data)
        try:
            pixels = load_image(path).pixels
        except InputError:
            continue
        assert pixels.dtype == np.uint8
        assert pixels.shape[2:] == (3,)


def test_camera_metadata_of_a_multiband_tiff(tmp_path):
    bands, model = np.zeros((8, 8, 5), np.float32), (272, "s", 0, "RedEdge", True)
    options = {"photometric": "minisblack", "planarconfig": "contig", "extratags": [model]}
    for is_bigtiff in (False, True):
        tifffile.imwrite(tmp_path / "image.tif", bands, bigtiff=is_bigtiff, **options)
        assert read_camera_metadata(tmp_path / "image.tif") == {"camera": "RedEdge"}


@pytest.mark.filterwarnings("error")
def test_image_above_pillows_default_limit_is_accepted(tmp_path):
    data = cv2.imencode(".jpg", RGB)[1].tobytes()
    dimensions = b"\x08" + struct.pack(">HH", *GRAY.shape)
    path = tmp_path / "large.jpg"
    path.write_bytes(data.replace(dimensions, b"\x08" + struct.pack(">HH", 15_000, 16_000), 1))
    assert count_pixels(path) == 240_000_000 > 2 * Image.MAX_IMAGE_PIXELS


def test_camera_metadata_of_a_heic_file(tmp_path):
    exif = Image.Exif()
    exif[272] = "iPhone"
    Image.fromarray(RGB).save(tmp_path / "image.heic", exif=exif.tobytes())
    assert read_camera_metadata(tmp_path / "image.heic") == {"camera": "iPhone"}


def test_jpeg_decoding_imports_no_other_decoder(tmp_path):
    cv2.imwrite(tmp_path / "image.jpg", RGB)
    script = "import sys, crackseg.io.images as i; i.load_image(sys.argv[1]); print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path / "image.jpg"])
    assert not {"tifffile", "imagecodecs", "pillow_heif", "cv2"} & set(output.decode().split())
