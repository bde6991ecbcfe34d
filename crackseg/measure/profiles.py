"""Crack widths from intensity profiles.

Darkness is 1 - gray level / surface. Its profile is modeled as a rectangle, the crack's width times
its contrast, convolved with a Gaussian blur. Blur preserves the area, so a black hairline's width
is its area. The width of a wide crack is its full width at half maximum (FWHM). In between, the
profile's shape decides, so the estimate is a posterior mean over the ratio of width to FWHM.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from crackseg.measure.cross_sections import GrayPyramid, SegmentFilter, compute_line_coordinates
from crackseg.measure.geometry import Array, rotate_90
from crackseg.measure.openings import Openings

HALF_LENGTH, FLANK_LENGTH = 20, 8  # in profile steps
COLUMNS = np.arange(-HALF_LENGTH, HALF_LENGTH + 1, dtype=np.float32)
MAX_FLANK_RATIO = 1.15  # a flank that is brighter than this, relative to the other, may be paint
MIN_SHOULDER_RATIO = 1.3
TANGENT_OFFSETS_PX = (-1, 1)  # each profile is the mean of two parallel lines
EXTENT_LEVEL, EXTENT_BLUR_PX = 0.3, 1.2  # a fraction of the depth, and what blur adds at that level
SHAPE_OFFSETS = np.linspace(-1.2, 1.2, 17, dtype=np.float32)  # in FWHMs
SHAPE_WINDOW, NOISE_WINDOW = 45, 5  # in samples
SHAPE_DEGREES_OF_FREEDOM = 14
BLACK_CONTRAST, BLACK_LOG_SIGMA = 0.9, 0.04
MIN_GRAY_WIDTH_PX = 2.5  # a narrower gray crack has the profile of a black hairline
GRAY_PRIOR, SMOOTH_ROUGHNESS = 3, 0.0075  # the gray weight halves at this roughness
MAX_BLUR_SIGMA_PX = 2.2  # the scale of the prior's cutoff
GAMMA = 2.2  # of the stored gray levels


class Profiles(NamedTuple):
    """Arrays of shape (N,), with lengths in pixels."""

    widths: Array
    min_widths: Array  # the posterior's 5% quantile
    linear_widths: Array  # if the blur acted in linear light instead of on the gray levels
    fwhms: Array
    extents: Array  # of everything darker than EXTENT_LEVEL, such as a lit wall
    centers: Array  # offsets along the normal
    depths: Array  # the peak darkness, or the plateau's mean
    noise: Array  # the standard deviation of the surface's darkness along the crack
    roughness: Array  # that of the mean flank across the crack, relative to the depth
    surfaces: Array  # gray levels


class _Templates(NamedTuple):
    """K blurred rectangles, each with a FWHM of 1."""

    widths: Array
    sigmas: Array
    peaks: Array  # the fraction of the contrast that the blur leaves
    gradients: Array  # (K, len(SHAPE_OFFSETS) - 1) unit vectors


@cache
def _build_templates() -> _Templates:
    def evaluate_pulses(offsets: Array) -> Array:
        return np.asarray(ndtr(offsets + radii) - ndtr(offsets - radii))

    radii, offsets = np.geomspace(0.05, 10, 64)[:, None], np.arange(0, 14, 0.01)  # in sigmas
    pulses = evaluate_pulses(offsets)
    fwhms = np.array([2 * np.interp(-pulse[0] / 2, -pulse, offsets) for pulse in pulses])
    gradients = np.diff(evaluate_pulses(fwhms[:, None] * SHAPE_OFFSETS))
    gradients /= np.linalg.norm(gradients, axis=1, keepdims=True)
    fields = 2 * radii[:, 0] / fwhms, 1 / fwhms, pulses[:, 0], gradients
    return _Templates(*(field.astype(np.float32) for field in fields))


def _interpolate_rows(rows: Array, columns: Array) -> Array:
    """Interpolate `rows` of shape (N, M) at fractional `columns` of shape (N, K)."""
    columns = columns.clip(0, rows.shape[1] - 1.001)
    lefts = np.floor(columns)
    indices = lefts.astype(np.intp) + rows.shape[1] * np.arange(len(rows))[:, None]
    values = rows.take(indices)
    return np.asarray(values + (columns - lefts) * (rows.take(indices + 1) - values))


def _estimate_surfaces(gray: Array) -> Array:
    """Return the surface's level to the left and right of each profile, with shape (2, N, 1)."""
    sides = np.array([gray[:, :HALF_LENGTH], gray[:, :HALF_LENGTH:-1]])  # from the outside in
    flanks = np.sort(sides[..., :FLANK_LENGTH])[..., FLANK_LENGTH // 2, None]
    # A flank that lies in a parallel crack is darker than the surface between the two cracks.
    shoulders = np.minimum(sides.max(axis=2, keepdims=True), flanks[::-1])
    flanks = np.where(shoulders > MIN_SHOULDER_RATIO * flanks, shoulders, flanks)
    return np.asarray(np.minimum(flanks, MAX_FLANK_RATIO * flanks.min(axis=0)))


def _sample_darkness(
    image: GrayPyramid, points: Array, normals: Array, steps: Array, box_radii: Array
) -> tuple[Array, Array]:
    """Return the darkness at COLUMNS times `steps` along `normals`, and the surface's level."""
    gray, levels = np.zeros((len(points), len(COLUMNS)), np.float32), image.select_levels(steps)
    for level in set(levels.tolist()):
        rows = levels == level
        tangents, directions = rotate_90(normals[rows]), normals[rows] * steps[rows, None]
        lines = (points[rows] + 2**level * offset * tangents for offset in TANGENT_OFFSETS_PX)
        gray[rows] = sum(
            image.sample_level(level, compute_line_coordinates(line, directions, COLUMNS))
            for line in lines
        )
    gray += 1  # avoids a division by zero
    left, right = _estimate_surfaces(gray)
    # The surface changes within the crack, as it does at the edge of a slab.
    ramp = (COLUMNS / np.maximum(box_radii, 6) / 2 + 0.5).clip(0, 1)
    darkness = 1 - gray / (left + (right - left) * ramp.astype(np.float32))
    return darkness, np.minimum(left, right)[:, 0] / len(TANGENT_OFFSETS_PX)


def _find_crossings(darkness: Array, firsts: Array, lasts: Array, thresholds: Array) -> Array:
    """Return the nearest fractional columns beyond `firsts` and `lasts` below `thresholds`."""
    rows, columns = np.arange(len(darkness)), np.arange(len(COLUMNS))
    is_below = darkness < thresholds[:, None]
    is_below[:, [0, -1]] = True
    left = columns[-1] - (is_below & (columns < firsts[:, None]))[:, ::-1].argmax(axis=1)
    outer = np.stack([left, (is_below & (columns > lasts[:, None])).argmax(axis=1)])
    inward = np.array([[1], [-1]])
    low, high = darkness[rows, outer], darkness[rows, outer + inward]
    fractions = ((thresholds - low) / np.maximum(high - low, 1e-6)).clip(0, 1)
    return np.asarray(outer + inward * fractions, np.float32)


def _compute_edge_shifts(contrasts: Array) -> Array:
    """Return how far blur in linear light moves an edge into a dark crack, in sigmas."""
    interior, half_level = (1 - contrasts) ** GAMMA, (1 - contrasts / 2) ** GAMMA
    return np.asarray(-ndtri((half_level - interior) / (1 - interior)))


def _infer_widths(shapes: Array, depths: Array, fwhms: Array, roughness: Array) -> Array:
    """Return the first three fields of `Profiles` as rows, given profiles at SHAPE_OFFSETS."""
    templates = _build_templates()
    gradients = np.diff(shapes)  # more robust to texture than the levels
    gradients /= np.linalg.norm(gradients, axis=1, keepdims=True) + 1e-9
    residuals = 1.0001 - (gradients @ templates.gradients.T) ** 2
    # The crack is either black, or gray with a uniform prior. On a rough surface, a shallow and
    # wide profile is more often a black hairline in a dark spot.
    contrasts = (depths / BLACK_CONTRAST)[:, None] / templates.peaks
    priors = np.exp(-0.5 * np.minimum((np.log(contrasts) / BLACK_LOG_SIGMA) ** 2, 50))
    is_gray = (contrasts < 1) & (fwhms[:, None] * templates.widths > MIN_GRAY_WIDTH_PX)
    priors += is_gray * contrasts * GRAY_PRIOR / (1 + (roughness[:, None] / SMOOTH_ROUGHNESS) ** 3)
    # The noise level is marginalized, so the shape counts only if some template fits it well.
    logits = np.log(priors) - SHAPE_DEGREES_OF_FREEDOM / 2 * np.log(residuals)
    logits -= ((fwhms / MAX_BLUR_SIGMA_PX) ** 4)[:, None] * templates.sigmas**4
    posterior = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), -30))
    cumulative = posterior.cumsum(axis=1)
    lowest = (cumulative > 0.05 * cumulative[:, -1:]).argmax(axis=1)
    means, sigmas, peaks = np.array(templates[:3]) @ posterior.T / cumulative[:, -1]
    # The FWHM's samples are coarse on a wide crack, so its sigma is mostly that of the pyramid.
    sigmas = np.minimum(sigmas, MAX_BLUR_SIGMA_PX / fwhms)
    shifts = sigmas * _compute_edge_shifts(np.minimum(depths / peaks, BLACK_CONTRAST))
    return np.asarray(
        fwhms * [means, np.minimum(means, templates.widths[lowest]), means + 2 * shifts]
    )


