"""The graph of segments: traces, joined across bridges and window edges, between junctions."""

from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from crackseg.measure.geometry import Array, Polylines, compute_norms, expand_ranges
from crackseg.measure.graph import find_chains, label_nodes
from crackseg.measure.traces import CELL, CELL_LENGTH_PX, SEAM_TOLERANCE_IN_CELLS, Trace


class SegmentGraph(NamedTuple):
    """S segments with N cells in all. Ends are indexed as in `Polylines`."""

    cells: Array  # (N,) in order along each segment
    cell_segments: Array  # (N,) ascending
    polylines: Polylines
    end_nodes: Array  # (S, 2)


def _link_window_ends(points: Array, cells: Array, coincident: Array) -> Array:
    """Add to `coincident` the pairs of free ends that face each other from two windows.

    Each end gets one partner, or a crack that grazes an edge would gain junctions.
    """
    windows, (starts, middles, stops) = cells["window"], cells["vertices"].swapaxes(0, 1)
    ends = np.flatnonzero(windows)
    distances, neighbors = KDTree(points[ends]).query(points[ends], 8)
    neighbors = ends[neighbors.clip(max=len(ends) - 1)]
    cell_lengths = compute_norms(stops - starts)[ends]
    is_match = distances < SEAM_TOLERANCE_IN_CELLS * cell_lengths.clip(CELL_LENGTH_PX)[:, None]
    is_match &= windows[neighbors] != windows[ends, None]
    directions = points - middles
    is_match &= (directions[neighbors] * directions[ends, None]).sum(axis=2) < 0
    pairs = np.stack([ends[is_match.nonzero()[0]], neighbors[is_match]], axis=1)
    is_linked, links = np.isin(np.arange(len(points)), coincident), [coincident]
    for pair in pairs[distances[is_match].argsort()]:
        if not is_linked[pair].any():
            is_linked[pair] = True
            links.append(pair)
    return np.vstack(links)


def join_traces(traces: list[Trace]) -> SegmentGraph:
    """Join the traces wherever exactly two of them meet. `traces` is not empty."""
    cells, counts = np.concatenate(traces, dtype=CELL), np.array([*map(len, traces)])
    end_indices = np.stack([counts.cumsum() - counts, counts.cumsum() - 1], axis=1)
    points = cells["vertices"][end_indices, [0, 2]].reshape(-1, 2)
    coincident = KDTree(points).query_pairs(1e-3, output_type="ndarray")
    links = _link_window_ends(points, cells[end_indices.ravel()], coincident)
    nodes = label_nodes(links, len(points))

    chains = find_chains(nodes.reshape(-1, 2))
    entries = np.fromiter(chain.from_iterable(chains), int)
    rows, ranks = expand_ranges(counts[entries // 2])
    is_reversed = entries[rows] % 2 == 1
    first_indices = end_indices.take(entries[rows])
    offsets = np.where(is_reversed, -ranks, ranks)
    cells = cells[first_indices + offsets]
    vertices = cells["vertices"]
    vertices[is_reversed] = vertices[is_reversed, ::-1]
    cell_segments = expand_ranges(np.array([*map(len, chains)]))[0][rows]
    # Close the steps of up to a cell's length between the traces of two windows.
    is_last = np.diff(cell_segments, append=-1) != 0
    vertices[~is_last, 2] = vertices[np.flatnonzero(~is_last) + 1, 0]
    is_vertex = np.stack([np.ones_like(is_last)] * 2 + [is_last], axis=1)
    polylines = Polylines(vertices[is_vertex], 2 * np.bincount(cell_segments) + 1)
    end_nodes = nodes[[(entries[0], entries[-1] ^ 1) for entries in chains]]
    return SegmentGraph(cells, cell_segments, polylines, end_nodes)
