"""The side files: an .idx of `key<TAB>offset` lines, and the .lst that a .rec was made from."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from dsguard import sniff, storage, text
from dsguard.formats.recordio.layout import Entries
from dsguard.model.columns import Array, Blobs, Indices
from dsguard.model.finding import Finding, Severity
from dsguard.payloads import wire

_CHUNK = 1 << 22
_BOM = b"\xef\xbb\xbf"
_LONGEST_NUMBER = 18
_NUMBER = re.compile(rb"-?\d{1,18}")
_BLANK_LINE = re.compile(rb"\n[ \t\r]*(?=\n)")


def sibling(rec_path: str, suffix: str) -> str:
    stem, own = os.path.splitext(rec_path)
    return stem + (suffix.upper() if own.isupper() else suffix)


@dataclass
class Index:
    entries: Entries
    findings: list[Finding]


@dataclass
class _Faults:
    """Line numbers."""

    unreadable: list[int] = field(default_factory=list)
    # What MXNet's C++ reader takes and its Python reader does not.
    untidy: list[int] = field(default_factory=list)


def load(path: str) -> Index:
    keys, offsets, faults, lines = [np.empty(0, np.int64)], [np.empty(0, np.int64)], _Faults(), 0
    for chunk in _chunks(path):
        chunk_keys, chunk_offsets = _plain_lines(chunk) or _any_lines(chunk, lines, faults)
        keys.append(chunk_keys)
        offsets.append(chunk_offsets)
        lines += chunk.count(b"\n")
    entries = Entries(np.concatenate(keys), np.concatenate(offsets))
    del keys, offsets
    if (entries.offsets[1:] < entries.offsets[:-1]).any():
        entries = entries[np.argsort(entries.offsets, kind="stable")]
    found = _line_faults(faults) if len(entries) else [_no_entries(path)]
    findings = [Finding("index-mismatch", *fault, file=path) for fault in (*found, *_repeats(entries))]
    return Index(entries, findings)


def _chunks(path: str) -> Iterator[bytes]:
    """A text file in pieces of whole lines. A line longer than a piece is broken."""
    with storage.open_file(path) as file:
        at = 0
        while at < file.size:
            chunk = file.read(at, _CHUNK)
            if at + len(chunk) < file.size:
                chunk = chunk[: chunk.rfind(b"\n") + 1] or chunk
            lines = (chunk if at else chunk.removeprefix(_BOM)).replace(b"\r\n", b"\n")
            yield lines if lines.endswith(b"\n") else lines + b"\n"
            at += len(chunk)


def _plain_lines(chunk: bytes) -> tuple[Array, Indices] | None:
    """Keys and offsets, if every line is just two numbers and a tab."""
    codes = np.frombuffer(chunk, np.uint8)
    breaks = np.flatnonzero(codes - ord("0") > 9)
    digits = np.diff(breaks, prepend=-1) - 1
    if codes[breaks].tobytes() != b"\t\n" * (len(breaks) // 2):
        return None
    if digits.min() < 1 or digits.max() > _LONGEST_NUMBER:
        return None
    numbers = np.fromstring(chunk, np.int64, sep=" ")
    return numbers[::2], numbers[1::2]


def _any_lines(chunk: bytes, lines_before: int, faults: _Faults) -> tuple[Array, Indices]:
    keys: list[int | str] = []
    offsets = []
    for number, line in enumerate(chunk.splitlines(), lines_before + 1):
        *key, offset = line.strip().rsplit(None, 1) or [b""]
        if key and offset.isdigit() and len(offset) <= _LONGEST_NUMBER:
            keys.append(int(key[0]) if _NUMBER.fullmatch(key[0]) else key[0].decode(errors="surrogateescape"))
            offsets.append(int(offset))
        elif offset:
            faults.unreadable.append(number)
            continue
        if b"\t" not in line.strip():
            faults.untidy.append(number)
    numbered = all(isinstance(key, int) for key in keys)
    return np.array(keys, np.int64 if numbered else object), np.array(offsets, np.int64)


def _no_entries(path: str) -> tuple[Severity, str]:
    with storage.open_file(path) as file:
        return "error", f"the index has no entries: it {sniff.describe(file.read(0, 4096), file.size)}"


def _line_faults(faults: _Faults) -> list[tuple[Severity, str]]:
    found: list[tuple[Severity, str]] = []
    if faults.unreadable:
        found.append(("error", f"the index has no key and offset on {_lines(faults.unreadable)}"))
    if faults.untidy:
        found.append(
            ("warning", f"the index has no tab on {_lines(faults.untidy)}; MXIndexedRecordIO needs one")
        )
    return found


def _lines(numbers: list[int]) -> str:
    return f"line {numbers[0]:,}" + (f" and {len(numbers) - 1:,} more" if len(numbers) > 1 else "")


def repeated_keys(entries: Entries) -> Array:
    if not entries.numbered:
        return np.array([key for key, count in Counter(entries.keys.tolist()).items() if count > 1], object)
    keys = np.sort(entries.keys)
    return np.unique(keys[1:][keys[1:] == keys[:-1]])


def _repeats(entries: Entries) -> Iterator[tuple[Severity, str]]:
    if len(keys := repeated_keys(entries)):
        yield "error", f"the index repeats {named(keys)}; a loader sees only the last record under a key"
    if len(keys := entries.keys[1:][entries.offsets[1:] == entries.offsets[:-1]]):
        yield "error", f"the index gives {named(keys)} the offset of another key"


def named(keys: Array) -> str:
    shown = ", ".join(text.printable(str(key)[:40]) for key in keys[:4].tolist())
    more = f" and {len(keys) - 4:,} more" if len(keys) > 4 else ""
    return f"{'key' if len(keys) == 1 else 'keys'} {shown}{more}"


def key_texts(keys: Array) -> Blobs:
    """Keys as text, with -1 for none."""
    if keys.dtype == object or keys.min(initial=0) < -1:
        return Blobs.of_text("" if key == -1 else str(key) for key in keys.tolist())
    return wire.only(wire.decimals(np.maximum(keys, 0)), keys >= 0)


def lines(keys: Array, offsets: Indices) -> bytes:
    return wire.joined(key_texts(keys), wire.decimals(offsets, prefix=b"\t"), b"\n").buffer.tobytes()


def count_listed(path: str) -> int:
    return sum(chunk.count(b"\n") - len(_BLANK_LINE.findall(b"\n" + chunk)) for chunk in _chunks(path))


def listing_findings(listing: str, listed: int, records: int) -> list[Finding]:
    if listed <= records:
        return []
    message = (
        f"holds {text.plural(records, 'record')}, but {os.path.basename(listing)} lists {listed:,}; "
        "im2rec was stopped early or skipped images that it could not read"
    )
    return [Finding("count-mismatch", "warning", message)]
