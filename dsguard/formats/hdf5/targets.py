"""How HDF5 shards are written. The parent process holds these, so h5py is imported only to write."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dsguard.errors import RefusedError
from dsguard.formats.arrays.model import DType, Shape
from dsguard.formats.base import Block, Slot, Target
from dsguard.formats.hdf5 import NAME
from dsguard.model.columns import Blobs, Column, Columns
from dsguard.model.parts import Span
from dsguard.model.records import Batch

if TYPE_CHECKING:
    from dsguard.formats.hdf5.sinks import Design


class Entry(NamedTuple):
    """A fingerprint of a group, link or array."""

    # In words: "a group", "an array of float32 with shape (3, 8, 8)".
    what: str
    # A hash of an array's values; 0 for records.
    content: int = 0
    attributes: tuple[tuple[str, int], ...] = ()


class _Shards(Target):
    format = NAME
    suffix = ".h5"
    max_bytes = None


@dataclass
class Copy(_Shards):
    """Shards that are like one source file in all but their rows."""

    model: str
    records: frozenset[str]
    # Arrays of records that have unwritten rows.
    sparse: frozenset[str]
    left_out: frozenset[str]
    expected: dict[str, Entry] = field(repr=False)
    has_large_attribute: bool

    def write(self, path: str, slot: Slot, blocks: Iterator[Block]) -> None:
        from dsguard.formats.hdf5.copying import write_copy

        write_copy(self, path, slot, blocks)

    def differences(self, path: str) -> list[str]:
        from dsguard.formats.hdf5 import outline

        found = outline.differences(self.expected, outline.outline_of(path, self.records).entries)
        return [f"/{difference.name} {difference.how}" for difference in found]


@dataclass(frozen=True)
class Converted:
    """The array that one field goes into."""

    name: str
    # The field's, or that of its elements if it varies in length; None for text.
    dtype: DType | None
    # None if it varies in length.
    row_shape: Shape | None

    def design(self, rows: int) -> Design:
        import h5py

        from dsguard.formats.hdf5.sinks import Design

        if self.dtype is None:
            dtype = h5py.string_dtype()
        elif self.row_shape is None:
            dtype = h5py.vlen_dtype(self.dtype)
        else:
            # HDF5 has no bool, and Caffe stops at the enum that h5py would write.
            dtype = np.dtype(np.uint8) if self.dtype.kind == "b" else self.dtype
        return Design(self.name, h5py.h5t.py_create(dtype, logical=True), (rows, *(self.row_shape or ())))

    def checked(self, column: Column) -> Column:
        if not isinstance(column, Blobs):
            return column
        if not column.present.all():
            raise RefusedError(
                f"some records have no {self.name}, and an HDF5 array has a value in every row"
            )
        if self.dtype is None and not column.copy().buffer.all():
            raise RefusedError(f"{self.name} holds text with a NUL byte, at which an HDF5 string would end")
        return column


@dataclass
class Conversion(_Shards):
    arrays: dict[str, Converted]

    def write(self, path: str, slot: Slot, blocks: Iterator[Block]) -> None:
        from dsguard.formats.hdf5.shards import new_file

        with new_file(path, slot.threads) as (_, open_sink):
            sinks = {name: open_sink(array.design(slot.records)) for name, array in self.arrays.items()}
            for block in blocks:
                for name, sink in sinks.items():
                    sink.append(self.arrays[name].checked(block.columns[name]))

    def recover(self, span: Span, batch: Batch) -> Columns:
        return {name: batch.stored[array.name] for name, array in self.arrays.items()}
