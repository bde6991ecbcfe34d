"""Subpixel centerlines of all components of a mask.

A radius is the distance in pixels from a skeleton point to the mask's boundary. Ends are indexed
as in `Polylines`.
"""

import math
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from crackseg.measure.components import Components
from crackseg.measure.geometry import (
    Array,
    Polylines,
    compute_angles,
    compute_norms,
    expand_ranges,
    iterate_batches,
    normalize_vectors,
    rotate_90,
)
from crackseg.measure.graph import SkeletonPath, trace_paths
from crackseg.measure.thinning import compute_skeleton

MAX_BLOB_SIZE_PX = 8  # smaller components are measured along their principal axis
RAY_STEP_PX = 0.25
MIN_BRANCH_ANGLE, MIN_COLLINEAR_ANGLE = math.radians(15), math.radians(150)
MAX_FORK_ANGLE = math.radians(70)
SIGMA_PER_ROUGHNESS = 20


class Centerlines(NamedTuple):
    """P polylines between endpoints and junctions, in pixels. Those at a junction end on it."""

    polylines: Polylines
    labels: Array  # (P,) the components
    radii: Array  # (P,) medians
    is_straight: Array  # (P,) True for a bridge, or the principal axis of a blob
    is_endpoint: Array  # (2 P,)
    end_margins: Array  # (2 P,) over which a cross-section meets an end cap or another branch
    skeleton_radii: Array  # of the skeleton pixels along all polylines, concatenated
    skeleton_counts: Array  # (P,) of those pixels


def create_straight_centerlines(end_points: Array, labels: Array, radii: Array) -> Centerlines:
    """Return centerlines between `end_points` of shape (P, 2, 2)."""
    ones, margins = np.ones(len(labels), int), np.zeros(2 * len(labels))
    polylines = Polylines(end_points.reshape(-1, 2), 2 * ones)
    return Centerlines(polylines, labels, radii, ones > 0, margins == 0, margins, radii, ones)


def concatenate_centerlines(*parts: Centerlines) -> Centerlines:
    polylines, *columns = zip(*parts, strict=True)
    points = np.concatenate([part.points for part in polylines])
    counts = np.concatenate([part.counts for part in polylines])
    return Centerlines(Polylines(points, counts), *map(np.concatenate, columns))


def _pair_branches(nodes: Array) -> tuple[Array, Array]:
    """Return all ordered pairs of two ends that share a junction."""
    order, degrees = nodes.argsort(kind="stable"), np.bincount(nodes)[nodes]
    first, ranks = expand_ranges(np.where(degrees > 2, degrees, 0))
    second = order[np.searchsorted(nodes[order], nodes[first]) + ranks]
    return first[first != second], second[first != second]


def _analyze_junctions(
    polylines: Polylines, nodes: Array, node_radii: Array, radii: Array
) -> tuple[Array, Array]:
    """Return each end's margin at its junction, and the junction's minimum angle."""
    ends, (first, second) = np.arange(len(nodes)), _pair_branches(nodes)
    origins, targets = polylines.interpolate_from_ends(ends, np.outer([0, 1], 4.5 * node_radii + 5))
    directions = normalize_vectors(targets - origins)
    angles = compute_angles(directions[first], directions[second])
    clipped = angles.clip(MIN_BRANCH_ANGLE, math.pi / 2)
    overlaps = (radii[second] + 1.5) / np.sin(clipped)
    overlaps += (1.25 * np.maximum(radii, node_radii)[first] + 1.5) / np.tan(clipped) + 1.5
    margins, min_angles = np.zeros(len(nodes)), np.full(nodes.max() + 1, math.pi / 2)
    np.maximum.at(margins, first, overlaps * (angles < MIN_COLLINEAR_ANGLE))
    np.minimum.at(min_angles, nodes[first], clipped)
    return margins, min_angles[nodes]


def _find_crossings(
    lengths: Array, nodes: Array, radii: Array, min_angles: Array, clearances: Array
) -> Array:
    """Return whether each path is the overlap of two cracks that cross at an acute angle.

    Thinning gives such a crossing two forks, and between them a path as wide as both cracks.
    """
    first, second = _pair_branches(nodes)
    branch_radius_sums = np.bincount(first, radii[second], len(nodes))  # 0 at an endpoint
    is_fork = (radii <= branch_radius_sums) & (min_angles < MAX_FORK_ANGLE)
    is_short = lengths < clearances.reshape(-1, 2).sum(axis=1)
    return np.asarray(is_fork.reshape(-1, 2).all(axis=1) & is_short)


