"""Turn one batch into facts and findings. Every format's records pass through here."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from dsguard import pulse, sniff
from dsguard.inspection import numbers
from dsguard.inspection.forms import forms
from dsguard.model.columns import Array, Blobs, Indices, Mask, row_sizes
from dsguard.model.digests import Digests, chain, digests
from dsguard.model.facts import MAGNITUDE, Fact, Facts, PackedKeys, State
from dsguard.model.finding import UNCHECKED, Finding
from dsguard.model.records import Batch, Content, Field, Role

# Rows are measured and hashed a slice at a time, so that they come from memory only once.
SLICE_BYTES = 256 << 10
# Wide tables are checked in full, but keep per-record facts for only this many arrays.
MEASURED_ARRAYS = 8
PROBED_ARRAY_ROWS = 256


@dataclass(frozen=True)
class ImageSettings:
    max_pixels: int
    quick: bool
    bulk: bool


def count_batch(batch: Batch) -> Facts:
    """The facts that need no look at the payloads."""
    sizes = batch.sizes
    if sizes is None:
        sizes = sum(map(row_sizes, batch.stored.values()), np.zeros(batch.count, np.int64))
    facts = Facts(batch.count, findings=list(batch.findings))
    facts.columns[Fact.SIZE] = sizes.astype(np.uint32) if sizes.max(initial=0) < 2**32 else sizes
    facts.columns[Fact.STATE] = states(batch.count, batch.findings, batch.lost)
    if batch.offsets is not None:
        facts.columns[Fact.OFFSET] = batch.offsets
    if batch.keys is not None and batch.count:
        facts.keys = [PackedKeys.of(batch.keys)]
    return facts


def states(count: int, findings: Iterable[Finding], lost: Mask | None) -> Array:
    state = np.zeros(count, np.uint8)
    for finding in findings:
        if finding.severity == "error" or finding.rule == UNCHECKED:
            covered = state[finding.records.start : finding.records.stop]
            covered[:] = np.maximum(covered, State.FAULTY if finding.severity == "error" else State.UNCHECKED)
    if lost is not None:
        state[lost & (state != State.UNCHECKED)] = State.LOST
    return state


class Inspection:
    """`first` is the batch's place in its span, by which a crash is blamed on a record."""

    def __init__(self, batch: Batch, content: Content, settings: ImageSettings, first: int) -> None:
        self._batch, self._fields, self._settings, self._first = batch, content.fields, settings, first
        self._facts = count_batch(batch)
        self._facts.findings += content.findings
        self._measured = 0

    def run(self, known: list[Finding]) -> Facts:
        """`known` are findings about records that must not be decoded again."""
        facts, batch = self._facts, self._batch
        facts.findings += known
        doubted = (f for f in facts.findings if f.severity == "error" or f in known)
        usable = states(batch.count, doubted, batch.lost) == State.FINE
        if usable.any():
            self._inspect(usable)
        facts.columns[Fact.STATE] = states(batch.count, facts.findings, batch.lost)
        return facts

    def _inspect(self, usable: Mask) -> None:
        hashes: dict[str, Digests | None] = dict.fromkeys(self._fields)
        for name, field in self._fields.items():
            if field.role is Role.IMAGE:
                self._images(name, field, usable)
            elif field.role in (Role.ARRAY, Role.LABEL) and not self._settings.quick:
                hashes[name] = self._numbers(name, field, usable)
            if field.pixels is not None:
                self._raw_geometry(field, usable)
            pulse.beat()
        if not self._settings.quick:
            self._facts.columns[Fact.FORM], self._facts.forms = forms(self._fields, usable)
            self._digest(hashes, usable)

    def _digest(self, hashes: dict[str, Digests | None], usable: Mask) -> None:
        """Images alone identify a record where it has any, so that a caption cannot hide a repeat."""
        inputs = {name: field for name, field in self._fields.items() if field.role is not Role.LABEL}
        inputs = {name: field for name, field in inputs.items() if field.role is Role.IMAGE} or inputs
        each = [digests(inputs[name].column) if (h := hashes[name]) is None else h for name in inputs]
        if len(each) > 1:
            # In the order of their values, so that neither the names nor the absent fields matter.
            ordered = np.sort(np.stack(each), axis=0)
            total = ordered[0]
            for following in ordered[1:]:
                total = np.where(total == 0, following, chain([total, following]))
            each = [total]
        if each:
            self._facts.columns[Fact.DIGEST] = each[0] * usable

    def _images(self, name: str, field: Field, usable: Mask) -> None:
        from dsguard.images.check import check

        assert isinstance(field.column, Blobs)
        records = np.flatnonzero(usable & field.column.present)
        if not len(records):
            return
        places = (records + self._first).tolist()
        verdicts = check(field.column[records], before=lambda i: pulse.at(places[i]), **vars(self._settings))
        pulse.at(pulse.NO_RECORD)
        findings = verdicts.findings
        if field.claimed is not None:
            findings = findings + _misnamed(field.claimed[records], verdicts.encoding)
        array = name if name in self._batch.stored and len(self._batch.stored) > 1 else None
        self._facts.findings += [replace(f, record=int(records[f.record]), array=array) for f in findings]
        self._geometry(
            records,
            {
                Fact.HEIGHT: verdicts.height,
                Fact.WIDTH: verdicts.width,
                Fact.CHANNELS: verdicts.channels,
                Fact.BITS: verdicts.bits,
                Fact.ENCODING: verdicts.encoding,
            },
        )

    def _raw_geometry(self, field: Field, usable: Mask) -> None:
        assert field.pixels is not None
        if isinstance(field.column, Blobs):
            records, shapes = np.flatnonzero(usable & field.column.present), field.shapes
            dtype = np.dtype(field.dtype or np.uint8)
        else:
            records, dtype = np.flatnonzero(usable), field.column.dtype
            shapes = np.broadcast_to(field.column.shape[1:], (len(usable), field.column.ndim - 1))
        if shapes is None or shapes.shape[1] not in (2, 3):
            return
        sides = list(shapes[records].T)
        channels = sides.pop(0 if field.pixels.channels_first else 2) if len(sides) == 3 else np.ones(1)
        self._geometry(
            records,
            {
                Fact.HEIGHT: sides[0].astype(np.uint32),
                Fact.WIDTH: sides[1].astype(np.uint32),
                Fact.CHANNELS: channels.clip(0, 255).astype(np.uint8),
                Fact.BITS: np.array([8 * dtype.itemsize], np.uint8),
            },
        )

    def _geometry(self, records: Indices, values: dict[Fact, Array]) -> None:
        """Note these for each record that has no earlier image."""
        columns = self._facts.columns
        new = self._facts[Fact.HEIGHT][records] == 0
        for fact, value in values.items():
            column = columns.setdefault(fact, np.zeros(self._batch.count, value.dtype))
            column[records[new]] = np.broadcast_to(value, len(records))[new]

    def _numbers(self, name: str, field: Field, usable: Mask) -> Digests | None:
        """Check a field of numbers, and return its hashes if they came cheaply."""
        column = field.column
        if isinstance(column, Blobs):
            self._ragged(name, field, column, usable)
            return None
        if column.dtype.kind not in "biufc" or not column[:1].size:
            return None
        is_label = field.role is Role.LABEL
        step = max(SLICE_BYTES // column[:1].nbytes, 1)
        peak, hashed = np.full(len(column), np.nan), np.zeros(len(column), np.uint64)
        for first in range(0, len(column), step):
            rows = slice(first, first + step)
            if usable[rows].any():
                peak[rows] = numbers.peaks(numbers.as_lines(column[rows]))
                hashed[rows] = 0 if is_label else digests(column[rows])
        self._facts.findings += numbers.non_finite(name, np.where(usable, peak, 0))
        self._measured += not is_label
        if is_label or self._measured <= MEASURED_ARRAYS:
            self._sample(name, column, usable & np.isfinite(peak), is_label=is_label)
            if not is_label:
                self._facts.columns[MAGNITUDE + name] = numbers.magnitudes(peak) * usable
        return hashed

    def _sample(self, name: str, column: Array, usable: Mask, *, is_label: bool) -> None:
        if not usable.any():
            return
        most = numbers.PROBED_ROWS if is_label else PROBED_ARRAY_ROWS
        self._facts.probes[name] = numbers.probe(
            numbers.as_lines(column), usable, is_label=is_label, most=most
        )
        if is_label and name == next(n for n, field in self._fields.items() if field.role is Role.LABEL):
            labels = numbers.single_labels(column[usable])
            if labels is not None:
                self._facts.columns[Fact.LABEL] = np.full(len(column), np.nan)
                self._facts.columns[Fact.LABEL][usable] = labels

    def _ragged(self, name: str, field: Field, column: Blobs, usable: Mask) -> None:
        dtype = np.dtype(field.dtype or np.uint8)
        if dtype.kind != "f" and field.role is not Role.LABEL:
            return
        usable = usable & (column.sizes > 0) & (column.sizes % dtype.itemsize == 0)
        if field.dtype is None or not usable.any():
            return
        packed = column[usable].copy()
        values = packed.buffer.view(dtype)
        if (packed.sizes == packed.sizes[0]).all():
            rows = np.zeros((len(column), len(values) // len(packed)), dtype)
            rows[usable] = values.reshape(len(packed), -1)
            self._numbers(name, Field(field.role, rows), usable)
        elif dtype.kind == "f":
            peak = np.zeros(len(column))
            peak[usable] = np.maximum.reduceat(np.abs(values), packed.starts // dtype.itemsize)
            self._facts.findings += numbers.non_finite(name, peak)


def _misnamed(claimed: Array, actual: Array) -> list[Finding]:
    return [
        Finding(
            "image-format-mismatch",
            "warning",
            f"is {sniff.ENCODINGS[actual[record]]}, but is named as {sniff.ENCODINGS[claimed[record]]}",
            record=record,
        )
        for record in np.flatnonzero((claimed != actual) & (claimed != 0) & (actual != 0)).tolist()
    ]
