"""Reading and writing of GeoTIFF files by windows, in bounded memory. Importing it loads GDAL."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import rasterio
import rasterio.shutil
from numpy.typing import NDArray
from rasterio._err import CPLE_BaseError  # the base of GDAL's errors has no public name
from rasterio.crs import CRS
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.transform import Affine
from rasterio.windows import Window as RasterioWindow
from tifffile import TiffFile
from tqdm import tqdm

from crackseg.errors import InputError, require
from crackseg.io.images import DecodedImage, Mask, RGBImage, Size
from crackseg.io.inpainting import inpaint
from crackseg.io.intensity import estimate_range
from crackseg.io.output_directory import OutputDirectory
from crackseg.io.raster import Raster
from crackseg.io.readers.dispatch import translate_errors
from crackseg.io.readers.tiff import compare_nodata, compute_written_mask

CORE_SIZE_PX = 4096
MARGIN_PX = 384  # of context on each side of a core, for the widest cracks
ALIGNMENT_PX = 32  # keeps the pooling grids of the net and of the pyramid in phase
BLOCK_SIZE_PX = 512
MAX_RANGE_SAMPLE_COUNT = 2**24
GDAL_OPTIONS = {
    "GDAL_CACHEMAX": 128 * 2**20,
    # GDAL would open sidecar files with any driver, including those that follow references.
    "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
    "GDAL_PAM_ENABLED": False,
    "GDAL_GEOREF_SOURCES": "INTERNAL",
    "GDAL_TIFF_INTERNAL_MASK": True,
    "GDAL_ERROR_ON_LIBJPEG_WARNING": True,
}
TILED_OPTIONS = {
    "driver": "GTiff",
    "tiled": True,
    "blockxsize": BLOCK_SIZE_PX,
    "blockysize": BLOCK_SIZE_PX,
    "bigtiff": "IF_SAFER",
}

Region = tuple[slice, slice]  # rows and columns


class Georeference(NamedTuple):
    size: Size
    transform: Any  # an Affine, from the top left corner of a pixel to the CRS
    crs: Any  # a rasterio CRS, or None


class Window(NamedTuple):
    """A `core`, which no other window's core overlaps, within a `region` that adds context."""

    region: Region
    core: Region

    @property
    def inner(self) -> Region:
        """The core, relative to the region."""
        return _shift_region(self.core, [-span.start for span in self.region])


def _shift_region(region: Region, offsets: list[int]) -> Region:
    rows, columns = (slice(s.start + d, s.stop + d) for s, d in zip(region, offsets, strict=True))
    return rows, columns


def _intersect_regions(first: Region, second: Region) -> Region:
    rows, columns = (
        slice(max(a.start, b.start), min(a.stop, b.stop))
        for a, b in zip(first, second, strict=True)
    )
    return rows, columns


def _pad_region(region: Region, margin: int) -> Region:
    rows, columns = (slice(span.start - margin, span.stop + margin) for span in region)
    return rows, columns


def _find_bounding_region(mask: Mask) -> Region:
    """Return the bounding box of `mask`, with its start aligned."""
    indices = (np.flatnonzero(mask.any(axis=axis)).tolist() for axis in (1, 0))
    rows, columns = (slice(i[0] - i[0] % ALIGNMENT_PX, i[-1] + 1) for i in indices)
    return rows, columns


@contextmanager
def _translate_gdal_errors(path: Path) -> Iterator[None]:
    with translate_errors(path):
        try:
            yield
        except (CPLE_BaseError, RasterioError) as error:
            raise ValueError(error.__cause__ or error) from error  # the cause has GDAL's message


@contextmanager
def _open_dataset(path: Path) -> Iterator[Any]:
    """Open `path` such that GDAL reads no other file or URL."""
    with rasterio.Env(**GDAL_OPTIONS):
        with _translate_gdal_errors(path):
            dataset = rasterio.open(path.absolute(), driver="GTiff")
        with dataset:
            require(
                not dataset.tags(ns="OVERVIEWS"),
                f"{path} refers to another file in OVERVIEW_FILE. Export it without overviews.",
            )
            require(
                "complex" not in dataset.dtypes[0],
                f"{path} has complex samples. Export it with integer or float samples.",
            )
            yield dataset


def read_georeference(path: Path) -> Georeference:
    """Return what a GIS shows, in which an .aux.xml file overrides the TIFF tags."""
    with _open_dataset(path) as dataset:
        size, transform, crs = dataset.shape[::-1], dataset.transform, dataset.crs
        if (sidecar_path := Path(f"{path}.aux.xml")).is_file():
            try:
                root = ElementTree.parse(sidecar_path)
                if text := root.findtext("GeoTransform"):
                    transform = Affine.from_gdal(*map(float, text.split(",")))
                if text := root.findtext("SRS"):
                    crs = CRS.from_wkt(text)
            except (ElementTree.ParseError, TypeError, ValueError) as error:
                raise InputError(f"{sidecar_path} is damaged ({error}). Delete it.") from error
    return Georeference(size, transform, crs)


