"""The store of composites that replace the query images in an evaluation."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from salnet_train.data.reader import StoreReader
from salprep.errors import InputError
from salprep.io.store import COMPOSITE_KEY, read_store_settings


@contextmanager
def open_query_reader(
    query_store_path: Path | None, reader: StoreReader, needs_masks: bool
) -> Iterator[StoreReader | None]:
    """Yield a reader of the composites of the images of `reader`, or None if there is no path.

    Args:
        query_store_path: An image store or a saliency store of composites.
        reader: The reader of the support images.
        needs_masks: Whether the evaluated model uses masks.

    Raises:
        InputError: `reader` itself reads composites, or the query store has other images or masks
            from another detector.
    """
    if reader.metadata.composite:
        raise InputError(
            f"{reader.store_path} contains composites. Pass it as --query-store, and pass the "
            "store of the original images as STORE."
        )
    if query_store_path is None:
        yield None
        return
    with StoreReader(query_store_path, reader.subset, reader.device) as query_reader:
        query_reader.check_masks(needs_masks, needs_dilated_masks=False)
        _check_composites_match(query_reader, reader, needs_masks)
        yield query_reader


def _check_composites_match(
    query_reader: StoreReader, reader: StoreReader, needs_masks: bool
) -> None:
    """Raise InputError unless `query_reader` reads composites of the images of `reader`.

    If `needs_masks` is true, the masks of both readers must come from the same detector.
    """
    origin = query_reader.metadata.composite
    images_fingerprint = reader.store.attrs["inputs" if reader.has_masks else "fingerprint"]
    if origin is None or origin.images != images_fingerprint:
        raise InputError(
            f"--query-store must contain composites of the images of {reader.store_path}, but "
            f"{query_reader.store_path} does not. Create the store with `salprep composite`."
        )
    query_settings = read_store_settings(query_reader.store)
    del query_settings[COMPOSITE_KEY]
    if needs_masks and not query_settings.items() <= read_store_settings(reader.store).items():
        raise InputError(
            f"The masks of {query_reader.store_path} and {reader.store_path} come from different "
            "detectors or detector settings. Run the same detector on both stores."
        )
