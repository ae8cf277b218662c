"""Find known messages in a log of any size, a chunk at a time."""

import gzip
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from io import BufferedReader, FileIO

from dsguard.errors import UnfinishedError, UsageError
from dsguard.explain.clues import Clues
from dsguard.rules import rules
from dsguard.rules.base import Rule, Symptom

CHUNK_BYTES = 1 << 20
# How much of a line is looked at on each side of a message.
_CONTEXT = 300
_DIGITS = b"0123456789"
_HEX_DIGITS = _DIGITS + b"abcdef"
# Paths and settings are looked for in this many kinds of line in each chunk.
_MOST_KINDS = 1000
_COLOUR = re.compile(rb"\x1b\[[0-9;]*[A-Za-z]")


@dataclass(frozen=True)
class Sighting:
    rule: Rule
    symptom: Symptom
    line: str
    # Counted from 1.
    number: int


@dataclass
class Reading:
    # The first of each symptom, in the order of the log.
    sightings: list[Sighting] = field(default_factory=list)
    clues: Clues = field(default_factory=Clues)


def chunks_of(path: str) -> Iterator[bytes]:
    """A file, plain or gzip, or standard input for "-"."""
    try:
        with BufferedReader(FileIO(sys.stdin.fileno() if path == "-" else path, closefd=path != "-")) as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
            yield from iter(partial(stream.read, CHUNK_BYTES), b"")
    except IsADirectoryError:
        raise UsageError(
            f"{path} is a folder. Name a log in it, or check its data with `dsguard scan`"
        ) from None
    except (OSError, EOFError, zlib.error) as error:
        raise UnfinishedError(
            f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}"
        ) from None


def read_message(message: str) -> Reading:
    """A pasted message may have been wrapped, so it is also tried as one line."""
    pasted = message.encode(errors="surrogateescape")
    reading = read([pasted])
    return reading if reading.sightings else read([b" ".join(pasted.split())])


def read(chunks: Iterable[bytes]) -> Reading:
    reading, lines_before = Reading(), 0
    wanted = {symptom: rule for rule in rules().values() for symptom in rule.symptoms}
    for chunk in _whole_lines(chunks):
        # Most lines differ only in their numbers and ids. One of each kind tells what is worth a search.
        lowered = chunk.lower()
        sample = b"\n".join(set(lowered.translate(None, _HEX_DIGITS).split(b"\n")))
        reading.clues.gather(_first_kinds(chunk))
        for symptom, rule in list(wanted.items()):
            needles = [text.lower().encode() for text in symptom.texts]
            likely = (needle for needle in needles if needle.translate(None, _HEX_DIGITS) in sample)
            if found := min(
                filter(None, (_find(chunk, lowered, needle, symptom) for needle in likely)), default=None
            ):
                position, line = found
                reading.sightings.append(
                    Sighting(rule, symptom, line, lines_before + chunk.count(b"\n", 0, position) + 1)
                )
                del wanted[symptom]
        lines_before += chunk.count(b"\n")
    reading.sightings.sort(key=lambda sighting: sighting.number)
    return reading


def _first_kinds(chunk: bytes) -> str:
    """The lines that differ from all earlier ones in more than their numbers."""
    kinds: dict[bytes, bytes] = {}
    for kind, line in zip(chunk.translate(None, _DIGITS).split(b"\n"), chunk.split(b"\n"), strict=True):
        kinds.setdefault(kind, line)
        if len(kinds) == _MOST_KINDS:
            break
    return b"\n".join(kinds.values()).decode(errors="surrogateescape")


def _whole_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Without colours or the zero bytes of UTF-16. A line that never ends comes in overlapping pieces."""
    rest = b""
    for chunk in chunks:
        text = rest + chunk.replace(b"\0", b"")
        end = text.rfind(b"\n") + 1
        if len(text) - end > CHUNK_BYTES:
            whole, rest = text, text[-2 * _CONTEXT :]
        else:
            whole, rest = text[:end], text[end:]
        yield _COLOUR.sub(b"", whole)
    yield _COLOUR.sub(b"", rest)


def _find(chunk: bytes, lowered: bytes, needle: bytes, symptom: Symptom) -> tuple[int, str] | None:
    position = lowered.find(needle)
    while position >= 0:
        before = chunk[max(position - _CONTEXT, 0) : position].replace(b"\r", b"\n").rpartition(b"\n")[2]
        after = chunk[position : position + _CONTEXT].replace(b"\r", b"\n").partition(b"\n")[0]
        line = (before + after).decode(errors="surrogateescape").strip()
        if symptom.pattern is None or re.search(symptom.pattern, line):
            return position, line
        position = lowered.find(needle, position + len(needle))
    return None
