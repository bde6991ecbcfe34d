"""Formats whose header Pillow parses."""

import math
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import IO, Any, cast

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps

from crackseg.io.formats import MAX_PIXELS
from crackseg.io.orientation import normalize_orientation
from crackseg.io.raster import Raster
from crackseg.io.readers.codecs import decode_with_codec
from crackseg.io.readers.heif import validate_heif
from crackseg.io.readers.jpeg import decode_regular_jpeg, validate_jpeg

# An allowlist, because Pillow would run Ghostscript on EPS content. TGA has no signature.
PILLOW_FORMATS = (
    *("JPEG", "PNG", "BMP", "GIF", "PPM", "AVIF", "WEBP", "JPEG2000"),
    *("PSD", "QOI", "DDS", "SGI", "SUN", "PCX", "DIB", "TGA"),
)

_size_limit_lock = threading.Lock()


def open_with_pillow(file: IO[bytes], formats: Sequence[str]) -> ImageFile.ImageFile:
    """Parse the header of `file`, allowing MAX_PIXELS. Pillow's size limit is only a global."""
    with _size_limit_lock:
        limit = Image.MAX_IMAGE_PIXELS
        Image.MAX_IMAGE_PIXELS = limit and max(limit, MAX_PIXELS)
        try:
            return Image.open(file, formats=list(formats))
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _count_mpo_frames(image: Any) -> int:
    """Count the views in an MPO file, which also holds previews, gain maps and depth maps."""
    frame_count, main_layout = 1, (image.size, image.mode)
    for index, entry in enumerate(image.mpinfo[0xB002][1:], 1):
        frame_type = entry["Attribute"]["MPType"]
        if frame_type.startswith("Multi-Frame"):
            frame_count += 1
        elif frame_type in ("Undefined", "Baseline MP Primary Image"):
            # Editors drop the appended images and keep their index.
            with suppress(OSError, SyntaxError, ValueError):
                image.seek(index)
                frame_count += (image.size, image.mode) == main_layout
    return frame_count


class PillowReader:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._image = image = self._open()
        self.pixel_count = image.width * image.height

    def _open(self) -> ImageFile.ImageFile:
        return open_with_pillow(self._file, PILLOW_FORMATS)

    def _read_bytes(self) -> bytes:
        self._file.seek(0)
        return self._file.read()

    def count_frames(self) -> int:
        if self._image.format == "MPO":
            return _count_mpo_frames(self._open())
        if self._image.format == "PSD":  # its frames are the layers of the composite image
            return 1
        return getattr(self._image, "n_frames", 1)

    def read_exif(self) -> Image.Exif:
        return self._image.getexif()

    def decode(self) -> tuple[Image.Image | Raster, int]:
        raster = self._decode_raster()
        orientation = normalize_orientation(self.read_exif().get(ExifTags.Base.Orientation))
        if raster is not None:
            return raster.apply_orientation(orientation), orientation
        ImageOps.exif_transpose(self._image, in_place=True)
        return self._image, orientation

    def _decode_raster(self) -> Raster | None:
        """Decode where Pillow would lose bits or conceal corruption. Otherwise return None."""
        image = self._image
        match image.format:
            case "JPEG" | "MPO":
                data = self._read_bytes()
                if image.mode != "CMYK":
                    pixels = decode_regular_jpeg(data, is_gray=image.mode == "L")
                    if pixels is not None:
                        return Raster(pixels)
                validate_jpeg(data)
            case "PNG":
                self._open().verify()  # decoding skips the checksums of the pixel data
                if image.mode != "I;16" and ";16" in str(image.tile[0].args):
                    return decode_with_codec(self._read_bytes(), "png")
            case "BMP" | "DIB" | "TGA" if image.mode == "RGBA":
                # In these formats, writers that do not use the fourth byte leave it at 0.
                if image.getchannel("A").getbbox() is None:
                    return Raster(np.asarray(image)[..., :3])
            case "AVIF":
                data = self._read_bytes()
                validate_heif(data)
                return decode_with_codec(data, "avif")
            case "JPEG2000" if image.mode not in ("P", "PA", "CMYK"):
                return decode_with_codec(self._read_bytes(), "jpeg2k")
            case "PPM" if image.mode in ("I", "RGB") and image.tile[0].codec_name == "ppm":
                # Binary samples whose maximum is not 255 or, for gray, 65535.
                _, _, offset, arguments = image.tile[0]
                bit_depth = int(cast("tuple[str, int]", arguments)[1]).bit_length()
                shape = image.height, image.width, len(image.getbands())
                dtype = ">u2" if bit_depth > 8 else "u1"
                samples = np.frombuffer(self._read_bytes(), dtype, math.prod(shape), offset)
                return Raster(samples.reshape(shape), bit_depth=bit_depth)
        return None
