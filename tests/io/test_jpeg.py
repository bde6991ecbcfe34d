"""Corrupt JPEG data is refused, and harmless irregularities are not."""

import io

import numpy as np
import pytest
from PIL import Image

from crackseg.errors import InputError
from crackseg.io.images import load_image
from tests.io.images import assert_pixels_close, generate_image

PIXELS = generate_image(height=192, width=256)
ENCODINGS = {
    "baseline": {},
    "optimized": {"optimize": True},
    "progressive": {"progressive": True},
    "restart": {"restart_marker_rows": 1},
    "gray": {"mode": "L"},
    "cmyk": {"mode": "CMYK"},
    "rgb": {"keep_rgb": True},
}


def encode_jpeg(pixels=PIXELS, mode="RGB", **options):
    buffer = io.BytesIO()
    Image.fromarray(pixels).convert(mode).save(buffer, "JPEG", quality=90, **options)
    return buffer.getvalue()


IRREGULARITIES = {
    "none": lambda data: data,
    "trailer": lambda data: data + b"\0\0\0\x18ftypmp42" + data[:900] + bytes(900),
    "bytes_between_segments": lambda data: data.replace(b"\xff\xdb", b"junk" * 9 + b"\xff\xdb", 1),
    "jfif_version": lambda data: data.replace(b"JFIF\0\x01", b"JFIF\0\x03"),
    "zero_padding": lambda data: data[:-2] + bytes(3000) + data[-2:],
    "fill_bytes": lambda data: data[:-2] + b"\xff" * 50 + data[-2:],
    "bytes_before_eoi": lambda data: data[:-2] + b"extra bytes" + data[-2:],
    "restart_padding": lambda data: data.replace(b"\xff\xd1", bytes(40) + b"\xff\xd1"),
    "scan_parameters": lambda data: data.replace(b"\x11\x00\x3f\x00", b"\x11\x00\x00\x00", 1),
}
CORRUPTIONS = {
    "zeroed": lambda data, start: data[:start] + bytes(2048) + data[start + 2048 :],
    "zeroed_tail": lambda data, start: data[:start] + bytes(len(data) - start - 2) + data[-2:],
    "erased": lambda data, start: data[:start] + b"\xff" * 2048 + data[start + 2048 :],
    "deleted": lambda data, start: data[:start] + data[start + 2048 :],
    "truncated": lambda data, start: data[:start],
    "truncated_with_eoi": lambda data, start: data[:start] + data[-2:],
    "random": lambda data, start: (
        data[:start] + np.random.default_rng(start).bytes(2048) + data[start + 2048 :]
    ),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("irregularity", IRREGULARITIES)
def test_harmless_irregularity_is_decoded(tmp_path, encoding, irregularity):
    flat_pixels = PIXELS.copy()
    flat_pixels[40:] = 128  # optimized Huffman tables encode this as zero bytes
    for pixels in (PIXELS, flat_pixels):
        data = encode_jpeg(pixels, **ENCODINGS[encoding])
        (tmp_path / "image.jpg").write_bytes(IRREGULARITIES[irregularity](data))
        expected = np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))
        assert_pixels_close(load_image(tmp_path / "image.jpg").pixels, expected)


def test_missing_eoi_marker_is_decoded(tmp_path):
    (tmp_path / "image.jpg").write_bytes(encode_jpeg()[:-2])
    expected = np.asarray(Image.open(io.BytesIO(encode_jpeg())))
    assert_pixels_close(load_image(tmp_path / "image.jpg").pixels, expected)


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_corruption_raises_even_after_a_harmless_warning(tmp_path, encoding, corruption):
    if (encoding, corruption) == ("progressive", "zeroed"):
        pytest.skip("zeros are valid data in a refinement scan")
    path, rng = tmp_path / "image.jpg", np.random.default_rng(0)
    for irregularity in ("none", "bytes_between_segments", "restart_padding"):
        data = IRREGULARITIES[irregularity](encode_jpeg(**ENCODINGS[encoding]))
        for start in rng.integers(len(data) // 3, len(data) - 2100, 4):
            path.write_bytes(CORRUPTIONS[corruption](data, int(start)))
            with pytest.raises(InputError, match=r"image\.jpg is damaged"):
                load_image(path)
    with pytest.raises(InputError, match="is damaged"), Image.open(path) as opened:
        load_image(opened)


@pytest.mark.parametrize("encoding", sorted(ENCODINGS.keys() - {"progressive"}))
def test_short_zeroed_range_raises(tmp_path, encoding):
    data = encode_jpeg(**ENCODINGS[encoding])
    for start in np.random.default_rng(0).integers(1000, len(data) - 200, 20):
        (tmp_path / "image.jpg").write_bytes(data[:start] + bytes(128) + data[start + 128 :])
        with pytest.raises(InputError, match="is damaged"):
            load_image(tmp_path / "image.jpg")
