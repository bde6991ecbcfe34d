"""The vector stage: traces become segments and cracks, with their sizes in each unit."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import cv2
import numpy as np

from crackseg.measure.blas import limit_blas_threads
from crackseg.measure.calibration import Calibration
from crackseg.measure.geometry import Array, compute_norms, normalize_vectors, simplify_polyline
from crackseg.measure.grouping import group_segments
from crackseg.measure.results import Crack, CrackSchedule, Segment, Unit, WidthProfile
from crackseg.measure.segments import SegmentGraph, join_traces
from crackseg.measure.traces import Trace
from crackseg.measure.width_summary import summarize_widths
from crackseg.measure.widths import WIDTH_STATUSES, WidthSamples

CENTERLINE_TOLERANCE_PX = 0.1
UNSAMPLED_STATUS = "too short"  # every cross-section would meet another branch


class _CellSizes(NamedTuple):
    """The sizes of N cells in one unit, of which M are sampled."""

    vertices: Array  # (N, 3, 2)
    lengths: Array  # (N,)
    areas: Array  # (N,)
    mask_widths: Array  # (N,)
    samples: WidthSamples  # (M,)
    weights: Array  # (M,) the length of the cells that are nearest to each sample


def _compute_cell_sizes(graph: SegmentGraph, calibration: Calibration) -> _CellSizes:
    cells, segments = graph.cells, graph.cell_segments
    starts, points, stops = cells["vertices"].swapaxes(0, 1)
    tangents, sampled = normalize_vectors(stops - starts), np.flatnonzero(cells["is_sampled"])
    tangents[~tangents.any(axis=1)] = 1, 0
    scales = calibration.compute_width_scales(points, tangents)
    widths, lower, upper = cells["widths"][sampled].T * scales[sampled]
    errors = calibration.compute_relative_errors(points[sampled], tangents[sampled])
    lower = np.fmax(0, widths - np.hypot(widths - lower, errors * widths))
    center = np.nan_to_num(widths)
    upper = center + np.hypot(
        upper - center, errors * np.where(center, center, np.nan_to_num(upper))
    )
    samples = WidthSamples(widths, lower, upper, cells["status"][sampled])

    vertices = calibration.convert_to_mm(cells["vertices"])
    lengths = compute_norms(np.diff(vertices, axis=1)).sum(axis=1)
    weights = np.zeros(0)
    if len(sampled):
        # This offset keeps the nearest sample within the cell's own segment, if that has any.
        positions = np.arange(len(cells)) + segments * len(cells)
        nearest = np.searchsorted((positions[sampled[1:]] + positions[sampled[:-1]]) / 2, positions)
        weights = np.bincount(nearest, lengths * (segments[sampled[nearest]] == segments))
    areas = cells["area"] * calibration.compute_area_scales(points)
    return _CellSizes(vertices, lengths, areas, cells["mask_width"] * scales, samples, weights)


def _compute_directions(sizes: _CellSizes, groups: Array) -> Array:
    """Return the principal axis's angle in degrees for each group, or NaN if it is isotropic."""
    points, weights = (sizes.vertices[:, ::2] @ (1, -1j)).ravel(), sizes.lengths.repeat(2)

    def compute_sums(values: Array) -> Array:
        real, imag = (
            np.bincount(groups.repeat(2), weights * v) for v in (values.real, values.imag)
        )
        return np.asarray(real + 1j * imag)

    totals = np.bincount(groups, sizes.lengths)
    squares = (points - (compute_sums(points) / (2 * totals))[groups.repeat(2)]) ** 2
    resultants = compute_sums(squares)
    is_anisotropic = np.abs(resultants) > 0.05 * compute_sums(np.abs(squares)).real
    angles = (np.angle(resultants, deg=True) / 2).round(3) % 180
    directions: Array = np.where(is_anisotropic & (totals > 1.001), angles, np.nan)
    return directions


def _summarize_groups(
    cells: Array, sizes_by_unit: dict[Unit, _CellSizes], groups: Array
) -> list[dict[str, Any]]:
    """Return the fields of `Measurements` for each group. `groups` has one index per cell."""
    count, is_sampled = groups.max() + 1, cells["is_sampled"]
    sample_groups, columns = groups[is_sampled], dict[str, Array]()
    has_samples = np.bincount(sample_groups, minlength=count) > 0
    for unit, sizes in sizes_by_unit.items():
        summary = summarize_widths(sizes.samples, sizes.weights, sample_groups, count)
        lengths, weights = np.bincount(groups, sizes.lengths), sizes.lengths * ~has_samples[groups]
        weights[is_sampled] = sizes.weights
        names = [
            f"{statistic}_width{end}"
            for statistic in ("mean", "p95", "max")
            for end in ("", "_low", "_high")
        ]
        names[-1] = "width_bound"
        values = dict(zip(names, np.hstack(summary[:3]).T, strict=True)) | {
            "length": lengths,
            "gap_length": np.bincount(groups, sizes.lengths * (cells["area"] == 0)),
            "mask_width": np.bincount(groups, weights * sizes.mask_widths)
            / np.bincount(groups, weights),
        }
        columns |= {f"{name}_{unit}": column for name, column in values.items()}
        columns[f"area_{unit}2"] = np.bincount(groups, sizes.areas)
    # `summary` is now in millimeters if there is a scale, which can move the widest point.
    pixel_sizes, points = sizes_by_unit["px"], cells["vertices"][is_sampled, 1]
    probability_sums = np.bincount(groups, cells["probability"] * pixel_sizes.lengths)
    columns |= {
        "area_px2": columns["area_px2"].round().astype(int),
        "resolved_fraction": np.bincount(
            sample_groups, sizes.weights * ~np.isnan(sizes.samples.widths), count
        )
        / lengths,
        "direction_deg": _compute_directions(pixel_sizes, groups),
        "confidence": probability_sums / columns["length_px"],
    }
    table = {
        name: np.where(np.isfinite(c), c.round(10), np.array(None)).tolist()
        for name, c in columns.items()
    }
    statuses = np.where(has_samples, np.take(WIDTH_STATUSES, summary.statuses), UNSAMPLED_STATUS)
    table["width_from"] = statuses.tolist()
    table["widest_at_px"] = [
        tuple(points[index].tolist()) if index >= 0 else None for index in summary.widest_indices
    ]
    return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]


