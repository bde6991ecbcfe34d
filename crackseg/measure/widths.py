"""The width of a crack at each sample point, with a 90% interval. See docs/widths.md."""

from typing import NamedTuple

import numpy as np

from crackseg.io.images import Mask, RGBImage
from crackseg.measure.border import measure_border_widths
from crackseg.measure.cross_sections import GrayPyramid, SegmentFilter, compute_line_coordinates
from crackseg.measure.geometry import Array, compute_norms, rotate_90, sample_nearest
from crackseg.measure.openings import Openings, find_openings
from crackseg.measure.profiles import MIN_GRAY_WIDTH_PX, Profiles, measure_profiles

WIDTH_STATUSES = ("too faint", "wider than mask", "at border", "photo", "mask")
TOO_FAINT, WIDER_THAN_MASK, AT_BORDER, PHOTO, MASK = range(len(WIDTH_STATUSES))

MASK_ERROR_PX, EXTENT_ERROR_PX = 0.5, 0.3
EXTENT_FACTOR = 1.2  # restores the guard bands that `Openings.extents` omits
MIN_SNR, MIN_DEPTH = 2.3, 0.015
MIN_BAND_DEPTH, MAX_BAND_ROUGHNESS = 0.18, 0.08
MIN_STEP_CONTRAST, MIN_GAP_CONTRAST = 0.25, 0.5  # log contrasts of dark areas at and beyond a mask
MEDIAN_WINDOW, SNR_WINDOW = 5, 9  # in samples
MAX_HIDDEN_SAMPLES_PER_PX = 2  # of the mask's width, where a crack crosses the border obliquely
MIN_OPENING_LENGTH_IN_WIDTHS = 1.5  # of an opening that is much wider than its mask
PROBE_DISTANCES_PX = np.array([3, 6, 10, 15, 22, 32, 48, 72, 108, 160])
CHUNK_SIZE = 4096  # in samples, extended to whole segments


class WidthSamples(NamedTuple):
    """Arrays of shape (N,). The bounds are those of a 90% interval."""

    widths: Array  # NaN where unresolved
    lower_bounds: Array  # 0 where unresolved
    upper_bounds: Array  # inf where the image shows no far edge of the opening
    statuses: Array  # indices into WIDTH_STATUSES


class _CrossSections(NamedTuple):
    """The arguments of `measure_widths`, for some segments."""

    image: GrayPyramid
    mask: Mask
    points: Array
    normals: Array
    mask_widths: Array
    along: SegmentFilter

    def locate_spans(self, centers: Array, lengths: Array, count: int) -> Array:
        """Return the coordinates of `count` evenly spaced points on a span of each normal."""
        origins = self.points + centers[:, None] * self.normals
        offsets = np.linspace(-0.5, 0.5, count)
        return compute_line_coordinates(origins, lengths[:, None] * self.normals, offsets)

    def follows_branch(self, centers: Array, lengths: Array) -> Array:
        """Return whether a span exceeds the mask's width by running along another branch of it."""
        coordinates = self.locate_spans(centers, 0.8 * lengths, 7)
        fractions = sample_nearest(self.mask, *coordinates).mean(axis=1)
        is_longer = 0.8 * lengths * fractions > 1.5 * self.mask_widths + 2
        return np.asarray((fractions > 0.5) & is_longer)


def _compute_errors(widths: Array, snrs: Array) -> Array:
    """Return the interval's half-width: that of real profiles, at least 5%, plus that of noise."""
    systematic = np.maximum(np.minimum(0.3 + 0.12 * widths, 1.3), 0.05 * widths)
    return np.asarray(np.hypot(systematic, np.minimum(widths, 4) / np.maximum(snrs, 2)))


def _measure_dark_areas(
    image: GrayPyramid, points: Array, directions: Array, min_contrasts: Array | float
) -> Array:
    """Return the extent along `directions` of the dark area around each separate point, or 0."""
    if not (count := len(points)):
        return np.zeros(0)
    openings = find_openings(
        image, points, directions, np.ones(count), SegmentFilter(np.arange(count))
    )
    is_open = openings.far_steps > np.maximum(MIN_GAP_CONTRAST, openings.contrasts)
    extents = EXTENT_FACTOR * openings.extents * (openings.contrasts > min_contrasts)
    return np.asarray(np.where(is_open, np.inf, extents))


