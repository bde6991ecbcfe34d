"""The decisions: which sections are new, and by how much a crack has widened."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from crackseg.inspection.comparison.sections import INNER_BAND, OUTER_BAND, SPACING_PX
from crackseg.measure.geometry import Array

MAX_EARLIER_CONTRAST, MIN_ADDED_CONTRAST = 0.45, 0.45  # as fractions of the later contrast
MAX_STEP, MAX_PLATEAU = 0.12, 0.15  # in log gray levels
MIN_NEW_LENGTH_PX, MAX_GAP_PX, MAX_CENTERLINE_ERROR_PX = 16, 9, 2
MIN_SIGNAL_TO_NOISE, SIGNAL_LENGTH_PX = 2.5, 450  # a line needs SIGNAL_LENGTH_PX / ratio² px
MIN_ELONGATION, MIN_EXTENSION_ELONGATION = 2.2, 4  # a new line's length over its extent
MIN_WINDOW_COUNT, MIN_WIDTH_COUNT = 40, 12  # of sections
# A least change in width, in pixels, is a constant plus terms for the errors that grow with the
# equalizing blur and with the width, plus the sampling error.
MIN_DARKNESS_CHANGE_PX, ERROR_PER_BLUR, ERROR_PER_WIDTH = 0.17, 0.18, 0.025
ERROR_PER_BLURRED_CONTRAST = 0.15  # blur narrows a deep line by an amount that depends on the gamma
CONTRAST_ERROR = 0.03  # JPEG compression erases this much of a faint line
MIN_SEPARATION_PX, STRAIN_ERROR, MAX_SEPARATION_ERROR_PX = 0.3, 0.006, 0.2
OUTER_SEPARATION_GAIN = 1.3  # restores what the registration's flow absorbs at that distance
MAX_DISAGREEMENT_PX = 2  # by which a separation may exceed the dark band's changes


class Widening(NamedTuple):
    """A change in width in pixels, over `sections`."""

    change: float
    least_change: float
    sections: Array

    @property
    def significance(self) -> float:
        """From 1, the crack is wider."""
        return self.change / self.least_change


def is_line_in_before(sections: Array) -> Array:
    least_contrast = np.fmax(sections["contrast"] / 4, 2 * sections["noise"])
    return np.asarray(sections["before_contrast"] > least_contrast)


def compute_least_length(sections: Array) -> float:
    """Return the length in pixels from which a line like this one stands out from the noise."""
    ratio = max(float(np.median(sections["contrast"] / sections["noise"])), 0.1)
    return max(MIN_NEW_LENGTH_PX, SIGNAL_LENGTH_PX / ratio**2)


def find_new_sections(sections: Array, detected_count: int, earlier_points: KDTree) -> Array:
    """Return True along each sufficiently long line that the earlier image shows to be absent.

    Args:
        sections: Those of a crack, followed by those of the extensions that the model missed.
        detected_count: The number of the former.
        earlier_points: The earlier centerlines, on which a line needs twice the evidence.
    """
    contrast, added = sections["contrast"], sections["added_contrast"]
    was_found = earlier_points.query(sections["point"])[0] < MAX_CENTERLINE_ERROR_PX
    max_fractions = np.where(was_found, MAX_EARLIER_CONTRAST / 2, MAX_EARLIER_CONTRAST)
    is_new = (
        sections["is_visible"]
        & (np.abs(sections["before_contrast"]) < max_fractions * contrast)
        & (added > np.fmax(MIN_ADDED_CONTRAST * contrast, MIN_SIGNAL_TO_NOISE * sections["noise"]))
        & (np.abs(sections["plateau"]) < MAX_PLATEAU + contrast / 10)
    )
    indices = np.flatnonzero(is_new)
    tree = KDTree(sections["point"][indices])
    labels = connected_components(tree.sparse_distance_matrix(tree, MAX_GAP_PX))[1]
    is_new[:] = False
    for label in np.flatnonzero(SPACING_PX * np.bincount(labels) >= MIN_NEW_LENGTH_PX):
        run = indices[labels == label]
        # A chip, an insect or the lobe of a stain is hardly longer than it is wide.
        extent = np.median(sections["extent"][run])
        spot_length = min(2 * sections["radius"][run].mean(), MIN_ELONGATION * extent)
        if np.median(run) >= detected_count:
            spot_length = MIN_EXTENSION_ELONGATION * extent
        is_new[run] = SPACING_PX * len(run) >= max(compute_least_length(sections[run]), spot_length)
    return np.asarray(is_new)


def _iterate_windows(total_count: int) -> Iterator[Array]:
    """Yield indices (windows, sections): the whole range, then overlapping halves and so on."""
    yield np.arange(count := total_count)[None]
    while count > MIN_WINDOW_COUNT:
        count = max(count // 2, MIN_WINDOW_COUNT)
        starts = np.linspace(0, total_count - count, 2 * total_count // count, dtype=int)
        yield starts[:, None] + np.arange(count)


def _summarize_windows(values: Array) -> tuple[Array, Array]:
    """Return each row's interquartile mean, and a standard error for independent values."""
    count = values.shape[1]
    central = np.sort(values)[:, count // 4 : -(count // 4)]
    return central.mean(axis=1), np.ptp(central, axis=1) / np.sqrt(count)


def _estimate_band_change(windows: Array) -> tuple[Array, Array]:
    """Return the change in width of each window's dark band, and its least detectable change."""
    area, area_error = _summarize_windows(windows["area_change"])
    extent, extent_error = _summarize_windows(windows["extent_change"])
    blur, width, gain_error = (windows[n].mean(axis=1) for n in ("blur", "extent", "gain_error"))
    contrast = np.median(windows["contrast"], axis=1).clip(0.01)
    least_change = MIN_DARKNESS_CHANGE_PX + ERROR_PER_WIDTH * width + CONTRAST_ERROR / contrast
    least_change += (ERROR_PER_BLUR + ERROR_PER_BLURRED_CONTRAST * contrast) * blur
    least_change += gain_error + area_error + extent_error
    # An error in the blur leaves the area unchanged, and one in the gain the extent, so both must
    # grow. The extent of a blurred hairline grows by only a fraction of its widening.
    magnitude = np.abs([area, 3 * extent, (area + 0.8 * extent) / 1.5]).min(axis=0)
    return np.where(area * extent > 0, np.copysign(magnitude, area), 0), least_change


def _estimate_separation(windows: Array) -> tuple[Array, Array]:
    """Return how far each window's sides have moved apart, or 0, and the least such change."""
    inner, inner_error = _summarize_windows(windows["separation"])
    outer, outer_error = _summarize_windows(windows["outer_separation"])
    band_change = _summarize_windows(windows["area_change"] + windows["extent_change"])[0]
    threshold = MIN_SEPARATION_PX + STRAIN_ERROR * windows["extent"].mean(axis=1)
    is_opening = (
        (np.maximum(inner_error, outer_error) < MAX_SEPARATION_ERROR_PX)
        # A shadow's edge or the crack's own blur seems to move only the texture next to it.
        & (OUTER_SEPARATION_GAIN * (outer - 3 * outer_error) > threshold)
        # The parallax of a step across the crack moves its sides, but need not widen its band.
        & (inner < band_change + MAX_DISAGREEMENT_PX)
    )
    # A strain of the registration grows with the distance from the crack, and an opening does not.
    strain = (outer - outer_error - inner).clip(0) / (OUTER_BAND - INNER_BAND)
    return np.where(is_opening, inner - strain * INNER_BAND, 0), threshold + 3 * inner_error


def measure_widening(sections: Array) -> Widening | None:
    """Return the most significant widening of any part of a crack, or else its overall change."""
    is_even = np.abs(sections["step"]) < MAX_STEP + sections["contrast"] / 10
    sections = sections[is_even & is_line_in_before(sections)]
    if len(sections) < MIN_WIDTH_COUNT:
        return None
    windows, estimates = list[Array](), []
    for indices in _iterate_windows(len(sections)):
        windows += 2 * [*indices]
        values = sections[indices]
        estimates += [_estimate_band_change(values), _estimate_separation(values)]
    changes, least_changes = np.concatenate(estimates, axis=1)
    if not (is_significant := changes >= least_changes).any():
        return Widening(float(changes[0]), float(least_changes[0]), sections)
    best = (changes / least_changes).argmax()
    marked = np.flatnonzero(is_significant & (changes >= 0.8 * changes[best]))
    indices = np.unique(np.concatenate([windows[index] for index in marked]))
    return Widening(float(changes[best]), float(least_changes[best]), sections[indices])
