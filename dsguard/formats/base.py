"""What a format supplies. Everything else, from rules to shuffling, comes from the engines.

A format is a package of dsguard.formats with up to three entry points:

- `__init__.py` holds FORMAT. Every run imports it, so it imports no heavy library.
- `read.py` is a Reader and `write.py` a Writer. Both run only in worker processes.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Protocol, cast

from dsguard.model.columns import Blobs, Columns, Indices
from dsguard.model.digests import Digests
from dsguard.model.options import Hints
from dsguard.model.parts import Part, Span
from dsguard.model.records import Batch, Content, Field, PixelOrder

HEAD_BYTES = 8192


class NotThisFormatError(Exception):
    """A closer look shows that the file is something else. Damage is a finding instead."""


class Format:
    name: str
    # What people call a file of it: "an HDF5 file".
    title: str
    # Lower-case endings that promise this format. Such a file with other content is reported as damaged.
    suffixes: tuple[str, ...] = ()
    # Endings that other files have too (.txt, .mat). Such a file is surveyed after all the others,
    # unless it turned out to be a companion, and the survey may decline it.
    maybe_suffixes: tuple[str, ...] = ()
    # The extra that installs what its reader imports, if any.
    extra: str | None = None
    # The raw pixels that its usual loader expects after --resize; None for encoded images.
    pixels: PixelOrder | None = None
    # False for a format whose datasets are whole folders, so that there is no file to survey.
    has_files: bool = True
    # Whether a quick read can only guess each record's size, so that planning shards takes a whole read.
    estimates_sizes: bool = False
    # The format that it is rewritten in when --to is not given, if not itself.
    copied_as: str | None = None

    def recognises(self, head: bytes) -> bool:
        """Whether a file that starts with these bytes (up to HEAD_BYTES) may be of this format."""
        return False

    def pick(self, part: Part, records: Indices, offsets: Indices | None) -> Span | None:
        """A span of just these records of a part, in this order. None if they cannot be singled out.

        `offsets` are those of all the part's records, once it has been read. This runs in the parent.
        """
        return None

    def entry_digests(self, part: Part) -> Digests | None:
        """For loose records, a hash of what else than its file decides each one's findings."""
        return None

    def module(self, name: str) -> str:
        """The full name of one of its modules, such as "read"."""
        return f"{type(self).__module__}.{name}"

    @property
    def reader(self) -> Reader:
        return cast(Reader, import_module(self.module("read")))

    @property
    def writer(self) -> Writer:
        return cast(Writer, import_module(self.module("write")))


class Reader(Protocol):
    """Damage comes back as findings. A StorageError is left to pass, and becomes `unchecked`."""

    def survey(self, file: str, hints: Hints) -> list[Part]:
        """Describe a file from its headers and indexes, and cut it into spans.

        Raises NotThisFormatError, or UsageError if the hints do not fit the file.
        """

    def read(self, span: Span, quick: bool) -> Iterator[Batch]:
        """The span's records in order, in batches of at most about SPAN_BYTES.

        A quick read yields the same records with the same sizes and offsets, from as few bytes as it can.
        """

    def interpret(self, span: Span, batch: Batch) -> Content:
        """Take apart the payloads of a batch. For a quick batch, only what its `stored` allows."""


@dataclass(frozen=True)
class Block:
    """Records on their way into a shard, in their final order."""

    count: int
    # A batch's `stored` for a copy; the column of each field of the schema for a conversion.
    columns: Columns
    # Their names in the source.
    keys: Blobs | None


@dataclass(frozen=True)
class Slot:
    """The place of one shard in its split."""

    index: int
    # The position of its first record.
    first: int
    records: int
    # The uncompressed bytes of its records in the source.
    nbytes: int
    # How many threads the writer may keep busy.
    threads: int = 1


class Target(ABC):
    """How the shards of one split are written. It is pickled, and of a type that imports no heavy library
    at the top of its module if that can be helped."""

    # The format that reads the shards back.
    format: str
    # The ending of a shard's name.
    suffix: str
    # The file to survey, where a shard is a folder.
    inner: str | None = None
    # True where records keep their keys and so come back in key order.
    sorted_by_key: bool = False
    # The default of --max-bytes.
    max_bytes: int | None = 1 << 30
    # The array with the most elements in a row, and how many, where --max-elems applies.
    widest_row: tuple[str, int] | None = None
    # What the user should know about the output.
    notes: tuple[str, ...] = ()
    # What makes the reader see a shard as the writer meant it.
    hints: Hints = Hints()

    @abstractmethod
    def write(self, path: str, slot: Slot, blocks: Iterator[Block]) -> None:
        """Write a shard at a local path in an otherwise empty folder, with any side files next to it.

        Raises RefusedError for a value that it cannot hold. Syncing and publishing are not its job.
        """

    def recover(self, span: Span, batch: Batch) -> Columns:
        """From a batch of a written shard, the columns that `write` was given, byte for byte."""
        return batch.stored

    def unnumbered(self, columns: Columns) -> Columns:
        """The columns that `write` is given, without each record's number if they hold one."""
        return columns

    def differences(self, path: str) -> list[str]:
        """How a shard differs from its source outside the records: attributes, other arrays, metadata."""
        return []

    def listings(self, shards: Sequence[tuple[str, int]]) -> dict[str, bytes]:
        """Files that loaders want beside the shards, from each shard's name and record count."""
        return {}


@dataclass(frozen=True)
class Schema:
    """What every record of a conversion holds.

    Each field has the first few records as its column. Numbers of one shape are always an array.
    Blocks may hold absent Blobs values, where the source's records differ in their fields.
    """

    fields: dict[str, Field]
    classes: tuple[str, ...] = ()


class Writer(Protocol):
    """Both raise RefusedError, with the reason, where something would be lost."""

    def copier(self, parts: Sequence[Part]) -> Target:
        """Shards in the parts' own format, with every payload byte unchanged."""

    def converter(self, schema: Schema) -> Target:
        """Shards of records from elsewhere, in the convention that this format's usual loader reads."""
