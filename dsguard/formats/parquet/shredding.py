"""Arrow arrays of any type as columns of bytes with one value per row, and back.

Each node has up to three columns: its values, their lengths, and its nulls. Below a list, a row's value in
each is that of all its elements end to end, and its nulls are their positions. What lies under a null is left
out or zeroed, so equal rows give equal bytes.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from dsguard.formats.parquet.leaves import LENGTHS, NULLS, VALUES
from dsguard.formats.parquet.nodes import Node
from dsguard.model.columns import MISSING, Array, Blobs, Bytes, Column, Columns, Indices, Mask

COUNT = np.dtype("<i4")


def shred(nodes: Sequence[Node], arrays: Sequence[Any]) -> Columns:
    return {key: c for node, array in zip(nodes, arrays, strict=True) for key, c in _shred(node, array, None)}


def _shred(node: Node, array: Any, bounds: Indices | None) -> Iterator[tuple[str, Column]]:
    """`bounds` are where each row's elements begin, and the last row's end; None outside any list."""
    array = _plain(array)
    nulls = _mask(array.is_null()) if array.null_count else np.zeros(len(array), bool)
    yield node.key + NULLS, nulls if bounds is None else _positions(nulls, bounds)
    if node.kind == "fixed":
        yield node.key + VALUES, _per_row(_fixed_bytes(node, array, nulls), bounds)
    elif node.kind == "binary":
        yield from _shred_binary(node, array, nulls, bounds)
    elif node.kind == "struct":
        for child, values in zip(node.children, array.flatten(), strict=True):
            yield from _shred(child, values, bounds)
    elif node.kind == "list":
        if types.is_map(array.type):
            array = array.cast(pa.list_(array.type.field(0)))
        lengths = _numbers(pc.list_value_length(array).cast(pa.int32()), COUNT, 1)[:, 0] * ~nulls
        if node.length is None:
            yield node.key + LENGTHS, _per_row(lengths, bounds)
        edges = _edges(lengths)
        yield from _shred(node.children[0], array.flatten(), edges if bounds is None else edges[bounds])


def _plain(array: Any) -> Any:
    while isinstance(array.type, pa.BaseExtensionType) or types.is_dictionary(array.type):
        array = array.dictionary_decode() if types.is_dictionary(array.type) else array.storage
    return array


def _numbers(array: Any, dtype: np.dtype[Any], width: int, extra: int = 0) -> Array:
    """An array's second buffer, which holds its values or its offsets."""
    if not len(array) or not width:
        return np.zeros((len(array) + extra, width), dtype)
    numbers = np.frombuffer(array.buffers()[1], dtype, (array.offset + len(array) + extra) * width)
    return numbers.reshape(-1, width)[array.offset :]


def _mask(array: Any) -> Mask:
    return _numbers(array.cast(pa.uint8()), np.dtype(bool), 1)[:, 0]


def _edges(lengths: Array) -> Indices:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def _fixed_bytes(node: Node, array: Any, nulls: Mask) -> Bytes:
    values = _numbers(
        array.cast(pa.uint8()) if types.is_boolean(array.type) else array, np.dtype("u1"), node.width
    )
    return values * ~nulls[:, None] if array.null_count else values


def _per_row(values: Array, bounds: Indices | None) -> Column:
    if bounds is None:
        return values
    width = values.itemsize * int(np.prod(values.shape[1:]))
    return Blobs(values.reshape(-1).view(np.uint8), bounds[:-1] * width, np.diff(bounds) * width)


def _positions(nulls: Mask, bounds: Indices) -> Column:
    places = np.flatnonzero(nulls)
    firsts = bounds[np.searchsorted(bounds, places, "right") - 1]
    return _per_row((places - firsts).astype(COUNT), np.searchsorted(places, bounds))


def _shred_binary(
    node: Node, array: Any, nulls: Mask, bounds: Indices | None
) -> Iterator[tuple[str, Column]]:
    array = array.cast(pa.large_binary())
    edges = _numbers(array, np.dtype(np.int64), 1, extra=1)[:, 0]
    data = np.frombuffer(array.buffers()[2] or b"", np.uint8)
    if bounds is None:
        yield node.key + VALUES, Blobs(data, edges[:-1], np.where(nulls, MISSING, np.diff(edges)))
    else:
        yield node.key + LENGTHS, _per_row(np.diff(edges).astype(COUNT), bounds)
        yield node.key + VALUES, Blobs(data, edges[bounds[:-1]], np.diff(edges[bounds]))


