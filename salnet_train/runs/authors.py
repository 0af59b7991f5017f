"""Conversion of a model that the SalNet authors released into a run."""

import re
from pathlib import Path

import torch
from torch import Tensor, nn

from salnet_train.backends.selection import select_backend
from salnet_train.config.recipe import ModelOptions
from salnet_train.config.run import EpisodicRunConfig
from salnet_train.config.workflow import load_config
from salnet_train.data.reader import StoreReader
from salnet_train.models.blocks import ConvBlock
from salnet_train.models.salnet import SalNet
from salnet_train.runs.persistence import collect_weights, create_run_record, save_run
from salnet_train.runs.state_dicts import read_state_dict
from salnet_train.runs.training_images import compute_training_signatures
from salprep.errors import InputError
from salprep.io.hashing import hash_file, hash_json
from salprep.runtime.device import select_device
from salprep.runtime.progress import track_progress

# The submodule of `SalNet` that corresponds to each network of the release.
SUBMODULE_NAMES = {
    "foreground_encoder": "femn.foreground",
    "background_encoder": "femn.background",
    "mixture_network": "femn.mixer",
    "relation_network": "head",
}
# The authors' code standardises every dataset with Omniglot's statistics.
PIXEL_MEAN = 0.92206
PIXEL_STD = 0.08426
STATISTICS_EPISODE_COUNT = 200
STATISTICS_QUERY_COUNT = 2


def import_release(
    release_directory: Path,
    store_path: Path,
    run_directory: Path,
    method_name: str = "inter",
    episode_count: int = STATISTICS_EPISODE_COUNT,
) -> None:
    """Write the released weights as a run.

    The authors trained on the validation classes too, so the run's record has `trainval` set.

    Args:
        release_directory: The directory with the four .pkl files of one released model.
        store_path: A saliency store, on which the normalisation statistics are estimated.
        run_directory: The directory to write.
        method_name: The method with which the weights were trained.
        episode_count: The number of episodes for estimating the normalisation statistics.

    Raises:
        InputError: If a file is missing or invalid, or the method does not use SalNet's networks.
    """
    config = _create_run_config(release_directory, method_name)
    method = config.hallucination
    if not (method.network_spec.has_mixer and method.segmented):
        raise InputError(
            f"--method {method_name} does not have SalNet's networks, so it cannot load the "
            "released weights. Use a SalNet method, such as --method inter."
        )
    device = select_device()
    model = SalNet(method, select_backend(device), ModelOptions())
    load_release(model, release_directory)
    with StoreReader(store_path, config.subset, device) as reader:
        reader.check_masks(method.segmented, method.dilated)
        _estimate_norm_statistics(model.to(device), reader, config, episode_count)
        image_signatures = compute_training_signatures(config, reader)

    record = create_run_record(
        run_directory,
        config,
        reader,
        model.backend,
        elapsed_seconds=0,
        image_signatures=image_signatures,
    )
    # Neither the training time nor the detector of the authors' maps is known.
    store = reader.metadata.model_copy(update={"detector": ""})
    record = record.model_copy(update={"seconds": {}, "store": store})
    save_run(run_directory, collect_weights(model.get_stored_modules()), record)


@torch.no_grad()
def load_release(model: SalNet, release_directory: Path) -> None:
    """Copy the weights in `release_directory` into `model`.

    Raises:
        InputError: If a file is missing, or holds anything but the expected tensors.
    """
    for network_name, submodule_name in SUBMODULE_NAMES.items():
        path = _find_network_file(release_directory, network_name)
        try:
            _copy_weights(read_state_dict(path), model.get_submodule(submodule_name))
        except OSError:
            raise
        except Exception as error:  # A corrupt pickle can raise almost any exception.
            detail = ""
            if isinstance(error, KeyError):
                detail = f" {error} is either a missing tensor or a forbidden Python object."
            raise InputError(
                f"{path} is not a valid state dict of the network {network_name}.{detail}"
            ) from None
    model.femn.mean.fill_(255 * PIXEL_MEAN)
    model.femn.std.fill_(255 * PIXEL_STD)


def _copy_weights(state: dict[str, Tensor], network: nn.Module) -> None:
    """Copy `state`, which has the authors' keys, into the layers of `network` in order."""
    blocks = [module for module in network.modules() if isinstance(module, ConvBlock)]
    for layer_number, block in enumerate(blocks, 1):
        block.weight.copy_(state[f"layer{layer_number}.0.weight"])
        for name in "weight", "bias", "running_mean", "running_var":
            getattr(block.norm, name).copy_(state[f"layer{layer_number}.1.{name}"])
        # A `ConvBlock` has no convolution bias, so the bias is folded into the running mean.
        block.norm.get_buffer("running_mean").sub_(state[f"layer{layer_number}.0.bias"])

    linear_layers = [module for module in network.modules() if isinstance(module, nn.Linear)]
    for layer_number, layer in enumerate(linear_layers, 1):
        layer.load_state_dict(
            {name: state[f"fc{layer_number}.{name}"] for name in ("weight", "bias")}
        )


def _find_network_file(release_directory: Path, network_name: str) -> Path:
    """Return the only .pkl file of `network_name` in `release_directory`, or raise InputError."""
    paths = list(release_directory.glob(f"*_{network_name}_*way_*shot*.pkl"))
    if len(paths) != 1:
        raise InputError(
            f"Expected exactly one file named like miniImagenet_{network_name}_5way_1shot.pkl in "
            f"{release_directory}, but found {len(paths)}."
        )
    return paths[0]


def _create_run_config(release_directory: Path, method_name: str) -> EpisodicRunConfig:
    """Return the paper's settings, with the way and the shot parsed from the file names."""
    file_name = _find_network_file(release_directory, "relation_network").name
    way, shot = re.findall(r"_(\d+)way_(\d+)shot", file_name)[0]
    config = load_config(
        {"method": method_name, "way": way, "recipe": "paper", "protocol": "authors"}
    )
    paths = [_find_network_file(release_directory, name) for name in SUBMODULE_NAMES]
    source_hash = hash_json([hash_file(path) for path in paths])
    run_config = config.build_episodic_run(int(shot))
    return run_config.model_copy(update={"recipe": "authors", "source": source_hash})


@torch.no_grad()
def _estimate_norm_statistics(
    model: SalNet, reader: StoreReader, config: EpisodicRunConfig, episode_count: int
) -> None:
    """Set the running statistics of `model` to their means over `episode_count` episodes.

    The released statistics come from a single batch, so they are too noisy for the inductive
    protocol.
    """
    sampler = reader.create_sampler(config.way, config.shot, STATISTICS_QUERY_COUNT, config.seed)
    norm_layers = [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]
    for index in track_progress("statistics", episode_count, range(episode_count)):
        for layer in norm_layers:
            layer.momentum = 1 / (index + 1)  # This gives every batch an equal weight.
        episode = sampler.sample_episodes(1, index)
        support = model.femn.standardize_crops(*reader.read_batch(episode.support))
        query = model.femn.standardize_crops(*reader.read_batch(episode.query))
        model(support, query, config.way)
