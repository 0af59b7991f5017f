"""The subcommands of `salprep train`, one for each detector that has a training schema.

Each subcommand's parameters are named after the fields of its schema in `detectors.settings`. The
parameters are not generated from the schema, because `--help` would then have to import pydantic
and the detector registry.
"""

from contextlib import AbstractContextManager
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from salprep.cli.parameters import KeepCheckpoint, Overwrite, SkipBadImages
from salprep.io.output_paths import find_dataset_inputs, get_relative_paths
from salprep.io.overwrite import protect_outputs
from salprep.limits import MAX_IMAGE_SIZE

_DEFAULT_BACKBONE = "mobilenetv3_large_100.ra_in1k"
_DEFAULT_ENCODER = "vit_small_patch14_dinov2.lvd142m"
_DEFAULT_SIZE = 224
_DEFAULT_BATCH_SIZE = 32
_DEFAULT_BACKBONE_RATE = 7e-4

ImageDirectory = Annotated[
    Path, Argument(metavar="IMAGES", help="The directory of training images.")
]
WeightsFile = Annotated[
    Path, Argument(metavar="OUT", dir_okay=False, help="The .safetensors file to write.")
]
BackboneName = Annotated[str, Option(help="The name of a timm model with ImageNet weights.")]
InputSize = Annotated[
    int,
    Option(
        min=64,
        max=MAX_IMAGE_SIZE,
        help="The side length of the network's largest input, in pixels.",
    ),
]
EpochCount = Annotated[int, Option(min=1, help="The number of training epochs.")]
BatchSize = Annotated[int, Option(min=1, help="The number of images per training step.")]
BackboneRate = Annotated[float, Option(min=0, help="The backbone's peak learning rate.")]
TeacherFile = Annotated[
    Path | None,
    Option(
        exists=True,
        dir_okay=False,
        help="The weights file of a larger network of the same detector, from which to distil.",
    ),
]
Seed = Annotated[int, Option(help="The random seed.")]


def run_mnl_training(
    images: ImageDirectory,
    out: WeightsFile,
    backbone: BackboneName = _DEFAULT_BACKBONE,
    size: InputSize = _DEFAULT_SIZE,
    epochs: EpochCount = 12,
    variance_step: Annotated[
        float,
        Option(
            min=0,
            max=1,
            help="The step size for updating the estimated variance of the label noise. "
            "The value 0 disables the noise model.",
        ),
    ] = 0.01,
    refinements: Annotated[
        int,
        Option(
            min=0,
            help="The number of rounds of label refinement before training. The value 0 also "
            "disables refinement during training.",
        ),
    ] = 4,
    encoder: Annotated[
        str, Option(help="The name of the timm model whose features are used to refine the labels.")
    ] = _DEFAULT_ENCODER,
    encoder_size: Annotated[
        int,
        Option(
            min=64, max=MAX_IMAGE_SIZE, help="The side length of the encoder's input, in pixels."
        ),
    ] = 224,
    batch_size: BatchSize = _DEFAULT_BATCH_SIZE,
    backbone_rate: BackboneRate = _DEFAULT_BACKBONE_RATE,
    teacher: TeacherFile = None,
    seed: Seed = 0,
    skip_bad_images: SkipBadImages = False,
    keep_checkpoint: KeepCheckpoint = False,
    overwrite: Overwrite = False,
) -> None:
    """Train MNL on images without ground-truth masks.

    The labels are the saliency maps that four classical detectors compute for IMAGES.
    """
    from salprep.detectors.learned.mnl import train_mnl
    from salprep.detectors.learned.training import Hyperparameters
    from salprep.runtime.device import configure_process

    hyperparameters = Hyperparameters(epochs, batch_size, backbone_rate)
    settings: dict[str, Any] = {
        "backbone": backbone,
        "size": size,
        "variance_step": variance_step,
        "refinements": refinements,
        "encoder": encoder,
        "encoder_size": encoder_size,
        "seed": seed,
    }
    with _protect_weights(
        "salprep train mnl", out, [images], teacher, settings | asdict(hyperparameters), overwrite
    ):
        configure_process()
        train_mnl(
            images,
            out,
            hyperparameters=hyperparameters,
            teacher_path=teacher,
            skip_bad_images=skip_bad_images,
            keep_checkpoint=keep_checkpoint,
            **settings,
        )


def run_rfcn_training(
    images: ImageDirectory,
    masks: Annotated[
        Path,
        Argument(
            metavar="MASKS",
            help="The directory of ground-truth masks. Each mask has the same name as its image.",
        ),
    ],
    out: WeightsFile,
    backbone: BackboneName = _DEFAULT_BACKBONE,
    size: InputSize = _DEFAULT_SIZE,
    epochs: EpochCount = 20,
    passes: Annotated[
        int, Option(min=1, help="The number of recurrent passes of the network over each image.")
    ] = 2,
    batch_size: BatchSize = _DEFAULT_BATCH_SIZE,
    backbone_rate: BackboneRate = _DEFAULT_BACKBONE_RATE,
    teacher: TeacherFile = None,
    seed: Seed = 0,
    skip_bad_images: SkipBadImages = False,
    keep_checkpoint: KeepCheckpoint = False,
    overwrite: Overwrite = False,
) -> None:
    """Train RFCN on images with ground-truth masks."""
    from salprep.detectors.learned.rfcn import train_rfcn
    from salprep.detectors.learned.training import Hyperparameters
    from salprep.runtime.device import configure_process

    hyperparameters = Hyperparameters(epochs, batch_size, backbone_rate)
    settings: dict[str, Any] = {
        "backbone": backbone,
        "size": size,
        "passes": passes,
        "seed": seed,
    }
    with _protect_weights(
        "salprep train rfcn",
        out,
        [images, masks],
        teacher,
        settings | asdict(hyperparameters),
        overwrite,
    ):
        configure_process()
        train_rfcn(
            images,
            masks,
            out,
            hyperparameters=hyperparameters,
            teacher_path=teacher,
            skip_bad_images=skip_bad_images,
            keep_checkpoint=keep_checkpoint,
            **settings,
        )


def _protect_weights(
    command: str,
    weights_path: Path,
    dataset_directories: list[Path],
    teacher_path: Path | None,
    settings: dict[str, Any],
    overwrite: bool,
) -> AbstractContextManager[None]:
    """Return the `protect_outputs` context of a `command` that trains the file `weights_path`.

    Without `overwrite`, existing weights are only replaced if they were trained with the same
    `settings`, `dataset_directories` and `teacher_path`.
    """
    from salprep.io.image_validation import get_skipped_report_path
    from salprep.io.suffixes import check_suffix

    check_suffix(weights_path, ".safetensors")
    teacher_paths = [teacher_path] if teacher_path else []
    input_paths = [*dataset_directories, *teacher_paths]
    run_description = [settings, get_relative_paths(input_paths, weights_path.parent)]
    return protect_outputs(
        command,
        [weights_path, get_skipped_report_path(weights_path)],
        [*find_dataset_inputs(weights_path, dataset_directories), *teacher_paths],
        overwrite,
        settings_by_path={weights_path: run_description},
    )
