"""The hashes of the content of a job's inputs and outputs."""

from pathlib import Path

from salnet_train.artifacts import HASH_CACHE_DIRECTORY
from salprep.errors import InputError
from salprep.io.content_hashes import get_cached_hash, hash_files
from salprep.io.hashing import hash_json
from salprep.io.listing import list_images


def hash_images(directory: Path) -> str:
    """Return a hash of the names and bytes of all images under `directory`.

    Raises:
        InputError: `directory` is missing or contains no images.
    """
    return hash_files(directory, list_images(directory), HASH_CACHE_DIRECTORY)


def hash_path(path: Path) -> str | None:
    """Return a hash of the file `path`, or of the images under the directory `path`.

    The result is None if `path` is missing, or is a directory without images.
    """
    if path.is_file():
        return hash_files(path.parent, [path.name], HASH_CACHE_DIRECTORY)
    try:
        return hash_images(path)
    except InputError:
        return None


def hash_input(path: Path) -> str | None:
    """Return a hash of the content that a job reads from `path`, or None if `path` is unreadable.

    An image store is hashed by its fingerprint, which covers its pixels, instead of by its bytes.
    The bytes include the attribute `stamp`, which changes even if an image is only re-encoded.
    """
    if path.name != "images.h5":
        return hash_path(path)

    from salprep.io.store import open_store, read_store_origin

    try:
        with open_store(path) as store:
            return hash_json([store.attrs["fingerprint"], read_store_origin(store)])
    except InputError:
        return None


def hash_store_splits(path: Path, splits: list[str]) -> str:
    """Return a hash of the class names, labels and pixels of `splits` in the store at `path`.

    Raises:
        InputError: The store is missing or corrupt, or lacks one of `splits`.
    """

    def compute_hash() -> str:
        from salnet_train.data.store_rows import find_split_rows, hash_store_rows
        from salprep.io.store import open_store

        split_contents = []
        with open_store(path) as store:
            for split in splits:
                row_slice = find_split_rows(store, [split])
                class_names = store["classes"].asstr()[:][store["labels"][row_slice]]
                split_contents.append([class_names.tolist(), hash_store_rows(store, row_slice)])
        return hash_json(split_contents)

    return get_cached_hash(HASH_CACHE_DIRECTORY, [hash_path(path), splits], compute_hash)
