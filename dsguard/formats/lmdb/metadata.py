"""Entries that describe the records: counts and lists of keys, read and made anew for a shard."""

import pickle
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import Any, Literal

import msgpack

from dsguard import sniff
from dsguard.formats.lmdb.tree import Entry, Keyspace
from dsguard.payloads import objects, pickled

COUNT_KEYS = (b"__len__", b"length", b"num-samples", b"num_samples")
KEY_LIST = b"__keys__"
LARGEST = 1 << 29
_MOST = 16


@dataclass(frozen=True)
class Codec:
    kind: Literal["decimal", "pickle", "msgpack", "little", "big"]
    # The pickle protocol, or the size of a binary integer.
    detail: int = 0

    def encode(self, value: Any) -> bytes:
        match self.kind:
            case "decimal":
                return b"%d" % value
            case "pickle":
                return pickle.dumps(value, self.detail)
            case "msgpack":
                return bytes(msgpack.packb(value))
            case order:
                return int(value).to_bytes(self.detail, order)


@dataclass(frozen=True)
class Count:
    codec: Codec = Codec("decimal")


@dataclass(frozen=True)
class KeyList:
    codec: Codec
    as_text: bool


# Anything else is its own bytes.
type Rebuilt = Count | KeyList | bytes


def well_known(keyspace: Keyspace) -> list[Entry]:
    """The count keys that loaders use, and keys such as `__keys__`."""
    underscored = takewhile(lambda entry: entry.key.startswith(b"__"), keyspace.entries_from(b"__"))
    entries = {entry.key: entry for entry in islice(underscored, _MOST) if entry.key.endswith(b"__")}
    entries |= {key: entry for key in COUNT_KEYS if (entry := keyspace.find(key))}
    return [
        entry for entry in entries.values() if not sniff.encoding_of(keyspace.value(entry, LARGEST) or b"")
    ]


def _serialised(value: bytes) -> tuple[Any, Codec]:
    serialiser = objects.serialiser_of(value)
    codec = Codec(serialiser, value[1] if pickled.is_pickle(value) else 0)
    with suppress(ValueError):
        return objects.decode(value, serialiser), codec
    return None, codec


def count_in(value: bytes, actual: int) -> tuple[int, Count] | None:
    """The number in a value. Of two readings (msgpack's 53 is the digit 5), the right one wins."""
    readings = []
    if value.strip().isdigit() and len(value) < 20:
        readings.append((int(value), Codec("decimal")))
    decoded, codec = _serialised(value) if len(value) < 256 else (None, Codec("decimal"))
    if type(number := objects.leaves(decoded).get(())) is int and abs(number) < 2**63:
        readings.append((number, codec))
    if len(value) in (4, 8) and not readings:
        orders = (Codec("little", len(value)), Codec("big", len(value)))
        readings += [(int.from_bytes(value, "little"), orders[0]), (int.from_bytes(value, "big"), orders[1])]
        readings = [reading for reading in readings if reading[0] < 1 << 8 * len(value) - 8]
    if not readings:
        return None
    number, codec = next((reading for reading in readings if reading[0] == actual), readings[0])
    return number, Count(codec)


def keys_in(value: bytes) -> tuple[list[bytes], KeyList] | None:
    decoded, codec = _serialised(value)
    if not isinstance(decoded, list) or not all(isinstance(key, bytes | str) for key in decoded):
        return None
    keys = [key if isinstance(key, bytes) else key.encode("utf-8", "surrogatepass") for key in decoded]
    if codec.kind == "pickle":
        return keys, KeyList(codec, any(isinstance(key, str) for key in decoded[:1]))
    return keys, KeyList(codec, len(value) < len(codec.encode(keys)) and all(map(bytes.isascii, keys)))


def anew(how: Rebuilt, records: int, keys: list[bytes]) -> bytes:
    """The entry's value for a shard."""
    if isinstance(how, Count):
        return how.codec.encode(records)
    if isinstance(how, KeyList):
        return how.codec.encode(
            [key.decode(errors="surrogateescape") for key in keys] if how.as_text else keys
        )
    return how
