"""A Numba kernel for the shortest paths between all pairs of nodes of a sparse graph."""

import numpy as np
from numba import njit

from salprep.detectors.classical.intrinsics import select_minimum

_UNREACHABLE_LENGTH = np.float32(1e9)
# Matrix rows are processed in multiples of this length, so that no scalar loop follows a SIMD loop.
_VECTOR_LENGTH = 32


@njit(cache=True, nogil=True, inline="always")
def _round_up_to_vector_length(count: int) -> int:
    """Return the smallest multiple of `_VECTOR_LENGTH` that is at least `count`."""
    return (count + _VECTOR_LENGTH - 1) // _VECTOR_LENGTH * _VECTOR_LENGTH


@njit(cache=True, nogil=True, inline="always")
def _list_neighbors(edge_lengths: np.ndarray, max_length: float) -> np.ndarray:
    """Return the ascending indices of the `edge_lengths` that are at most `max_length`."""
    neighbors = np.empty(len(edge_lengths), np.uint32)
    neighbor_count = 0
    for index in range(len(edge_lengths)):  # A branch in this loop would often be mispredicted.
        neighbors[np.uint32(neighbor_count)] = index
        neighbor_count += edge_lengths[index] <= max_length
    return neighbors[:neighbor_count]


@njit(cache=True, nogil=True, fastmath=True)
def _eliminate_nodes(lengths: np.ndarray, max_length: float) -> None:
    """Remove the nodes in descending order, and replace each by edges between its neighbours.

    Afterwards, `lengths[node, neighbor]` for `neighbor < node` is the length of the shortest path
    whose intermediate nodes all have a higher index than `node`. Edges longer than `max_length`
    are ignored.
    """
    for node in range(len(lengths) - 1, 0, -1):
        edge_lengths = lengths[node].copy()
        for neighbor in _list_neighbors(edge_lengths[:node], max_length):
            edge_length = edge_lengths[neighbor]
            for target in range(_round_up_to_vector_length(neighbor)):
                indirect_length = edge_length + edge_lengths[target]
                lengths[neighbor, target] = select_minimum(
                    lengths[neighbor, target], indirect_length
                )


@njit(cache=True, nogil=True, fastmath=True)
def _restore_nodes(lengths: np.ndarray, max_length: float) -> None:
    """Complete the result of `_eliminate_nodes` in place, for the nodes in ascending order.

    The shortest path from a node to a node with a lower index consists of one edge, which may stand
    for eliminated nodes, and a path between two nodes whose lengths are already complete.
    """
    for node in range(1, len(lengths)):
        path_lengths = lengths[node].copy()
        for neighbor in _list_neighbors(lengths[node, :node], max_length)[::-1]:
            edge_length = lengths[node, neighbor]
            # An edge cannot be on a shortest path if a shorter path to `neighbor` is known.
            if edge_length <= path_lengths[neighbor]:
                for target in range(_round_up_to_vector_length(node)):
                    indirect_length = edge_length + lengths[neighbor, target]
                    path_lengths[target] = select_minimum(path_lengths[target], indirect_length)
        for target in range(node):
            lengths[node, target] = lengths[target, node] = path_lengths[target]


@njit(cache=True, nogil=True, fastmath=True)
def compute_shortest_paths(
    costs: np.ndarray, adjacency: np.ndarray, max_length: float
) -> np.ndarray:
    """Compute the length of the shortest path between each pair of nodes.

    This is the Snowball algorithm (Planken, de Weerdt and van der Krogt, 2012). Its inner loops
    vectorise like those of Floyd–Warshall, but it runs them only for the neighbours of each node.

    Args:
        costs: The symmetric (node_count, node_count) cost of each edge, with a diagonal of 0.
        adjacency: The symmetric (node_count, node_count) boolean matrix of the edges that exist,
            with a diagonal of True.
        max_length: The length up to which the results are exact. For a longer path, the result
            is only guaranteed to exceed `max_length`.

    Returns:
        A (node_count, node_count) float32 matrix.
    """
    node_count = len(costs)
    # Half a vector more avoids rows of 256 or 512 values, whose columns would share cache sets.
    padded_count = _round_up_to_vector_length(node_count) + _VECTOR_LENGTH // 2
    lengths = np.full((node_count, padded_count), _UNREACHABLE_LENGTH, np.float32)
    for source in range(node_count):
        for target in range(node_count):
            cost = costs[source, target]
            lengths[source, target] = cost if adjacency[source, target] else _UNREACHABLE_LENGTH
    _eliminate_nodes(lengths, max_length)
    _restore_nodes(lengths, max_length)
    # Numba copies a slice several times more slowly than this loop does.
    unpadded_lengths = np.empty((node_count, node_count), np.float32)
    for source in range(node_count):
        for target in range(node_count):
            unpadded_lengths[source, target] = lengths[source, target]
    return unpadded_lengths
