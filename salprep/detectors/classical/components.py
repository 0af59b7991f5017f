"""A Numba kernel that labels the connected components of a label image."""

import numpy as np
from numba import njit


@njit(cache=True, nogil=True, inline="always")
def _find_root(parents: np.ndarray, run_index: int) -> int:
    """Return the root of the union-find tree that contains `run_index`.

    `parents` holds the index of each run's parent. A root is its own parent.
    """
    while parents[run_index] != run_index:
        run_index = parents[run_index]
    return run_index


@njit(cache=True, nogil=True)
def label_connected_components(labels: np.ndarray, min_size: int) -> np.ndarray:
    """Number the 4-connected components of a label image, and merge the small ones.

    The algorithm is union-find on runs, which are horizontal sequences of pixels with the same
    label. The root of a component is its first run in raster order.

    Args:
        labels: A (height, width) int32 array.
        min_size: The minimum number of pixels in a component. A smaller component is merged into
            the component to the left of its first pixel. In column 0, the component above that
            pixel is used instead.

    Returns:
        The (height, width) component index of each pixel, numbered consecutively from 0.
    """
    height, width = labels.shape
    pixel_runs = np.empty_like(labels)
    # For each run: the parent run, the pixel count, and the adjacent run to merge a small
    # component into.
    parents, sizes, merge_targets = np.empty((3, labels.size), np.int32)

    # Find the runs, and join each run to the adjacent runs in the row above that share its label.
    run_index = -1
    for y in range(height):
        index_above = -1
        for x in range(width):
            if x == 0 or labels[y, x] != labels[y, x - 1]:
                run_index += 1
                index_above = -1
                parents[run_index] = run_index
                sizes[run_index] = 0
                merge_targets[run_index] = (
                    pixel_runs[y - 1, 0] if y > 0 and x == 0 else run_index - 1
                )
            pixel_runs[y, x] = run_index
            sizes[run_index] += 1
            if y > 0 and pixel_runs[y - 1, x] != index_above and labels[y - 1, x] == labels[y, x]:
                index_above = pixel_runs[y - 1, x]
                root, root_above = _find_root(parents, run_index), _find_root(parents, index_above)
                parents[max(root, root_above)] = min(root, root_above)
    run_count = run_index + 1

    # A parent precedes its children, so one reverse pass accumulates each size at its root.
    for run_index in range(run_count - 1, 0, -1):
        if parents[run_index] != run_index:
            sizes[parents[run_index]] += sizes[run_index]

    # Number the roots. Every other run copies the number of its parent, and the root of a small
    # component copies the number of its merge target. The first run has no merge target.
    run_components = np.empty(run_count, np.int32)
    component_count = 0
    for run_index in range(run_count):
        if parents[run_index] != run_index:
            run_components[run_index] = run_components[parents[run_index]]
        elif sizes[run_index] >= min_size or run_index == 0:
            run_components[run_index] = component_count
            component_count += 1
        else:
            run_components[run_index] = run_components[merge_targets[run_index]]

    components = pixel_runs  # The buffer is overwritten in place to save an allocation.
    for y in range(height):
        for x in range(width):
            components[y, x] = run_components[np.uint32(pixel_runs[y, x])]
    return components
