"""A new .idx from the frames of a .rec file."""

from collections.abc import Iterator

import numpy as np

from dsguard import storage
from dsguard.errors import RefusedError
from dsguard.formats.base import NotThisFormatError
from dsguard.formats.recordio import census, frames, index
from dsguard.formats.recordio.layout import Entries, Labels, Layout
from dsguard.formats.recordio.read import bytes_of
from dsguard.formats.recordio.surveying import survey
from dsguard.model.columns import Array, Indices
from dsguard.model.options import Hints
from dsguard.payloads import image_record
from dsguard.storage import File
from dsguard.text import as_argument, command


def rebuilt_index(rec_path: str) -> bytes:
    """The text of a correct index. Refuses where it would hide records lost to a cut or to damage."""
    try:
        (part,) = survey(rec_path, Hints())
    except NotThisFormatError:
        raise RefusedError(f"{rec_path}: has no RecordIO frames to index") from None
    layout: Layout = part.layout
    old = index.load(index.sibling(rec_path, ".idx")).entries if part.indexed else None
    with storage.open_file(rec_path) as file:
        offsets = _sound_offsets(file, layout)
        ids = _ids(file, offsets) if layout.payloads.headed else None
    if old is not None and len(old) > len(offsets) and old.offsets[-1] >= file.size:
        reason = f"it holds {len(offsets):,} records, but its index has {len(old):,} and points past the end"
        raise _refusal(rec_path, reason)
    keys = _keys(offsets, old, ids)
    if layout.payloads.labels is Labels.IDENTITY and 0 not in keys:
        raise RefusedError(
            f"{rec_path}: no record can be told to be InsightFace's key 0; get the original .idx"
        )
    return index.lines(keys, offsets)


def _refusal(path: str, reason: str) -> RefusedError:
    salvage = command(["dsguard", "shard", as_argument(path), "--drop-bad"])
    return RefusedError(
        f"{path}: {reason}, and a new index would hide the loss; get the file again, or run `{salvage}`"
    )


def _sound_offsets(file: File, layout: Layout) -> Indices:
    offsets = []
    for stretch in layout.stretches:
        found = census.take(bytes_of(file, stretch, quick=True), stretch, ends_file=stretch.stop == file.size)
        if found.damage:
            raise _refusal(file.path, found.damage[0][1])
        offsets.append(stretch.start + found.starts)
    return np.concatenate(offsets)


def _ids(file: File, offsets: Indices) -> Indices:
    heads = frames.payloads_at(file, offsets, image_record.HEADER.itemsize)
    return image_record.unpack(heads).headers["id"].astype(np.int64)


def _keys(offsets: Indices, old: Entries | None, ids: Indices | None) -> Array:
    """The old keys where they can be trusted, then the ids that im2rec would have used, then positions."""
    choices = [np.arange(len(offsets))] if ids is None else [ids, np.arange(len(offsets))]
    if old is not None and 2 * np.count_nonzero(old.rows_at(offsets) >= 0) >= len(offsets):
        choices = [*_completed(old, offsets, choices), *choices]
    elif old is not None and len(old) == len(offsets):
        choices.insert(-1, old.keys)
    return next(keys for keys in choices if _usable(Entries(keys, offsets)))


def _completed(old: Entries, offsets: Indices, choices: list[Indices]) -> Iterator[Array]:
    """Ways to keep the entries that are right, and find keys for the other records."""
    kept, unknown = old.keys_at(offsets), old.rows_at(offsets) < 0
    astray = old.keys[~np.isin(old.offsets, offsets)]
    unused = np.arange(unknown.sum()) + (old.keys.max() + 1 if old.numbered else len(old))
    for others in (astray, *(choice[unknown] for choice in choices), unused):
        if len(others) == len(unused):
            keys = kept.copy()
            keys[unknown] = others
            yield keys


def _usable(entries: Entries) -> bool:
    return not len(index.repeated_keys(entries)) and not (entries.numbered and (entries.keys < 0).any())
