"""The position and approximate width of the dark opening that a mask overlaps.

A mask can be wider than its crack, lie inside it, or trace one of its edges. A bank of box filters,
2 to 800 px wide, therefore searches a long ray along the normal. Contrast is a difference of log
gray levels, since a shadow darkens a crack and the surface beside it by the same factor.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from crackseg.measure.cross_sections import GrayPyramid, SegmentFilter, compute_line_coordinates
from crackseg.measure.geometry import Array

RAY_DISTANCES_PX = np.concatenate([np.arange(1, 14), np.geomspace(14, 1000, 42)])
RAY_OFFSETS_PX = np.concatenate([-RAY_DISTANCES_PX[::-1], [0], RAY_DISTANCES_PX], dtype=np.float32)
RAY_STEPS_PX = np.gradient(RAY_OFFSETS_PX)
BOX_WIDTHS_PX = np.concatenate([[2, 3.5, 5], np.geomspace(6.5, 800, 23)])
MAX_MASK_GAP_PX = 6  # between a box and the mask
GRAY_LEVEL_OFFSET = 10  # limits the contrast of noise in black regions
WINDOW, STRIDE = 7, 4  # in samples: each search averages WINDOW rays, and serves STRIDE samples
MIN_BOX_CONTRAST = 0.1
MIN_SCORE_RATIO, SATURATED_SCORE = 0.3, 0.5  # a part of an opening, relative to the best box
MAX_MARK_WIDTH_PX = 24  # a bright band that ends within this distance is paint or dust
SIZE_POWER = 0.15  # favors narrow boxes, whose contrast blur reduces
BATCH_SIZE = 256


class Openings(NamedTuple):
    """Arrays of shape (N,), in pixels or log contrast."""

    centers: Array  # of the best box, as an offset along the normal
    widths: Array  # of the best box
    contrasts: Array  # of the best box
    extents: Array  # the span of all boxes that may be part of the opening, such as a lit wall
    extent_centers: Array
    near_steps: Array  # contrast of a dark area without a far edge, to the surface beside the mask
    far_steps: Array  # the same, to the surface at any distance
    dark_widths: Array  # of the part of the mask that is dark and inside the image


class _BoxFilters(NamedTuple):
    centers: Array  # (K,)
    widths: Array  # (K,)
    inner_radii: Array  # (K,), without the guard band at each edge
    kernels: Array  # (5, ray length, K): the left and right flank, then three interior bands


@cache
def _build_box_filters() -> _BoxFilters:
    boxes = []
    for width in BOX_WIDTHS_PX:
        step = max(1, width / 7)
        count = int((width / 2 + 10) / step) + 1
        boxes += [(index * step, width) for index in range(-count, count + 1)]
    centers, widths = np.array(boxes, np.float32).T
    guards = 1 + 0.07 * widths  # for blur, and for the spacing of the boxes
    inner, outer = np.maximum(0, widths / 2 - guards), widths / 2 + guards
    end, core = outer + 2 + 0.25 * widths, 0.7 * inner
    bands = np.array([(-end, -outer), (outer, end), (-inner, -core), (-core, core), (core, inner)])
    offsets = centers + np.linspace(bands[:, 0], bands[:, 1], 16)
    impulses = np.eye(len(RAY_OFFSETS_PX))
    kernels = [np.interp(offsets, RAY_OFFSETS_PX, impulse).mean(axis=0) for impulse in impulses]
    return _BoxFilters(centers, widths, inner, np.stack(kernels, axis=1, dtype=np.float32))


@cache
def _compute_box_weights(mask_width: int) -> Array:
    """Return weights that decrease with a box's gap to the mask and with its width."""
    centers, widths, *_ = _build_box_filters()
    gaps = np.abs(centers) - widths / 2 - mask_width / 2
    oversize = np.maximum(1, widths / (3 * mask_width + 6))
    return np.asarray((1 - gaps / MAX_MASK_GAP_PX).clip(0, 1) / widths**SIZE_POWER / oversize**0.5)


