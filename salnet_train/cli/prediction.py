"""The subcommands that apply a model to a user's photos: `predict` and `clear-cache`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from salprep.cli import DetectorSettings, Overwrite, SkipBadImages
from salprep.errors import InputError

_MODEL_HELP = (
    "The model: dinov2, dinov2_quick, dinov2_accurate, mini, a run directory, or a timm model as "
    "NAME, hf-hub:ID or local-dir:PATH."
)

Model = Annotated[str | None, Option(help=f"{_MODEL_HELP} [default: dinov2]")]
Detector = Annotated[
    str | None,
    Option(help="The saliency detector: rbd, mnl, rfcn or none. [default: the model's]"),
]
InputSize = Annotated[
    int | None,
    Option(help="The input size of a timm model, in pixels. [default: 224 if supported]"),
]
UnlabelledPath = Annotated[
    Path | None,
    Option("--unlabelled", help="A directory of photos without labels to learn from as well."),
]


def predict_labels(
    query_path: Annotated[
        Path, Option("--query", help="A directory of photos to label, or a single photo.")
    ],
    output_path: Annotated[
        Path,
        Option(
            "--out", dir_okay=False, help="The CSV file to write. The gallery is written beside it."
        ),
    ],
    support_directory: Annotated[
        Path | None,
        Option("--support", help="A directory of labelled examples, as <class>/<photo>."),
    ] = None,
    classifier_path: Annotated[
        Path | None,
        Option(
            "--classifier",
            help="A file from `salnet fit`, in place of --support. --model and --settings then "
            "give the new locations of moved files.",
        ),
    ] = None,
    model: Model = None,
    detector: Detector = None,
    settings: DetectorSettings = "",
    size: InputSize = None,
    unlabelled_path: UnlabelledPath = None,
    min_score: Annotated[
        float | None,
        Option(
            min=0,
            max=1,
            help="Label a photo `unknown` if its best score is below this value. [default: label "
            "it `unknown` if it probably belongs to no class]",
        ),
    ] = None,
    sort_directory: Annotated[
        Path | None,
        Option("--sort-into", help="A directory to copy each photo into, as <label>/<photo>."),
    ] = None,
    truth_path: Annotated[
        Path | None,
        Option(
            "--truth",
            help="The true labels, for measuring the accuracy: a CSV file with the columns `path` "
            "and `label`, or a directory laid out as <class>/<photo>.",
        ),
    ] = None,
    gallery: Annotated[
        bool, Option(help="Write an HTML page that shows each photo with its label.")
    ] = True,
    skip_bad_images: SkipBadImages = False,
    overwrite: Overwrite = False,
) -> None:
    """Label photos from a few examples of each class, or with a saved classifier."""
    if (support_directory is None) == (classifier_path is None):
        raise InputError(
            "Expected either --support or --classifier, but got "
            f"{'both' if support_directory else 'neither'}."
        )
    fit_options = {"--detector": detector, "--size": size, "--unlabelled": unlabelled_path}
    for name, value in fit_options.items():
        if classifier_path and value is not None:
            raise InputError(
                f"{name} cannot be combined with --classifier, because {classifier_path} is "
                f"already fitted. Omit {name}, or pass it to `salnet fit`."
            )

    from salnet_train.prediction.classifier_sources import ClassifierFile, ExampleDirectory
    from salnet_train.prediction.predict import write_predictions
    from salprep.runtime.device import configure_process
    from salprep.runtime.settings import parse_settings

    configure_process()
    source: ClassifierFile | ExampleDirectory
    if support_directory:
        source = ExampleDirectory(
            support_directory, unlabelled_path, model, detector, parse_settings(settings), size
        )
    else:
        assert classifier_path is not None
        source = ClassifierFile(classifier_path, model, parse_settings(settings))
    write_predictions(
        source,
        query_path,
        output_path,
        min_score=min_score,
        sort_directory=sort_directory,
        truth_path=truth_path,
        write_gallery=gallery,
        skip_bad_images=skip_bad_images,
        overwrite=overwrite,
    )


def clear_embedding_cache() -> None:
    """Delete the embeddings and thumbnails that `predict` has cached."""
    from salnet_train.prediction.cache import BYTES_PER_MB, clear_cache, get_cache_directory

    print(f"Deleted {clear_cache() / BYTES_PER_MB:,.1f} MB from {get_cache_directory()}.")
