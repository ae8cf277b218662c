"""Expected failures. Each message names the place, the cause and the next step."""


class DsguardError(Exception):
    """Base of every failure that dsguard expects."""

    exit_code = 3


class RefusedError(DsguardError):
    """The data does not allow what was asked."""

    exit_code = 1


class UsageError(DsguardError, ValueError):
    """An option, a setting or a path is wrong."""

    exit_code = 2


class UnfinishedError(DsguardError):
    """Something could not be read, checked or written."""


class StorageError(UnfinishedError):
    """A read or write failed, which says nothing about the data.

    It is no OSError, so code that takes a library's OSError for damage lets this one through.
    """


class MissingFileError(StorageError):
    """The file is not there."""
