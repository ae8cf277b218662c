"""Parse a window of small samples all at once, which is several times as fast as member by member.

This takes only what is plainly sound. All else is left to the walk, which is the one source of findings.
"""

from typing import NamedTuple

import numpy as np

from dsguard.formats.webdataset.batches import MAX_BATCH_FIELDS, SEPARATOR, packed
from dsguard.formats.webdataset.headers import BLOCK, MAGIC_AT, pax_values
from dsguard.formats.webdataset.members import MAX_EXTENSION_BYTES
from dsguard.formats.webdataset.samples import Form, Sample, judged
from dsguard.model.columns import Blobs, Bytes, Indices, Mask
from dsguard.model.records import Batch

_FILE, _PAX = b"0x"


class _Names(NamedTuple):
    keys: Blobs
    # Each field with the dot before it.
    endings: Blobs
    # Whether the key is another than the one before.
    are_new: Mask


def sound_samples(
    window: Bytes, usual: Form, offset: int, *, is_closed: bool, quick: bool
) -> tuple[Batch, int] | None:
    """The samples that a window begins with, and their length. If it `is_closed`, a sample ends with it."""
    headers, data = _files(window)
    if not len(data) or (names := _names(headers)) is None:
        return None
    places = np.append(0, data.starts + data.sizes + -data.sizes % BLOCK)
    edges = np.flatnonzero(np.append(names.are_new, is_closed and places[-1] == len(window)))
    firsts, data = edges[:-1], data[: edges[-1]]
    if not len(firsts) or not _are_unremarkable(forms := _joined(names.endings[: len(data)], firsts), usual):
        return None
    batch = Batch(
        len(firsts),
        {} if quick else packed(forms, np.diff(edges), data.copy()),
        keys=names.keys[firsts].copy(),
        sizes=np.add.reduceat(data.sizes, firsts),
        offsets=offset + places[firsts],
        lost=np.zeros(len(firsts), bool),
    )
    return batch, int(places[len(data)])


def _files(window: Bytes) -> tuple[Bytes, Blobs]:
    """The headers and data of the ordinary files that a window begins with."""
    blocks = window[: len(window) - len(window) % BLOCK].reshape(-1, BLOCK)
    rows = np.flatnonzero(blocks[:, MAGIC_AT : MAGIC_AT + 5].view("S5") == b"ustar")
    headers = blocks[rows]
    data = Blobs(window, (rows + 1) * BLOCK, _sizes_in(headers))
    ends = data.starts + data.sizes + -data.sizes % BLOCK
    is_file = headers[:, 156] == _FILE
    is_pax = (headers[:, 156] == _PAX) & (data.sizes <= MAX_EXTENSION_BYTES)
    follows = (rows * BLOCK == np.append(0, ends)[:-1]) & data.present & (ends <= len(window))
    chained = np.logical_and.accumulate(follows & (is_file | is_pax))
    files = chained & is_file & _say_nothing(data[chained & is_pax])
    return headers[files], data[files]


def _sizes_in(headers: Bytes) -> Indices:
    """-1 for a header that is damaged, or spelled in an unusual way."""
    checksums = headers[:, 148:156]
    sums = headers.sum(1, np.int32) - checksums.sum(1, np.int32) + 8 * ord(" ")
    return np.where(sums == _octal(checksums, 6), _octal(headers[:, 124:136], 11), -1)


def _octal(fields: Bytes, length: int) -> Indices:
    """Numbers of so many digits and then blanks; -1 for anything else."""
    digits, rest = fields[:, :length] - ord("0"), fields[:, length:]
    is_number = (digits < 8).all(1) & ((rest == 0) | (rest == ord(" "))).all(1)
    return np.where(is_number, digits @ 8 ** np.arange(length)[::-1], -1)


def _say_nothing(extensions: Blobs) -> bool:
    """Most extended headers only give a time."""
    try:
        return not any(map(pax_values, set(map(bytes, extensions))))
    except ValueError:
        return False


def _names(headers: Bytes) -> _Names | None:
    """None unless every name is short, and is a key and a field."""
    lengths = (headers[:, :100] == 0).argmax(1)
    if not lengths.all() or headers[:, 345].any():
        return None
    width = int(lengths.max())
    letters = headers[:, :width] * (np.arange(width) < lengths[:, None])
    names = letters.view(f"S{width}").ravel()
    bases = np.strings.rfind(names, b"/") + 1
    dots = np.strings.find(names, b".", bases)
    if (dots <= bases).any() or np.strings.startswith(names, b"__").any():
        return None
    keys = (letters * (np.arange(width) < dots[:, None])).view(f"S{width}").ravel()
    starts = np.arange(len(names)) * width
    return _Names(
        Blobs(letters.ravel(), starts, dots),
        Blobs(letters.ravel(), starts + dots, lengths - dots),
        np.append(True, keys[1:] != keys[:-1]),
    )


def _joined(endings: Blobs, firsts: Indices) -> Blobs:
    """The fields of each sample, with separators between them."""
    own = endings.copy()
    own.buffer[own.starts] = ord(SEPARATOR)
    return Blobs(own.buffer, own.starts[firsts] + 1, np.add.reduceat(own.sizes, firsts) - 1)


def _are_unremarkable(forms: Blobs, usual: Form) -> bool:
    examples = [Sample(b"", 0, form.split(SEPARATOR)) for form in set(map(bytes, forms))]
    few = sum(len(example.fields) for example in examples) <= MAX_BATCH_FIELDS
    return few and not any(judged(example, usual).findings for example in examples)
