"""Constrained field types that several settings schemas share."""

from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, Field

from salprep.limits import MAX_IMAGE_SIZE

MIN_IMAGE_SIZE = 16


def _parse_null(value: Any) -> Any:
    """Convert the string "null" to None, because Snakemake's --config does not."""
    return None if value == "null" else value


def _wrap_scalar(value: Any) -> Any:
    """Return `value` in a list, unless it is a list or a tuple already."""
    return value if isinstance(value, list | tuple) else [value]


def omit_if_equal(default: Any) -> Any:
    """Return the annotation of a field that is not serialized while it has the value `default`.

    The hashes in run names and records then stay the same when a schema gains that field.
    """
    return Field(exclude_if=lambda value: value == default)


NULLABLE = BeforeValidator(_parse_null)
OMITTED_IF_NONE = omit_if_equal(None)

Value = TypeVar("Value")
OneOrMany = Annotated[tuple[Value, ...], BeforeValidator(_wrap_scalar)]

Name = Annotated[str, Field(pattern=r"^\w+$")]  # A name becomes part of a directory name.
Way = Annotated[int, Field(ge=2)]
ImageSize = Annotated[int, Field(ge=MIN_IMAGE_SIZE, le=MAX_IMAGE_SIZE)]
Fraction = Annotated[float, Field(gt=0, le=1)]
# A threshold of 1 would also reject an image's original background, whose prior is exactly 1.
Threshold = Annotated[float, Field(ge=0, lt=1)]
