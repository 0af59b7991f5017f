"""Evaluation protocols, and the splits of a store that each stage may read."""

from typing import Literal, NamedTuple

ProtocolName = Literal["inductive", "trainval", "batch_statistics", "authors", "openmic"]
Part = Literal["", "p1", "p2", "p3", "p4"]  # A part of Open MIC. Other datasets have none.

# Maps the training part of Open MIC to the part on which the paper evaluates.
TEST_PARTS = {"p1": "p2", "p2": "p3", "p3": "p4", "p4": "p1", "": ""}


class Protocol(NamedTuple):
    """Departures from the leak-free protocol. The field names can appear in result tables."""

    trainval: bool = False  # Train on the validation classes too, and keep the last weights.
    batch_statistics: bool = False  # Normalise each evaluation batch by its own statistics.
    mixed_crops: bool = False  # Allow crops of one photo in both the support and the query set.

    @property
    def name(self) -> str:
        """The protocol's name in PROTOCOLS, or else its enabled flags joined by "+"."""
        for name, protocol in PROTOCOLS.items():
            if protocol == self:
                return name
        return "+".join(flag for flag in self._fields if getattr(self, flag))


PROTOCOLS = {
    "inductive": Protocol(),
    "trainval": Protocol(trainval=True),
    "batch_statistics": Protocol(batch_statistics=True),
    "authors": Protocol(trainval=True, batch_statistics=True),
    "openmic": Protocol(trainval=True, mixed_crops=True),
}


class Subset(NamedTuple):
    """The classes of a dataset that are used for one purpose."""

    role: str  # "train", "val" or "test"
    part: str = ""
    trainval: bool = False

    @property
    def splits(self) -> list[str]:
        """The values of a store's `splits` column that belong to this subset."""
        trains_on_validation = self.role == "train" and self.trainval
        # A part of Open MIC has no test split, because all of its classes are evaluated.
        evaluates_whole_part = self.role == "test" and bool(self.part)
        names = ["train", "val"] if trains_on_validation or evaluates_whole_part else [self.role]
        return [f"{self.part}/{name}" for name in names] if self.part else names

    @property
    def name(self) -> str:
        """A label for messages, such as "val" or "p2 test"."""
        return f"{self.part} {self.role}".strip()


def get_evaluation_subset(role: str, training_part: str) -> Subset:
    """Return the subset for `role` ("val" or "test") of a run trained on `training_part`."""
    return Subset(role, TEST_PARTS[training_part] if role == "test" else training_part)


def get_training_part(subset: Subset) -> str:
    """Return the training part for which `get_evaluation_subset` returns `subset`."""
    training_part_by_test_part = {test_part: part for part, test_part in TEST_PARTS.items()}
    if subset.role == "test":
        return training_part_by_test_part.get(subset.part, "")
    return subset.part
