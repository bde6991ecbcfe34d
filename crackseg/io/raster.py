"""Decoded samples at their full precision, and their conversion from and to PIL images."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from crackseg.io.intensity import (
    CONVENTIONAL_NODATA,
    estimate_range,
    invert_samples,
    iterate_strips,
    scale_to_uint8,
)
from crackseg.io.orientation import apply_orientation

# Fractions of the largest alpha value. Lossy codecs do not keep transparent pixels at exactly 0.
MAX_TRANSPARENT_ALPHA = 1 / 32
MIN_OPAQUE_ALPHA = 0.9
# Resampling blends the hidden color into translucent pixels up to this far from transparent ones.
FRINGE_WIDTH = 3
# Larger magnitudes are fill values, such as the lowest float32.
MAX_FLOAT_SAMPLE = np.float32(1e30)
# Fill values that writers often leave undeclared. In int16, -32768 is also plain black.
INTEGER_FILL_VALUES = (CONVENTIONAL_NODATA,)
FLOAT_FILL_VALUES = (-999, -32767, -32768, -99999)


def _find_opaque_value(alpha: NDArray[Any]) -> float:
    return float(np.fmax.reduce(alpha, axis=None)) or 1


def _threshold_alpha(alpha: NDArray[Any]) -> NDArray[np.bool_]:
    """Return False at transparent pixels and at the translucent fringe around them."""
    opaque_value = _find_opaque_value(alpha)
    is_visible = np.ascontiguousarray(alpha > opaque_value * MAX_TRANSPARENT_ALPHA)
    if is_visible.all():
        return is_visible
    import cv2

    kernel = np.ones((2 * FRINGE_WIDTH + 1,) * 2, np.uint8)
    is_interior = cv2.erode(is_visible.view(np.uint8), kernel).view(np.bool_)
    return is_interior | (is_visible & (alpha >= opaque_value * MIN_OPAQUE_ALPHA))


def _exclude_fill_value(samples: NDArray[Any]) -> NDArray[np.bool_] | None:
    """Return False at a conventional fill value, if it is the only negative value."""
    minimum = np.fmin.reduce(samples, axis=None).item()
    if minimum not in (FLOAT_FILL_VALUES if samples.dtype.kind == "f" else INTEGER_FILL_VALUES):
        return None
    is_fill = samples == minimum
    is_only_negative = np.count_nonzero(is_fill) == np.count_nonzero(samples < 0)
    return ~is_fill.any(axis=2) if is_only_negative else None


@dataclass(frozen=True)
class Raster:
    """An image before conversion to 8-bit RGB.

    Attributes:
        samples: Gray or RGB values, or palette indices, of shape (height, width, 1 or 3).
        alpha: Unassociated alpha of shape (height, width), in any range.
        valid_mask: False at pixels that the source declares as nodata.
        bit_depth: Bits per sample that the source declares.
        palette: uint8 RGB colors of shape (count, 3).
    """

    samples: NDArray[Any]
    alpha: NDArray[Any] | None = None
    valid_mask: NDArray[np.bool_] | None = None
    bit_depth: int | None = None
    palette: NDArray[np.uint8] | None = None

    @classmethod
    def from_array(cls, array: NDArray[Any], bit_depth: int | None = None) -> Self:
        """Wrap a gray, gray and alpha, RGB or RGBA array. Masked elements are nodata."""
        channels = np.atleast_3d(np.asarray(array))
        color_count = 1 if channels.shape[2] < 3 else 3
        alpha = channels[..., color_count] if channels.shape[2] > color_count else None
        # getattr avoids importing numpy.ma for ordinary arrays.
        is_masked = np.asarray(getattr(array, "mask", False))
        valid_mask = ~np.atleast_3d(is_masked).any(axis=2) if is_masked.ndim else None
        return cls(channels[..., :color_count], alpha, valid_mask, bit_depth)

    @classmethod
    def from_pillow(cls, image: Image.Image) -> Self:
        """Copy the current frame of `image`, without applying its orientation."""
        if image.mode.startswith(("I", "F")):  # Image.convert would clip these at 255
            samples, valid_mask = np.asarray(image)[..., None], None
            if "transparency" in image.info:
                valid_mask = samples[..., 0] != image.info["transparency"]
            # Pillow inverts WhiteIsZero TIFFs only up to 8 bits.
            if getattr(image, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) == 0:
                samples = invert_samples(samples, valid_mask, None)
            return cls(samples, valid_mask=valid_mask)
        mode = "RGBA" if image.has_transparency_data else "RGB"
        pixels = np.empty((image.height, image.width, len(mode)), np.uint8)
        for rows in iterate_strips(image.height, image.width):
            strip = image.crop((0, rows.start, image.width, rows.stop))
            strip = strip.convert("LA") if strip.mode == "La" else strip
            pixels[rows] = np.asarray(strip if strip.mode == mode else strip.convert(mode))
        return cls.from_array(pixels)

    def apply_orientation(self, orientation: int) -> Self:
        def transform(array: NDArray[Any] | None) -> Any:
            return None if array is None else apply_orientation(array, orientation)

        return replace(
            self,
            samples=transform(self.samples),
            alpha=transform(self.alpha),
            valid_mask=transform(self.valid_mask),
        )

    def unpremultiply(self) -> Self:
        """Convert samples that are multiplied by alpha to unassociated ones."""
        if self.alpha is None:
            return self
        opaque_value = _find_opaque_value(self.alpha)
        samples: Any = self.samples.copy()
        for rows in iterate_strips(*self.alpha.shape):
            alpha: Any = self.alpha[rows]
            values = samples[rows].astype(np.float64)
            values /= np.where(alpha > 0, alpha, opaque_value)[..., None]
            values *= opaque_value
            if samples.dtype.kind in "iu":
                values = values.round().clip(max=np.iinfo(samples.dtype).max)
            samples[rows] = values
        return replace(self, samples=samples)

    def compute_valid_mask(self) -> NDArray[np.bool_] | None:
        """Return False at transparent, nodata and non-finite pixels, or None if there are none."""
        masks = [] if self.valid_mask is None else [self.valid_mask]
        if self.alpha is not None:
            masks.append(_threshold_alpha(self.alpha))
        if self.samples.dtype.kind == "f":
            masks += [
                (np.abs(channel) < MAX_FLOAT_SAMPLE) & (channel != CONVENTIONAL_NODATA)
                for channel in np.moveaxis(self.samples, 2, 0)
            ]
        is_signed = self.samples.dtype.kind in "if"
        if is_signed and (mask := _exclude_fill_value(self.samples)) is not None:
            masks.append(mask)
        if all(mask.all() for mask in masks):
            return None
        return np.ascontiguousarray(np.logical_and.reduce(masks))

    def convert_to_rgb(
        self, valid_mask: NDArray[np.bool_] | None, value_range: tuple[float, float] | None = None
    ) -> NDArray[np.uint8]:
        """Return contiguous uint8 RGB. The default range is that of the pixels in `valid_mask`."""
        if self.palette is not None:
            colors: NDArray[np.uint8] = self.palette.take(self.samples[..., 0], axis=0)
            return colors
        black, white = value_range or estimate_range(self.samples, valid_mask, self.bit_depth)
        pixels: Any = scale_to_uint8(self.samples, black, white)
        pixels = pixels if pixels.shape[2] == 3 else pixels.repeat(3, axis=2)
        if pixels.strides[2] == 1:  # copying a rotated view is twice as fast by whole pixels
            pixels = np.ascontiguousarray(pixels.view("V3")).view(np.uint8)
        rgb: NDArray[np.uint8] = np.require(pixels, requirements=["C_CONTIGUOUS", "WRITEABLE"])
        return rgb

    def convert_to_pillow(self) -> Image.Image:
        """Return 8-bit RGB or RGBA, or the unscaled values of a single channel without alpha."""
        values: Any = self.samples[..., 0]
        is_indexed = self.palette is not None
        has_pillow_mode = values.dtype == np.uint8 or not is_indexed
        if self.samples.shape[2] == 3 or self.alpha is not None or not has_pillow_mode:
            image = Image.fromarray(self.convert_to_rgb(self.compute_valid_mask()))
            if self.alpha is not None:
                alpha = scale_to_uint8(self.alpha, 0, _find_opaque_value(self.alpha))
                image.putalpha(Image.fromarray(alpha))
            return image
        if values.dtype == np.uint8 and not is_indexed:
            values = scale_to_uint8(values, *estimate_range(self.samples, None, self.bit_depth))
        elif values.dtype not in (np.bool_, np.uint8, np.uint16):
            fits_int32 = values.dtype.kind != "f" and values.max() <= np.iinfo(np.int32).max
            with np.errstate(over="ignore"):
                values = values.astype(np.int32 if fits_int32 else np.float32)
        image = Image.fromarray(values)
        if self.palette is not None:
            image.putpalette(self.palette[:256].tobytes())
        return image
