"""The raster stage: a mask's centerlines as traces, which hold everything that was measured.

A trace is an array of cells along one centerline. A cell is a short piece of it, with the widths
at its middle. Traces need no raster, so those of several windows can be assembled together.
"""

import numpy as np
from scipy.special import expit

from crackseg.io.images import Mask, RGBImage
from crackseg.measure.blas import limit_blas_threads
from crackseg.measure.bridges import find_bridges
from crackseg.measure.centerlines import (
    Centerlines,
    concatenate_centerlines,
    create_straight_centerlines,
    extract_centerlines,
)
from crackseg.measure.components import Components
from crackseg.measure.geometry import (
    Array,
    expand_ranges,
    iterate_batches,
    normalize_vectors,
    rotate_90,
    sample_nearest,
)
from crackseg.measure.widths import measure_widths

Trace = Array  # of dtype CELL
CELL = np.dtype(
    [
        ("vertices", float, (3, 2)),  # start, middle and end
        ("area", np.float32),  # its part of its component's pixel count; 0 on a bridge
        ("probability", np.float32),  # NaN without logits
        ("mask_width", np.float32),
        ("is_sampled", bool),  # False near endpoints and junctions, where the next two are unset
        ("widths", np.float32, 3),  # estimate, lower bound and upper bound
        ("status", np.int8),
        ("window", np.int64),  # identifies the window near the edge of its core, or else is 0
    ]
)
CELL_LENGTH_PX, CELL_LENGTH_IN_RADII = 4, 1 / 3  # the larger one applies
SEAM_TOLERANCE_IN_CELLS = 2.5
SECTION_STEP_PX = 0.25
# Each step of a cross-section samples two points, at these fractions of the cell's length before
# and after it, in turn. That averages the staircase of an oblique edge.
SECTION_STAGGER = np.array([1, 5, 3, 7]) / 16


def _measure_mask_widths(
    components: Components,
    centerlines: Centerlines,
    indices: Array,
    fractions: Array,
    vertices: Array,
    normals: Array,
) -> Array:
    """Return the mask's width across each cell, at `fractions` of the centerlines `indices`."""
    counts, radii = centerlines.skeleton_counts[indices], centerlines.radii[indices]
    first_pixels = (centerlines.skeleton_counts.cumsum() - centerlines.skeleton_counts)[indices]
    ranks = fractions * (counts - 1) + np.linspace(-1, 1, 5)[:, None] * (radii + 2)
    pixels = first_pixels + np.rint(ranks).astype(int).clip(0, counts - 1)
    local_radii = centerlines.skeleton_radii[pixels].max(axis=0)
    half_counts, widths = (1.25 * local_radii + 1.5) / SECTION_STEP_PX, np.empty(len(indices))
    for batch, size in iterate_batches(half_counts):
        steps = np.arange(-size, size).repeat(2) + 0.5
        stagger = SECTION_STAGGER[np.abs(steps).astype(int) % 4] * np.tile([-1, 1], 2 * size)
        weights = np.array([np.ones_like(steps), steps * SECTION_STEP_PX, stagger], np.float32)
        starts, middles, ends = vertices[batch].swapaxes(0, 1)
        x, y = np.stack([middles, normals[batch], ends - starts]).T.astype(np.float32) @ weights
        is_inside = components.get_labels(x, y) == centerlines.labels[indices[batch], None]
        is_inside &= np.abs(steps) < half_counts[batch, None]
        widths[batch] = SECTION_STEP_PX / 2 * np.count_nonzero(is_inside, axis=1)
    # At a sharp bend the cross-section is oblique, so cap it at the inscribed circle's diameter.
    widths = np.minimum(widths, 2 * local_radii + 1.5).clip(SECTION_STEP_PX)
    return np.where(centerlines.is_straight[indices], 2 * radii, widths)


def _select_samples(centerlines: Centerlines, indices: Array, fractions: Array) -> Array:
    """Select the cells that are clear of endpoints and junctions, or a component's clearest."""
    lengths = centerlines.polylines.lengths[indices]
    margins = centerlines.end_margins.reshape(-1, 2)[indices].T
    clearances = np.minimum(
        fractions * lengths - margins[0], (1 - fractions) * lengths - margins[1]
    )
    labels = centerlines.labels[indices]
    max_clearances = np.full(labels.max() + 1, -np.inf)
    np.maximum.at(max_clearances, labels, clearances)
    return np.asarray((clearances >= max_clearances.clip(max=0)[labels] - 1e-6) & (labels > 0))


