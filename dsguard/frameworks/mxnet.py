"""Apache MXNet 1.x: ImageRecordIter for RecordIO, and the Python ImageIter for loose images."""

from collections.abc import Mapping

import numpy as np

from dsguard.frameworks.base import Framework, Verdict, copes, fails, may_fail
from dsguard.frameworks.shares import Shares, equal, whole_files
from dsguard.model.columns import Indices
from dsguard.model.dataset import Dataset
from dsguard.model.facts import Fact
from dsguard.model.options import Options
from dsguard.text import plural

_NOT_DECODED = fails("stops with `Decoding failed. Invalid image file`, or with no message")
_FRAME_HEADER = 8


def crash_pass(records: int, batch: int) -> int | None:
    """The pass over a share, counted from 1, in which ImageRecordIter fails its `!overflow` check.

    A short batch borrows from the start of the share and the next pass starts after the loan, so
    the loan grows by the shortfall in each pass, until it is more than the share.
    """
    shortfall = batch - records
    return records // shortfall + 1 if shortfall > 0 and records % shortfall else None


def by_records(records: int, workers: int) -> Indices:
    step = -(-records // workers)
    return np.clip(records - step * np.arange(workers), 0, step)


def by_bytes(dataset: Dataset, workers: int) -> Indices:
    """The files count as one, cut into equal ranges of bytes. A record goes with its first byte."""
    offsets, sizes = dataset.facts[Fact.OFFSET], dataset.facts[Fact.SIZE]
    files = [
        (first, stop) for first, stop in zip(dataset.bounds, dataset.bounds[1:], strict=False) if stop > first
    ]
    lengths = [int(offsets[stop - 1]) + _FRAME_HEADER + _aligned(int(sizes[stop - 1])) for _, stop in files]
    cuts = np.arange(workers + 1) * _aligned(-(-sum(lengths) // workers))
    before = np.zeros(workers + 1, np.int64)
    for (first, stop), length in zip(files, lengths, strict=True):
        before += np.searchsorted(offsets[first:stop], cuts)
        cuts -= length
    return np.diff(before)


def _aligned(size: int) -> int:
    return size + -size % 4


class MXNet(Framework):
    name = "mxnet"
    title = "MXNet"
    process = "worker"
    native = ("recordio",)
    wraps = True
    prefetch = 4
    max_pixels = 1 << 30
    verdicts: Mapping[str, Verdict] = {
        "GIF": _NOT_DECODED,
        "WebP": _NOT_DECODED,
        "AVIF": _NOT_DECODED,
        "HEIF": _NOT_DECODED,
        "no-iend": _NOT_DECODED,
        "opencv-refuses": _NOT_DECODED,
        "no-end-marker": may_fail("reads it"),
        "pillow-refuses": copes("decodes with OpenCV"),
        "odd-channels": copes("converts each image as it loads it"),
        "under-crop": may_fail("scales it up, or in early versions stops with `input image size smaller`"),
        "whole-array": copes("has that limit only for an array that is loaded whole"),
        "not-image-records": may_fail("reads them with MXRecordIO, but not with ImageRecordIter"),
        "recordio/odd-shape": fails("stops when a record's labels are not `label_width` long"),
        "uneven-steps": may_fail(
            "waits for ever in synchronous training, unless ResizeIter fixes the epoch's length"
        ),
        "inexact-label": fails("holds labels as float32"),
    }

    def divide(self, dataset: Dataset, options: Options) -> Shares:
        workers, files = options.world_size, len(dataset.parts)
        if dataset.format != "recordio":
            return equal(dataset.records // workers, workers, "by ImageIter")
        indexed = all(part.indexed for part in dataset.parts)
        if (indexed and files == 1) or dataset.facts.get(Fact.OFFSET) is None:
            return Shares.of(by_records(dataset.records, workers), "by records")
        # An iterator takes one index, so indexed shards are of use only as whole files.
        if indexed and files % workers == 0:
            return whole_files(dataset, workers)
        return Shares.of(by_bytes(dataset, workers), "by bytes")

    def first_to_fail(self, dataset: Dataset, shares: Shares, batch: int) -> int:
        """The smallest share is not always the first to crash: one that its shortfall divides never does."""
        counts = shares.records.tolist()
        passes = [(crash_pass(count, batch), count, worker) for worker, count in enumerate(counts)]
        crashing = [entry for entry in passes if entry[0]]
        return min(crashing)[2] if crashing and min(counts) else counts.index(min(counts))

    def underfilled(self, dataset: Dataset, records: int, batch: int, drop_last: bool) -> Verdict:
        if dataset.format in ("folder", "list"):
            return may_fail("pads the batch in ImageIter, and stops in ImageRecordIter once they are packed")
        crash = crash_pass(records, batch)
        if crash is None:
            empty = records // (batch - records) + 1
            return fails(f"finds no batch in pass {empty:,}, which ends training with `StopIteration`")
        when = f"after {plural(crash - 1, 'epoch')}" if crash > 1 else "at the first batch"
        return fails(f"stops with `Check failed: !overflow` {when}")


FRAMEWORK = MXNet()