def _split_profiles(graph: SegmentGraph, sizes: _CellSizes) -> list[WidthProfile]:
    is_sampled, segments = graph.cells["is_sampled"], graph.cell_segments
    positions = sizes.lengths.cumsum() - sizes.lengths
    distances = positions + sizes.lengths / 2 - positions[np.searchsorted(segments, segments)]
    columns = graph.cells["vertices"][is_sampled, 1], distances[is_sampled], sizes.weights
    stops = np.bincount(segments, is_sampled).astype(int).cumsum().tolist()
    return [
        WidthProfile(*(column[start:stop] for column in (*columns, *sizes.samples[:3])))
        for start, stop in zip([0, *stops], stops, strict=False)
    ]


def _sum_hull_areas(point_sets: Iterable[Array]) -> float:
    hulls = (cv2.convexHull((points - points[0]).astype(np.float32)) for points in point_sets)
    return math.fsum(map(cv2.contourArea, hulls))


@limit_blas_threads()
def assemble_cracks(
    traces: list[Trace],
    calibration: Calibration | None = None,
    min_length_px: float = 0,
    min_length_mm: float = 0,
    split_components: bool = True,
    merge_all: bool = False,
) -> CrackSchedule:
    """Join traces into segments, group these into cracks, and summarize both.

    Args:
        traces: Those of all windows of one image, from `trace_cracks`.
        calibration: The image's scale, which enables the values in millimeters.
        min_length_px: Shorter cracks are omitted.
        min_length_mm: Likewise, if there is a calibration.
        split_components: If False, all segments that are connected form one crack.
        merge_all: If True, all segments form one crack, connected or not.
    """
    if not traces:
        return CrackSchedule([], 0, 0.0, 0.0 if calibration else None)
    graph = join_traces(traces)
    grouping, polylines = group_segments(graph, split_components), graph.polylines
    if merge_all:
        grouping = grouping._replace(crack_indices=np.zeros_like(grouping.crack_indices))
    sizes_by_unit: dict[Unit, _CellSizes] = {
        "px": _compute_cell_sizes(graph, Calibration.from_scale(1))
    }
    if calibration:
        sizes_by_unit["mm"] = _compute_cell_sizes(graph, calibration)
    segment_records = _summarize_groups(graph.cells, sizes_by_unit, graph.cell_segments)
    crack_records = _summarize_groups(
        graph.cells, sizes_by_unit, grouping.crack_indices[graph.cell_segments]
    )
    profiles = _split_profiles(graph, sizes_by_unit["mm" if calibration else "px"])
    lines = np.split(polylines.points, polylines.starts[1:])
    members = defaultdict(list)
    for index in (-polylines.lengths).argsort(kind="stable").tolist():
        members[grouping.crack_indices[index]].append(index)

    cracks, network_lines = [], defaultdict[int, list[Array]](list)
    for crack_index, record in enumerate(crack_records):
        if record["length_px"] < min_length_px or record.get("length_mm", np.inf) < min_length_mm:
            continue
        indices = members[crack_index]
        segments = [
            Segment(
                **segment_records[index],
                centreline_px=simplify_polyline(lines[index], CENTERLINE_TOLERANCE_PX),
                profile=profiles[index],
            )
            for index in indices
        ]
        record["pattern"] = "branched" if grouping.is_branched[indices].any() else "single"
        if grouping.is_network[indices].any():
            record["pattern"] = "network"
            network_lines[grouping.component_indices[indices[0]]] += [lines[i] for i in indices]
        degrees = Counter(graph.end_nodes[indices].ravel().tolist()).values()
        record["branch_count"] = sum(max(0, degree - 2) for degree in degrees)
        mm_per_px = calibration.mm_per_px if calibration else None
        cracks.append(Crack(**record, segments=segments, mm_per_px=mm_per_px))
    cracks.sort(key=lambda crack: (-(crack.get_size("max_width") or 0), -crack.area_px2))
    networks = [*map(np.concatenate, network_lines.values())]
    return CrackSchedule(
        cracks,
        len(crack_records) - len(cracks),
        _sum_hull_areas(networks),
        _sum_hull_areas(map(calibration.convert_to_mm, networks)) if calibration else None,
    )