def _crop_cells(cells: Array, indices: Array, core: tuple[int, int, int, int]) -> list[Trace]:
    """Return the runs of cells whose middle is in `core`."""
    starts, middles, ends = cells["vertices"].swapaxes(0, 1)
    depths = np.minimum(middles + 0.5 - core[:2], core[2:] - middles - 0.5)
    is_near_edge = depths.min(axis=1) < SEAM_TOLERANCE_IN_CELLS * np.hypot(*(ends - starts).T).clip(
        CELL_LENGTH_PX
    )
    cells["window"] = is_near_edge * (1 + core[0] + (core[1] << 32))
    kept = np.flatnonzero(((core[:2] <= middles + 0.5) & (middles + 0.5 < core[2:])).all(axis=1))
    breaks = np.flatnonzero((np.diff(kept) > 1) | (np.diff(indices[kept]) > 0)) + 1
    return np.split(cells[kept], breaks) if len(kept) else []


@limit_blas_threads()
def trace_cracks(
    mask: Mask,
    photo: RGBImage | None = None,
    valid_mask: Mask | None = None,
    logits: Array | None = None,
    origin: tuple[int, int] = (0, 0),
    core: tuple[int, int, int, int] | None = None,
) -> list[Trace]:
    """Measure the centerlines of an image, or of one window of it.

    Args:
        mask: Bool of shape (height, width).
        photo: The image. It gives the widths, and the bridges across gaps in the mask.
        valid_mask: False pixels count as outside the image.
        logits: The model's output, which only gives the confidence.
        origin: The window's x and y in the image, which is added to all coordinates.
        core: The left, top, right and bottom in the image of the part that this window owns. Right
            and bottom are exclusive. Traces are cut there, and `assemble_cracks` rejoins them.
    """
    components = Components(mask, valid_mask)
    if not len(components.indices):
        return []
    centerlines = extract_centerlines(components)
    if photo is not None:
        bridges = find_bridges(centerlines, photo)
        labels = np.zeros(len(bridges.radii), int)
        lines = create_straight_centerlines(bridges.points, labels, bridges.radii)
        centerlines = concatenate_centerlines(centerlines, lines)

    polylines, radii = centerlines.polylines, centerlines.radii
    cell_lengths = np.maximum(CELL_LENGTH_PX, CELL_LENGTH_IN_RADII * radii)
    counts = (
        np.ceil(polylines.lengths / cell_lengths - 1e-6).astype(int) | 1
    )  # one is in the middle
    indices, ranks = expand_ranges(counts)
    fractions, steps = (ranks + 0.5) / counts[indices], (polylines.lengths / counts)[indices]
    arc_lengths = (ranks + 0.5) * steps
    cells = np.zeros(len(indices), CELL)
    vertices = polylines.interpolate(
        indices, arc_lengths + np.outer([-0.5, 0, 0.5], steps)
    ).swapaxes(0, 1)
    before, after = polylines.interpolate(
        indices, arc_lengths + np.outer([-1, 1], (radii[indices] / 2).clip(1.5))
    )
    points, normals = vertices[:, 1], rotate_90(normalize_vectors(after - before))
    mask_widths = _measure_mask_widths(
        components, centerlines, indices, fractions, vertices, normals
    )
    labels, strip_areas = centerlines.labels[indices], mask_widths * steps
    cells["area"] = (
        components.areas[labels] * strip_areas / np.bincount(labels, strip_areas)[labels].clip(1e-9)
    )
    cells["vertices"], cells["mask_width"] = vertices + origin, mask_widths
    cells["probability"] = np.nan if logits is None else expit(sample_nearest(logits, *points.T))
    cells["is_sampled"] = is_sampled = _select_samples(centerlines, indices, fractions)
    arrays = points, normals, mask_widths, indices
    samples = measure_widths(mask, photo, valid_mask, *(array[is_sampled] for array in arrays))
    cells["widths"][is_sampled] = np.transpose(samples[:3])
    cells["status"][is_sampled] = samples.statuses
    return _crop_cells(cells, indices, core) if core else np.split(cells, counts.cumsum()[:-1])
