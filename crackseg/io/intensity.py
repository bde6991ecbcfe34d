"""Conversion of samples of any numeric type to 8 bits.

The data type does not give the range: cameras store 10, 12 or 14 bits in 16, and floats run to 1,
255 or 65535. The range is therefore the smallest conventional one that holds the data. It is not
stretched to the data, which would amplify the texture of a crack-free surface.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

PIXELS_PER_STRIP = 2**20
MAX_ESTIMATION_PIXELS = 2**20
MAX_BRIGHT_OUTLIER_FRACTION = 0.01
MAX_DARK_OUTLIER_FRACTION = 0.0001  # lower, because cracks are dark and cover few pixels
# A bright region of this side length, after subsampling, is content however small its fraction.
MIN_REGION_SIZE = 15
CONVENTIONAL_NODATA = -9999


def iterate_strips(height: int, width: int) -> Iterator[slice]:
    """Yield row ranges that bound the size of temporary arrays."""
    row_count = max(1, PIXELS_PER_STRIP // width)
    return (slice(top, min(height, top + row_count)) for top in range(0, height, row_count))


def _subsample(samples: NDArray[Any], valid_mask: NDArray[np.bool_] | None) -> NDArray[np.float64]:
    """Return a regular subsample with NaN at invalid pixels."""
    pixel_count = samples[..., 0].size if valid_mask is None else np.count_nonzero(valid_mask)
    step = max(1, math.isqrt(int(pixel_count) // MAX_ESTIMATION_PIXELS))
    if valid_mask is not None:  # bounds the memory for a sparse mosaic
        step = max(step, math.isqrt(valid_mask.size // (16 * MAX_ESTIMATION_PIXELS)))
    values = samples[::step, ::step].astype(np.float64)
    if valid_mask is not None:
        values[~valid_mask[::step, ::step]] = np.nan
    return values


def _round_up_range(peak: float, dtype: np.dtype[Any], bit_depth: int | None) -> float:
    """Return the exclusive upper bound of the smallest conventional range that holds `peak`."""
    if dtype.kind == "f" and peak < 64:
        is_dim = 0 < peak < 1 / 16
        return 4.0 ** math.ceil(math.log(peak, 4)) if is_dim else max(1.0, peak)
    used_bits = max(8, int(peak).bit_length())
    used_bits += used_bits % 2
    if dtype.kind != "f":
        used_bits = min(used_bits, (bit_depth or 8 * dtype.itemsize) - (dtype.kind == "i"))
    return 2.0**used_bits


def estimate_range(
    samples: NDArray[Any], valid_mask: NDArray[np.bool_] | None, bit_depth: int | None
) -> tuple[float, float]:
    """Return the sample values of black and white, disregarding hot and invalid pixels.

    Args:
        samples: Array of shape (height, width, channels).
        valid_mask: False at pixels to disregard.
        bit_depth: Bits per sample that the file declares, if any.
    """
    if samples.dtype == np.bool_:
        return 0, 1
    if samples.dtype == np.uint8:
        return 0, 2 ** (bit_depth or 8) - 1
    import cv2

    values = _subsample(samples, valid_mask)
    if samples.dtype.kind != "f":
        # Saturated and fill values are clipped in every range, so they do not select one.
        limits = np.iinfo(samples.dtype)
        is_extreme = np.isin(values, [limits.max, limits.min or np.nan, CONVENTIONAL_NODATA])
        if 2 * np.count_nonzero(is_extreme) < np.count_nonzero(~np.isnan(values)):
            values[is_extreme] = np.nan
    if np.isnan(values).all():
        return 0, 1
    low, high = np.nanquantile(values, [MAX_DARK_OUTLIER_FRACTION, 1 - MAX_BRIGHT_OUTLIER_FRACTION])
    kernel = np.ones((MIN_REGION_SIZE, MIN_REGION_SIZE), np.uint8)
    eroded = cv2.erode(np.nan_to_num(values), kernel, borderValue=(0, 0, 0, 0))
    peak = max(float(high), -float(low), float(eroded.max()))
    white = _round_up_range(peak, samples.dtype, bit_depth)
    # Dark-frame subtraction leaves small negative values in data that is otherwise unsigned.
    return -white if low < -white / 16 else 0, white


def scale_to_uint8(samples: NDArray[Any], black: float, white: float) -> NDArray[np.uint8]:
    """Map `black` to 0 and `white` to 255 linearly, with clipping. NaN becomes 0."""
    if samples.dtype == np.uint8 and (black, white) == (0, 255):
        return samples
    scaled = np.empty(samples.shape, np.uint8)
    for rows in iterate_strips(*samples.shape[:2]):
        values = samples[rows].astype(np.float64)
        values[np.isnan(values)] = black
        values.clip(black, white, out=values)
        values -= black
        values *= 256 / (white - black)
        scaled[rows] = values.clip(max=255)
    return scaled


def invert_samples(
    samples: NDArray[Any], valid_mask: NDArray[np.bool_] | None, bit_depth: int | None
) -> NDArray[Any]:
    """Convert WhiteIsZero samples to BlackIsZero, keeping the data type."""
    if samples.dtype == np.bool_ or samples.dtype.kind == "i":
        return ~samples
    values = _subsample(samples, valid_mask)
    quantile = 1 - MAX_DARK_OUTLIER_FRACTION
    peak = 0 if np.isnan(values).all() else np.nanquantile(values, quantile, method="lower")
    limit = _round_up_range(peak, samples.dtype, bit_depth)
    black = samples.dtype.type(limit if samples.dtype.kind == "f" else int(limit) - 1)
    inverted: NDArray[Any] = black - np.minimum(samples, black)
    return inverted
