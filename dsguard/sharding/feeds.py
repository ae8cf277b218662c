"""Where a worker gets the records of a shard from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from dsguard.errors import RefusedError, UnfinishedError
from dsguard.formats import formats
from dsguard.model.columns import Blobs, Columns, Indices
from dsguard.model.finding import UNCHECKED, Finding
from dsguard.model.parts import SPAN_BYTES, Span
from dsguard.model.records import Batch, Field
from dsguard.sharding.cargo import Cargo, Resize, UnfitError, conform, pictures, resized, sample
from dsguard.sharding.rows import TAG, Rows, in_output_order, record_digests

SKIP = -1
SAMPLE_RECORDS = 64


class Feed(Protocol):
    def load(self, cargo: Cargo) -> Iterator[Rows]: ...


@dataclass(frozen=True)
class Merge:
    """Feeds that fit in memory together, put in the order of the output."""

    feeds: Sequence[Feed]

    def load(self, cargo: Cargo) -> Iterator[Rows]:
        yield in_output_order([rows.trimmed() for feed in self.feeds for rows in feed.load(cargo)])


@dataclass(frozen=True)
class Piece:
    """A span of the source, with where each of its records is to go."""

    span: Span
    # Each record's position in the source, and its place in the output or SKIP.
    records: Indices | range
    places: Indices | range

    def load(self, cargo: Cargo) -> Iterator[Rows]:
        for batch, rows, first in self._wanted(cargo):
            for some in _slices(rows, cargo.resize):
                tags = np.empty(len(some), TAG)
                tags["place"], tags["record"] = (
                    _taken(self.places, first + some),
                    _taken(self.records, first + some),
                )
                # A slice is a view, where indices would make a copy.
                chosen = slice(None) if len(some) == batch.count else some
                if cargo.schema is None:
                    columns = {name: column[chosen] for name, column in batch.stored.items()}
                else:
                    columns = self._converted(batch, some, first, cargo)
                proved = {name: column for name, column in columns.items() if name not in cargo.unproved}
                tags["digest"] = record_digests(proved, len(some))
                yield Rows(
                    tags, Blobs.absent(len(some)) if batch.keys is None else batch.keys[chosen], columns
                )

    def sample(self, cargo: Cargo) -> dict[str, Field]:
        batch, rows, first = next(self._wanted(cargo))
        rows = _slices(rows[:SAMPLE_RECORDS], cargo.resize)[0]
        fields = self._fields(batch, rows, first)
        try:
            return sample(resized(fields, cargo.resize) if cargo.resize else fields)
        except UnfitError as error:
            raise self._refusal(first + rows[error.row], str(error)) from None

    def _wanted(self, cargo: Cargo) -> Iterator[tuple[Batch, Indices, int]]:
        """Each batch with the rows that are wanted of it, and its position in the span."""
        first = 0
        for batch in formats()[self.span.format].reader.read(self.span, False):
            positions = np.arange(first, min(first + batch.count, len(self.places)))
            rows = np.flatnonzero(_taken(self.places, positions) != SKIP)
            self._require_readable(batch, rows, first, cargo)
            if len(rows):
                yield batch, rows, first
            first += batch.count
        if first != len(self.places):
            raise UnfinishedError(f"{self.span.file}: its number of records changed while it was read")

    def _require_readable(self, batch: Batch, rows: Indices, first: int, cargo: Cargo) -> None:
        for finding in batch.findings:
            if finding.record is None and not cargo.salvage and _is_damage(finding):
                raise RefusedError(
                    f"{self.span.file}: {finding.message}. Pass --drop-bad to keep what can be read."
                )
        if batch.lost is not None and batch.lost[rows].any():
            row = int(rows[batch.lost[rows].argmax()])
            self._raise_for([finding for finding in batch.findings if row in finding.records], row, first)
        self._require_sound([finding for finding in batch.findings if _is_damage(finding)], rows, first)

    def _require_sound(self, faults: list[Finding], rows: Indices, first: int) -> None:
        for fault in faults:
            hit = rows[np.searchsorted(rows, fault.records.start) : np.searchsorted(rows, fault.records.stop)]
            if len(hit):
                self._raise_for([fault], int(hit[0]), first)

    def _raise_for(self, faults: list[Finding], row: int, first: int) -> None:
        if faults and faults[0].rule == UNCHECKED:
            raise UnfinishedError(f"{self._place(first + row)}: {faults[0].message}")
        reason = faults[0].message if faults else "cannot be read"
        raise self._refusal(first + row, f"{reason}. Pass --drop-bad to leave out such records")

    def _fields(self, batch: Batch, rows: Indices, first: int) -> dict[str, Field]:
        content = formats()[self.span.format].reader.interpret(self.span, batch)
        self._require_sound(
            [finding for finding in content.findings if finding.severity == "error"], rows, first
        )
        chosen = slice(None) if len(rows) == batch.count else rows
        return {name: field[chosen] for name, field in content.fields.items()}

    def _converted(self, batch: Batch, rows: Indices, first: int, cargo: Cargo) -> Columns:
        assert cargo.schema is not None
        fields = self._fields(batch, rows, first)
        try:
            if cargo.unproved:
                fields = {name: field for name, field in fields.items() if name not in pictures(fields)}
            return conform(resized(fields, cargo.resize) if cargo.resize else fields, cargo.schema, len(rows))
        except UnfitError as error:
            raise self._refusal(first + rows[error.row], str(error)) from None

    def _place(self, position: int) -> str:
        return f"{self.span.file}: record {self.records[position]}"

    def _refusal(self, position: int, reason: str) -> RefusedError:
        return RefusedError(f"{self._place(position)}: {reason}.")


def _taken(numbers: Indices | range, positions: Indices) -> Indices:
    return positions + numbers.start if isinstance(numbers, range) else numbers[positions]


def _is_damage(finding: Finding) -> bool:
    return finding.severity == "error" and finding.rule == "container-corrupt"


def _slices(rows: Indices, resize: Resize | None) -> list[Indices]:
    """Small images may become large ones, so few are resized at a time."""
    step = max(SPAN_BYTES // resize.most_bytes, 1) if resize else len(rows)
    return [rows[first : first + step] for first in range(0, len(rows), step)]
