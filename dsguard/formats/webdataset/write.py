"""Write WebDataset shards: plain tar files, with the sample counts that loaders ask for."""

import json
import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice

import numpy as np

from dsguard import pulse, sniff
from dsguard.errors import RefusedError
from dsguard.formats.base import Block, Schema, Slot, Target
from dsguard.formats.carried import Carried, carried, unique
from dsguard.formats.npy import header as npy
from dsguard.formats.webdataset import FORMAT, headers
from dsguard.formats.webdataset.batches import SEPARATOR, by_field, unpacked
from dsguard.formats.webdataset.payloads import npy_header
from dsguard.formats.webdataset.samples import split_name
from dsguard.model.columns import Blobs, Column, Columns, as_blobs
from dsguard.model.options import Hints
from dsguard.model.parts import Part, Span
from dsguard.model.records import Batch, Role

# A sample's field, and the pieces of its data.
type Entry = tuple[bytes, Sequence[bytes | memoryview]]

_npy_heading = lru_cache(maxsize=1024)(npy.written)


def copier(parts: Sequence[Part]) -> Target:
    return _Copy(of_folder=any(not part.ordered for part in parts))


def converter(schema: Schema) -> Target:
    return _Conversion(schema)


class _Shards(Target):
    format = FORMAT.name
    suffix = ".tar"
    hints = Hints(format=FORMAT.name)

    @abstractmethod
    def _samples(self, slot: Slot, blocks: Iterator[Block]) -> Iterator[tuple[bytes, Iterable[Entry]]]: ...

    def write(self, path: str, slot: Slot, blocks: Iterator[Block]) -> None:
        with open(path, "wb", buffering=1 << 20) as file:
            for key, entries in self._samples(slot, blocks):
                for field, pieces in entries:
                    size = sum(map(len, pieces))
                    file.writelines(
                        (headers.heading(key + b"." + field, size), *pieces, headers.padding(size))
                    )
                pulse.beat()
            file.write(headers.END)
            file.write(bytes(-file.tell() % headers.RECORD))

    def listings(self, shards: Sequence[tuple[str, int]]) -> dict[str, bytes]:
        index = {
            "__kind__": "wids-shard-index-v1",
            "wids_version": 1,
            "shardlist": [{"url": name, "nsamples": count} for name, count in shards],
        }
        documents = {"sizes.json": dict(shards), "shardindex.json": index}
        return {name: json.dumps(document, indent=1).encode() + b"\n" for name, document in documents.items()}


class _Copy(_Shards):
    def __init__(self, *, of_folder: bool) -> None:
        self._of_folder = of_folder
        self.notes = (
            "Each image becomes a sample, with its class number as .cls."
            if of_folder
            else "Samples keep their keys, unless a key has a dot in its last part or repeats in a shard.",
        )

    def _samples(self, slot: Slot, blocks: Iterator[Block]) -> Iterator[tuple[bytes, Iterable[Entry]]]:
        taken: set[bytes] = set()
        for block in blocks:
            assert block.keys is not None
            fields, counts, members = unpacked(block.columns)
            values = iter(members)
            for key, names, count in zip(block.keys, fields, counts.tolist(), strict=True):
                pieces = [(value,) for value in islice(values, count)]
                yield self._key(bytes(key), taken), zip(bytes(names).split(SEPARATOR), pieces, strict=True)

    def _key(self, given: bytes, taken: set[bytes]) -> bytes:
        folder, slash, base = given.rpartition(b"/")
        if self._of_folder:
            base = base.rpartition(b".")[0] or base
        key = folder + slash + base.replace(b".", b"_")
        if split_name(key + b".x") is None:
            key = b"./" + key
        while key in taken:
            key += b"_%d" % len(taken)
        taken.add(key)
        return key


class _Conversion(_Shards):
    def __init__(self, schema: Schema) -> None:
        taken: set[str] = set()
        self._fields = {unique(_field_name(value), taken).encode(): value for value in carried(schema)}
        stored = (f"{value.name} as .{name.decode()}" for name, value in self._fields.items())
        self.notes = (
            f"Samples are numbered, and hold {', '.join(stored).replace('.*', '.jpg (or .png...)')}.",
        )

    def _samples(self, slot: Slot, blocks: Iterator[Block]) -> Iterator[tuple[bytes, Iterable[Entry]]]:
        position = slot.first
        for block in blocks:
            columns = [
                _entries(name, value, block.columns[value.name]) for name, value in self._fields.items()
            ]
            for entries in zip(*columns, strict=True):
                if not any(entries):
                    raise RefusedError(
                        f"record {position:,} has no value at all, which a tar file cannot show"
                    )
                yield b"%09d" % position, filter(None, entries)
                position += 1

    def recover(self, span: Span, batch: Batch) -> Columns:
        found: dict[bytes, list[memoryview | None]] = {name: [None] * batch.count for name in self._fields}
        for name, column in by_field(batch.stored).items():
            values = found[name if name in found else name[: name.rfind(b".") + 1] + b"*"]
            for row in np.flatnonzero(column.present).tolist():
                values[row] = column.at(row)
        return {value.name: _recovered(value, found[name]) for name, value in self._fields.items()}


def _field_name(value: Carried) -> str:
    """In an image's name, * stands for the suffix of each one's own encoding."""
    name = re.sub(r"[^a-z0-9_.-]+", "_", value.name.lower()).strip(".") or "value"
    if value.is_main:
        return "cls" if value.is_class else "*"
    if value.role is Role.IMAGE:
        return f"{name}.*"
    if value.dtype is not None:
        return name if name.rpartition(".")[2] == "npy" else f"{name}.npy"
    if value.role is Role.TEXT:
        return "txt" if name in ("text", "caption", "txt") else "json" if name == "json" else f"{name}.txt"
    return f"{name}.bin"


def _entries(name: bytes, value: Carried, column: Column) -> Iterator[Entry | None]:
    values = as_blobs(column)
    entries: Iterable[Entry]
    if value.is_class:
        entries = ((name, [b"%d" % number]) for number in value.classes(column).tolist())
    elif value.role is Role.IMAGE:
        suffixes = (
            sniff.suffix_of(code or sniff.JPEG)[1:].encode() for code in sniff.encodings_of(values).tolist()
        )
        entries = ((name[:-1] + suffix, [data]) for suffix, data in zip(suffixes, values, strict=True))
    elif (dtype := value.dtype) is not None:
        shapes = ((len(data) // dtype.itemsize,) if value.shape is None else value.shape for data in values)
        entries = (
            (name, [_npy_heading(shape, dtype), data]) for shape, data in zip(shapes, values, strict=True)
        )
    else:
        entries = ((name, [data]) for data in values)
    return _where_present(entries, values)


def _where_present(entries: Iterable[Entry], values: Blobs) -> Iterator[Entry | None]:
    return (entry if given else None for entry, given in zip(entries, values.present.tolist(), strict=True))


def _recovered(value: Carried, members: list[memoryview | None]) -> Column:
    if value.is_class:
        return value.class_column(np.array([int(member or 0) for member in members], np.int64))
    if value.dtype is not None:
        members = [m[header.size :] if m and (header := npy_header(m)) else None for m in members]
    return value.column(Blobs.of(members))
