"""Write Parquet shards, with page checksums and row groups that a loader can hold."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from math import prod
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dsguard import pulse, storage, text
from dsguard.errors import RefusedError
from dsguard.formats.base import Block, Schema, Slot, Target
from dsguard.formats.carried import Carried, carried, unique
from dsguard.formats.parquet import FORMAT, huggingface
from dsguard.formats.parquet.leaves import NULLS, VALUES
from dsguard.formats.parquet.nodes import nodes_of
from dsguard.formats.parquet.read import DAMAGE, opened
from dsguard.formats.parquet.shredding import Assembler, flat
from dsguard.model.columns import Blobs, Column, Columns, as_blobs
from dsguard.model.parts import Part, Span
from dsguard.model.records import Batch, Role
from dsguard.payloads.wire import only

GROUP_BYTES = 16 << 20
GROUP_ROWS = 1 << 20
PAGE_BYTES = 1 << 20

_CODECS = {"UNCOMPRESSED": "none", "LZ4_RAW": "lz4", "LZ4_HADOOP": "lz4", "UNKNOWN": "lz4"}


def copier(parts: Sequence[Part]) -> Target:
    return _Copy(parts)


def converter(schema: Schema) -> Target:
    return _Conversion(schema)


class _Shards(Target):
    format = FORMAT.name
    suffix = ".parquet"

    def __init__(self, schema: Any, compression: str | dict[str, str]) -> None:
        self.schema, self._compression = schema, compression

    @abstractmethod
    def _arrays(self, block: Block) -> list[Any]: ...

    def write(self, path: str, slot: Slot, blocks: Iterator[Block]) -> None:
        row_bytes = max(slot.nbytes // max(slot.records, 1), 1)
        tables = (pa.Table.from_arrays(self._arrays(block), schema=self.schema) for block in blocks)
        with (
            open(path, "wb") as file,
            pq.ParquetWriter(
                file,
                self.schema,
                compression=self._compression,
                write_page_checksum=True,
                # A page can end only after this many values.
                write_batch_size=min(max(PAGE_BYTES // row_bytes, 1), 1024),
            ) as writer,
        ):
            for group in _regrouped(tables, min(max(GROUP_BYTES // row_bytes, 1), GROUP_ROWS)):
                writer.write_table(group.combine_chunks(), row_group_size=len(group))
                pulse.beat()

    def differences(self, path: str) -> list[str]:
        with storage.open_file(path) as file:
            found = opened(file).schema_arrow
        if not found.equals(self.schema):
            return ["its schema differs"]
        return (
            []
            if (found.metadata or {}) == (self.schema.metadata or {})
            else ["its schema's metadata differs"]
        )


def _regrouped(tables: Iterator[Any], rows: int) -> Iterator[Any]:
    """The same rows in lots of one size, so that the file does not depend on how they arrived."""
    held: list[Any] = []
    for table in tables:
        held.append(table)
        if sum(map(len, held)) >= rows:
            joined = pa.concat_tables(held)
            whole = len(joined) - len(joined) % rows
            yield from (joined.slice(first, rows) for first in range(0, whole, rows))
            held = [joined.slice(whole)]
    if sum(map(len, held)):
        yield pa.concat_tables(held)


class _Copy(_Shards):
    def __init__(self, parts: Sequence[Part]) -> None:
        with storage.open_file(parts[0].path) as file:
            table = opened(file)
            schema = table.schema_arrow
            super().__init__(schema, _compression(table.metadata))
            self._categories = _categories(table)
        for part in parts[1:]:
            with storage.open_file(part.path) as file:
                other = opened(file).schema_arrow
            if not other.equals(schema):
                odd = {field.name for field in set(other) ^ set(schema)}
                what = text.some(sorted(odd)) or "the order of their columns"
                raise RefusedError(
                    f"{parts[0].path} and {part.path} differ in {what}, "
                    "so no one schema holds both; shard them one by one"
                )
            if other.metadata != schema.metadata:
                self.notes = (f"The sources differ in their metadata; shards get that of {parts[0].path}.",)

    def _arrays(self, block: Block) -> list[Any]:
        return list(map(Assembler(block.columns, self._categories).array, nodes_of(self.schema)))


def _compression(metadata: Any) -> str | dict[str, str]:
    chunks = map(metadata.row_group(0).column, range(metadata.num_columns))
    codecs = {chunk.path_in_schema: _CODECS.get(chunk.compression, chunk.compression) for chunk in chunks}
    return next(iter(codecs.values())) if len(set(codecs.values())) == 1 else codecs


def _categories(table: Any) -> dict[str, list[object]]:
    """The order of each dictionary, on which pandas' category codes depend."""
    nodes = [node for node in nodes_of(table.schema_arrow) if pa.types.is_dictionary(node.field.type)]
    try:
        rows = next(table.iter_batches(1, use_threads=False)) if nodes else []
    except DAMAGE:
        return {}
    # By position, since names may repeat.
    return {node.key: rows[int(node.key)].dictionary.to_pylist() for node in nodes}


