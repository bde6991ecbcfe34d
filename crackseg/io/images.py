"""Decoding of images, masks and probability maps."""

import os
import warnings
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile

from crackseg.errors import InputError, require
from crackseg.io.files import StrPath
from crackseg.io.formats import IMAGE_SUFFIXES as IMAGE_SUFFIXES
from crackseg.io.formats import JPEG_SUFFIXES as JPEG_SUFFIXES
from crackseg.io.formats import MAX_PIXELS, TOO_LARGE
from crackseg.io.inpainting import inpaint
from crackseg.io.orientation import normalize_orientation
from crackseg.io.raster import Raster
from crackseg.io.readers.dispatch import create_reader, open_image, translate_errors

RGBImage = NDArray[np.uint8]
Mask = NDArray[np.bool_]
PixelValues = NDArray[Any]
Size = tuple[int, int]  # width and height

MAX_GRAY_LEVELS = 16  # in a mask, as opposed to a photograph

warn_of_unread_frames = ContextVar("warn_of_unread_frames", default=True)


class UnreadFramesWarning(UserWarning):
    """A file has pages or frames besides the one that was decoded."""


@dataclass(frozen=True)
class DecodedImage:
    """An upright image.

    Attributes:
        pixels: uint8 RGB of shape (height, width, 3), with invalid pixels inpainted.
        valid_mask: False at transparent and nodata pixels. None if there are none.
        orientation: The EXIF orientation that was applied, which is 1 for none.
    """

    pixels: RGBImage
    valid_mask: Mask | None = None
    orientation: int = 1


def count_pixels(path: Path) -> int:
    """Return the size of the main image, from the header alone."""
    with open_image(path) as reader:
        return reader.pixel_count


def describe_unread_frames(frame_count: int) -> str:
    return (
        f"Only 1 of its {frame_count} pages or frames is read. Save the others as separate files."
    )


def _decode_file(path: Path) -> tuple[Image.Image | Raster, int]:
    with open_image(path) as reader:
        if (frame_count := reader.count_frames()) > 1 and warn_of_unread_frames.get():
            message = f"{path}: {describe_unread_frames(frame_count)}"
            warnings.warn(message, UnreadFramesWarning, stacklevel=1)
        return reader.decode()


def _decode_pillow_image(image: Image.Image) -> tuple[Image.Image | Raster, int]:
    name = "The image"
    require(image.width * image.height <= MAX_PIXELS, f"{name} {TOO_LARGE}")
    require(
        image.width * image.height > 0, f"{name} has size {image.size}, expected at least 1 pixel."
    )
    with translate_errors(name):
        # An image that is neither loaded nor drafted equals its file, which has all of the bits.
        if (
            isinstance(image, ImageFile.ImageFile)
            and image.format in ("JPEG", "MPO", "PNG", "TIFF", "JPEG2000", "PPM")
            and image.fp
            and image.tile
            and not image.decoderconfig
            and image.tell() == 0
        ):
            reader = create_reader(image.fp, name)
            if reader.count_frames() == 1:
                return reader.decode()
        image.load()
        orientation = normalize_orientation(image.getexif().get(ExifTags.Base.Orientation))
        return Raster.from_pillow(image).apply_orientation(orientation), orientation


def _wrap_array(source: object) -> Raster:
    array = np.asanyarray(source)
    require(
        array.size > 0 and (array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4)),
        f"The array has shape {array.shape}. Expected (height, width) or (height, width, 1 to 4).",
    )
    require(array.shape[0] * array.shape[1] <= MAX_PIXELS, f"The array {TOO_LARGE}")
    require(
        array.dtype.kind in "biuf",
        f"The array has dtype {array.dtype}. Expected integers or floats.",
    )
    return Raster.from_array(array)


