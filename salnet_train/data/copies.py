"""The search for copies of images, including copies that were resized or encoded again."""

import numpy as np
from scipy.spatial import KDTree

from salnet_train.data.image_signatures import LUMA_VALUE_COUNT

# Two thumbnails match if none of their values differ by more than a tolerance. The tolerance grows
# with the contrast, which is the standard deviation of the luma, because distinct images with
# little contrast have similar thumbnails. In miniImageNet's training and validation splits,
# distinct images differ by at least 0.97 times the contrast.
_TOLERANCE_PER_CONTRAST = 0.4
_MAX_TOLERANCE = 12
# With a smaller tolerance, a thumbnail is too uniform to identify an image.
_MIN_TOLERANCE = 1


def find_first_copies(signatures: np.ndarray, start_index: int = 0) -> np.ndarray:
    """Return the index of the first copy of each image in `signatures[start_index:]`.

    Two images are copies if they have equal hashes or matching thumbnails.

    Args:
        signatures: An (n,) array of `SIGNATURE_DTYPE`.
        start_index: The index of the first image to search for.

    Returns:
        An (n - start_index,) array of indices into `signatures`. An image without an earlier copy
        gets its own index.
    """
    _, hash_first_indices, hash_indices = np.unique(
        signatures["hash"], return_index=True, return_inverse=True
    )
    first_indices = hash_first_indices[hash_indices[start_index:]]

    tree = KDTree(signatures["thumbnail"])
    thumbnails = signatures["thumbnail"][start_index:]
    contrasts = thumbnails[:, :LUMA_VALUE_COUNT].std(axis=1)
    tolerances = np.minimum(_TOLERANCE_PER_CONTRAST * contrasts, _MAX_TOLERANCE)
    # Listing all matches is slow, so they are listed only if the nearest other thumbnail matches.
    # Each thumbnail is its own nearest neighbour, so that other thumbnail is the second nearest.
    distances, _ = tree.query(thumbnails, k=2, p=np.inf, distance_upper_bound=_MAX_TOLERANCE + 1)
    has_match = (distances[:, 1] <= tolerances) & (tolerances >= _MIN_TOLERANCE)
    for index in np.flatnonzero(has_match):
        # The matches include the image itself, and every image with the same hash.
        matching_indices = tree.query_ball_point(thumbnails[index], tolerances[index], p=np.inf)
        first_indices[index] = min(matching_indices)
    return first_indices
