"""Files on a local disk or behind an fsspec URL, through one small interface.

A path is a string. Every failure is a StorageError, so it cannot be mistaken for damage.
"""

from functools import cache

from dsguard.storage.base import File, Listing, Stamp, Store
from dsguard.storage.local import LocalStore

__all__ = [
    "File",
    "Listing",
    "Stamp",
    "Store",
    "absolute",
    "exists",
    "is_url",
    "open_file",
    "read_bytes",
    "store",
]

_LOCAL = LocalStore()


def is_url(path: str) -> bool:
    return "://" in path


def store(path: str) -> Store:
    return _remote(path.partition("://")[0]) if is_url(path) else _LOCAL


@cache
def _remote(protocol: str) -> Store:
    from dsguard.storage.remote import RemoteStore

    return RemoteStore(protocol)


def open_file(path: str) -> File:
    return store(path).open(path)


def read_bytes(path: str) -> bytes:
    with open_file(path) as file:
        return file.read(0, file.size)


def absolute(path: str) -> str:
    """Needs no client, so it also serves for a URL that cannot be read."""
    return path if is_url(path) else _LOCAL.absolute(path)


def exists(path: str) -> bool:
    return store(path).kind(path) is not None
