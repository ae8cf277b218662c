"""The records of a stretch: the frames found in it, squared with what the index says should be there."""

from dataclasses import dataclass, replace

import numpy as np

from dsguard import text
from dsguard.formats.recordio import MAGIC, frames, index
from dsguard.formats.recordio.frames import Data, Gap, Walk
from dsguard.formats.recordio.layout import Entries, Stretch
from dsguard.model.columns import MISSING, Indices, Mask
from dsguard.model.finding import Finding, corrupt

_GLANCE = 4096


@dataclass(frozen=True)
class Census:
    """Every record in order, the lost ones too. Starts count from the stretch's."""

    starts: Indices
    # Of the payloads; MISSING for a lost record.
    sizes: Indices
    split: dict[int, frames.Record]
    # Each damaged range, with what is wrong there.
    damage: list[tuple[Gap, str]]
    # Index entries that point at no record, and are not explained by damage.
    astray: Entries | None
    # Whether frames, magics and index all agree, so that there is nothing to look for.
    flawless: bool = False

    @property
    def lost(self) -> Mask:
        return self.sizes < 0


def take(data: Data, stretch: Stretch, *, ends_file: bool) -> Census:
    tiled = frames.tiled(np.frombuffer(data, np.uint8)) if isinstance(data, memoryview) else None
    walk = Walk() if tiled else frames.walk(data)
    starts, sizes = tiled or (np.array(walk.starts, np.int64), np.array(walk.sizes, np.int64))
    if tiled and (stretch.entries is None or np.array_equal(stretch.entries.offsets, starts)):
        return Census(starts, sizes, {}, [], None, flawless=True)
    entries = stretch.entries
    claimed = np.empty(0, np.int64) if entries is None else entries.offsets.astype(np.int64)
    unmatched = np.unique(claimed[~np.isin(claimed, starts)])
    # An index that misses most records belongs to another file, and says nothing about what is lost.
    trusted = entries is not None and 2 * (len(claimed) - len(unmatched)) >= len(starts)
    gaps = _with_tail(walk, len(data), unmatched) if ends_file and trusted else walk.gaps
    damage, lost = [], [np.empty(0, np.int64)]
    for gap in gaps:
        inside = unmatched[slice(*np.searchsorted(unmatched, gap))] if trusted else unmatched[:0]
        before = np.searchsorted(starts, gap.start) - 1
        if trusted and not len(inside) and _shortened(data, gap, before):
            gap, sizes[before] = Gap(int(starts[before]), gap.stop), MISSING
        elif len(inside):
            lost.append(inside)
        elif _held_record(data, gap):
            lost.append(np.array([gap.start]))
        damage.append((gap, _describe(data, gap, stretch.start, ends_file)))
    if walk.unpadded and len(gaps) == len(walk.gaps):
        damage.append((Gap(len(data), len(data)), "the file is cut off in the padding of its last record"))
    lost_starts = np.concatenate(lost)
    places = np.searchsorted(starts, lost_starts)
    starts, sizes = np.insert(starts, places, lost_starts), np.insert(sizes, places, MISSING)
    astray = None if entries is None else entries[np.isin(claimed, np.setdiff1d(unmatched, lost_starts))]
    return Census(starts, sizes, walk.split, damage, astray)


def _with_tail(walk: Walk, size: int, unmatched: Indices) -> list[Gap]:
    """The gaps, with the last one reaching over the records that the index shows beyond a cut."""
    if not len(unmatched) or unmatched[-1] < size:
        return walk.gaps
    beyond = int(unmatched[-1]) + 1
    if walk.gaps and walk.gaps[-1].stop == size:
        return [*walk.gaps[:-1], Gap(walk.gaps[-1].start, beyond)]
    end = size + -size % 4
    return [*walk.gaps, Gap(end, beyond)] if end in unmatched else walk.gaps


def _shortened(data: Data, gap: Gap, before: np.intp) -> bool:
    """Whether a gap between two indexed records is the rest of the first, whose length is damaged."""
    return bool(before >= 0) and gap.stop < len(data) and data[gap.start : gap.start + 4] != MAGIC


def _held_record(data: Data, gap: Gap) -> bool:
    """Whether a gap is more than filling after the last record."""
    head = bytes(data[gap.start : min(gap.stop, gap.start + _GLANCE)])
    if len(head) < frames.HEADER.size:
        return gap.stop >= len(data) and MAGIC.startswith(head[:4])
    return gap.stop < len(data) or any(head)


def _describe(data: Data, gap: Gap, base: int, ends_file: bool) -> str:
    if gap.start >= len(data):
        return f"the file is cut off at byte {base + len(data):,}, and its index goes on"
    head = bytes(data[gap.start : min(gap.stop, gap.start + _GLANCE)])
    extent = text.size(min(gap.stop, len(data)) - gap.start)
    if not MAGIC.startswith(head[:4]):
        what = "do not start with a frame's magic" if any(head) else "are zeros instead of frames"
        return f"{extent} from byte {base + gap.start:,} {what}"
    if ends_file and gap.stop >= len(data):
        return f"the file is cut off at byte {base + len(data):,}, {extent} into a record"
    return f"the frame at byte {base + gap.start:,} does not end where the next one starts, {extent} on"


def findings(census: Census, stretch: Stretch, counted: Mask, index_path: str) -> list[Finding]:
    """The faults of the framing and of the index. Records are numbered among the `counted` ones."""
    if census.flawless:
        return []
    starts, lost = census.starts[counted], census.lost[counted]
    found = []
    for gap, message in census.damage:
        first, stop = np.searchsorted(starts, gap).tolist()
        finding = corrupt(message, offset=stretch.start + gap.start)
        if stop - first > 1:
            finding = replace(
                finding, message=f"{message}; {stop - first:,} records are lost", count=stop - first
            )
        found.append(replace(finding, record=first) if stop > first else finding)
    if stretch.entries is None or census.astray is None:
        return found
    faults = []
    if len(census.astray):
        offset = stretch.start + int(census.astray.offsets[0])
        faults.append((f"no record starts where the index puts {index.named(census.astray.keys)}", offset))
    unlisted = (stretch.entries.rows_at(starts) < 0) & ~lost
    if unlisted.any():
        offset = stretch.start + int(starts[unlisted.argmax()])
        records = text.plural(int(unlisted.sum()), "record")
        faults.append((f"the index lacks {records}, the first at byte {offset:,}", offset))
    if faults:
        message = "; ".join(fault for fault, _ in faults)
        found.append(Finding("index-mismatch", "error", message, file=index_path, offset=faults[0][1]))
    return found
