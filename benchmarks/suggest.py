"""Compare the accuracy after labelling the photos that `salnet suggest` selects, or random photos.

Each trial samples a pool in which the largest class is five times as large as the smallest. Three
photos for each class are selected from the pool and labelled. The accuracy is measured on a
separate quarter of every class, so that it does not depend on which photos remain in the pool.
"""

import argparse
from pathlib import Path

import numpy as np
import torch

from salnet_train.prediction.embeddings import EmbeddingSource
from salnet_train.prediction.examples import list_examples
from salnet_train.prediction.loading import DEFAULT_MODEL
from salnet_train.prediction.suggestion import select_photos

PHOTOS_PER_CLASS = 3
MIN_POOL_FRACTION = 0.2


def measure_accuracies(
    source: EmbeddingSource, paths_by_class: list[list[Path]], trial_count: int
) -> np.ndarray:
    """Return the mean accuracies in percent with suggested examples and with random examples."""
    paths = [path for class_paths in paths_by_class for path in class_paths]
    class_count = len(paths_by_class)
    labels = np.repeat(range(class_count), list(map(len, paths_by_class)))
    features = torch.stack([photo.query for photo in source.iter_encoded_photos(paths, "photos")])

    def compute_accuracy(example_indices: list[int], test_indices: list[int]) -> float:
        classes, class_indices = np.unique(labels[example_indices], return_inverse=True)
        model = source.loaded_model.model
        scorer = model.fit_scorer(features[example_indices], torch.tensor(class_indices))
        predicted_labels = classes[scorer(features[test_indices]).argmax(1)]
        return 100 * np.mean(predicted_labels == labels[test_indices])

    rng = np.random.default_rng(0)
    count = PHOTOS_PER_CLASS * class_count
    accuracies = []
    for _ in range(trial_count):
        pool_indices, test_indices = [], []
        pool_fractions = rng.permutation(np.geomspace(MIN_POOL_FRACTION, 1, class_count))
        for class_index, pool_fraction in enumerate(pool_fractions):
            indices = rng.permutation(np.flatnonzero(labels == class_index)).tolist()
            test_count = len(indices) // 4
            pool_count = round(pool_fraction * (len(indices) - test_count))
            test_indices += indices[:test_count]
            pool_indices += indices[test_count : test_count + pool_count]
        suggested_paths = select_photos(source, [paths[index] for index in pool_indices], count)
        suggested_indices = [paths.index(path) for path in suggested_paths]
        random_indices = rng.choice(pool_indices, count, replace=False).tolist()
        selections = suggested_indices, random_indices
        accuracies.append([compute_accuracy(selection, test_indices) for selection in selections])
    return np.mean(accuracies, axis=0)


def main() -> None:
    """Print both accuracies for each dataset, and their means."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", type=Path, nargs="+", help="photos, as <class>/<photo>")
    parser.add_argument("--trials", type=int, default=20, help="the number of pools")
    parser.add_argument("--half", type=int, choices=(0, 1), help="use the even or odd classes")
    args = parser.parse_args()
    class_slice = slice(None) if args.half is None else slice(args.half, None, 2)
    source = EmbeddingSource(DEFAULT_MODEL, None, None, None)
    results = {}
    for directory in args.datasets:
        paths_by_class = [paths for _, paths in sorted(list_examples(directory).items())]
        results[directory.name] = measure_accuracies(
            source, paths_by_class[class_slice], args.trials
        )
    results["mean"] = np.mean(list(results.values()), axis=0)
    for name, (suggested_accuracy, random_accuracy) in results.items():
        print(f"{name}: suggested {suggested_accuracy:.1f}%, random {random_accuracy:.1f}%")


if __name__ == "__main__":
    main()
