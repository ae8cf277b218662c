"""Decode members by the end of their names, as webdataset would. Nothing is ever unpickled."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np

from dsguard import sniff
from dsguard.formats import compression, meanings
from dsguard.formats.npy import header as npy
from dsguard.formats.npy.header import Header
from dsguard.model.columns import MISSING, Blobs
from dsguard.model.finding import Finding
from dsguard.model.records import Field, Role

CLASS_SUFFIXES = ("cls", "cls2")
TEXT_SUFFIXES = ("txt", "text", "transcript")
JSON_SUFFIXES = ("json", "jsn")
# Larger values are passed as they are, since decoding them takes many times their size.
MAX_DECODED_BYTES = 16 << 20

type Decoded = tuple[dict[str, Field], list[Finding]]
# An array's dtype and number of axes. All that hold no numbers are of one kind.
type ArrayKind = tuple[str, int]


def npy_header(value: bytes | memoryview) -> Header | None:
    try:
        return _parse_npy(bytes(value[: npy.header_bytes(bytes(value[:12]))]))
    except ValueError:
        return None


# Members mostly repeat one header, which is slow to parse.
_parse_npy = lru_cache(maxsize=1024)(npy.parse)


def kind_of(header: Header) -> ArrayKind:
    return (header.dtype.str, len(header.shape)) if header.dtype.kind in "biufc" else ("", 0)


def decode(name: str, values: Blobs, usual: ArrayKind | None, *, is_label: bool, is_regular: bool) -> Decoded:
    """The fields that a column of members stands for. Findings name the column."""
    suffix = name.rpartition(".")[2]
    if encoding := sniff.encoding_named(f".{suffix}"):
        return {name: Field(Role.IMAGE, values, claimed=np.full(len(values), encoding, np.uint8))}, []
    if suffix == "npy":
        return _arrays(name, values, usual, Role.LABEL if is_label else Role.ARRAY, is_regular=is_regular)
    if suffix in CLASS_SUFFIXES or is_label:
        return _classes(name, values)
    role, parse = (Role.TEXT, _json) if suffix in JSON_SUFFIXES else (Role.BYTES, None)
    if suffix in TEXT_SUFFIXES:
        role, parse = Role.TEXT, _text
    elif suffix == "gz":
        parse = _gzip
    return {name: Field(role, values)}, list(_failures(name, values, parse)) if parse else []


def _json(value: memoryview) -> None:
    json.loads(bytes(value))


def _text(value: memoryview) -> None:
    str(value, "utf-8")


def _gzip(value: memoryview) -> None:
    compression.gunzip(value, MAX_DECODED_BYTES)


def _failures(name: str, values: Blobs, parse: Callable[[memoryview], None]) -> Iterator[Finding]:
    rows = np.flatnonzero(values.present & (values.sizes <= MAX_DECODED_BYTES))
    for row, value in zip(rows.tolist(), values[rows], strict=True):
        try:
            parse(value)
        except (ValueError, RecursionError) as error:
            yield _undecodable(name, row, f"does not decode ({error})")


def _undecodable(name: str, row: int, what: str) -> Finding:
    return Finding("shape-mismatch", "error", f"its .{name} {what}", record=row, array=name, cause="payload")


def _classes(name: str, values: Blobs) -> Decoded:
    classes, findings = np.zeros(len(values), np.int64), []
    present = values.present
    rows = np.flatnonzero(present)
    for row, value in zip(rows.tolist(), values[rows], strict=True):
        try:
            classes[row] = int(value)
        except ValueError, OverflowError:
            present[row] = False
            message = f"its .{name} is no integer: it {sniff.describe(value, len(value))}"
            findings.append(
                Finding("label-range", "error", message, record=row, array=name, cause="not-a-number")
            )
    column = Blobs(classes.view(np.uint8), 8 * np.arange(len(classes)), np.where(present, 8, MISSING))
    return {
        name: meanings.numbers(Role.LABEL, column, "int64", np.empty((len(classes), 0), np.int64))
    }, findings


def _arrays(name: str, values: Blobs, usual: ArrayKind | None, role: Role, *, is_regular: bool) -> Decoded:
    """Only the usual kind goes by the plain name, even in a batch that has none of it."""
    kinds: dict[ArrayKind, dict[int, Header]] = defaultdict(dict)
    findings = []
    for row in np.flatnonzero(values.present).tolist():
        value = values.at(row)
        header = npy_header(value)
        if header is None:
            findings.append(
                _undecodable(name, row, f"is no NumPy array: it {sniff.describe(value, len(value))}")
            )
        elif (kind := kind_of(header))[0] and header.size + header.data_bytes > len(value):
            what = (
                f"has {len(value) - header.size:,} bytes of data, but its shape takes {header.data_bytes:,}"
            )
            findings.append(_undecodable(name, row, what))
        else:
            kinds[kind][row] = header
    fields: dict[str, Field] = {}
    for (dtype, axes), headers in sorted(kinds.items(), key=lambda kind: (kind[0] != usual, -len(kind[1]))):
        usual = usual or (dtype, axes)
        own = name if (dtype, axes) == usual else f"{name} as {axes}-D {np.dtype(dtype or object)}"
        chosen = [values.at(row) if row in headers else None for row in range(len(values))]
        if dtype:
            fields |= _numbers(own, chosen, headers, role, is_regular=is_regular)
        else:
            fields[own] = Field(Role.BYTES, Blobs.of(chosen))
    return fields, findings


def _numbers(
    name: str, values: list[memoryview | None], headers: dict[int, Header], role: Role, *, is_regular: bool
) -> dict[str, Field]:
    first = next(iter(headers.values()))
    shapes = np.zeros((len(values), len(first.shape)), np.int64)
    shapes[list(headers)] = [header.shape for header in headers.values()]
    data = Blobs.of(value and _elements(value, headers[row]) for row, value in enumerate(values))
    fields = {name: meanings.numbers(role, data, first.dtype.str, shapes if is_regular else None)}
    if not is_regular and len(first.shape) > 1:
        sizes = np.full(len(shapes), shapes[0].nbytes)
        fields[f"{name}.shape"] = meanings.extra(
            Blobs.end_to_end(shapes.view(np.uint8).ravel(), sizes), "int64"
        )
    return fields


def _elements(value: memoryview, header: Header) -> bytes | memoryview:
    data = value[header.size : header.size + header.data_bytes]
    if header.fortran and data:
        return np.frombuffer(data, header.dtype).reshape(header.shape, order="F").tobytes()
    return data
