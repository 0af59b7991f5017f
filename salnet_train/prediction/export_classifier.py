"""Export of a fitted classifier as an ONNX graph from one photo to its label and class scores."""

from pathlib import Path
from typing import Any

import torch
from onnxscript import ir
from torch import Tensor, nn

from salnet_train.backends.base import Backend
from salnet_train.config.columns import NO_DETECTOR
from salnet_train.prediction.classifier_file import ModelReference, read_classifier
from salnet_train.prediction.decisions import UNKNOWN_PROBABILITY
from salnet_train.prediction.export_preprocessing import Preprocessing
from salnet_train.prediction.loading import load_model
from salnet_train.prediction.probabilities import ProbabilityModel
from salnet_train.prediction.references import load_referenced_model
from salnet_train.review.rows import UNKNOWN_LABEL
from salprep.detectors import resolve_detector_settings
from salprep.detectors.learned.mnl import Mnl
from salprep.errors import InputError
from salprep.learning.onnx_export import check_onnx_suffix, convert_to_onnx, save_program

_EXAMPLE_PHOTO_SHAPE = 37, 41, 3  # torch.export would assume that equal sides are always equal.


class PhotoClassifier(nn.Module):
    """Joins `preprocessing`, `probability_model` and the decision rule for its `classes`."""

    def __init__(
        self, preprocessing: Preprocessing, probability_model: ProbabilityModel, classes: list[str]
    ) -> None:
        super().__init__()
        self.preprocessing = preprocessing
        self.probability_model = probability_model
        self._is_named_class = [label != UNKNOWN_LABEL for label in classes]

    def forward(self, photo: Tensor) -> tuple[Tensor, Tensor]:
        """Label one (height, width, 3) uint8 `photo`, as `DecisionRule` does by default.

        Returns:
            The index of the photo's class, and the (classes,) probabilities. If the photo is
            unknown, the index equals the number of classes.
        """
        features = self.probability_model.model.extract_features(*self.preprocessing(photo))
        (probabilities,), _ = self.probability_model(features.query)
        named_probabilities = probabilities * torch.tensor(self._is_named_class)
        resembles_unknown_example = probabilities.max() > named_probabilities.max()
        fits_no_class = 1 - named_probabilities.sum() > UNKNOWN_PROBABILITY
        is_unknown = resembles_unknown_example | fits_no_class
        return torch.where(is_unknown, len(probabilities), probabilities.argmax()), probabilities


def export_classifier(
    path: Path,
    output_path: Path,
    model: str | None = None,
    settings: dict[str, Any] | None = None,
) -> None:
    """Write the classifier in the file `path` to `output_path`. docs/python.md describes the graph.

    `model` and `settings` are the arguments of `Classifier.load`.

    Raises:
        InputError: If the classifier cannot be loaded, its detector is neither MNL nor "none", or
            `output_path` does not end in .onnx.
    """
    check_onnx_suffix(output_path)
    stored = read_classifier(path)
    if stored.reference.detector not in (Mnl.name, NO_DETECTOR):
        raise InputError(
            f"Cannot export {path}, because its detector {stored.reference.detector} has steps "
            f"that ONNX cannot represent. Run `salnet fit` again with --detector {Mnl.name} or "
            f"--detector {NO_DETECTOR}, and export the new classifier."
        )
    _, reference = load_referenced_model(path, stored, model, settings)
    # Custom kernels cannot be exported, so the model is loaded again with the reference backend.
    loaded_model = load_model(reference.model, Backend(), reference.size)
    with torch.no_grad():
        probability_model = ProbabilityModel(
            loaded_model.model, stored.training_set, torch.device("cpu"), stored.validation
        )
    preprocessing = Preprocessing(loaded_model, _load_detector_network(reference))
    classes = stored.training_set.classes
    program = convert_to_onnx(
        PhotoClassifier(preprocessing, probability_model, classes),
        example_inputs={"photo": torch.zeros(_EXAMPLE_PHOTO_SHAPE, dtype=torch.uint8)},
        dynamic_dimensions={"photo": ["height", "width"]},
        output_names=["label_index", "scores"],
    )
    _add_string_outputs(program.model.graph, classes)
    save_program(program, output_path)


def _load_detector_network(reference: ModelReference) -> Mnl | None:
    """Return the float32 network of the detector in `reference`, or None for NO_DETECTOR."""
    if reference.detector == NO_DETECTOR:
        return None
    network = Mnl.from_file(resolve_detector_settings(Mnl.name, reference.settings)["weights"])
    network.use_autocast = False
    return network


def _add_string_outputs(graph: ir.Graph, classes: list[str]) -> None:
    """Replace the output `label_index` of `graph` by `label`, and append the output `classes`.

    torch has no string tensors, so these outputs cannot be part of the exported module.
    """

    def create_constant(name: str, labels: list[str]) -> ir.Value:
        shape = ir.Shape([len(labels)])
        tensor = ir.StringTensor([str(label).encode() for label in labels], shape=shape)
        value = ir.val(name, ir.DataType.STRING, shape)
        graph.append(ir.node("Constant", [], {"value": tensor}, outputs=[value]))
        return value

    possible_labels = create_constant("possible_labels", [*classes, UNKNOWN_LABEL])
    label = ir.val("label", ir.DataType.STRING, ir.Shape([]))
    graph.append(ir.node("Gather", [possible_labels, graph.outputs[0]], outputs=[label]))
    graph.outputs[0] = label
    graph.outputs.append(create_constant("classes", classes))
