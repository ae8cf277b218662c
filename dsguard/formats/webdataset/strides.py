"""Take small samples in strides where the archive is plain, and walk it where it is not."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from dsguard.formats.meanings import HEAD_RECORDS
from dsguard.formats.sequential import BATCH_BYTES, Source, Stretch
from dsguard.formats.webdataset.batches import batches
from dsguard.formats.webdataset.members import Gap, Member, Walk
from dsguard.formats.webdataset.plain import sound_samples
from dsguard.formats.webdataset.samples import Form, samples, split_name
from dsguard.model.columns import Blobs, Indices
from dsguard.model.records import Batch
from dsguard.storage import File


def strided_batches(
    file: File, stretch: Stretch, usual: Form, on_stray: Callable[[Member], object], *, quick: bool
) -> Iterator[Batch]:
    """Of an uncompressed archive. Strides and walks take turns, at places where no damage is near."""
    at, patience = stretch.start, BATCH_BYTES
    while at != stretch.stop:
        window = file.array(at, min(BATCH_BYTES, (stretch.stop or file.size) - at))
        found = sound_samples(window, usual, at, is_closed=at + len(window) == stretch.stop, quick=quick)
        source = Source(file, None, small_reads=quick).resumed(at, window.data)
        # A conversion takes its fields from the first batch, so a stride must not cut that short.
        if found and (at > stretch.start or found[0].count >= HEAD_RECORDS):
            batch, length = found
            yield batch
            at += length
            if 2 * length >= len(window):
                patience = BATCH_BYTES
                continue
        walk = _Stint(Walk(source, replace(stretch, start=at), 0 if quick else None), at + patience)
        yield from batches(samples(walk, usual, on_stray), quick=quick)
        if walk.resumes is None:
            return
        # An archive that never allows a stride should not pay for many tries.
        at, patience = walk.resumes, 2 * patience


def picked_batch(windows: Blobs, offsets: Indices, usual: Form, *, quick: bool) -> Batch | None:
    """The samples in windows that lie end to end, if each holds exactly one."""
    found = sound_samples(windows.buffer, usual, 0, is_closed=True, quick=quick)
    if found is None or found[0].offsets is None or not np.array_equal(found[0].offsets, windows.starts):
        return None
    return replace(found[0], offsets=offsets)


class _Stint:
    """A walk that ends between the first two adjacent samples past some offset."""

    def __init__(self, walk: Walk, until: int) -> None:
        self._walk, self._until = walk, until
        self.resumes: int | None = None

    def __iter__(self) -> Iterator[Member | Gap]:
        before = None
        for found in self._walk:
            named = None
            if isinstance(found, Member) and found.offset >= self._until and found.kind == "file":
                named = split_name(found.name)
                if before and named and before[0] != named[0]:
                    self.resumes = found.offset
                    return
            before = named
            yield found
