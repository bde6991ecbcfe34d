"""TIFF, BigTIFF and GeoTIFF, read with tifffile."""

import logging
import math
import threading
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TiffFile

from crackseg.io.formats import RAW_REASON
from crackseg.io.intensity import estimate_range, invert_samples, scale_to_uint8
from crackseg.io.orientation import apply_orientation, normalize_orientation
from crackseg.io.raster import Raster
from crackseg.io.readers.base import UnsupportedImageError
from crackseg.io.readers.jpeg import validate_jpeg

ALPHA_SAMPLES = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
RAW_PHOTOMETRICS = (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
LIBTIFF_PHOTOMETRICS = (PHOTOMETRIC.YCBCR, PHOTOMETRIC.LOGL, PHOTOMETRIC.LOGLUV)
LAB_PHOTOMETRICS = (PHOTOMETRIC.CIELAB, PHOTOMETRIC.ICCLAB)
MAX_BAND_COUNT = 16
LOSSY_COMPRESSIONS = (COMPRESSION.JPEG, COMPRESSION.WEBP)
LOSSY_FRINGE_PX = 20  # a block of 16 px, and the reach of chroma interpolation and the dilation


class _DecodingErrorHandler(logging.Handler):
    """Raises the errors that tifffile logs in this thread when it pads a corrupt strip or tile."""

    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.thread_id = threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        if threading.get_ident() == self.thread_id:
            raise ValueError("a TIFF strip or tile is corrupt")


def _count_pixels(page: Any) -> int:
    return int(page.imagelength * page.imagewidth)


def _is_mask(page: Any) -> bool:
    return bool(page.is_mask or page.photometric == PHOTOMETRIC.MASK)


def _validate_segments(page: Any) -> None:
    """Raise ValueError for missing or corrupt strips and tiles, which tifffile would fill in."""
    if page.is_contiguous:
        return
    handle = page.parent.filehandle
    segments = list(zip(page.dataoffsets, page.databytecounts, strict=True))
    is_truncated = any(offset + length > handle.size for offset, length in segments)
    if is_truncated or len(segments) < math.prod(page.chunked):
        raise ValueError("the TIFF data is truncated")
    if page.compression == COMPRESSION.JPEG:
        tables = page.jpegtables or b"\xff\xd8\xff\xd9"
        for offset, length in segments:
            if length:
                handle.seek(offset)
                validate_jpeg(tables[:-2] + handle.read(length)[2:])


def _read_bands(page: Any) -> NDArray[Any]:
    """Return the first slice of `page` with shape (height, width, bands)."""
    _validate_segments(page)
    tifffile_logger, handler = logging.getLogger("tifffile"), _DecodingErrorHandler()
    tifffile_logger.addHandler(handler)
    try:
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
    finally:
        tifffile_logger.removeHandler(handler)
    bands: NDArray[Any] = planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, 2)
    return bands


