"""Samples as columns, and back.

Samples differ in their fields, and columns must not. So `stored` has three: the names of a sample's fields,
their sizes, and their data end to end.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from dsguard.formats import meanings
from dsguard.formats.sequential import BATCH_BYTES
from dsguard.formats.webdataset.samples import Sample
from dsguard.model.columns import MISSING, Blobs, Columns, Indices
from dsguard.model.finding import Finding
from dsguard.model.records import Batch

# A field costs memory for every sample of its batch, whether they have it or not.
MAX_BATCH_FIELDS = 256
# No field's name holds this, since it would end the key's folder.
SEPARATOR = b"/"


def batches(found: Iterable[Sample | Finding], *, quick: bool, scattered: bool = False) -> Iterator[Batch]:
    """`scattered` samples come from all over the archive, and the caller has limited their bytes."""
    lot: list[Sample] = []
    loose: list[Finding] = []
    names: set[bytes] = set()
    for sample in found:
        if isinstance(sample, Finding):
            loose.append(sample)
            continue
        is_long = lot and not scattered and sample.offset - lot[0].offset >= BATCH_BYTES
        if (is_long or len(names) > MAX_BATCH_FIELDS) and not sample.is_tied:
            yield _batch(lot, loose, quick=quick)
            lot, loose, names = [], [], set()
        lot.append(sample)
        names.update(sample.fields)
    if lot or loose:
        yield _batch(lot, loose, quick=quick)


def _batch(lot: list[Sample], loose: list[Finding], *, quick: bool) -> Batch:
    own = [replace(finding, record=row) for row, sample in enumerate(lot) for finding in sample.findings]
    return Batch(
        len(lot),
        {} if quick else _stored([((), ()) if s.lost else (s.fields, s.values) for s in lot]),
        keys=Blobs.of(sample.key for sample in lot),
        sizes=np.array([sample.size for sample in lot], np.int64),
        offsets=np.array([sample.offset for sample in lot], np.int64),
        lost=np.array([sample.lost for sample in lot], bool),
        findings=own + loose,
    )


def _stored(rows: Sequence[tuple[Sequence[bytes], Sequence[bytes | memoryview]]]) -> Columns:
    values = Blobs.of(chain.from_iterable(values for _, values in rows))
    counts = np.array([len(values) for _, values in rows], np.int64)
    return packed(Blobs.of(SEPARATOR.join(fields) for fields, _ in rows), counts, values)


def packed(fields: Blobs, counts: Indices, values: Blobs) -> Columns:
    """The reverse of `unpacked`, for values that lie end to end."""
    ends = np.concatenate([[0], np.cumsum(values.sizes)])[np.cumsum(counts)]
    return {
        "fields": fields,
        "sizes": Blobs.end_to_end(values.sizes.astype("<i8").view(np.uint8), 8 * counts),
        "data": Blobs.end_to_end(values.buffer, np.diff(ends, prepend=0)),
    }


def unpacked(stored: Columns) -> tuple[Blobs, Indices, Blobs]:
    """Each sample's joined field names and number of members, and all the members' data."""
    fields, sizes, data = (stored[name] for name in ("fields", "sizes", "data"))
    assert isinstance(fields, Blobs)
    assert isinstance(sizes, Blobs)
    assert isinstance(data, Blobs)
    counts = sizes.sizes // 8
    return fields, counts, meanings.pieces(data, counts, sizes.copy().buffer.view("<i8"))


def by_field(stored: Columns) -> dict[bytes, Blobs]:
    """A column for each lower-case field name."""
    fields, counts, members = unpacked(stored)
    rows_of = defaultdict(list)
    for row, joined in enumerate(fields):
        rows_of[bytes(joined)].append(row)
    firsts = np.cumsum(counts) - counts
    columns: dict[bytes, Blobs] = {}
    for names, listed in rows_of.items():
        rows = np.array(listed)[counts[listed] > 0]
        for position, name in enumerate(names.lower().split(SEPARATOR) if len(rows) else ()):
            if name not in columns:
                columns[name] = Blobs(members.buffer, np.zeros_like(firsts), np.full(len(firsts), MISSING))
            columns[name].starts[rows] = members.starts[firsts[rows] + position]
            columns[name].sizes[rows] = members.sizes[firsts[rows] + position]
    return columns
