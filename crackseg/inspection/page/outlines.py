"""Outlines that enclose a crack without covering it, colored by its width relative to the limit."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from crackseg.inspection.results import WidthLimit
from crackseg.measure import Crack, Segment
from crackseg.measure.geometry import Array

TANGENT_RADIUS_PX = 8
WIDTH_STEP_FACTOR = 1.5  # an outline follows the crack's width in steps of this ratio


class LegendEntry(NamedTuple):
    label: str
    color: str
    shape: str = "M1 1h10v10H1z"  # an SVG path within 12 x 12


# Okabe-Ito colors that also differ in lightness. The shapes repeat them for gray prints.
STATUS_LEGEND = {
    "no": LegendEntry("within the limit", "#56b4e9", "M1 6a5 5 0 1 0 10 0A5 5 0 1 0 1 6z"),
    "unknown": LegendEntry("may be over", "#f0e442", "M6 0.5L11.5 6L6 11.5L0.5 6z"),
    "yes": LegendEntry("over the limit", "#d55e00", "M6 1l5.5 10h-11z"),
}
# White for unresolved widths, then a diverging ColorBrewer scheme.
WIDTH_CLASS_COLORS = "#ffffff", "#4575b4", "#abd9e9", "#fee090", "#fc8d59", "#d73027"


class OutlinePart(NamedTuple):
    start: int  # the slice of `Outline.points`
    stop: int
    level: int  # the index in the legend; a higher one is drawn on top
    width_px: float


class Outline(NamedTuple):
    """A segment's endpoints with its profile's samples between them, in overlapping parts."""

    points: Array
    parts: list[OutlinePart]


class Anchor(NamedTuple):
    """The point of a crack that labels and close-ups refer to."""

    point: Array
    normal: Array
    width_px: float


def build_legend(limit: WidthLimit) -> list[LegendEntry]:
    """Return the statuses, or the width classes if there is no limit."""
    if limit.value is None:
        *labels, unresolved_label = limit.class_labels
        return list(map(LegendEntry, [unresolved_label, *labels], WIDTH_CLASS_COLORS, strict=True))
    return list(STATUS_LEGEND.values())


def _compute_width_levels(widths: Array, limit: WidthLimit) -> Array:
    return np.asarray((limit.classify_widths(widths) + 1) % len(WIDTH_CLASS_COLORS))


def get_legend_entry(
    item: Crack | Segment, limit: WidthLimit, gauge_mm: float | None = None
) -> LegendEntry:
    if status := limit.classify_crack(item, gauge_mm):
        return STATUS_LEGEND[status]
    width = np.array(item.get_size("max_width"), float)
    return build_legend(limit)[int(_compute_width_levels(width, limit))]


def locate_anchor(crack: Crack) -> Anchor:
    """Return the widest point, or the middle of the longest segment if no width is resolved."""
    polyline, vertices = crack.centreline_px[0], np.vstack(crack.centreline_px)
    point = np.array(crack.widest_at_px or polyline[len(polyline) // 2])
    width_px = crack.max_width_px or crack.mask_width_px
    distances = np.linalg.norm(vertices - point, axis=1)
    nearby = vertices[distances <= max(TANGENT_RADIUS_PX + width_px, np.sort(distances)[:2][-1])]
    offsets = nearby - nearby.mean(axis=0)
    return Anchor(point, np.linalg.eigh(offsets.T @ offsets).eigenvectors[:, 0], width_px)


def build_outline(segment: Segment, limit: WidthLimit) -> Outline:
    profile, vertices = segment.profile, segment.centreline_px
    if not len(profile.widths):
        level = build_legend(limit).index(get_legend_entry(segment, limit))
        return Outline(vertices, [OutlinePart(0, len(vertices), level, segment.mask_width_px)])
    if limit.value is None:
        levels = _compute_width_levels(profile.widths, limit)
    else:
        is_over = (profile.lower_bounds > limit.value) & ~np.isnan(profile.widths)
        levels = np.select([is_over, profile.upper_bounds <= limit.value], [2, 0], 1)
    px_per_unit = segment.length_px / (segment.length_mm or segment.length_px)
    widths_px = np.fmax(profile.widths * px_per_unit, max(1, segment.mask_width_px))
    steps = np.floor(np.log(widths_px / widths_px.min()) / np.log(WIDTH_STEP_FACTOR))
    breaks = (np.flatnonzero(np.diff(levels) | np.diff(steps.astype(int))) + 1).tolist()
    parts = [
        OutlinePart(start, stop + 2, int(levels[start]), float(widths_px[start:stop].max()))
        for start, stop in pairwise([0, *breaks, len(levels)])
    ]
    return Outline(np.vstack([vertices[0], profile.points_px, vertices[-1]]), parts)
