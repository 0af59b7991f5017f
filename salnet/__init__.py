"""SalNet's public Python API, which docs/python.md describes.

The packages `salprep` and `salnet_train` are internal, and may change between releases.
"""

from typing import TYPE_CHECKING

from salnet_train.data.dataset import Sample, StoreDataset
from salnet_train.models.heads.base import Head
from salnet_train.models.pooling import Pooling
from salnet_train.prediction.classifier import Classifier, LeaveOneOut
from salnet_train.prediction.decisions import Prediction
from salnet_train.prediction.embed import embed
from salprep import __version__
from salprep.errors import InputError
from salprep.stages.detection import detect
from salprep.stages.dilation import dilate

if TYPE_CHECKING:
    from salnet_train.prediction.estimator import SalNetClassifier

__all__ = [
    "Classifier",
    "Head",
    "InputError",
    "LeaveOneOut",
    "Pooling",
    "Prediction",
    "SalNetClassifier",
    "Sample",
    "StoreDataset",
    "__version__",
    "detect",
    "dilate",
    "embed",
]

if not TYPE_CHECKING:  # A type checker would accept any attribute of a module with `__getattr__`.

    def __getattr__(name: str) -> type:
        """Import `SalNetClassifier` on first use, because scikit-learn is slow to import."""
        if name != "SalNetClassifier":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from salnet_train.prediction.estimator import SalNetClassifier

        return SalNetClassifier