def _match_boxes(rays: Array, mask_widths: Array) -> Array:
    """Return the first five fields of `Openings`, as rows."""
    centers, widths, inner_radii, kernels = _build_box_filters()
    bands = rays @ kernels
    contrasts = bands[:2].min(axis=0) - bands[2:].max(axis=0)
    rounded, inverse = np.unique(mask_widths.clip(1, 1000).round(), return_inverse=True)
    weights = np.array([_compute_box_weights(int(width)) for width in rounded])[inverse]
    scores = contrasts * weights - (weights == 0)
    rows, best = np.arange(len(rays)), scores.argmax(axis=1)

    # Other boxes are part of the opening if they surround the best one or lie under the mask.
    is_strong = scores > MIN_SCORE_RATIO * np.minimum(scores[rows, best, None], SATURATED_SCORE)
    is_strong |= np.abs(centers) + inner_radii < mask_widths[:, None] / 2 + 1  # the mask agrees
    owners, boxes = np.nonzero(is_strong & (contrasts > MIN_BOX_CONTRAST))
    is_part = np.abs(centers[boxes] - centers[best[owners]]) < inner_radii[boxes]
    is_part |= np.abs(centers[boxes]) < mask_widths[owners] / 2
    left, right = centers[best], centers[best]
    np.minimum.at(left, owners[is_part], (centers - inner_radii)[boxes[is_part]])
    np.maximum.at(right, owners[is_part], (centers + inner_radii)[boxes[is_part]])
    best_box = centers[best], widths[best], contrasts[rows, best]
    return np.array([*best_box, right - left, (left + right) / 2])


def _measure_steps(rays: Array, is_valid: Array, mask_widths: Array) -> Array:
    """Return the last three fields of `Openings`, as rows."""
    margins = np.abs(RAY_OFFSETS_PX) - mask_widths[:, None] / 2
    darkest = np.where(is_valid & (margins < 3), rays, np.inf).argmin(axis=1)[:, None]
    trough = np.take_along_axis(rays, darkest, axis=1)
    visible, is_left = rays * is_valid, np.arange(rays.shape[1]) < darkest
    # The level that the darker side recovers to.
    recovered = np.minimum((visible * is_left).max(axis=1), (visible * ~is_left).max(axis=1))
    recovered = np.maximum(recovered, trough[:, 0])
    far = (rays * (margins > MAX_MARK_WIDTH_PX)).max(axis=1)
    near = np.minimum(far, (visible * (margins < 8 + mask_widths[:, None] / 4)).max(axis=1))
    is_dark = is_valid & (margins < 0) & (rays < (trough + near[:, None]) / 2)
    return np.array([near - recovered, far - recovered, is_dark @ RAY_STEPS_PX])


def find_openings(
    image: GrayPyramid, points: Array, normals: Array, mask_widths: Array, along: SegmentFilter
) -> Openings:
    """Search the rays along `normals` through `points`. See `measure_widths` for the arguments."""
    is_first = along.positions % STRIDE == 0
    middles = np.minimum(np.arange(len(points)) + STRIDE // 2, along.starts + along.counts - 1)
    rows, levels = middles[is_first], image.select_levels(RAY_STEPS_PX)
    rays = np.empty((len(rows), len(RAY_OFFSETS_PX)), np.float32)
    for level in set(levels.tolist()):
        # A crack persists along the mask, whereas texture averages out. The coarse levels are
        # already smoothed.
        sources, offsets = rows if level else slice(None), RAY_OFFSETS_PX[levels == level]
        coordinates = compute_line_coordinates(points[sources], normals[sources], offsets)
        gray = image.sample_level(level, coordinates)
        rays[:, levels == level] = gray if level else along.compute_means(gray, WINDOW, rows)
    rays = np.log(rays + GRAY_LEVEL_OFFSET)
    results = []
    for start in range(0, len(rows), BATCH_SIZE):
        batch, batch_rays = rows[start : start + BATCH_SIZE], rays[start : start + BATCH_SIZE]
        coordinates = compute_line_coordinates(points[batch], normals[batch], RAY_OFFSETS_PX)
        widths = mask_widths[batch].astype(np.float32)
        boxes = _match_boxes(batch_rays, widths)
        # Without a dark line, the crack may be filled with something bright.
        if (is_faint := boxes[2] < MIN_BOX_CONTRAST).any():
            bright = _match_boxes(-batch_rays[is_faint], widths[is_faint])
            boxes[3:, is_faint] = bright[3:]
        steps = _measure_steps(batch_rays, image.contains(coordinates), widths)
        results.append(np.vstack([boxes, steps]))
    openings = Openings(*np.hstack(results)[:, is_first.cumsum() - 1])
    # A part of the opening persists over several searches, unlike a dark stone beside it.
    extents = np.minimum(openings.extents, along.compute_medians(openings.extents, 3 * STRIDE + 1))
    return openings._replace(extents=extents)
