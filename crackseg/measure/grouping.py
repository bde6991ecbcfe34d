"""Which segments form one crack.

A crack is a main line with its short branches and loops. At a junction it continues into the most
similar long branch, and the other long branches are cracks of their own. Segments that form several
loops are a network, and with many loops they are one crack. Widths in the constants are the mask's.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable
from itertools import combinations
from typing import NamedTuple

import numpy as np

from crackseg.measure.geometry import (
    Array,
    Polylines,
    compute_angles,
    compute_norms,
    normalize_vectors,
)
from crackseg.measure.graph import find_chains, label_nodes
from crackseg.measure.segments import SegmentGraph

# A branch is long if it reaches this fraction of the extent of all that it is connected to,
LONG_BRANCH_FRACTION = 0.2
# within these limits.
MIN_LONG_BRANCH_PX, MIN_LONG_BRANCH_IN_WIDTHS, MAX_SHORT_BRANCH_IN_WIDTHS = 60, 4, 50
ARM_LENGTH_IN_WIDTHS = 10  # gives a branch's direction; a shorter link between cracks is no crack
JUNCTION_SIZE_IN_WIDTHS = 5  # a shorter branch or link, or a narrower loop, is part of its junction
MIN_NETWORK_LOOP_COUNT, MIN_MERGED_LOOP_COUNT = 3, 8
MAX_DEFLECTION, DEFLECTION_PER_DOUBLED_WIDTH = math.radians(75), math.radians(35)


class Grouping(NamedTuple):
    """Arrays with one element per segment."""

    component_indices: Array
    crack_indices: Array
    is_branched: Array  # whether it ends at a junction of three branches that are not negligible
    is_network: Array  # whether it is part of the loops of a network


def _list_ends_by_node(end_nodes: Array, segments: Iterable[int]) -> dict[int, list[int]]:
    nodes, ends_by_node = end_nodes.ravel().tolist(), defaultdict(list)
    for segment in segments:
        for end in (2 * segment, 2 * segment + 1):
            ends_by_node[nodes[end]].append(end)
    return ends_by_node


def _compute_loop_areas(polylines: Polylines, end_nodes: Array) -> Array:
    """Return the area of the loop that each segment closes in a minimum spanning forest, or NaN."""
    x, y = polylines.points.T
    trapezoids = np.diff(y, prepend=0) * (x + np.roll(x, 1)) / 2
    trapezoids[polylines.starts] = 0
    # By Green's theorem, the area of a loop is the sum of these integrals around it.
    integrals = np.outer(np.bincount(polylines.indices, trapezoids), (1, -1)).ravel().tolist()
    nodes, lengths = end_nodes.ravel().tolist(), polylines.lengths.tolist()
    ends_by_node = _list_ends_by_node(end_nodes, range(len(end_nodes)))
    areas, potentials, visited = np.full(len(end_nodes), np.nan), {}, set()
    for root, root_ends in ends_by_node.items():
        if root not in potentials:
            potentials[root], heap = 0.0, sorted((lengths[end // 2], end) for end in root_ends)
            while heap:
                if (end := heapq.heappop(heap)[1]) // 2 in visited:
                    continue
                visited.add(end // 2)
                node, potential = nodes[end ^ 1], potentials[nodes[end]] + integrals[end]
                if node in potentials:
                    areas[end // 2] = abs(potential - potentials[node])
                    continue
                potentials[node] = potential
                for next_end in ends_by_node[node]:
                    heapq.heappush(heap, (lengths[next_end // 2], next_end))
    return areas


def _prune_branches(graph: SegmentGraph, is_included: Array, min_lengths: Array) -> Array:
    """Remove from `is_included` each segment with an endpoint within its `min_lengths`.

    The distance is to the farthest endpoint of the branches that were removed beyond the segment.
    """
    nodes, lengths = graph.end_nodes.ravel().tolist(), graph.polylines.lengths.tolist()
    ends_by_node = _list_ends_by_node(graph.end_nodes, np.flatnonzero(is_included).tolist())
    heap = sorted((lengths[e[0] // 2], e[0]) for e in ends_by_node.values() if len(e) == 1)
    is_kept = is_included.copy()
    while heap:
        distance, end = heapq.heappop(heap)
        if is_kept[end // 2] and distance < min_lengths[end // 2]:
            is_kept[end // 2] = False
            (remaining := ends_by_node[nodes[end ^ 1]]).remove(end ^ 1)
            if len(remaining) == 1:
                heapq.heappush(heap, (distance + lengths[remaining[0] // 2], remaining[0]))
    return is_kept


def _compute_arm_directions(polylines: Polylines, arms: list[list[int]], widths: Array) -> Array:
    """Return the direction in which each chain of segments leaves its first node."""
    lengths, ends, distances = polylines.lengths.tolist(), [], []
    for arm, distance in zip(arms, ARM_LENGTH_IN_WIDTHS * widths, strict=True):
        for end in arm:
            if end == arm[-1] or distance <= lengths[end // 2]:
                break
            distance -= lengths[end // 2]
        ends.append((arm[0], end))
        distances.append((0, distance))
    points = polylines.interpolate_from_ends(np.array(ends), np.array(distances))
    return normalize_vectors(points[:, 1] - points[:, 0])


def _label_main_lines(
    graph: SegmentGraph, is_long: Array, mask_widths: Array, widths: Array
) -> Array:
    """Return the main line of each segment of `is_long`, or -1 if it is only a link or a loop."""
    segments, labels = np.flatnonzero(is_long), np.full(len(is_long), -1)
    if not len(segments):
        return labels
    chains = [
        [2 * int(segments[end // 2]) + end % 2 for end in chain]
        for chain in find_chains(graph.end_nodes[segments])
    ]
    for index, chain in enumerate(chains):
        labels[[end // 2 for end in chain]] = index
    chain_indices, weights = labels[segments], graph.polylines.lengths[segments]
    lengths = np.bincount(chain_indices, weights)
    mask_widths, widths = (
        np.bincount(chain_indices, weights * values[segments]) / lengths
        for values in (mask_widths, widths)
    )
    arms = [arm for chain in chains for arm in (chain, [end ^ 1 for end in reversed(chain)])]
    nodes = graph.end_nodes.ravel()[[arm[0] for arm in arms]].reshape(-1, 2)
    is_inner = (np.bincount(nodes.ravel())[nodes] > 2).all(axis=1)
    # Thinning splits a crossing into two junctions and a link.
    is_link = is_inner & (lengths < JUNCTION_SIZE_IN_WIDTHS * mask_widths)
    junctions = label_nodes(nodes[is_link], graph.end_nodes.max() + 1)[nodes]
    arms_by_junction = _list_ends_by_node(junctions, np.flatnonzero(~is_link).tolist())
    pairs = np.array(
        [p for a in arms_by_junction.values() for p in combinations(a, 2)], int
    ).reshape(-1, 2)
    directions = _compute_arm_directions(graph.polylines, arms, mask_widths.repeat(2))
    costs = compute_angles(directions[pairs[:, 0]], -directions[pairs[:, 1]])
    costs += DEFLECTION_PER_DOUBLED_WIDTH * np.ptp(np.log2(widths[pairs // 2] + 1), axis=1)
    continuations, used_arms = [], set[int]()
    for pair in pairs[costs.argsort()[: np.count_nonzero(costs <= MAX_DEFLECTION)]].tolist():
        if used_arms.isdisjoint(pair):
            used_arms.update(pair)
            continuations.append(pair)
    lines = label_nodes(np.array(continuations, int).reshape(-1, 2) // 2, len(chains))

    is_minor = is_link.copy()
    is_whole_line = np.bincount(lines)[lines] == 1
    for index in np.flatnonzero(is_inner & ~is_link & is_whole_line).tolist():
        first, last = ({lines[arm // 2] for arm in arms_by_junction[j]} for j in junctions[index])
        is_short = lengths[index] < ARM_LENGTH_IN_WIDTHS * mask_widths[index]
        is_minor[index] = is_short or len(first & last) > 1
    labels[segments] = np.where(is_minor, -1, lines)[chain_indices]
    return labels


def _attach_branches(graph: SegmentGraph, labels: Array) -> Array:
    """Give each segment with label -1 the label of the nearest one, and the longest line first."""
    nodes, result = graph.end_nodes.tolist(), labels.tolist()
    ends_by_node = _list_ends_by_node(graph.end_nodes, np.flatnonzero(labels < 0).tolist())
    line_lengths = np.bincount(labels + 1, graph.polylines.lengths)[labels + 1]
    queue = [index for index in (-line_lengths).argsort().tolist() if result[index] >= 0]
    for segment in queue:
        for node in nodes[segment]:
            for end in ends_by_node.pop(node, ()):
                if result[end // 2] < 0:
                    result[end // 2] = result[segment]
                    queue.append(end // 2)
    return np.array(result)


def group_segments(graph: SegmentGraph, split_components: bool) -> Grouping:
    """Group segments into cracks. Without `split_components`, all that touch are one crack."""
    polylines, end_nodes, cells = graph.polylines, graph.end_nodes, graph.cells
    components = label_nodes(end_nodes, end_nodes.max() + 1)[end_nodes[:, 0]]
    components = np.unique(components, return_inverse=True)[1]  # skips the nodes within segments
    cell_counts = np.bincount(graph.cell_segments)
    mask_widths = np.bincount(graph.cell_segments, cells["mask_width"]) / cell_counts
    junction_sizes = JUNCTION_SIZE_IN_WIDTHS * mask_widths
    loop_areas = _compute_loop_areas(polylines, end_nodes)
    is_included = ~(loop_areas < junction_sizes**2)
    is_significant = _prune_branches(graph, is_included, junction_sizes)
    degrees = np.bincount(end_nodes[is_significant].ravel(), minlength=end_nodes.max() + 1)
    is_branched = is_significant & (degrees[end_nodes] > 2).any(axis=1)
    loop_counts = np.bincount(components, loop_areas >= junction_sizes**2)
    is_network = is_included & (loop_counts >= MIN_NETWORK_LOOP_COUNT)[components]
    is_network = _prune_branches(graph, is_network, np.full(len(end_nodes), np.inf))
    if not split_components:
        return Grouping(components, components, is_branched, is_network)

    corners = np.full((2, len(loop_counts), 2), -np.inf)
    for corner, sign in zip(corners, (1, -1), strict=True):
        np.maximum.at(
            corner, components, np.maximum.reduceat(sign * polylines.points, polylines.starts)
        )
    min_lengths = LONG_BRANCH_FRACTION * compute_norms(corners.sum(axis=0))[components]
    # A wide gap is short in its own widths, but is no branch of a narrow crack that touches it.
    narrowest = np.full(len(loop_counts), np.inf)
    np.minimum.at(narrowest, components[is_significant], mask_widths[is_significant])
    min_lengths = min_lengths.clip(
        MIN_LONG_BRANCH_IN_WIDTHS * np.minimum(mask_widths, narrowest[components]),
        MAX_SHORT_BRANCH_IN_WIDTHS * mask_widths,
    )
    is_merged = is_network & (loop_counts >= MIN_MERGED_LOOP_COUNT)[components]
    is_long = _prune_branches(graph, is_included, min_lengths.clip(MIN_LONG_BRANCH_PX)) & ~is_merged
    is_resolved = cells["is_sampled"] & ~np.isnan(cells["widths"][:, 0])
    resolved_counts = np.bincount(graph.cell_segments, is_resolved)
    cell_widths = cells["widths"][:, 0]
    sums = np.bincount(graph.cell_segments[is_resolved], cell_widths[is_resolved], len(mask_widths))
    widths = np.where(resolved_counts > 0, sums / resolved_counts.clip(1), mask_widths)
    labels = _label_main_lines(graph, is_long, mask_widths, widths)
    component_labels = labels.max() + 1 + components
    labels = _attach_branches(graph, np.where(is_merged, component_labels, labels))
    labels = np.where(labels < 0, component_labels, labels)
    return Grouping(components, np.unique(labels, return_inverse=True)[1], is_branched, is_network)
