"""The shortest paths between all pairs of nodes, with SciPy as the reference."""

import numpy as np
import pytest
from scipy.sparse.csgraph import csgraph_from_dense, dijkstra

from salprep.detectors.classical.shortest_paths import compute_shortest_paths


@pytest.mark.parametrize("max_length", [4.0, 1000.0])
@pytest.mark.parametrize("node_count", [1, 2, 32, 33, 100])
def test_compute_shortest_paths_on_random_graph_matches_dijkstra(rng, node_count, max_length):
    # Integer costs give many ties and many edges with a cost of 0.
    costs = np.triu(rng.integers(6, size=(node_count, node_count)), 1).astype(np.float32)
    costs += costs.T
    adjacency = rng.random(costs.shape) < 2 / node_count
    adjacency |= adjacency.T | np.eye(node_count, dtype=bool)
    expected = dijkstra(csgraph_from_dense(np.where(adjacency, costs, np.inf), null_value=np.inf))

    actual = compute_shortest_paths(costs, adjacency, max_length)

    is_in_range = expected <= max_length
    assert np.array_equal(actual[is_in_range], expected[is_in_range])
    assert (actual[~is_in_range] > max_length).all()
