"""Expected failures. Each message names the place, the cause and the next step."""

import os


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


def unexpected(error: Exception) -> UnfinishedError:
    """A failure that no code provided for. Unless the machine is to blame, it is a bug."""
    if isinstance(error, MemoryError):
        return UnfinishedError("ran out of memory; lower --jobs or --buffer")
    if isinstance(error, OSError) and error.errno:
        return UnfinishedError(str(error))
    import traceback

    place = traceback.extract_tb(error.__traceback__)[-1]
    return UnfinishedError(
        f"internal error, please report it: {error!r} at {os.path.basename(place.filename)}:{place.lineno}"
    )


def missing_extra(extra: str) -> str:
    package = {"parquet": "pyarrow", "s3": "s3fs", "cluster": "distributed"}.get(extra, extra)
    return f"needs the {extra} extra; run `pip install {package}`"