def flat(column: Column, dtype: np.dtype[Any]) -> Array:
    """All the rows' numbers, end to end."""
    data = column.copy().buffer if isinstance(column, Blobs) else np.ascontiguousarray(column).reshape(-1)
    return data.view(dtype)


class Assembler:
    """`categories` are the values with which a dictionary begins, by its node's key."""

    def __init__(self, columns: Columns, categories: Mapping[str, Sequence[object]]) -> None:
        self._columns, self._categories = columns, categories

    def array(self, node: Node, bounds: Indices | None = None) -> Any:
        nulls = self._nulls(node, bounds)
        # A value that must not be null is only a filler where the struct above it is.
        hidden = nulls if node.field.nullable and nulls.any() else None
        return self._wrapped(node, self._plain(node, bounds, nulls, hidden), node.field.type)

    def _nulls(self, node: Node, bounds: Indices | None) -> Mask:
        column = self._columns[node.key + NULLS]
        if bounds is None or not isinstance(column, Blobs):
            return flat(column, np.dtype(bool))
        nulls = np.zeros(bounds[-1], bool)
        nulls[flat(column, COUNT) + np.repeat(bounds[:-1], column.sizes // COUNT.itemsize)] = True
        return nulls

    def _plain(self, node: Node, bounds: Indices | None, nulls: Mask, hidden: Mask | None) -> Any:
        if node.kind == "null":
            return pa.nulls(len(nulls))
        valid = None if hidden is None else pa.py_buffer(np.packbits(~hidden, bitorder="little"))
        if node.kind == "struct":
            children = [self.array(child, bounds) for child in node.children]
            return pa.Array.from_buffers(node.type, len(nulls), [valid], children=children)
        if node.kind == "list":
            return self._list(node, bounds, nulls, valid)
        column = self._columns[node.key + VALUES]
        data = flat(column, np.dtype(np.uint8))
        if node.kind == "fixed":
            data = np.packbits(data, bitorder="little") if types.is_boolean(node.type) else data
            return pa.Array.from_buffers(node.type, len(nulls), [valid, pa.py_buffer(data)])
        assert isinstance(column, Blobs)
        lengths = column.sizes.clip(0) if bounds is None else flat(self._columns[node.key + LENGTHS], COUNT)
        buffers = [valid, pa.py_buffer(_edges(lengths)), pa.py_buffer(data)]
        large = pa.large_string() if node.is_text else pa.large_binary()
        return pa.Array.from_buffers(large, len(nulls), buffers).cast(node.type)

    def _list(self, node: Node, bounds: Indices | None, nulls: Mask, valid: Any) -> Any:
        lengths = (
            flat(self._columns[node.key + LENGTHS], COUNT) if node.length is None else node.length * ~nulls
        )
        edges = _edges(lengths)
        items = self.array(node.children[0], edges if bounds is None else edges[bounds])
        if node.length is not None:
            if nulls.any():
                # Even a null list of this type takes up its items.
                places = np.repeat(edges[:-1], node.length) + np.tile(np.arange(node.length), len(nulls))
                items = items.take(places % len(items)) if len(items) else pa.nulls(len(places), items.type)
            return pa.Array.from_buffers(node.type, len(nulls), [valid], children=[items])
        is_large = types.is_large_list(node.type) or types.is_large_list_view(node.type)
        is_view = types.is_list_view(node.type) or types.is_large_list_view(node.type)
        numbers = (
            pa.py_buffer(part.astype("<i8" if is_large else "<i4"))
            for part in [edges, lengths][: 1 + is_view]
        )
        return pa.Array.from_buffers(node.type, len(nulls), [valid, *numbers], children=[items])

    def _wrapped(self, node: Node, array: Any, wanted: Any) -> Any:
        if isinstance(wanted, pa.BaseExtensionType):
            return pa.ExtensionArray.from_storage(wanted, self._wrapped(node, array, wanted.storage_type))
        if not types.is_dictionary(wanted):
            return array
        known = pa.array(self._categories.get(node.key, ()), array.type)
        dictionary = pc.unique(pa.concat_arrays([known, array.drop_null()]))
        indices = pc.index_in(array, value_set=dictionary, skip_nulls=True).cast(wanted.index_type)
        return pa.DictionaryArray.from_arrays(indices, dictionary, ordered=wanted.ordered)