def _convert_image(image: Image.Image | Raster, orientation: int = 1) -> DecodedImage:
    raster = image if isinstance(image, Raster) else Raster.from_pillow(image)
    valid_mask = raster.compute_valid_mask()
    pixels = raster.convert_to_rgb(valid_mask)
    if valid_mask is not None:
        pixels = inpaint(pixels, valid_mask)
    return DecodedImage(pixels, valid_mask, orientation)


def load_image(source: StrPath | Image.Image | NDArray[Any] | DecodedImage) -> DecodedImage:
    """Decode a file, a PIL image or an array, by the rules in docs/images.md.

    Raises:
        InputError: `source` is missing, damaged, too large or of an unsupported format.
    """
    if isinstance(source, DecodedImage):
        return source
    if isinstance(source, str | os.PathLike):
        return _convert_image(*_decode_file(Path(source).expanduser()))
    if isinstance(source, Image.Image):
        return _convert_image(*_decode_pillow_image(source))
    return _convert_image(_wrap_array(source))


def read_image(path: Path) -> RGBImage:
    """Read an image upright, as 8-bit RGB of shape (height, width, 3)."""
    return load_image(path).pixels


def open_upright(path: Path) -> tuple[Image.Image, int]:
    """Return the upright image and the EXIF orientation that was applied, which is 1 for none.

    Single-channel values and palette indices are not scaled, since masks depend on them.
    """
    image, orientation = _decode_file(path)
    return image.convert_to_pillow() if isinstance(image, Raster) else image, orientation


def read_pixel_values(path: Path) -> PixelValues:
    """Read a mask or probability map, of shape (height, width), or (..., 3) if in color."""
    return (
        _read_array(path)
        if path.suffix.lower() == ".npy"
        else get_pixel_values(open_upright(path)[0])
    )


def get_pixel_values(image: Image.Image) -> PixelValues:
    """Return the unscaled values of a mask, with transparent pixels as background."""
    if image.mode in ("1", "L", "I", "F") or image.mode.startswith("I;16"):
        return np.asarray(image)
    pixels = np.asarray(image.convert("RGBA"))
    color, alpha = pixels[..., :3], pixels[..., 3]
    if alpha.min() < alpha.max() or not alpha.any():
        # For black strokes or a cut-out photograph, the alpha channel is the mask.
        opaque_pixels = pixels[alpha == alpha.max()]
        if (
            len(np.unique(opaque_pixels[:: max(1, len(opaque_pixels) // 4096), 1]))
            > MAX_GRAY_LEVELS
        ):
            return alpha
        color = (color * (alpha[..., None] / np.float32(255))).round().astype(np.uint8)
        if not color.any():
            return alpha
    gray = color[..., 0]
    is_gray = np.array_equal(gray, color[..., 1]) and np.array_equal(gray, color[..., 2])
    return gray if is_gray else color


def _read_array(path: Path) -> PixelValues:
    try:
        values: PixelValues = np.load(path)
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"{path} is not a NumPy array of numbers. Save it again.") from error
    values = values if values.ndim == 2 else values.squeeze()
    require(
        values.ndim == 2 and values.size > 0 and values.dtype.kind in "biuf",
        f"{path} holds {values.dtype} of shape {values.shape}. Expected numbers of shape (H, W).",
    )
    return values


class SizeMismatchError(InputError):
    """An image and its label differ in size."""


def require_size(
    image_path: Path, label_path: Path | None, label_size: Size, *allowed_sizes: Size
) -> None:
    """Require `label_size` to be among `allowed_sizes`, the first of which is the image's."""
    if label_size not in allowed_sizes:
        (width, height), (label_width, label_height) = allowed_sizes[0], label_size
        raise SizeMismatchError(
            f"{image_path} is {width}x{height} but {label_path} is {label_width}x{label_height}. "
            "Save both at the same size."
        )


def get_size(pixels: PixelValues) -> Size:
    """Return (width, height) of an array whose first axes are rows and columns."""
    return pixels.shape[1], pixels.shape[0]
