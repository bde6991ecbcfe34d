"""Wide gaps, as opposed to shadows, stains and objects, judged by an image's gray levels.

`find_traced_gaps` adds the interiors that a net misses, and `select_gaps` then rejects the wide
regions that are not gaps. All arrays have the height and width of one pyramid level.
"""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from crackseg.io.images import Mask, get_size

GrayImage = NDArray[np.uint8]

# find_traced_gaps
DARKNESS_THRESHOLDS = (0.75, 0.6, 0.45)  # fractions of the surface's gray level
SURFACE_STRIDE = 4
SURFACE_RADIUS = 32  # in strides: the widest gap at the image border
MIN_FILL_TRACED_FRACTION = 0.4  # of a region's outline
MIN_TRACED_PIXEL_COUNT = 24  # of outline; excludes a small stain that a crack merely passes
MIN_STEP_RATIO = 1.15  # of the gray level just outside the outline to the threshold
MIN_DEPTH_FRACTION = 0.8  # of the contrast of a region's missed pixels to that of its detected ones

# select_gaps
MARGIN_PX = 3  # the surround lies from 2 px to this distance outside a region
MAX_BORDER_RATIO = 1.3  # of the outline on the image border to the outline inside the image
MIN_TRACED_FRACTION = 0.6  # of the outline, within 2 px of a native detection
MIN_ELONGATION = 1.5  # area over the squared maximum width
MAX_ELONGATED_BORDER_RATIO = 0.6
MAX_SURROUND_VARIATION = 1.2  # of the surround's 85th percentile gray level to its median
MAX_RELATIVE_BRIGHTNESS = 0.7  # of the region's median gray level to the surround's


def apply_morphology(operation: int, array: NDArray[Any], radius: int) -> NDArray[Any]:
    """Apply a cv2.MORPH_* `operation` with a square of side 2 * `radius` + 1. Keeps the dtype."""
    kernel = np.ones((2 * radius + 1,) * 2, np.uint8)
    values = array.view(np.uint8) if array.dtype == np.bool_ else array
    return cv2.morphologyEx(values, operation, kernel).view(array.dtype)


def dilate(array: NDArray[Any], radius: int) -> NDArray[Any]:
    return apply_morphology(cv2.MORPH_DILATE, array, radius)


def _find_outline(regions: Mask) -> Mask:
    """Return the inner boundary of `regions`, which excludes the image border."""
    return regions & dilate(~regions, 1)


def _average_by_label(values: NDArray[Any], labels: NDArray[Any], where: Mask) -> NDArray[Any]:
    """Return the mean of `values[where]` for each label, or 0 if `where` excludes the label."""
    label_count, selected = labels.max() + 1, labels[where]
    pixel_counts = np.bincount(selected, minlength=label_count)
    return np.asarray(np.bincount(selected, values[where], label_count) / pixel_counts.clip(1))


def find_traced_gaps(gray: GrayImage, detected: Mask) -> Mask:
    """Return the wide parts that `detected` misses of the dark regions whose outline it traces.

    A shadow that a crack crosses does not qualify, since its outline is not detected. Nor does a
    stain beside a crack or a dark slab between cracks, since the cracks are darker.
    """
    gaps = np.zeros_like(detected)
    if not detected.any():
        return gaps
    smoothed = cv2.medianBlur(gray, 5)
    brightest = dilate(smoothed, 2)
    samples = brightest[::SURFACE_STRIDE, ::SURFACE_STRIDE]
    surface = cv2.resize(apply_morphology(cv2.MORPH_CLOSE, samples, SURFACE_RADIUS), get_size(gray))
    is_near_detection = dilate(detected, 1)
    for fraction in DARKNESS_THRESHOLDS:
        threshold = cv2.convertScaleAbs(surface, alpha=fraction)
        dark = apply_morphology(cv2.MORPH_OPEN, smoothed < threshold, 2)
        missed = apply_morphology(cv2.MORPH_OPEN, dark & ~detected, 2)
        if not missed.any():
            break  # lower thresholds give subsets
        labels: NDArray[Any] = cv2.connectedComponents(dark.view(np.uint8))[1]
        outline = _find_outline(dark)
        is_step = brightest > cv2.convertScaleAbs(threshold, alpha=MIN_STEP_RATIO)
        is_traced = is_step & is_near_detection
        traced_fractions = _average_by_label(is_traced, labels, outline)
        traced_counts = np.bincount(labels[outline & is_traced], minlength=len(traced_fractions))
        surface_levels = _average_by_label(brightest, labels, outline)
        detected_contrasts = surface_levels - _average_by_label(gray, labels, dark & detected)
        missed_contrasts = surface_levels - _average_by_label(gray, labels, missed)
        is_gap = (
            (traced_fractions >= MIN_FILL_TRACED_FRACTION)
            & (traced_counts >= MIN_TRACED_PIXEL_COUNT)
            & (missed_contrasts > MIN_DEPTH_FRACTION * detected_contrasts)
        )
        # Dilated, to close the seam between the missed and the detected pixels.
        gaps |= is_gap[labels] & dilate(missed, 4)
    return gaps


def _is_gap(region: Mask, gray: GrayImage, is_near_detection: Mask) -> bool:
    """The arrays are a window with MARGIN_PX around `region`, except at the image border."""
    outline = _find_outline(region)
    surround = gray[dilate(region, MARGIN_PX) & ~dilate(region, 1)]
    if not surround.size:
        return False
    border_ratio = (region[[0, -1]].sum() + region[:, [0, -1]].sum()) / outline.sum()
    width = 2 * cv2.distanceTransform(region.view(np.uint8), cv2.DIST_L2, 3).max()
    surface, highlight = np.percentile(surround, (50, 85))
    is_traced = is_near_detection[outline].mean() >= MIN_TRACED_FRACTION
    is_elongated = (
        region.sum() >= MIN_ELONGATION * width**2 and border_ratio <= MAX_ELONGATED_BORDER_RATIO
    )
    is_surface_uniform = highlight <= MAX_SURROUND_VARIATION * surface
    is_dark = np.median(gray[region]) <= MAX_RELATIVE_BRIGHTNESS * surface
    votes = np.count_nonzero([is_traced, is_elongated, is_surface_uniform])
    return bool(is_dark and border_ratio <= MAX_BORDER_RATIO and votes >= 2)


def select_gaps(gray: GrayImage, candidates: Mask, detected: Mask) -> Mask:
    """Return the dark components of `candidates` that have two of a gap's three properties.

    These are an outline that `detected` traces, an elongated shape, and a uniform surround.
    """
    gaps = np.zeros_like(candidates)
    if not candidates.any():
        return gaps
    is_near_detection = dilate(detected, 2)
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(candidates.view(np.uint8))
    for label, (left, top, width, height, _) in enumerate(boxes[1:], 1):
        window = (
            slice(max(0, top - MARGIN_PX), top + height + MARGIN_PX),
            slice(max(0, left - MARGIN_PX), left + width + MARGIN_PX),
        )
        region = labels[window] == label
        if _is_gap(region, gray[window], is_near_detection[window]):
            gaps[window] |= region
    return gaps
