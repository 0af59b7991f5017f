"""The check that a run trains on the store that its settings describe."""

from salnet_train.config.run import RunConfig
from salnet_train.data.metadata import StoreMetadata
from salprep.errors import InputError


def check_store_settings(config: RunConfig, metadata: StoreMetadata) -> None:
    """Raise InputError if the store's `metadata` differs from a value in `config.store`.

    The run's name includes a hash of `config.store`, so the store must have those settings.
    """
    actual_values = metadata.model_dump()
    for key, expected in config.store.items():
        actual = actual_values.get(key)
        if actual != expected:
            raise InputError(
                f"This run requires a store with {key}={expected}, but its store has "
                f"{key}={actual}. Delete the dataset's stores, and the workflow will rebuild them."
            )
