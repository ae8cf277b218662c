"""The Writer of NumPy shards: .npy for one array, and .npz for several."""

import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import IO

from xxhash import xxh3_64

from dsguard import pulse, storage
from dsguard.errors import RefusedError
from dsguard.formats.arrays import shards
from dsguard.formats.arrays.model import DType, Layout, Shape, StoredArray
from dsguard.formats.arrays.sides import whole_array
from dsguard.formats.base import Block, Schema, Slot, Target
from dsguard.formats.npy import NAME, SIGNATURE, archive, header, read
from dsguard.model.columns import Blobs, Column, Columns, row_bytes
from dsguard.model.options import Hints
from dsguard.model.parts import Part, Span
from dsguard.model.records import Batch, Role


@dataclass(frozen=True)
class _Array:
    name: str
    dtype: DType
    row_shape: Shape

    def header(self, rows: int) -> bytes:
        return header.written((rows, *self.row_shape), self.dtype)


@dataclass
class _Shards(Target):
    # By the name of the column that fills each.
    arrays: dict[str, _Array]
    # What every shard gets besides its rows, and a fingerprint of each.
    others: Sequence[StoredArray] = ()
    expected: dict[str, str] = field(default_factory=dict)
    is_deflated: bool = False

    format = NAME

    def __post_init__(self) -> None:
        self.suffix = ".npz" if len(self.arrays) > 1 or self.others or self.is_deflated else ".npy"
        self.hints = Hints(arrays=tuple(array.name for array in self.arrays.values()))
        self.widest_row = shards.widest_row({array.name: array.row_shape for array in self.arrays.values()})

    def write(self, path: str, slot: Slot, blocks: Iterator[Block]) -> None:
        if self.suffix == ".npy":
            with open(path, "wb") as file:
                self._fill(dict.fromkeys(self.arrays, file), slot, blocks)
            return
        # A zip archive takes one member at a time, so all but the main array wait in temporary files.
        main, *rest = self.arrays
        with zipfile.ZipFile(path, "w") as zipped, ExitStack() as stack:
            waiting = {
                name: stack.enter_context(tempfile.TemporaryFile(dir=os.path.dirname(path))) for name in rest
            }
            with self._member(zipped, self.arrays[main].name) as member:
                self._fill({main: member, **waiting}, slot, blocks)
            for name, spooled in waiting.items():
                spooled.seek(0)
                with self._member(zipped, self.arrays[name].name) as member:
                    shutil.copyfileobj(spooled, member)
                pulse.beat()
            for array in self.others:
                with self._member(zipped, array.name) as member:
                    member.write(header.written(array.shape, array.dtype))
                    for column in whole_array(array):
                        member.write(_bytes(column))

    def _member(self, zipped: zipfile.ZipFile, name: str) -> IO[bytes]:
        entry = zipfile.ZipInfo(f"{name}.npy")
        entry.compress_type = zipfile.ZIP_DEFLATED if self.is_deflated else zipfile.ZIP_STORED
        return zipped.open(entry, "w", force_zip64=True)

    def _fill(self, files: dict[str, IO[bytes]], slot: Slot, blocks: Iterator[Block]) -> None:
        for name, file in files.items():
            file.write(self.arrays[name].header(slot.records))
        for block in blocks:
            for name, file in files.items():
                file.write(_bytes(block.columns[name]))
                pulse.beat()

    def recover(self, span: Span, batch: Batch) -> Columns:
        if self.suffix == ".npy":
            return dict(zip(self.arrays, batch.stored.values(), strict=True))
        return {name: batch.stored[array.name] for name, array in self.arrays.items()}

    def differences(self, path: str) -> list[str]:
        records = {array.name for array in self.arrays.values()}
        found = _differences(self.expected, _fingerprints(_others(path, records), path))
        # The records' hashes cover their bytes, but not how to read them.
        stored = {a.name: a for part in read.survey(path, self.hints) for a in part.layout.arrays}
        for array in self.arrays.values():
            own = stored[array.name] if self.suffix == ".npz" else next(iter(stored.values()))
            if (own.dtype, own.shape[1:]) != (array.dtype, array.row_shape):
                found.append(
                    f"{array.name} is {own.dtype} with rows of shape {own.shape[1:]}, "
                    f"not {array.dtype} with {array.row_shape}"
                )
        return found


def _bytes(column: Column) -> memoryview:
    assert not isinstance(column, Blobs)
    return row_bytes(column).reshape(-1).data


def copier(parts: Sequence[Part]) -> Target:
    layout = shards.common_layout(parts)
    others, *rest = (_others_of(part) for part in parts)
    expected = _fingerprints(others, parts[0].path)
    for part, arrays in zip(parts[1:], rest, strict=True):
        for difference in _differences(expected, _fingerprints(arrays, part.path)):
            raise shards.conflict(part, parts[0], difference)
    records = {array.name: _Array(array.name, array.dtype, array.shape[1:]) for array in layout.arrays}
    target = _Shards(records, others, expected, is_deflated=any(array.filters for array in layout.arrays))
    target.notes = layout.notes
    return target


def _others_of(part: Part) -> list[StoredArray]:
    layout: Layout = part.layout
    return _others(part.path, {array.name for array in layout.arrays} | layout.left_out)


def _others(path: str, skipped: set[str]) -> list[StoredArray]:
    with storage.open_file(path) as file:
        if file.read(0, len(SIGNATURE)) == SIGNATURE:
            return []
        return [array for array in archive.contents_of(file).arrays if array.name not in skipped]


def _fingerprints(arrays: Sequence[StoredArray], path: str) -> dict[str, str]:
    prints = {}
    for array in arrays:
        total = xxh3_64(header.written(array.shape, array.dtype))
        try:
            for column in whole_array(array):
                total.update(_bytes(column))
        except ValueError as error:
            raise RefusedError(f"{path}: {array.name} cannot be copied: {error}") from None
        prints[array.name] = total.hexdigest()
    return prints


def _differences(expected: dict[str, str], actual: dict[str, str]) -> list[str]:
    def how(name: str) -> str:
        return (
            "is missing" if name not in actual else "holds other values" if name in expected else "is extra"
        )

    return [f"{name} {how(name)}" for name in expected | actual if expected.get(name) != actual.get(name)]


def converter(schema: Schema) -> Target:
    arrays = {}
    for name, array in shards.converted_names(schema).items():
        column = schema.fields[name].column
        if isinstance(column, Blobs):
            way_out = (
                "--resize stores their pixels" if schema.fields[name].role is Role.IMAGE else "use --to hdf5"
            )
            raise RefusedError(
                f"the values of {name} vary in length, which NumPy can store only by pickling; {way_out}"
            )
        arrays[name] = _Array(array, column.dtype, column.shape[1:])
    return _Shards(arrays)