def measure_profiles(
    image: GrayPyramid, points: Array, normals: Array, openings: Openings, along: SegmentFilter
) -> Profiles:
    """Measure `openings` precisely, on profiles whose step grows with the opening's width."""
    steps = (openings.widths + 8) / HALF_LENGTH
    box_radii = (openings.widths / 2 / steps)[:, None]
    origins = points + openings.centers[:, None] * normals
    darkness, surfaces = _sample_darkness(image, origins, normals, steps, box_radii)
    sums = np.pad(darkness, ((0, 0), (1, 0))).cumsum(axis=1)

    # Slide a plateau over the box. That of a hairline is one column.
    rows = np.arange(len(points))
    plateau_radii = (0.7 * box_radii - 1.5 / steps[:, None]).clip(0).astype(int)
    candidates = HALF_LENGTH + np.arange(-4, 5)
    totals = sums[rows[:, None], candidates + plateau_radii + 1]
    totals -= sums[rows[:, None], candidates - plateau_radii]
    peaks, radii = candidates[totals.argmax(axis=1)], plateau_radii[:, 0]
    depths = np.maximum(totals.max(axis=1) / (2 * radii + 1), 1e-3, dtype=np.float32)
    left, right = _find_crossings(darkness, peaks - radii, peaks + radii, depths / 2)
    outer = _find_crossings(darkness, peaks - radii, peaks + radii, EXTENT_LEVEL * depths)

    middles, spans = (left + right)[:, None] / 2, np.maximum(right - left, 1)[:, None]
    fwhms = (spans[:, 0] * steps).astype(np.float32)
    shapes = _interpolate_rows(darkness, middles + spans * SHAPE_OFFSETS)
    shapes = along.compute_means(shapes, SHAPE_WINDOW)
    flanks = darkness[:, np.abs(COLUMNS) > HALF_LENGTH - FLANK_LENGTH].clip(-0.5, 0.5)
    mean_flanks = along.compute_means(flanks, SHAPE_WINDOW)
    roughness = mean_flanks.std(axis=1) / depths
    widths, min_widths, linear_widths = _infer_widths(shapes, depths, fwhms, roughness)
    noise = np.sqrt(along.compute_medians((flanks - mean_flanks).var(axis=1), NOISE_WINDOW)) + 1e-3
    extents = np.maximum(fwhms, (outer[1] - outer[0]) * steps - EXTENT_BLUR_PX)
    centers = openings.centers + (middles[:, 0] - HALF_LENGTH) * steps
    return Profiles(
        widths,
        min_widths,
        linear_widths,
        fwhms,
        extents,
        centers,
        depths,
        noise,
        roughness,
        surfaces,
    )
