"""Parallel reading of images in batches, with one error that lists all unreadable images."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import batched

from salprep.errors import InputError
from salprep.runtime.threads import map_in_threads


class UnreadableImagesError(InputError):
    """One or more images cannot be read.

    Attributes:
        messages: The error message of each unreadable image.
        checked_count: The number of images that were checked, including the readable ones.
    """

    def __init__(self, messages: Sequence[str], checked_count: int) -> None:
        super().__init__(messages, checked_count)
        self.messages = messages
        self.checked_count = checked_count

    def __str__(self) -> str:
        summary = f"{len(self.messages)} of {self.checked_count} images cannot be read:"
        return "\n  ".join([summary, *self.messages])


def map_collecting_errors[Item, Result](
    items: Iterable[Item], read_item: Callable[[Item], Result], batch_size: int
) -> Iterator[list[Result | InputError]]:
    """Apply `read_item` to `items` on a thread pool, `batch_size` items at a time.

    Yields:
        One list for each batch. Each element is the return value of `read_item` for one item, or
        the InputError that `read_item` raised for that item.
    """

    def try_read_item(item: Item) -> Result | InputError:
        """Return `read_item(item)`, or the InputError that the call raises."""
        try:
            return read_item(item)
        except InputError as error:
            # Return a copy, because the original's traceback keeps the decoded pixels in memory.
            return InputError(str(error))

    for batch in batched(items, batch_size):
        yield map_in_threads(try_read_item, batch)


def read_batches[Item, Result](
    items: Iterable[Item], read_item: Callable[[Item], Result], batch_size: int
) -> Iterator[list[Result]]:
    """Yield the results of `read_item` for `items` in order, in lists of up to `batch_size`.

    Raises:
        UnreadableImagesError: `read_item` raised InputError. After the first InputError, no more
            batches are yielded, but the remaining items are read so that all failures are listed.
    """
    messages: list[str] = []
    checked_count = 0
    for batch in map_collecting_errors(items, read_item, batch_size):
        messages.extend(str(result) for result in batch if isinstance(result, InputError))
        checked_count += len(batch)
        if not messages:
            yield [result for result in batch if not isinstance(result, InputError)]
    if messages:
        raise UnreadableImagesError(messages, checked_count)
