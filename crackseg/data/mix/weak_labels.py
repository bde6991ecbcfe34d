"""Masks of any quality as per-pixel supervision.

A mask is first encoded as a label plane, whose values are ordered so that it can be interpolated
together with its image. A crop of the plane is then decoded into `PixelLabel` values.
"""

from enum import IntEnum
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from crackseg.io.images import Mask, RGBImage

LabelKind = Literal["tight", "centerline", "loose", "crack_free", "unlabelled"]
LabelPlane = NDArray[np.uint8]

IGNORE_VALUE, CENTERLINE_VALUE, CRACK_VALUE = 85, 170, 255
# Below half, so that a line keeps its label when a crop shrinks it to less than a pixel.
TIGHT_THRESHOLD = 112
# Within a loose mask, a pixel is crack if it has at most this fraction of the surface's brightness.
MAX_CRACK_BRIGHTNESS = 0.5
SURFACE_WINDOW_PX = 61
# A loose mask's ridge does not localize the crack beyond this half-width.
MAX_HALF_WIDTH_PX = 14


class PixelLabel(IntEnum):
    BACKGROUND = 0
    CRACK = 1
    NEAR_CRACK = 2  # a crack passes within a few pixels
    IGNORE = 3


def _dilate(mask: Mask, radius: int) -> Mask:
    disk = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)
    return np.asarray(cv2.dilate(mask.astype(np.uint8), disk), np.bool_)


def _find_ridge(mask: Mask) -> Mask:
    distance = cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    slope = cv2.dilate(distance, np.ones((3, 3), np.uint8)) - distance
    return np.asarray(mask & (slope < 0.6) & (distance <= MAX_HALF_WIDTH_PX))


def _find_dark_pixels(image: RGBImage, excluded: Mask) -> Mask:
    gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)
    weight, window = (~excluded).astype(np.float32), (SURFACE_WINDOW_PX,) * 2
    surface = cv2.blur(gray * weight, window) / (cv2.blur(weight, window) + 1e-3)
    return np.asarray(cv2.GaussianBlur(gray, (0, 0), 0.7) < MAX_CRACK_BRIGHTNESS * surface)


def encode_label_plane(image: RGBImage, mask: Mask, kind: LabelKind) -> LabelPlane:
    """Return the (H, W) label plane for an (H, W, 3) image and its mask."""
    plane = np.zeros(mask.shape, np.uint8)
    match kind:
        case "tight":
            plane[mask] = CRACK_VALUE
        case "centerline":
            plane[_dilate(mask, 4)] = IGNORE_VALUE
            plane[_dilate(mask, 1)] = CRACK_VALUE
        case "loose":
            band = _dilate(mask, 2)
            plane[band] = IGNORE_VALUE
            plane[_dilate(_find_ridge(mask), 1)] = CENTERLINE_VALUE
            plane[mask & _find_dark_pixels(image, band)] = CRACK_VALUE
        case "unlabelled":
            plane[:] = IGNORE_VALUE
    return plane


_WEAK_LABEL_TABLE = np.repeat(
    np.array([PixelLabel[name] for name in ("BACKGROUND", "IGNORE", "NEAR_CRACK", "CRACK")], "u1"),
    [32, 96, 84, 44],
)


def decode_label_plane(plane: LabelPlane, kind: LabelKind) -> NDArray[np.uint8]:
    """Return the `PixelLabel` of each pixel of a plane, which may have been interpolated."""
    if kind == "tight":
        return (plane >= TIGHT_THRESHOLD).view(np.uint8)
    return np.asarray(cv2.LUT(plane, _WEAK_LABEL_TABLE), np.uint8)
