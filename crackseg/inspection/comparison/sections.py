"""Paired cross-sections: the same normals of a centerline, sampled in both images."""

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d, minimum_filter

from crackseg.inspection.comparison.equalization import EqualizedPair
from crackseg.io.images import Mask
from crackseg.measure.geometry import (
    Array,
    Polylines,
    normalize_vectors,
    rotate_90,
    sample_nearest,
)

SPACING_PX = 2
SECTION = np.dtype(
    [
        ("point", float, 2),
        ("tangent", float, 2),
        ("radius", float),  # the half width of a band that holds the blurred crack
        ("is_visible", bool),  # both images show the same surface around it
        ("contrast", float),  # of the line in the later image, in log gray levels
        ("before_contrast", float),
        ("added_contrast", float),  # of the line in their difference, against its weaker side
        ("noise", float),  # the standard deviation of such a contrast beside the crack
        ("step", float),  # between the two sides of the difference, as at a new shadow
        ("plateau", float),  # of those sides over what lies beyond, as at an occluding object
        ("area_change", float),  # of the integrated darkness, divided by the maximum darkness
        ("extent_change", float),  # of the full width at half of that maximum
        ("separation", float),  # by which the textures on its two sides have moved apart
        ("outer_separation", float),  # the same, farther from the crack
        ("extent", float),  # that full width, in the later image
        ("gain", float),  # this and the next two are those of EqualizedPair
        ("gain_error", float),
        ("blur", float),
    ]
)
OFFSETS = np.arange(-36, 37) / 8  # along the normal, in radii
IS_INNER, IS_LEFT, IS_RIGHT = (
    np.abs(OFFSETS - c) <= r for c, r in ((0, 1), (-1.25, 0.25), (1.25, 0.25))
)
INNER_BAND, OUTER_BAND = 1.625, 2.875  # the centers of the textures that separate, in radii
SURROUND_PX = np.arange(4, 22, 2)  # beyond the radius
MIN_SIMILARITY, MIN_NOISE = 0.5, 0.005
MIN_SURFACE_LEVEL, MAX_SURFACE_LEVEL = 14, 253  # beyond these, clipping distorts the contrast


def resample_polyline(polyline: Array) -> Array:
    """Return at least two points, about SPACING_PX apart."""
    line = Polylines(polyline, np.array([len(polyline)]))
    count = max(2, round(line.lengths[0] / SPACING_PX))
    return line.interpolate(np.zeros(count, int), (np.arange(count) + 0.5) / count * line.lengths)


def _smooth_along(values: Array, sigma_px: float) -> Array:
    return np.asarray(gaussian_filter1d(values, sigma_px / SPACING_PX, axis=0))


def _average_where(values: Array, is_used: Mask, sigma_px: float) -> Array:
    """Average the used values of each section and of its neighbors. Without any, return 0."""
    sums, counts = np.sum(values, axis=1, where=is_used), is_used.sum(axis=1, dtype=float)
    return np.asarray(_smooth_along(sums, sigma_px) / (_smooth_along(counts, sigma_px) + 0.01))


def _compute_line_contrasts(profiles: Array) -> tuple[Array, Array]:
    """Return how much darker each offset is than the surface one radius to its left and right."""
    centers = gaussian_filter1d(profiles, 1.2, axis=1)
    sides = gaussian_filter1d(profiles, 2, axis=1)
    return np.roll(sides, 7, axis=1) - centers, np.roll(sides, -7, axis=1) - centers


def _compute_darkness(profiles: Array) -> Array:
    """Return the darkness within the radius, relative to a surface that joins both sides."""
    left, right = (profiles[:, side].mean(axis=1, keepdims=True) for side in (IS_LEFT, IS_RIGHT))
    surface = (left + right) / 2 + (right - left) * OFFSETS[IS_INNER] / 2.5
    return np.asarray(1 - np.exp(profiles[:, IS_INNER] - surface))


def _measure_darkness(sections: Array, before: Array, after: Array) -> None:
    darkness, steps = np.array([*map(_compute_darkness, (before, after))]), sections["radius"] / 8
    depths = _smooth_along(darkness.max(axis=2).T, 3).T.clip(0.02)
    extents = (2 * darkness / depths[..., None] - 0.5).clip(0, 1).sum(axis=2) * steps
    sections["area_change"] = (darkness[1] - darkness[0]).sum(axis=1) * steps / depths.mean(axis=0)
    sections["extent_change"] = extents[1] - extents[0]
    sections["extent"] = extents[1]