def _probe_beyond_ends(sections: _CrossSections, surfaces: Array) -> Array:
    """Return the width of the dark area outside the mask that a segment's end sample leads into."""
    image, mask, points, normals, _, along = sections
    firsts = np.flatnonzero(along.positions == 0)
    lasts = firsts + along.counts[firsts] - 1
    ends = np.concatenate([firsts, lasts])
    neighbors = np.concatenate([np.minimum(firsts + 1, lasts), np.maximum(lasts - 1, firsts)])
    tangents = rotate_90(normals[ends])
    is_reversed = ((points[ends] - points[neighbors]) * tangents).sum(axis=1) < 0
    is_reversed[: len(firsts)] |= firsts == lasts
    tangents[is_reversed] *= -1
    coordinates = compute_line_coordinates(points[ends], tangents, PROBE_DISTANCES_PX)
    is_dark = image.sample_level(0, coordinates) < np.exp(-MIN_GAP_CONTRAST) * surfaces[ends, None]
    is_connected = np.logical_and.accumulate(is_dark & image.contains(coordinates), 1)
    is_probed = is_connected & ~sample_nearest(mask, *coordinates)
    is_probed &= is_probed.sum(axis=1, keepdims=True) >= 3
    rows, widths = np.nonzero(is_probed)[0], np.zeros(len(points))
    probes = coordinates[:, is_probed].T
    extents = _measure_dark_areas(image, probes, normals[ends[rows]], MIN_GAP_CONTRAST)
    np.maximum.at(widths, ends[rows], SegmentFilter(rows).compute_medians(extents, 3))
    return widths


def _probe_crosswise(sections: _CrossSections, contrasts: Array, snrs: Array) -> Array:
    """Return the width of the gap that an indistinct segment lies across, at its middle sample."""
    image, _, points, normals, _, along = sections
    is_probed = (along.positions == along.counts // 2) & (
        along.compute_maxima(snrs) < 1.5 * MIN_SNR
    )
    tangents, widths = rotate_90(normals[is_probed]), np.zeros(len(points))
    min_contrasts = np.maximum(MIN_STEP_CONTRAST, 1.5 * contrasts[is_probed])
    widths[is_probed] = _measure_dark_areas(image, points[is_probed], tangents, min_contrasts)
    return widths


def _compute_intervals(
    sections: _CrossSections, openings: Openings, profiles: Profiles, snrs: Array
) -> WidthSamples:
    """Return the unfiltered samples, on the assumption that both edges are visible."""
    is_branch = sections.follows_branch(profiles.centers, profiles.fwhms)
    is_resolved = (snrs > MIN_SNR) & (profiles.depths > MIN_DEPTH) & ~is_branch
    # A faint band may be a blotch of the surface, if that is rough or the mask is much narrower.
    is_faint_band = (profiles.depths < MIN_BAND_DEPTH) & (profiles.widths > MIN_GRAY_WIDTH_PX)
    is_rough = profiles.roughness > MAX_BAND_ROUGHNESS
    is_resolved &= ~(is_faint_band & (is_rough | (profiles.fwhms > sections.mask_widths + 4)))
    errors = _compute_errors(profiles.widths, profiles.depths / profiles.noise)
    widths, lower = np.where(is_resolved, [profiles.widths, profiles.min_widths - errors], np.nan)
    extents = np.maximum(profiles.extents, profiles.linear_widths) + EXTENT_ERROR_PX
    upper = np.maximum(profiles.widths + errors, extents) * ~is_branch
    upper = np.maximum(upper, (sections.mask_widths + MASK_ERROR_PX) * ~is_resolved)
    # The boxes are coarse, so their extent counts only where it is clearly larger.
    is_larger = openings.extents > np.where(is_resolved, 1.3 * upper + 2, upper)
    is_larger &= ~sections.follows_branch(openings.extent_centers, openings.extents)
    upper = np.where(is_larger, EXTENT_FACTOR * openings.extents, upper)
    return WidthSamples(widths, lower, upper, np.where(is_resolved, PHOTO, TOO_FAINT))


def _apply_hidden_edges(
    samples: WidthSamples, sections: _CrossSections, openings: Openings, profiles: Profiles
) -> None:
    """Overwrite the samples whose opening has no far edge in the image."""
    image, _, _, _, mask_widths, along = sections
    widths, lower, upper, statuses = samples
    edges = image.contains(sections.locate_spans(profiles.centers, profiles.fwhms + 2, 2))
    is_open = ~edges.all(axis=1) | (
        openings.near_steps > np.maximum(MIN_STEP_CONTRAST, openings.contrasts)
    )
    is_open |= (statuses == TOO_FAINT) & (openings.far_steps > MIN_GAP_CONTRAST)
    widths[is_open], lower[is_open], upper[is_open] = np.nan, np.nan, np.inf
    sides = image.contains(sections.locate_spans(np.zeros(len(widths)), mask_widths + 8, 2))
    is_cut = is_open & ~sides.all(axis=1)
    statuses[is_open], statuses[is_cut] = WIDER_THAN_MASK, AT_BORDER
    # A crack that crosses the border is cut briefly. One that follows it has a visible part.
    max_counts = np.minimum(along.counts / 2, MAX_HIDDEN_SAMPLES_PER_PX * mask_widths)
    is_crossing = is_cut & (np.bincount(along.starts, is_cut)[along.starts] <= max_counts)
    upper[is_crossing] = openings.dark_widths[is_crossing] + MASK_ERROR_PX
    is_visible = is_cut & ~is_crossing & (openings.near_steps > MIN_GAP_CONTRAST)
    widths[is_visible] = openings.dark_widths[is_visible]
    lower[is_visible] = 0.9 * widths[is_visible] - 1