def _extend_to_boundary(
    components: Components, polylines: Polylines, ends: Array, radii: Array, labels: Array
) -> tuple[Array, Array]:
    """Replace `ends`, which thinning bends and shortens, with rays to the boundary.

    Returns:
        The arguments of `Polylines.replace_ends` for these ends.
    """
    endpoints = polylines.interpolate_from_ends(ends, np.zeros(len(ends)))
    # Where the image border truncates a crack obliquely, the skeleton bends into the acute corner.
    is_truncated = components.compute_border_distances(endpoints) < radii + 2
    trim_lengths = 2 + radii * np.where(is_truncated, 4, 1.1)
    trim_lengths = np.minimum(trim_lengths, polylines.lengths[ends // 2] / 3)
    starts = polylines.interpolate_from_ends(ends, trim_lengths)
    previous = polylines.interpolate_from_ends(ends, trim_lengths + np.maximum(4, 1.2 * radii))
    directions = normalize_vectors(starts - previous)
    max_lengths, ray_lengths = trim_lengths + 3 * radii + 3, np.empty(len(ends))
    # Three parallel rays, because a single one can pass between diagonal pixels.
    origins = starts + np.array([-0.49, 0, 0.49])[:, None, None] * rotate_90(directions)
    for batch, size in iterate_batches(max_lengths / RAY_STEP_PX):
        distances = (np.arange(size + 1) + 0.5) * RAY_STEP_PX
        x, y = (
            origins[:, batch, axis, None] + directions[batch, axis, None] * distances
            for axis in (0, 1)
        )
        is_inside = (components.get_labels(x, y) == labels[batch, None]).any(axis=0)
        is_inside &= distances < max_lengths[batch, None]
        ray_lengths[batch] = is_inside.argmin(axis=1) * RAY_STEP_PX
    min_lengths = (np.vecdot(endpoints - starts, directions) + 0.5) * ((radii < 2) | ~is_truncated)
    return trim_lengths, starts + np.maximum(ray_lengths, min_lengths)[:, None] * directions


def _intersect_tangents(
    polylines: Polylines, nodes: Array, clearances: Array
) -> tuple[Array, Array]:
    """Return for each end the least-squares intersection of the tangents at its node.

    Thinning displaces a junction where branches meet at an acute angle. The second array is False
    at nodes with a branch that is too short for a tangent.
    """
    ends, nodes = np.arange(len(nodes)), np.unique(nodes, return_inverse=True)[1]
    origins, starts, stops = polylines.interpolate_from_ends(
        ends, np.outer([0, 0.7, 1.2], clearances)
    )
    normals = rotate_90(normalize_vectors(stops - starts))
    matrices = np.full((int(nodes.max()) + 1, 2, 2), 1e-6 * np.eye(2))
    targets = np.zeros((len(matrices), 2))
    np.add.at(matrices, nodes, normals[:, :, None] * normals[:, None])
    np.add.at(targets, nodes, normals * np.vecdot(normals, starts - origins)[:, None])
    shifts = np.linalg.solve(matrices, targets[..., None])[nodes, :, 0]
    is_short = polylines.lengths[ends // 2] < 1.4 * clearances
    return shifts, (np.bincount(nodes, is_short) == 0)[nodes]


def _fit_paths(
    components: Components, paths: list[SkeletonPath], skeleton: Array, skeleton_radii: Array
) -> Centerlines:
    pixels, counts = np.fromiter(chain.from_iterable(paths), int), np.array([*map(len, paths)])
    polylines = Polylines(components.unravel_indices(skeleton[pixels]), counts)
    nodes = np.array([(path[0], path[-1]) for path in paths]).ravel()
    degrees, end_points = np.bincount(nodes)[nodes], components.unravel_indices(skeleton[nodes])
    end_labels, pixel_radii = components.labels.take(skeleton[nodes]), skeleton_radii[pixels]
    radii = ndimage.median(pixel_radii, polylines.indices, np.arange(len(paths)))
    # Smooth in proportion to the boundary's roughness, since smoothing also shortens corners.
    residuals = np.zeros(len(pixels))
    for offset in range(-3, 4):
        neighbors = np.arange(len(pixels)) + offset
        first = polylines.starts[polylines.indices]
        neighbors = neighbors.clip(first, first + counts[polylines.indices] - 1)
        residuals += (pixel_radii - pixel_radii[neighbors]) / 7
    roughness = (np.sqrt(np.bincount(polylines.indices, residuals**2) / counts) - 0.15).clip(0)
    sigmas = 1.6 + np.minimum(radii + 1, 0.15 * radii + SIGMA_PER_ROUGHNESS * roughness)
    polylines = polylines.smooth_vertices(sigmas, is_closed := degrees[::2] == 2)
    end_points[is_closed.repeat(2)] = polylines.points[polylines.starts[is_closed]].repeat(2, 0)

    node_radii, end_radii = skeleton_radii[nodes], radii.repeat(2)
    margins, min_angles = _analyze_junctions(polylines, nodes, node_radii, end_radii)
    clearances = (node_radii + 0.5) * (1 + 1 / np.tan(min_angles / 2))
    is_crossing = _find_crossings(polylines.lengths, nodes, end_radii, min_angles, clearances)
    margins = np.maximum(margins, clearances * is_crossing.repeat(2))
    shifts, is_moved = _intersect_tangents(polylines, nodes, clearances)
    is_moved &= (degrees > 2) & (compute_norms(shifts) < clearances)
    is_moved &= components.get_labels(*(end_points + shifts).T) == end_labels
    end_points += shifts * is_moved[:, None]
    trim_lengths, tips = 0.7 * clearances * is_moved, np.flatnonzero(degrees == 1)
    trim_lengths[tips], end_points[tips] = _extend_to_boundary(
        components, polylines, tips, np.maximum(node_radii, end_radii)[tips], end_labels[tips]
    )
    margins[tips] = end_radii[tips] + 1
    return Centerlines(
        polylines.replace_ends(trim_lengths, end_points),
        end_labels[::2],
        radii,
        np.zeros(len(paths), bool),
        degrees == 1,
        margins,
        pixel_radii,
        counts,
    )


def _fit_principal_axes(components: Components, is_blob: Array) -> Centerlines:
    """Return a straight centerline for each label that `is_blob` selects."""
    indices = components.indices[is_blob[components.labels.take(components.indices)]]
    labels, rows = np.unique(components.labels.take(indices), return_inverse=True)
    points, count = components.unravel_indices(indices), len(labels)
    centroids = np.stack([np.bincount(rows, axis) / np.bincount(rows) for axis in points.T], axis=1)
    x, y = (centered := points - centroids[rows]).T
    moments = (np.bincount(rows, moment).round(6) for moment in (2 * x * y, x * x - y * y))
    angles = np.arctan2(*moments) / 2
    axes = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    extents, projections = np.zeros((count, 2)), np.vecdot(centered, axes[rows])
    np.minimum.at(extents[:, 0], rows, projections - 0.5)
    np.maximum.at(extents[:, 1], rows, projections + 0.5)
    end_points = centroids[:, None] + extents[..., None] * axes[:, None]
    radii = components.areas[labels] / np.ptp(extents, axis=1) / 2
    return create_straight_centerlines(end_points, labels, radii)


def extract_centerlines(components: Components) -> Centerlines:
    """Return the centerlines of a mask that is not empty. Each component has at least one."""
    skeleton = compute_skeleton(components.raster, components.orientations)
    points, labels = components.unravel_indices(skeleton), components.labels.take(skeleton)
    tree = KDTree(components.find_outer_boundary(), 32, compact_nodes=False, balanced_tree=False)
    radii = tree.query(points)[0] - 0.5
    paths = trace_paths(skeleton, components.neighbor_offsets, points, radii)

    label_count, path_labels = len(components.areas), labels[[path[0] for path in paths]]
    pixel_counts = np.bincount(path_labels, [*map(len, paths)], label_count)
    min_pixel_counts = np.full(label_count, 4.0)
    np.maximum.at(min_pixel_counts, labels, radii)
    boxes = ndimage.find_objects(components.labels)
    sizes = np.array([0] + [max(side.stop - side.start for side in box) for box in boxes])
    is_blob = (sizes <= MAX_BLOB_SIZE_PX) | (pixel_counts < min_pixel_counts)
    paths = [path for path, label in zip(paths, path_labels, strict=True) if not is_blob[label]]
    parts = [_fit_paths(components, paths, skeleton, radii)] if paths else []
    parts += [_fit_principal_axes(components, is_blob)] if is_blob[1:].any() else []
    return concatenate_centerlines(*parts)
