"""dsguard.json: what a folder of shards holds, where it came from, and its checksums."""

import json
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from xxhash import xxh3_128, xxh3_128_hexdigest

from dsguard import storage
from dsguard.errors import MissingFileError, RefusedError, UnfinishedError
from dsguard.model.columns import Bytes

NAME = "dsguard.json"
SOURCE_LIST = "shards.txt"
ORIGINS = "dsguard.origins"
SCHEMA = 1
HASH = "xxh3-128"
READ_BYTES = 16 << 20
# Every reader of an LMDB that takes locks writes this file.
VOLATILE = "lock.mdb"

_SEAL = re.compile(rb'"checksum": "([0-9a-f]{32})"\n}\n\Z')


@dataclass(frozen=True)
class Shard:
    # A file or a folder. This and every other path is relative to the manifest.
    path: str
    split: str | None
    records: int
    # The file that a reader opens, which lies inside the shard if that is a folder.
    entry: str
    # Where each of its records came from.
    origins: str
    # Of the shard, its side files and its origins.
    checksums: dict[str, str]


@dataclass(frozen=True)
class Dropped:
    file: str
    # None where damage hides which records were lost.
    record: int | None
    key: str | None
    rule: str
    message: str
    split: str | None


@dataclass(frozen=True)
class Manifest:
    format: str
    records: int
    seed: int
    shards: list[Shard]
    dropped: list[Dropped]
    # Class names by class number, and those of each split if the splits disagree.
    classes: list[str]
    split_classes: dict[str, list[str]]
    options: dict[str, Any]
    # Its paths, each split's files with their record counts, and a hash of the files' stamps.
    source: dict[str, Any]
    algorithms: dict[str, str]
    # Checksums of the files for loaders that lie beside the shards.
    listings: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def splits(self) -> dict[str | None, list[Shard]]:
        splits: dict[str | None, list[Shard]] = {}
        for shard in self.shards:
            splits.setdefault(shard.split, []).append(shard)
        return splits

    @property
    def checksums(self) -> dict[str, str]:
        return {
            path: value for shard in self.shards for path, value in shard.checksums.items()
        } | self.listings

    def to_dict(self) -> dict[str, Any]:
        return {"schema": SCHEMA, **asdict(self)}

    def encode(self) -> bytes:
        """JSON whose last entry is a checksum of all the bytes before that entry."""
        body = json.dumps(self.to_dict(), indent=1).removesuffix("\n}").encode() + b",\n "
        return body + b'"checksum": "%b"\n}\n' % xxh3_128_hexdigest(body).encode()


def load(folder: str) -> Manifest:
    """Raises RefusedError if the manifest is damaged, and MissingFileError if there is none."""
    path = os.path.join(folder, NAME)
    data = storage.read_bytes(path)
    seal = _SEAL.search(data[-64:])
    if not seal or xxh3_128_hexdigest(data[: -len(seal[0])]).encode() != seal[1]:
        raise RefusedError("was damaged or edited: it does not match its own checksum")
    try:
        entries = json.loads(data)
        del entries["checksum"]
        if entries.pop("schema") != SCHEMA:
            raise UnfinishedError(f"{path} was written by a later dsguard; upgrade to read it")
        entries["shards"] = [Shard(**shard) for shard in entries["shards"]]
        entries["dropped"] = [Dropped(**dropped) for dropped in entries["dropped"]]
        manifest = Manifest(**entries)
        named = [*manifest.checksums, *(p for s in manifest.shards for p in (s.path, s.entry, s.origins))]
        outside = [name for name in named if {"", ".."} & set(name.split("/"))]
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise RefusedError(f"is not a dsguard manifest: {error!r}") from error
    if outside:
        raise RefusedError(f"names {outside[0]}, which is outside its folder")
    return manifest


def source_lists(folder: str, manifest_shards: dict[str | None, list[Shard]]) -> dict[str, bytes]:
    """Each split's shards.txt, for shards that are to lie in this folder."""
    top = storage.store(folder).absolute(folder)
    return {
        os.path.join(os.path.dirname(shards[0].path), SOURCE_LIST): b"".join(
            os.fsencode(os.path.join(top, shard.path)) + b"\n" for shard in shards
        )
        for shards in manifest_shards.values()
    }


def pieces(path: str) -> Iterator[Bytes]:
    with storage.open_file(path) as file:
        step = READ_BYTES * (4 if storage.is_url(path) else 1)
        for offset in range(0, file.size, step):
            yield file.array(offset, step)


def checksum(path: str, read: Callable[[str], Iterator[Bytes]] = pieces) -> str | None:
    """Of a file's bytes, or of the names and bytes of a folder's files. None if it is not there."""

    def of_file(file: str) -> str:
        total = xxh3_128()
        for piece in read(file):
            total.update(piece.data)
        return total.hexdigest()

    store = storage.store(path)
    try:
        if store.kind(path) != "folder":
            return of_file(path)
        listing = store.walk(path)
        if listing.failures:
            raise UnfinishedError(f"{path}: {next(iter(listing.failures.values()))}")
        names = sorted(name for name in listing.files + listing.specials if name != VOLATILE)
        lines = (f"{of_file(os.path.join(path, name))} {name}\0" for name in names)
        return xxh3_128_hexdigest(os.fsencode("".join(lines)))
    except MissingFileError:
        return None