def _find_dark_spots(sections: _CrossSections, widths: Array) -> Array:
    """Return whether a width far exceeds the mask's, without persisting along the segment.

    The normal then crosses a stain or a shadow, or runs along another crack.
    """
    image, _, points, _, mask_widths, along = sections
    steps = compute_norms(points - np.roll(points, 1, axis=0)) * (along.positions > 0)
    lengths = along.compute_maxima(steps) * along.count_at_least(widths, widths / 2)
    min_lengths = np.minimum(MIN_OPENING_LENGTH_IN_WIDTHS * widths, min(image.shape) / 2)
    return np.asarray((widths > 2 * mask_widths + 4) & (lengths < min_lengths))


def _measure_on_image(sections: _CrossSections) -> WidthSamples:
    image, _, points, normals, mask_widths, along = sections
    openings = find_openings(image, points, normals, mask_widths, along)
    profiles = measure_profiles(image, points, normals, openings, along)
    snrs = along.compute_means(openings.contrasts / profiles.noise, SNR_WINDOW)
    samples = _compute_intervals(sections, openings, profiles, snrs)
    _apply_hidden_edges(samples, sections, openings, profiles)
    # The median rejects outliers, such as a pore beside the crack.
    widths, lower, upper = (along.compute_medians(array, MEDIAN_WINDOW) for array in samples[:3])
    probed = np.maximum(
        _probe_beyond_ends(sections, profiles.surfaces),
        _probe_crosswise(sections, openings.contrasts, snrs),
    )
    upper = np.where(probed > 1.5 * upper + 2, probed, np.fmax(upper, widths + EXTENT_ERROR_PX))
    reasons = np.where(samples.statuses == PHOTO, TOO_FAINT, samples.statuses)
    is_spot = _find_dark_spots(sections, widths)
    widths[is_spot], lower[is_spot], reasons[is_spot] = np.nan, np.nan, WIDER_THAN_MASK
    statuses = np.where(np.isnan(widths), reasons, PHOTO)
    return WidthSamples(widths, np.fmax(0, lower), upper, statuses)


def measure_widths(
    mask: Mask,
    image: RGBImage | None,
    valid_mask: Mask | None,
    points: Array,
    normals: Array,
    mask_widths: Array,
    segment_indices: Array,
) -> WidthSamples:
    """Measure the width in pixels at all sample points of an image.

    Args:
        mask: The cracks, bool of shape (height, width).
        image: uint8 RGB of shape (height, width, 3), or None for the mask's own widths.
        valid_mask: Bool of shape (height, width). False pixels count as outside the image.
        points: Image coordinates about 4 px apart on the mask's centerlines, of shape (N, 2).
        normals: Unit vectors across the mask, to the same side within a segment, of shape (N, 2).
        mask_widths: The mask's width in pixels at each point, of shape (N,).
        segment_indices: Non-decreasing, of shape (N,). A segment's points are in order along it.
    """
    along = SegmentFilter(segment_indices)
    mask_widths = along.compute_medians(mask_widths, MEDIAN_WINDOW)
    if image is None or not len(points):
        lower, upper = np.maximum(0, mask_widths - MASK_ERROR_PX), mask_widths + MASK_ERROR_PX
        samples = WidthSamples(mask_widths, lower, upper, np.full(len(points), MASK))
    else:
        pyramid = GrayPyramid(image, valid_mask)
        splits = np.unique(along.starts[::CHUNK_SIZE])[1:]
        parts = (np.split(a, splits) for a in (points, normals, mask_widths, segment_indices))
        chunks = [
            _measure_on_image(_CrossSections(pyramid, mask, p, n, w, SegmentFilter(indices)))
            for p, n, w, indices in zip(*parts, strict=True)
        ]
        samples = WidthSamples(*map(np.concatenate, zip(*chunks, strict=True)))
    # The samples stop short of the border, so add what the mask gains in width up to it.
    upper = samples.upper_bounds
    widening = measure_border_widths(mask, valid_mask, points) - along.compute_maxima(mask_widths)
    widened = along.compute_maxima(upper) + widening - MASK_ERROR_PX
    return samples._replace(upper_bounds=np.where(widening > MASK_ERROR_PX, widened, upper))
