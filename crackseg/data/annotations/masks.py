"""Binarization of mask files, with detection of ambiguous classes and polarity."""

import re
from collections.abc import Iterable, Sequence, Set
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageColor

from crackseg.data.annotations.polygons import PolygonType
from crackseg.errors import InputError, format_truncated_list, require
from crackseg.io.images import (
    JPEG_SUFFIXES,
    Mask,
    PixelValues,
    get_pixel_values,
    open_upright,
    read_pixel_values,
)

# Values up to this are class indices or JPEG noise, not gray levels of a painted crack.
NOISE_LEVEL = 32
MAX_CLASS_COUNT = 12
WHITE = "255"
# Black is rarely the crack in a color mask, so its foreground may be larger than a gray mask's.
MAX_COLOR_FOREGROUND_FRACTION = 0.8


class Label(NamedTuple):
    """A binary mask, with the properties that validation needs."""

    mask: Mask
    foreground_value: str | None = None  # gray value or #rrggbb, if it may identify a class
    is_upright: bool = False  # whether its format or EXIF tag rules out the stored orientation
    polygon_areas: Sequence[tuple[PolygonType, float]] = ()  # of each polygon, in pixels
    negative_points: Sequence[int] = ()  # flat indices of some pixels of rejected cracks


def _format_value(value: PixelValues) -> str:
    return "#" + bytes(value.tolist()).hex() if value.ndim else f"{value:g}"


