"""Selection of a decoder by file content, and translation of its errors."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from PIL import Image, UnidentifiedImageError

from crackseg.errors import InputError, require
from crackseg.io import formats
from crackseg.io.readers.base import ImageReader, UnsupportedImageError
from crackseg.io.readers.codecs import CodecReader, identify_codec
from crackseg.io.readers.heif import HeifReader
from crackseg.io.readers.pillow import PillowReader

# What the decoders raise for malformed data.
DECODER_ERRORS = (
    ArithmeticError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
    struct.error,
)


@contextmanager
def translate_errors(name: object) -> Iterator[None]:
    """Raise decoder and file system errors as InputError, with `name` as their subject."""
    try:
        yield
    except FileNotFoundError as error:
        raise InputError(f"There is no {name}. Check the path.") from error
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise InputError(f"{name} {formats.TOO_LARGE}") from error
    except UnsupportedImageError as error:
        raise InputError(f"{name}: {error}") from error
    except DECODER_ERRORS as error:
        cause = str(getattr(error, "strerror", None) or error).strip()
        is_access_error = isinstance(error, PermissionError | IsADirectoryError)
        problem = "cannot be read" if is_access_error else "is damaged or cannot be read"
        raise InputError(f"{name} {problem} ({cause}). Replace or remove it.") from error


def create_reader(file: IO[bytes], name: Path | str) -> ImageReader:
    """Parse the header of `file` and enforce the size limit. Call it in `translate_errors`."""
    reader = _select_reader(file, name if isinstance(name, Path) else None)
    require(reader.pixel_count <= formats.MAX_PIXELS, f"{name} {formats.TOO_LARGE}")
    return reader


def _select_reader(file: IO[bytes], path: Path | None) -> ImageReader:
    file.seek(0)
    signature = file.read(formats.SIGNATURE_LENGTH)
    file.seek(0)
    if not signature:
        raise ValueError("the file is empty")
    if formats.VIDEO_SIGNATURE.match(signature):
        raise UnsupportedImageError(formats.VIDEO_REASON)
    if formats.TIFF_SIGNATURE.match(signature):
        from crackseg.io.readers.tiff import TiffReader  # keeps tifffile out of the start-up time

        return TiffReader(file, path)
    try:
        return PillowReader(file)
    except UnidentifiedImageError as error:
        file.seek(0)
        if formats.HEIF_SIGNATURE.match(signature):
            return HeifReader(file.read())
        if codec := identify_codec(signature):
            return CodecReader(file.read(), codec)
        raise ValueError("its header is of no supported image format") from error


class GeoTiffHeader(NamedTuple):
    size: tuple[int, int]
    description: str


def read_geotiff_header(path: Path) -> GeoTiffHeader | None:
    """Return None unless `path` is a TIFF file with a geotransform. This does not load GDAL."""
    with suppress(*DECODER_ERRORS), path.open("rb") as file:
        if formats.TIFF_SIGNATURE.match(file.read(4)) and not formats.get_unsupported_reason(path):
            from tifffile import TiffFile

            page = TiffFile(file, name="image.tif", offset=0, _useframes=False).pages.first
            has_origin = "ModelPixelScaleTag" in page.tags and "ModelTiepointTag" in page.tags
            if has_origin or "ModelTransformationTag" in page.tags:
                return GeoTiffHeader((page.imagewidth, page.imagelength), page.description)
    return None


@contextmanager
def open_image(path: Path) -> Iterator[ImageReader]:
    """Open an image file. Decoder errors inside the block are raised as InputError."""
    with translate_errors(path), path.open("rb") as file:
        # Most RAW formats are TIFF containers, whose preview would be read as the image.
        if reason := formats.get_unsupported_reason(path):
            raise UnsupportedImageError(reason)
        yield create_reader(file, path)
