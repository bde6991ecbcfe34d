"""The interface of the decoder backends."""

from typing import Protocol

from PIL import Image

from crackseg.io.raster import Raster


class UnsupportedImageError(Exception):
    """The file is intact but cannot be used. The message gives the cause and the remedy."""


class ImageReader(Protocol):
    """An open image file of which only the header has been parsed.

    Attributes:
        pixel_count: Size of the main image.
    """

    pixel_count: int

    def count_frames(self) -> int:
        """Return the number of pages or frames, not counting thumbnails, overviews and masks."""

    def decode(self) -> tuple[Image.Image | Raster, int]:
        """Return the upright main image and the EXIF orientation that was applied."""

    def read_exif(self) -> Image.Exif: ...