def _subsample(values: PixelValues) -> PixelValues:
    return values[:: 1 + len(values) // 2**18 * 2]


def _create_multiclass_error(values: PixelValues, path: Path) -> InputError:
    pixels = _subsample(values.reshape(-1, *values.shape[2:]))
    classes, counts = np.unique(pixels, axis=0, return_counts=True)
    descriptions = [
        f"{_format_value(classes[n])} ({counts[n] / len(pixels):.1%})" for n in np.argsort(-counts)
    ]
    return InputError(
        f"{path} has several classes: {format_truncated_list(descriptions, max_items=8)}. "
        "Pass the crack classes as --crack, with colors in quotes."
    )


def _quantize_hues(colors: PixelValues) -> PixelValues:
    """Return one integer for each hue. Antialiasing against black preserves it."""
    quantized = np.rint(2.0 * colors / colors.max(axis=-1, keepdims=True)).astype(int)
    return np.asarray(quantized @ (9, 3, 1))


def _has_several_hues(colors: PixelValues, is_lossy: bool) -> bool:
    if is_lossy:  # JPEG desaturates thin lines, but does not turn red into green
        saturated = colors[np.ptp(colors, axis=1) > colors.max(axis=1) / 2]
        fractions = np.bincount(saturated.argmax(axis=1)) / len(colors)
        channel_count = np.count_nonzero(fractions > 0.02)
        return bool(channel_count > 1 and np.ptp(_quantize_hues(saturated)) > 9)
    return bool(np.count_nonzero(np.bincount(_quantize_hues(colors)) > 0.002 * len(colors)) > 1)


def _has_several_gray_levels(
    intensity: PixelValues, nonzero_values: PixelValues, is_lossy: bool
) -> bool:
    """Antialiasing and JPEG give many gray levels. Few levels, or a flat region, mean classes."""
    gray_levels = np.unique(nonzero_values)
    peak, noise = gray_levels[-1], NOISE_LEVEL * (1 if gray_levels[-1] <= 255 else 256)
    if intensity.dtype.kind == "f" and peak <= 1:
        return False
    is_intermediate = (gray_levels > noise) & (gray_levels < int(peak) - noise)
    if peak <= NOISE_LEVEL or (len(gray_levels) <= MAX_CLASS_COUNT and not is_lossy):
        # Noise would lie below the peak as well as above 0.
        return bool(peak <= NOISE_LEVEL or is_intermediate.any() or gray_levels[-2] <= noise)
    values = intensity.astype(np.float32)
    spread = cv2.morphologyEx(values, cv2.MORPH_GRADIENT, np.ones((5, 5)))
    is_flat = (spread <= 4 * is_lossy) & (values > noise) & (values < int(peak) - noise)
    return bool(np.count_nonzero(is_flat) > 0.02 * np.count_nonzero(values > noise))


def threshold_by_brightness(values: PixelValues, path: Path, is_dark: bool = False) -> Label:
    """Binarize (H, W) or (H, W, 3) values at half their maximum, after inversion if `is_dark`."""
    if is_dark:
        require(
            bool(values.any()),
            f"{path} is all black, which --crack=dark makes all crack. Save it as white.",
        )
    if values.dtype == np.bool_:
        # Pillow stores True as the byte 255, which code that views a mask as bytes would see.
        return Label(np.asarray(values == 0 if is_dark else values != 0))
    intensity = np.maximum.reduce(np.moveaxis(values, 2, 0).copy()) if values.ndim == 3 else values
    intensity = intensity.max() - intensity if is_dark else intensity
    low, peak = intensity.min().item(), intensity.max().item()
    require(low >= 0, f"{path} has negative or missing values. Save it with background 0.")
    is_lossy = path.suffix.lower() in JPEG_SUFFIXES
    if peak == 0:
        return Label(np.zeros(intensity.shape, np.bool_))
    require(
        not is_lossy or peak > NOISE_LEVEL,
        f"{path} has values up to {peak} only, which JPEG does not preserve. Save it as PNG.",
    )
    mask, nonzero_values = intensity > peak / 2, intensity[intensity > 0]
    has_gray_levels = nonzero_values.min() < peak
    if has_gray_levels and _has_several_gray_levels(intensity, nonzero_values, is_lossy):
        raise _create_multiclass_error(values, path)
    require(
        not has_gray_levels
        or np.mean((intensity > peak / 4) & (intensity < peak * 0.75)).item() < 0.25,
        f"{path} looks like a photograph, not a mask. Save it with cracks in one color on black.",
    )
    if values.ndim == 3 and not is_dark:
        colors = _subsample(values[mask])
        if _has_several_hues(colors, is_lossy):
            raise _create_multiclass_error(values, path)
        if np.ptp(color := np.median(colors, axis=0).astype(np.uint8)) > NOISE_LEVEL:
            return Label(mask, _format_value(color))
    return Label(mask, None if has_gray_levels else WHITE if peak >= 250 else f"{peak:g}")


def _select_classes(
    values: PixelValues, image: Image.Image | None, classes: Set[str], path: Path
) -> Mask:
    """Return where `values`, or the palette indices of their `image`, are in `classes`."""
    mask = np.zeros(values.shape[:2], np.bool_)
    tolerance = NOISE_LEVEL if path.suffix.lower() in JPEG_SUFFIXES else 0
    for name in classes:
        if re.fullmatch("#[0-9a-f]{6}", name):
            rgb = np.array(ImageColor.getrgb(name), np.int16)
            mask |= (np.abs(np.atleast_3d(values) - rgb) <= NOISE_LEVEL).all(axis=2)
        elif name.isdecimal() and image and image.mode == "P" and values.ndim == 3:
            mask |= np.asarray(image) == int(name)
        else:
            require(
                name.isdecimal() and values.ndim == 2 and not 0 < int(name) <= tolerance,
                f"{path} cannot contain the class {name}. Give --crack as bright, dark or #rrggbb, "
                "or save the masks as grayscale PNG files.",
            )
            mask |= np.abs(values.astype(np.int32) - int(name)) <= tolerance
    is_binary = not mask.any() and values.min() == 0 and values.max() == 255
    require(
        not is_binary or bool(((values > 0) & (values < 255)).any() or values.ndim == 3),
        f"{path} is white on black, but --crack lacks 255. Add that value, or fix the mask.",
    )
    return mask


def _require_no_hidden_foreground(path: Path) -> None:
    """Reject a mask whose foreground is transparent or lost in the conversion to 8 bits."""
    stored = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    require(
        stored is None or not np.ptp(np.atleast_3d(stored)[..., :3], axis=(0, 1)).any(),
        f"{path} looks empty, but has transparent or very dark cracks. Save it as 8-bit gray.",
    )


def read_label(
    path: Path, classes: Set[str] = frozenset(), ambiguous_range: tuple[float, float] = (0.5, 1)
) -> Label:
    """Read a mask file, upright.

    Args:
        path: An image or a .npy array.
        classes: The crack classes, as in `AnnotationOptions.crack_classes`.
        ambiguous_range: Without `classes`, a foreground fraction in (low, high] is an error.

    Raises:
        InputError: The file is unreadable, or its classes or polarity are ambiguous.
    """
    image, orientation = (None, 1) if path.suffix.lower() == ".npy" else open_upright(path)
    values = get_pixel_values(image) if image else read_pixel_values(path)
    is_upright = orientation != 1
    if classes - {"bright", "dark"}:
        return Label(_select_classes(values, image, classes, path), None, is_upright)
    if image and image.mode in ("RGB", "RGBA") and not values.any():
        _require_no_hidden_foreground(path)
    label = threshold_by_brightness(values, path, "dark" in classes)
    if classes:
        return Label(label.mask, None, is_upright)
    is_color = label.foreground_value is not None and label.foreground_value.startswith("#")
    low, high = ambiguous_range
    low = max(low, MAX_COLOR_FOREGROUND_FRACTION) if is_color else low
    fraction = np.count_nonzero(label.mask) / label.mask.size
    require(
        not low < fraction <= high,
        f"{path} is {fraction:.0%} foreground. Pass --crack=dark if cracks are the dark part of "
        "every mask, or --crack=bright if this mask is correct. Otherwise save it with a black "
        "background.",
    )
    return label._replace(is_upright=is_upright)


def require_one_foreground_value(foreground_values: Iterable[tuple[Path, str | None]]) -> None:
    """Raise InputError if masks that each contain one class do not all contain the same one."""
    grays: dict[object, str] = {}
    hues: dict[object, str] = {}
    for path, value in foreground_values:
        if value and value.startswith("#"):
            hue = int(_quantize_hues(np.array(ImageColor.getrgb(value))))
            hues.setdefault(hue, f"{value} in {path}")
        elif value:  # 1 and 255 both encode a binary mask
            grays.setdefault("1" if value == WHITE else value, f"{value} in {path}")
    for classes in (grays, hues):
        require(
            len(classes) <= 1,
            f"The masks have several classes: {format_truncated_list([*classes.values()])}. "
            "Pass the crack classes as --crack, or --crack=bright if all are cracks.",
        )