def _measure_contrasts(sections: Array, before: Array, after: Array, is_valid: Mask) -> None:
    is_central = np.abs(OFFSETS) <= 0.3  # allows for the errors of centerline and registration
    for name, profiles in (("contrast", after), ("before_contrast", before)):
        contrasts = np.mean(_compute_line_contrasts(profiles), axis=0)
        sections[name] = contrasts[:, is_central].max(axis=1)
    difference = after - before
    left, right = _compute_line_contrasts(difference)
    sections["added_contrast"] = np.minimum(left, right)[:, is_central].max(axis=1)
    is_valid = minimum_filter(is_valid, (7, 1))
    is_outer = minimum_filter(is_valid, (1, 21)) & (np.abs(np.abs(OFFSETS) - 2.75) <= 0.75)
    sections["noise"] = 1.25 * _average_where(np.abs(left + right) / 2, is_outer, 16) + MIN_NOISE
    left, right = (difference[:, side].mean(axis=1) for side in (IS_LEFT, IS_RIGHT))
    sections["step"] = left - right
    plateaus = (left + right)[:, None] / 2 - difference
    sections["plateau"] = _average_where(plateaus, is_valid & (np.abs(OFFSETS) > 4), 1)


def _measure_separations(sections: Array, before: Array, after: Array, is_valid: Mask) -> None:
    """Measure how far the textures on the two sides have moved apart, by Lucas-Kanade."""
    gradients, changes = np.gradient((before + after) / 2, 1 / 8, axis=1), before - after

    def measure_shift(center: float) -> Array:
        is_band = np.abs(OFFSETS - center) <= 0.625
        slopes = gradients[:, is_band]
        slopes -= slopes.mean(axis=1, keepdims=True)  # cancels a change of brightness
        products = slopes * np.array([changes[:, is_band], slopes]) * is_valid[:, is_band]
        product, energy = _smooth_along(products.sum(axis=2).T, 10).T
        return np.asarray(sections["radius"] * product / (energy + 1e-5))

    for name, center in (("separation", INNER_BAND), ("outer_separation", OUTER_BAND)):
        sections[name] = measure_shift(center) - measure_shift(-center)


def sample_sections(pair: EqualizedPair, overlap: Mask, points: Array, widths: Array) -> Array:
    """Return a SECTION at each of the points (N, 2) of one centerline, whose mask has `widths`."""
    sections = np.zeros(len(points), SECTION)
    tangents = normalize_vectors(_smooth_along(np.gradient(points, axis=0), 3))
    for name in ("gain", "gain_error", "blur"):
        sections[name] = sample_nearest(getattr(pair, name), *points.T)
    radii = np.hypot(0.6 * widths + 2.5, 2 * sections["blur"])[:, None]
    sections["point"], sections["tangent"], sections["radius"] = points, tangents, radii[:, 0]

    def locate_offsets(offsets: Array) -> Array:
        return np.asarray(
            points[:, None] + offsets[..., None] * rotate_90(tangents)[:, None], np.float32
        )

    grid = locate_offsets(radii * OFFSETS)
    before, after = (
        cv2.remap(image, grid, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        for image in (pair.before, pair.after)
    )
    surfaces = np.exp([image[:, IS_LEFT | IS_RIGHT].mean(axis=1) for image in (before, after)])
    is_exposed = ((surfaces > MIN_SURFACE_LEVEL) & (surfaces < MAX_SURFACE_LEVEL)).all(axis=0)
    before *= sections["gain"][:, None]
    surround = locate_offsets(np.hstack([radii + SURROUND_PX, -radii - SURROUND_PX]))
    similarities = sample_nearest(pair.similarity, *surround.T).T
    is_similar = _average_where(similarities, np.isfinite(similarities), 6) > MIN_SIMILARITY
    is_valid = sample_nearest(overlap, *grid.T).T
    _measure_separations(sections, before, after, is_valid)
    _measure_darkness(sections, _smooth_along(before, 1.5), _smooth_along(after, 1.5))
    _measure_contrasts(sections, _smooth_along(before, 4), _smooth_along(after, 4), is_valid)
    is_in_both = sections["before_contrast"] > np.fmax(
        sections["contrast"] / 2, 3 * sections["noise"]
    )
    is_inside = is_valid[:, np.abs(OFFSETS) <= 1.25].all(axis=1)
    sections["is_visible"] = is_inside & is_exposed & (is_similar | is_in_both)
    return sections
