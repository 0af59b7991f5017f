"""The exception for a target that the workflow cannot build."""

from salprep.errors import InputError


class UnknownTargetError(InputError):
    """A requested path names a dataset, detector or experiment that does not exist."""
