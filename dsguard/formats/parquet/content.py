"""The fields of a batch of rows, from its shredded columns."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dsguard.formats import meanings
from dsguard.formats.parquet.leaves import LENGTHS, NULLS, VALUES, Leaf
from dsguard.formats.parquet.shredding import COUNT, flat
from dsguard.model.columns import Blobs, Columns, Indices, Mask, as_blobs, runs
from dsguard.model.finding import Finding, unchecked
from dsguard.model.records import Content, Field, Role
from dsguard.payloads.wire import only


def content(leaves: Sequence[Leaf], stored: Columns) -> Content:
    fields: dict[str, Field] = {}
    findings: list[Finding] = []
    for leaf in leaves:
        if leaf.role is Role.BYTES and leaf.is_binary and meanings.are_images(items(leaf, stored)[0]):
            # The first rows had none to show.
            leaf = replace(leaf, role=Role.IMAGE)
        if leaf.role is Role.IMAGE and leaf.levels:
            listed, faults = meanings.listed_images(leaf.name, *items(leaf, stored))
            fields |= listed
            findings += faults
        else:
            fields |= _nested(leaf, stored) if leaf.levels else {leaf.name: _single(leaf, stored)}
        if leaf.path is not None and (outside := _outside(leaf, leaf.path, stored)).any():
            paths = _blobs(stored, leaf.path + VALUES)
            fields[f"{leaf.name}.path"] = Field(Role.TEXT, only(paths, outside), optional=True)
            message = f"{leaf.name} is only a path to a file elsewhere; scan that file, or embed it"
            findings += [unchecked(message, record=first, count=count) for first, count in runs(outside)]
    label = next((leaf.name for leaf in leaves if leaf.role is Role.LABEL), None)
    return Content(meanings.in_order(fields, label), findings)


def present(leaf: Leaf, stored: Columns) -> Mask:
    """The rows whose value, or whose outermost list, is not null."""
    return ~flat(stored[(leaf.levels[0] if leaf.levels else leaf).key + NULLS], np.dtype(bool))


def items(leaf: Leaf, stored: Columns) -> tuple[Blobs, Indices]:
    """Every value of a binary leaf, and how many each row has."""
    values = _blobs(stored, leaf.key + VALUES)
    if not leaf.levels:
        return values, values.present.astype(np.int64)
    lengths, nulls = _blobs(stored, leaf.key + LENGTHS), _blobs(stored, leaf.key + NULLS)
    counts = lengths.sizes // COUNT.itemsize
    each = meanings.pieces(values, counts, flat(lengths, COUNT).astype(np.int64))
    kept = np.ones(len(each), bool)
    kept[flat(nulls, COUNT) + np.repeat(np.cumsum(counts) - counts, nulls.sizes // COUNT.itemsize)] = False
    return only(each, kept), counts


def shapes_of(leaf: Leaf, stored: Columns) -> tuple[Indices, Mask]:
    """The length of each row's lists at each depth, and the rows that have no shape, which get zeros."""
    rows = len(stored[leaf.key + VALUES])
    sides, uneven = [], np.zeros(rows, bool)
    for depth, level in enumerate(leaf.levels):
        if depth:
            uneven |= _blobs(stored, level.key + NULLS).sizes > 0
        if level.length is not None:
            sides.append(np.full(rows, level.length))
            continue
        column = _blobs(stored, level.key + LENGTHS)
        lengths, counts = flat(column, COUNT), column.sizes // COUNT.itemsize
        sides.append(np.append(lengths, 0)[np.cumsum(counts) - counts] * (counts > 0))
        uneven[np.repeat(np.arange(rows), counts)[np.repeat(sides[-1], counts) != lengths]] = True
    return np.column_stack(sides) * ~uneven[:, None], uneven


def _blobs(stored: Columns, key: str) -> Blobs:
    return as_blobs(stored[key])


def _outside(leaf: Leaf, path: str, stored: Columns) -> Mask:
    """The rows that name an image and hold none."""
    sizes = _blobs(stored, leaf.key + VALUES).sizes
    return (sizes == 0 if leaf.levels else sizes < 0) & (_blobs(stored, path + VALUES).sizes > 0)


def _single(leaf: Leaf, stored: Columns) -> Field:
    column, given = stored[leaf.key + VALUES], present(leaf, stored)
    if leaf.dtype is None or isinstance(column, Blobs):
        return Field(leaf.role, only(_blobs(stored, leaf.key + VALUES), given), nullable=not leaf.is_regular)
    if given.all():
        return Field(leaf.role, flat(column, np.dtype(leaf.dtype)))
    return Field(leaf.role, only(as_blobs(column), given), leaf.dtype, nullable=not leaf.is_regular)


def _nested(leaf: Leaf, stored: Columns) -> dict[str, Field]:
    values = only(_blobs(stored, leaf.key + VALUES), present(leaf, stored))
    fields = {leaf.name: Field(leaf.role, values, leaf.dtype, nullable=True)}
    inner = [level.key for level in leaf.levels[1:]] + [leaf.key]
    needed = {
        f"lengths{depth}": key + LENGTHS for depth, key in enumerate(inner, 1) if key + LENGTHS in stored
    }
    if leaf.is_regular and leaf.dtype is not None:
        shapes, uneven = shapes_of(leaf, stored)
        if uneven.any():
            fields[leaf.name] = Field(leaf.role, values, leaf.dtype, shapes)
        else:
            fields[leaf.name], needed = meanings.numbers(leaf.role, values, leaf.dtype, shapes), {}
    nulls = {f"nulls{depth}": key + NULLS for depth, key in enumerate(inner, 1)}
    needed |= {name: key for name, key in nulls.items() if _blobs(stored, key).nbytes}
    return fields | {
        f"{leaf.name}.{name}": meanings.extra(_blobs(stored, key), "int32") for name, key in needed.items()
    }