def compute_written_mask(page: Any, region: tuple[slice, slice]) -> NDArray[np.bool_]:
    """Return False in the strips or tiles that a sparse file omits, within `region`."""
    height, width = page.imagelength, page.imagewidth
    rows, columns = page.tile[-2:] if page.is_tiled else (page.rowsperstrip, width)
    grid_shape = -1, math.ceil(height / rows), math.ceil(width / columns)
    is_written = np.reshape(page.databytecounts, grid_shape).any(axis=0)
    ys, xs = np.arange(height)[region[0]], np.arange(width)[region[1]]
    return np.asarray(is_written[ys // rows].take(xs // columns, axis=1))


def compare_nodata(samples: NDArray[Any], nodata: float, compression: int) -> NDArray[np.bool_]:
    """Return False at the pixels that the GDAL_NODATA tag marks, and at their lossy fringe."""
    with np.errstate(over="ignore"):
        differs = [band != nodata for band in np.moveaxis(samples, 2, 0)]
    # A single band at 0 or 255 is a saturated color, but a negative value is never a color.
    is_valid = np.asarray(np.all(differs, axis=0) if nodata < 0 else np.any(differs, axis=0))
    if compression in LOSSY_COMPRESSIONS:
        import cv2

        # In a block that also has data, nodata is decoded as other values, which look like a crack.
        # The dilation ignores small regions, such as the black pixels of a real one.
        without_specks = cv2.dilate(is_valid.view(np.uint8), np.ones((5, 5), np.uint8))
        kernel = np.ones((2 * LOSSY_FRINGE_PX + 1,) * 2, np.uint8)
        is_valid &= cv2.erode(without_specks, kernel).view(np.bool_)
    return is_valid


class TiffReader:
    """Reads the largest image in the file, or the first of several of that size."""

    def __init__(self, file: IO[bytes], path: Path | None) -> None:
        self._file = file
        self._mask_path = Path(f"{path}.msk") if path else None  # GDAL's external mask
        self._tiff = tiff = TiffFile(file, name="image.tif", _useframes=False)
        top_pages: list[Any] = [page.aspage() for page in tiff.pages]
        self._pages = [page for top in top_pages for page in (top, *(top.pages or ()))]
        if any(page.is_dng or page.photometric in RAW_PHOTOMETRICS for page in self._pages):
            raise UnsupportedImageError(RAW_REASON)
        images = [page for page in self._pages if not _is_mask(page) and _count_pixels(page)]
        if not images:
            raise ValueError("the TIFF has no image")
        self._page = page = max(images, key=lambda page: (_count_pixels(page), not page.is_reduced))
        self._frames = [other for other in images if other is page or not other.is_reduced]
        # By default tifffile writes an array of shape (height, width, bands) as one page per row.
        self._has_row_pages = (
            page.is_shaped
            and page.ndim == 2
            and page.imagewidth <= MAX_BAND_COUNT < len(images)
            and tiff.series[0].shape == (len(images), *page.shape)
        )
        self.pixel_count = (
            len(images) * page.imagelength if self._has_row_pages else _count_pixels(page)
        )

    def count_frames(self) -> int:
        if self._has_row_pages:
            return 1
        # ImageJ stacks above 4 GB have one directory for all of their images.
        imagej_count = int((self._tiff.imagej_metadata or {}).get("images", 1))
        return max(imagej_count, sum(int(page.imagedepth) for page in self._frames))

    def read_exif(self) -> Image.Exif:
        exif = Image.Exif()
        exif.bigtiff, exif.endian = self._tiff.is_bigtiff, self._tiff.byteorder
        exif.load_from_fp(self._file, self._tiff.pages.first.offset)
        return exif

    def decode(self) -> tuple[Raster, int]:
        page = self._page
        is_ycbcr_jpeg = (
            page.photometric == PHOTOMETRIC.YCBCR
            and page.compression == COMPRESSION.JPEG
            and page.planarconfig == PLANARCONFIG.CONTIG
        )
        tag = ExifTags.Base.Orientation
        orientation = normalize_orientation(
            page.tags.valueof(tag, self._tiff.pages.first.tags.valueof(tag))
        )
        if self._has_row_pages:
            bands = self._tiff.asarray()
            raster = Raster(bands[..., : 3 if bands.shape[2] >= 3 else 1])
        elif page.photometric in LIBTIFF_PHOTOMETRICS and not is_ycbcr_jpeg:
            raster = self._decode_with_libtiff()
        else:
            raster = self._decode_bands()
        return raster.apply_orientation(orientation), orientation

    def _decode_with_libtiff(self) -> Raster:
        """Decode color spaces that tifffile does not convert to RGB."""
        import imagecodecs

        _validate_segments(self._page)
        self._file.seek(0)
        rgba = imagecodecs.tiff_decode(self._file.read(), self._page.index, asrgb=True)
        # libtiff applies the flips of the orientation, but not its transposition.
        orientation = normalize_orientation(self._page.tags.valueof(ExifTags.Base.Orientation))
        stored = apply_orientation(rgba, (orientation - 1) % 4 + 1)
        return Raster(stored[..., :3], valid_mask=self._read_valid_mask(stored[..., :3]))

    def _decode_bands(self) -> Raster:
        page = self._page
        if page.dtype is None or page.dtype.kind == "c":
            raise UnsupportedImageError(
                "Its sample format is not supported. Export it with integer or float samples."
            )
        bands = _read_bands(page)
        first_extra = bands.shape[2] - len(page.extrasamples)
        alpha_types = {
            index: sample_type
            for index, sample_type in enumerate(page.extrasamples, first_extra)
            if sample_type in ALPHA_SAMPLES
        }
        if page.photometric == PHOTOMETRIC.RGB and first_extra == 4:  # OpenCV omits ExtraSamples
            alpha_types = {3: EXTRASAMPLE.UNASSALPHA}
        alpha_index = min(alpha_types, default=bands.shape[2])
        is_cmyk = page.photometric == PHOTOMETRIC.SEPARATED and alpha_index >= 4
        is_indexed = page.photometric == PHOTOMETRIC.PALETTE
        samples = bands[..., : 4 if is_cmyk else 1 if is_indexed or alpha_index < 3 else 3]
        raster = Raster(
            samples,
            alpha=bands[..., alpha_index] if alpha_types else None,
            valid_mask=self._read_valid_mask(samples),
            bit_depth=page.bitspersample if isinstance(page.bitspersample, int) else None,
        )
        if alpha_types.get(alpha_index) == EXTRASAMPLE.ASSOCALPHA:
            raster = raster.unpremultiply()
        if page.photometric in LAB_PHOTOMETRICS and samples.shape[2] == 3:
            return _convert_lab(raster, is_signed=page.photometric == PHOTOMETRIC.CIELAB)
        if is_indexed:
            # Some writers store 8-bit values in the 16-bit color map.
            colormap = page.colormap >> 8 if page.colormap.max() > 255 else page.colormap
            indices = samples.astype(np.uint8) if samples.dtype == np.bool_ else samples
            return replace(raster, samples=indices, palette=colormap.T.astype(np.uint8))
        # TIFF has no default, but tifffile reports a missing tag as WhiteIsZero.
        has_photometric = ExifTags.Base.PhotometricInterpretation in page.tags
        if has_photometric and page.photometric in (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.SEPARATED):
            samples = invert_samples(raster.samples, raster.compute_valid_mask(), raster.bit_depth)
            raster = replace(raster, samples=samples)
        return _convert_inverted_cmyk(raster) if is_cmyk else raster

    def _read_valid_mask(self, samples: NDArray[Any]) -> NDArray[np.bool_] | None:
        page = self._page
        following = self._pages[self._pages.index(page) + 1 :]
        masks = [
            _read_bands(subfile).any(axis=2)
            for subfile in takewhile(lambda other: other not in self._frames, following)
            if _is_mask(subfile) and subfile.shaped[2:4] == page.shaped[2:4]
        ]
        if self._mask_path is not None and self._mask_path.is_file():
            with TiffFile(self._mask_path) as mask_file:
                masks.append(_read_bands(mask_file.pages.first).any(axis=2))
        if nodata := page.tags.valueof("GDAL_NODATA"):
            masks.append(compare_nodata(samples, float(nodata.replace(",", ".")), page.compression))
        if not page.is_contiguous and not all(page.databytecounts):
            masks.append(compute_written_mask(page, np.s_[:, :]))
        return np.logical_and.reduce(masks) if masks else None


def _convert_inverted_cmyk(raster: Raster) -> Raster:
    """Return 8-bit RGB from the complements of the four inks."""
    valid_mask = raster.compute_valid_mask()
    black, white = estimate_range(raster.samples, valid_mask, raster.bit_depth)
    inks = 255 - scale_to_uint8(raster.samples, black, white)
    rgb = np.asarray(Image.frombytes("CMYK", inks.shape[1::-1], inks.tobytes()).convert("RGB"))
    return Raster(rgb, raster.alpha, valid_mask)


def _convert_lab(raster: Raster, is_signed: bool) -> Raster:
    """Return 8-bit RGB. `is_signed` says whether a* and b* are two's complement or offset."""
    lab = (raster.samples >> 8 * (raster.samples.itemsize - 1)).astype(np.uint8)
    if not is_signed:
        lab[..., 1:] ^= 128
    rgb = np.asarray(Image.frombytes("LAB", lab.shape[1::-1], lab.tobytes()).convert("RGB"))
    return Raster(rgb, raster.alpha, raster.valid_mask)