class _Conversion(_Shards):
    def __init__(self, schema: Schema) -> None:
        taken: set[str] = set()
        values = carried(schema)
        names = {v.name: unique(_column_name(v), taken) for v in sorted(values, key=lambda v: not v.is_main)}
        self._values = values
        features: dict[str, dict[str, object]] = {}
        for value in values:
            if value.role is Role.IMAGE:
                features[names[value.name]] = {"_type": "Image"}
            elif value.is_class and schema.classes:
                features[names[value.name]] = {"names": list(schema.classes), "_type": "ClassLabel"}
        fields = [pa.field(names[value.name], _type(value), metadata=_description(value)) for value in values]
        # Encoded images gain nothing from a codec, and would only be slower to read.
        has_image = any(value.role is Role.IMAGE for value in values)
        super().__init__(pa.schema(fields, huggingface.metadata(features)), "none" if has_image else "snappy")
        self.notes = (f"The columns are {', '.join(field.name for field in fields)}.",)

    def _arrays(self, block: Block) -> list[Any]:
        return [_array(value, block.columns[value.name], block.keys) for value in self._values]

    def recover(self, span: Span, batch: Batch) -> Columns:
        columns = {}
        for value, node in zip(self._values, nodes_of(self.schema), strict=True):
            path = next(node.paths())
            data = batch.stored[path[-1].key + VALUES]
            if value.is_class:
                columns[value.name] = value.class_column(flat(data, np.dtype(np.int64)))
            else:
                present = ~flat(batch.stored[node.key + NULLS], np.dtype(bool))
                columns[value.name] = value.column(_native(value, only(as_blobs(data), present)))
        return columns


def _column_name(value: Carried) -> str:
    if value.is_main:
        return "label" if value.is_class else "image"
    return value.name.encode("utf-8", "replace").decode()


def _is_numeric(value: Carried) -> bool:
    """Whether Arrow has a type for it. Other numbers go as their bytes."""
    dtype = value.dtype
    return dtype is not None and dtype.kind in "biuf" and dtype.itemsize <= 8 and prod(value.shape or ()) > 0


def _type(value: Carried) -> Any:
    if value.role is Role.IMAGE:
        return pa.struct({"bytes": pa.binary(), "path": pa.string()})
    if value.is_class:
        return pa.int64()
    if value.dtype is None or not _is_numeric(value):
        return pa.string() if value.role is Role.TEXT else pa.binary()
    nested = pa.from_numpy_dtype(value.dtype.newbyteorder("="))
    for side in reversed(value.shape or ()):
        nested = pa.list_(nested, side)
    return pa.list_(nested) if value.shape is None else nested


def _description(value: Carried) -> dict[str, str] | None:
    if value.dtype is None or _is_numeric(value):
        return None
    return {"dtype": str(value.dtype), "shape": str(value.shape or (-1,))}


def _native(value: Carried, values: Blobs) -> Blobs:
    """Swap the bytes of big-endian numbers. It is its own inverse."""
    if value.dtype is None or value.dtype.isnative or not _is_numeric(value):
        return values
    return Blobs.end_to_end(flat(values, value.dtype).byteswap().view(np.uint8), values.sizes)


def _array(value: Carried, column: Column, keys: Blobs | None) -> Any:
    if value.is_class:
        return pa.array(value.classes(column))
    values = _native(value, as_blobs(column))
    if value.dtype is not None and _is_numeric(value):
        return _numbers(values, value.dtype.newbyteorder("="), value.shape)
    data = pa.array(
        [bytes(v) if given else None for v, given in zip(values, values.present, strict=True)], pa.binary()
    )
    if value.role is Role.IMAGE:
        names = keys if keys is not None and value.is_main else Blobs.absent(len(values))
        paths = [str(name, "utf-8", "replace") or None for name in names]
        arrays = [data, pa.array(paths, pa.string())]
        return pa.StructArray.from_arrays(arrays, ["bytes", "path"], mask=pa.array(~values.present))
    try:
        return data.cast(_type(value))
    except pa.ArrowInvalid:
        raise RefusedError(f"{value.name} holds text that is not UTF-8; convert to tfrecord") from None


def _numbers(values: Blobs, dtype: np.dtype[Any], shape: tuple[int, ...] | None) -> Any:
    nested = pa.array(flat(values, dtype))
    if shape is None:
        edges = np.cumsum([0, *values.sizes.clip(0) // dtype.itemsize])
        return pa.ListArray.from_arrays(pa.array(edges, pa.int32()), nested, mask=pa.array(~values.present))
    for side in reversed(shape):
        nested = pa.FixedSizeListArray.from_arrays(nested, side)
    return nested
