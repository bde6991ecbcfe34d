"""Formats and bit depths that Pillow does not decode, read with imagecodecs."""

import re
from typing import Any

from PIL import Image

from crackseg.io.orientation import normalize_orientation
from crackseg.io.raster import Raster

CODEC_SIGNATURES = {
    "jpegxl": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "jpegxr": rb"II\xbc",
    "jpegls": rb"\xff\xd8\xff(\xf7|\xe8..SPIFF)",
    "jpeg": rb"\xff\xd8\xff",  # Pillow rejects 12-bit JPEG
    "exr": rb"v/1\x01",
    "rgbe": rb"#\?(RADIANCE|RGBE)",
}
DECODE_OPTIONS: dict[str, dict[str, Any]] = {
    "avif": {"index": 0},
    "exr": {"index": 0},
    "jpegxl": {"index": 0, "keeporientation": True, "planar": False},
}


def identify_codec(signature: bytes) -> str | None:
    for codec, pattern in CODEC_SIGNATURES.items():
        if re.match(pattern, signature, re.DOTALL):
            return codec
    return None


def decode_with_codec(data: bytes, codec: str) -> Raster:
    """Decode the first frame at its full bit depth, without applying its orientation."""
    import imagecodecs

    array = getattr(imagecodecs, f"{codec}_decode")(data, **DECODE_OPTIONS.get(codec, {}))
    return Raster.from_array(array, imagecodecs.iminfo(data, codec).get("bitspersample"))


class CodecReader:
    def __init__(self, data: bytes, codec: str) -> None:
        import imagecodecs

        self._data, self._codec = data, codec
        self._info = imagecodecs.iminfo(data, codec)
        shape = self._info["shape"]
        height, width = shape[1:3] if self.count_frames() > 1 else shape[:2]
        self.pixel_count: int = height * width

    def count_frames(self) -> int:
        return int(self._info.get("frames", 1))

    def decode(self) -> tuple[Raster, int]:
        orientation = normalize_orientation(self._info.get("orientation"))
        raster = decode_with_codec(self._data, self._codec)
        return raster.apply_orientation(orientation), orientation

    def read_exif(self) -> Image.Exif:
        return Image.Exif()
