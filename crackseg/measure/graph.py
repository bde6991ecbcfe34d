"""The skeleton as a graph: paths between endpoints (degree 1) and junctions (degree 3 or more)."""

from collections import Counter, defaultdict

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from crackseg.measure.geometry import Array, compute_norms

SkeletonPath = list[int]  # indices into the skeleton

# A side branch is a spur unless it protrudes by both this many junction radii and this many pixels.
MIN_BRANCH_RADII, MIN_BRANCH_PX = 2.0, 6.0


def label_nodes(edges: Array, node_count: int) -> Array:
    """Return each node's connected component, for `edges` of shape (E, 2)."""
    adjacency = coo_array((np.ones(len(edges), bool), edges.T), (node_count, node_count))
    return np.asarray(connected_components(adjacency, directed=False)[1])


def find_chains(end_nodes: Array) -> list[list[int]]:
    """Join the edges of a graph at its nodes of degree 2.

    Args:
        end_nodes: The two nodes of each edge, of shape (E, 2). Edge `i` has the end indices
            `2 * i` and `2 * i + 1`.

    Returns:
        For each maximal chain or isolated cycle, the ends at which it enters its edges.
    """
    nodes = end_nodes.ravel()
    order, is_inner = nodes.argsort(kind="stable"), np.bincount(nodes)[nodes] == 2
    pairs, partners = order[is_inner[order]].reshape(-1, 2), np.full(len(nodes), -1)
    partners[pairs] = pairs[:, ::-1]
    successors, is_visited, chains = partners.tolist(), [False] * len(end_nodes), []
    for end in [*np.flatnonzero(~is_inner).tolist(), *range(0, len(nodes), 2)]:
        if not is_visited[end // 2]:
            chains.append(chain := list[int]())
            while end >= 0 and not is_visited[end // 2]:
                is_visited[end // 2] = True
                chain.append(end)
                end = successors[end ^ 1]
    return chains


def _find_links(skeleton: Array, neighbor_offsets: Array) -> Array:
    """Return the (E, 2) m-adjacent pixels: diagonal ones only if they share no edge neighbor."""
    neighbors = skeleton + neighbor_offsets[4:, None]
    neighbors = np.vstack([neighbors, skeleton + 1])
    indices = np.searchsorted(skeleton, neighbors).clip(max=len(skeleton) - 1)
    west, southwest, south, southeast, east = skeleton[indices] == neighbors
    # The top link of a 2x2 block is omitted, since it would close a cycle.
    is_linked = [southwest & ~west & ~south, south, southeast & ~east & ~south]
    directions, sources = np.nonzero([*is_linked, east & ~(south & southeast)])
    return np.stack([sources, indices[1 + directions, sources]], axis=1)


def _find_spurs(paths: list[SkeletonPath], points: list[complex], radii: list[float]) -> set[int]:
    """Return the indices of the short branches that boundary noise causes."""
    degrees = Counter(node for path in paths for node in (path[0], path[-1]))
    candidates_by_junction = defaultdict(list)
    for index, path in enumerate(paths):
        endpoint, junction = (path[0], path[-1]) if degrees[path[0]] == 1 else (path[-1], path[0])
        if degrees[endpoint] == 1 and degrees[junction] > 2:
            length = max(abs(points[endpoint] - points[junction]), len(path) - 1)
            protrusion = length + radii[endpoint] - radii[junction]
            if protrusion < max(MIN_BRANCH_PX, MIN_BRANCH_RADII * radii[junction]):
                candidates_by_junction[junction].append((protrusion, index))
    spurs: set[int] = set()
    for junction, candidates in candidates_by_junction.items():
        candidates.sort(reverse=True)
        # Keep the longest candidates until the junction has degree 2, unless two of similar length
        # are the fork that thinning leaves at a blunt end.
        kept_count = max(0, 2 - degrees[junction] + len(candidates))
        if kept_count == 1 and candidates[1:] and candidates[0][0] < 1.5 * candidates[1][0] + 1:
            kept_count = 0
        spurs.update(index for _, index in candidates[kept_count:])
    return spurs


def _merge_paths(paths: list[SkeletonPath]) -> list[SkeletonPath]:
    merged_paths = []
    for chain in find_chains(np.array([(path[0], path[-1]) for path in paths], int)):
        first, *rest = (paths[end // 2][:: -1 if end % 2 else 1] for end in chain)
        merged_paths.append(first + [index for path in rest for index in path[1:]])
    return merged_paths


def trace_paths(
    skeleton: Array, neighbor_offsets: Array, points: Array, radii: Array
) -> list[SkeletonPath]:
    """Prune the skeleton's spurs, and return its paths between endpoints and junctions.

    Args:
        skeleton: Sorted raster indices, of shape (N,).
        neighbor_offsets: The raster offsets of the eight neighbors.
        points: The coordinates of `skeleton`, of shape (N, 2).
        radii: The distance in pixels from each point to the mask's boundary, of shape (N,).
    """
    links = _find_links(skeleton, neighbor_offsets)
    nodes = links.ravel().tolist()
    paths = [[*map(nodes.__getitem__, chain), nodes[chain[-1] ^ 1]] for chain in find_chains(links)]
    point_list, radius_list = (points @ (1, 1j)).tolist(), radii.tolist()
    while spurs := _find_spurs(paths, point_list, radius_list):
        paths = _merge_paths([path for index, path in enumerate(paths) if index not in spurs])
    degrees = Counter(node for path in paths for node in (path[0], path[-1]))
    for path in paths:
        if degrees[path[0]] == 2:  # a ring, whose start must not depend on the raster's orientation
            start = compute_norms(points[path] - points[path[1:]].mean(axis=0)).argmax()
            path[:] = path[start:-1] + path[: start + 1]
    return paths
