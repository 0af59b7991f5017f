"""Compare SalNet's accuracy on your photos with that of timm and scikit-learn.

Each trial takes some random photos of every class as examples, and labels all the other photos.
"""

import argparse
from pathlib import Path

import numpy as np
from photo_baseline import compute_baseline_embeddings
from sklearn.linear_model import LogisticRegression

import salnet
from salnet_train.prediction.examples import list_examples


def sample_example_mask(labels: np.ndarray, shot: int, rng: np.random.Generator) -> np.ndarray:
    """Return a boolean mask that selects `shot` random photos of each class in `labels`."""
    is_example = np.zeros(len(labels), bool)
    for label in np.unique(labels):
        is_example[rng.permutation(np.flatnonzero(labels == label))[:shot]] = True
    return is_example


def main() -> None:
    """Print the mean accuracy of the baseline and of each model, in percent."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="labelled photos, as <class>/<photo>")
    parser.add_argument("--shot", type=int, default=3, help="the number of examples per class")
    parser.add_argument("--trials", type=int, default=10, help="the number of random trials")
    parser.add_argument("--models", nargs="+", default=["dinov2"], help="values of --model")
    parser.add_argument("--unlabelled", action="store_true", help="also learn from the queries")
    args = parser.parse_args()
    paths_by_label = list_examples(args.photos)
    paths = np.array([path for class_paths in paths_by_label.values() for path in class_paths])
    labels = np.repeat(list(paths_by_label), list(map(len, paths_by_label.values())))
    if max(map(len, paths_by_label.values())) <= args.shot:
        parser.error(f"Expected a class with more than --shot={args.shot} photos.")
    embeddings = compute_baseline_embeddings(paths.tolist())

    rng = np.random.default_rng(0)
    accuracies: dict[str, list[float]] = {name: [] for name in ["baseline", *args.models]}
    for _ in range(args.trials):
        is_example = sample_example_mask(labels, args.shot, rng)
        queries, true_labels = paths[~is_example].tolist(), labels[~is_example]
        baseline = LogisticRegression(alpha=0.01, max_iter=1000)
        baseline.fit(embeddings[is_example], labels[is_example])
        accuracies["baseline"].append(baseline.score(embeddings[~is_example], true_labels))
        examples = {label: paths[is_example & (labels == label)] for label in paths_by_label}
        for model in args.models:
            unlabelled = queries if args.unlabelled else None
            classifier = salnet.Classifier(examples, model, unlabelled=unlabelled)
            predicted_labels = np.take(classifier.classes, classifier.scores(queries).argmax(1))
            accuracies[model].append(np.mean(predicted_labels == true_labels))
    for name, values in accuracies.items():
        print(f"{name}: {100 * np.mean(values):.1f}")


if __name__ == "__main__":
    main()
