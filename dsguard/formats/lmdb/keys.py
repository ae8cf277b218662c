"""Keys that are a prefix and a number: finding their families, and reading and making the numbers."""

from dataclasses import dataclass, field

import numpy as np

from dsguard import text
from dsguard.formats.lmdb.tree import Entry, Keyspace
from dsguard.model.columns import Blobs, Indices, Mask, as_blobs
from dsguard.payloads import wire

DIGITS = b"0123456789"
AFTER_DIGITS = b":"
LONGEST_NUMBER = 18
CAFFE_DIGITS = 8
_MOST_KINDS = 24


@dataclass
class Outline:
    """All the kinds of keys in a database."""

    # The first key of each family, by its prefix.
    families: dict[bytes, bytes] = field(default_factory=dict)
    others: list[Entry] = field(default_factory=list)


def outline(keyspace: Keyspace) -> Outline | None:
    """Jump from each kind of key to the next. None if there are many, as with file names."""
    found, key = Outline(), b""
    for _ in range(_MOST_KINDS):
        entry = next(keyspace.entries_from(key), None)
        if entry is None:
            return found
        prefix = entry.key.rstrip(DIGITS)
        if 0 < len(entry.key) - len(prefix) <= LONGEST_NUMBER:
            found.families[prefix], key = entry.key, prefix + AFTER_DIGITS
        else:
            found.others.append(entry)
            key = entry.key + b"\0"
    return None


def in_family(keys: Blobs, prefix: bytes) -> Mask:
    heads = wire.leading(keys, len(prefix) + 1)
    alike = (heads[:, :-1] == np.frombuffer(prefix, np.uint8)).all(axis=1)
    return np.asarray(alike & (heads[:, -1] - ord("0") <= 9))


def numbers_in(keys: Blobs, prefix: bytes, digits: int) -> Indices:
    """The number in each key that is just as a loader would spell it, and otherwise -1."""
    sizes = keys.sizes - len(prefix)
    longest = int(np.clip(sizes.max(initial=1), 1, LONGEST_NUMBER))
    figures = wire.leading(keys, len(prefix) + longest)[:, len(prefix) :] - ord("0")
    usual = (sizes == digits) | (sizes > digits) & ((figures[:, 0] != 0) | (sizes == 1))
    numbered = in_family(keys, prefix) & usual & (sizes <= longest)
    numbers = np.zeros(len(keys), np.int64)
    for place, column in enumerate(figures.T):
        numbered &= (column <= 9) | (place >= sizes)
        numbers = np.where(place < sizes, numbers * 10 + column, numbers)
    return np.where(numbered, numbers, -1)


def in_key_order(first: int, count: int, digits: int) -> Indices:
    """Consecutive numbers as LMDB sorts their keys: without padding, 10 comes before 2."""
    numbers = np.arange(first, first + count)
    longest = len(str(first + count - 1))
    if longest <= digits:
        return numbers
    return numbers[
        np.argsort(wire.leading(wire.decimals(numbers, digits), longest).view(f"S{longest}")[:, 0])
    ]


def prefixed(numbers: Indices, digits: int, names: Blobs | None, longest: int) -> Blobs:
    """Keys as Caffe makes them: a number, `_` and a name. A name that is such a key loses its old number."""
    numbered = wire.decimals(numbers, digits)
    if names is None:
        return numbered
    heads = wire.leading(names, CAFFE_DIGITS + 1)
    renumbered = (heads[:, :-1] - ord("0") <= 9).all(axis=1) & (heads[:, -1] == ord("_"))
    skipped = renumbered * (CAFFE_DIGITS + 1)
    names = Blobs(
        names.buffer, names.starts + skipped, np.minimum(names.sizes - skipped, longest - digits - 1)
    )
    return wire.joined(numbered, wire.only(as_blobs(np.full(len(names), b"_")), names.sizes > 0), names)


def shown(key: bytes | memoryview) -> str:
    return text.printable(str(key, "utf-8", "surrogateescape"))