class Mosaic:
    """An open GeoTIFF file, which is decoded by the rules in docs/images.md. See `open_mosaic`."""

    def __init__(self, path: Path, outputs: OutputDirectory, stack: ExitStack) -> None:
        self.path, self._dataset = path, stack.enter_context(_open_dataset(path))
        source = self._dataset
        self.georeference = read_georeference(path)
        self._bounds = slice(0, source.height), slice(0, source.width)
        with _translate_gdal_errors(path):
            self._page = stack.enter_context(TiffFile(path)).pages.first
            if not self._page.is_tiled and source.width > 2 * CORE_SIZE_PX:
                # Each strip would be decompressed once for every column of windows.
                copy_path = outputs.create_scratch_path()
                stack.callback(copy_path.unlink, missing_ok=True)
                rasterio.shutil.copy(
                    source, copy_path, compress="zstd", zstd_level=1, **TILED_OPTIONS
                )
                self._dataset = stack.enter_context(_open_dataset(copy_path))
        self._external_mask = None
        if (mask_path := Path(f"{path}.msk")).is_file():
            with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
                self._external_mask = stack.enter_context(_open_dataset(mask_path))

        colors = source.colorinterp
        self._alpha_band = colors.index(ColorInterp.alpha) + 1 if ColorInterp.alpha in colors else 0
        self._bands = [1, 2, 3] if len(colors) - bool(self._alpha_band) >= 3 else [1]
        rgb = ColorInterp.red, ColorInterp.green, ColorInterp.blue
        if set(rgb) <= set(colors):
            self._bands = [colors.index(color) + 1 for color in rgb]
        self._bit_depth = int(source.tags(1, ns="IMAGE_STRUCTURE").get("NBITS", 0)) or None
        self._palette = None
        if colors[0] == ColorInterp.palette:
            self._palette = np.array([*source.colormap(1).values()], np.uint8)[:, :3]
        is_white_zero = "MINISWHITE" in source.tags(ns="IMAGE_STRUCTURE")
        self._is_inverted = is_white_zero and self._palette is None

    def read_samples(self, region: Region) -> NDArray[Any]:
        """Return the gray or RGB bands, with shape (height, width, 1 or 3)."""
        window = RasterioWindow.from_slices(*region)
        samples = np.empty((window.height, window.width, len(self._bands)), self._dataset.dtypes[0])
        with _translate_gdal_errors(self.path):
            self._dataset.read(self._bands, np.moveaxis(samples, 2, 0), window)
        return samples

    def read_raster(self, region: Region) -> Raster:
        dataset, window = self._dataset, RasterioWindow.from_slices(*region)
        samples = self.read_samples(region)
        with _translate_gdal_errors(self.path):
            alpha = dataset.read(self._alpha_band, window=window) if self._alpha_band else None
            masks = [compute_written_mask(self._page, region)]
            if dataset.nodata is not None:
                masks.append(compare_nodata(samples, dataset.nodata, self._page.compression))
            if dataset.mask_flag_enums[0] == [MaskFlags.per_dataset]:
                masks.append(dataset.read_masks(1, window=window) > 0)
            if self._external_mask:
                masks.append(self._external_mask.read(1, window=window) > 0)
        return Raster(samples, alpha, np.logical_and.reduce(masks), self._bit_depth, self._palette)

    def _iterate_cores(self) -> Iterator[Region]:
        """Yield the cores, except those that a sparse file omits."""
        corners = [*product(*(range(0, span.stop, CORE_SIZE_PX) for span in self._bounds))]
        for top, left in tqdm(corners, self.path.name, unit="window", disable=None, leave=False):
            core = slice(top, top + CORE_SIZE_PX), slice(left, left + CORE_SIZE_PX)
            core = _intersect_regions(core, self._bounds)
            with _translate_gdal_errors(self.path):
                is_written = compute_written_mask(self._page, core).any()
            if is_written:
                yield core

    @cached_property
    def _value_range(self) -> tuple[float, float] | None:
        """Black and white of the whole mosaic, since a range per window would form seams."""
        if self._dataset.dtypes[0] == "uint8":
            return None
        ratio = math.prod(self.georeference.size) / MAX_RANGE_SAMPLE_COUNT
        step = min(CORE_SIZE_PX, 2 ** math.ceil(math.log(max(1, ratio), 4)))
        shape = [-(-span.stop // step) for span in self._bounds]
        samples = np.zeros((*shape, len(self._bands)), self._dataset.dtypes[0])
        valid_mask = np.zeros(shape, bool)
        for core in self._iterate_cores():
            raster = self.read_raster(core)
            target = tuple(slice(span.start // step, -(-span.stop // step)) for span in core)
            is_valid = raster.compute_valid_mask()
            samples[target] = raster.samples[::step, ::step]
            valid_mask[target] = True if is_valid is None else is_valid[::step, ::step]
        return estimate_range(samples, valid_mask, self._bit_depth)

    def _convert_to_rgb(self, raster: Raster, valid_mask: Mask | None) -> RGBImage:
        pixels = raster.convert_to_rgb(valid_mask, self._value_range)
        return ~pixels if self._is_inverted else pixels

    def read_rgb(self, region: Region, fill_color: NDArray[np.uint8]) -> RGBImage:
        """Return the pixels of `region` for display, with `fill_color` at the invalid ones."""
        raster = self.read_raster(region)
        valid_mask = raster.compute_valid_mask()
        pixels = self._convert_to_rgb(raster, valid_mask)
        return pixels if valid_mask is None else np.where(valid_mask[..., None], pixels, fill_color)

    def _convert_raster(self, raster: Raster, valid_mask: Mask | None) -> DecodedImage:
        pixels = self._convert_to_rgb(raster, valid_mask)
        return DecodedImage(
            pixels if valid_mask is None else inpaint(pixels, valid_mask), valid_mask
        )

    def _decode_window(self, core: Region) -> tuple[Window, DecodedImage] | None:
        window = Window(_intersect_regions(_pad_region(core, MARGIN_PX), self._bounds), core)
        raster = self.read_raster(window.region)
        valid_mask = raster.compute_valid_mask()
        if valid_mask is None:
            return window, self._convert_raster(raster, None)
        if not valid_mask[window.inner].any():
            return None
        # Cropping spares the net most of the nodata around a road or a facade.
        offsets = [span.start for span in window.region]
        bounds = _pad_region(_find_bounding_region(valid_mask), MARGIN_PX)
        region = _intersect_regions(_shift_region(bounds, offsets), window.region)
        crop = Window(window.region, region).inner
        raster = replace(raster, samples=raster.samples[crop])
        decoded = self._convert_raster(raster, valid_mask[crop].copy())
        return Window(region, _intersect_regions(core, region)), decoded

    def map_windows[Result](
        self, process: Callable[[Window, DecodedImage], Result]
    ) -> list[Result]:
        """Call `process` on each window that has valid pixels. One is in memory at a time."""

        def process_core(core: Region) -> list[Result]:
            decoded = self._decode_window(core)
            return [process(*decoded)] if decoded else []

        return [result for core in self._iterate_cores() for result in process_core(core)]


@contextmanager
def open_mosaic(path: Path, outputs: OutputDirectory) -> Iterator[Mosaic]:
    """Open a GeoTIFF file. A wide striped one is copied to a tiled scratch file in `outputs`."""
    with ExitStack() as stack:
        yield Mosaic(path, outputs, stack)


@contextmanager
def create_geotiff(path: Path, georeference: Georeference, is_color: bool) -> Iterator[Any]:
    """Create an 8-bit file for `write_core`: lossless gray, or RGB with JPEG compression."""
    (width, height), transform, crs = georeference
    options: dict[str, Any] = {"count": 1, "compress": "deflate", "zlevel": 1}
    if is_color:
        options = {"count": 3, "compress": "jpeg", "photometric": "ycbcr", "jpeg_quality": 90}
    options |= TILED_OPTIONS | {"width": width, "height": height, "dtype": "uint8"}
    with (
        rasterio.Env(**GDAL_OPTIONS),
        rasterio.open(path.absolute(), "w", transform=transform, crs=crs, **options) as dataset,
    ):
        yield dataset


def write_core(
    dataset: Any, window: Window, pixels: NDArray[np.uint8], valid_mask: Mask | None
) -> None:
    """Write the core of arrays that cover `window.region`. Unwritten pixels are 0 and nodata."""
    target, values = RasterioWindow.from_slices(*window.core), pixels[window.inner]
    dataset.write(np.moveaxis(np.atleast_3d(values), 2, 0), window=target)
    is_valid = np.ones(values.shape[:2], bool) if valid_mask is None else valid_mask[window.inner]
    dataset.write_mask(is_valid * np.uint8(255), target)


def iterate_row_bands(path: Path) -> Iterator[NDArray[np.uint8]]:
    """Yield the first band from top to bottom, in multiples of 8 rows."""
    with _open_dataset(path) as dataset:
        row_count = 8 * min(BLOCK_SIZE_PX // 8, max(1, CORE_SIZE_PX**2 // (2 * dataset.width)))
        for top in range(0, dataset.height, row_count):
            rows = slice(top, min(dataset.height, top + row_count))
            yield dataset.read(1, window=RasterioWindow.from_slices(rows, (0, dataset.width)))


def write_description(path: Path, text: str) -> None:
    with rasterio.Env(**GDAL_OPTIONS), rasterio.open(path.absolute(), "r+") as dataset:
        dataset.update_tags(TIFFTAG_IMAGEDESCRIPTION=text)
