"""What a file holds, and how the work of reading it is cut up. All of it can be pickled."""

from dataclasses import dataclass, field
from math import prod
from typing import Any

from dsguard.model.columns import Array, Blobs
from dsguard.model.finding import Finding

# What a span aims to cover, and a batch to hold at most. Neither depends on --jobs, so results do not.
SPAN_BYTES = 32 << 20
SPAN_RECORDS = 1 << 16


@dataclass(frozen=True)
class Span:
    """A piece of reading that any process can do alone."""

    format: str
    file: str
    # The format's own note of what to read and how: small, and of types that import no heavy library.
    where: Any
    # About how many bytes of the file it covers.
    nbytes: int
    # None where only reading tells.
    records: int | None = None


@dataclass(frozen=True)
class ArrayInfo:
    """An array or column, as its header describes it."""

    name: str
    shape: tuple[int, ...]
    # NumPy's name for a number or bool; otherwise "string", "enum", "compound", "vlen", "opaque" and so on.
    dtype: str
    itemsize: int
    # Whether it has one row per record, unlike a mean image or a weight.
    per_record: bool
    is_label: bool = False
    filters: tuple[str, ...] = ()
    # Uncompressed bytes that reading one row touches, where that is more than the row.
    touched: int | None = None

    @property
    def elements(self) -> int:
        return prod(self.shape)

    @property
    def row_elements(self) -> int:
        return prod(self.shape[1:])


@dataclass(frozen=True)
class Loose:
    """Records that are files of their own."""

    root: str
    # Each record's path, relative to `root` unless it is absolute.
    names: Blobs
    # A number or a line of numbers per record.
    labels: Array | None = None


@dataclass(frozen=True)
class Part:
    """One sequence of records in one file, list or image folder. A file with splits has a part for each."""

    format: str
    # What users call it: the file, or the folder of an LMDB or of images.
    path: str
    # In record order. Loose records have none: the scan picks the ones that it needs.
    spans: tuple[Span, ...] = ()
    # Data that belongs to no record and still has to be read, such as weights. Its rows are not counted.
    side_spans: tuple[Span, ...] = ()
    # None where only reading tells.
    records: int | None = None
    # Tells the parts of one file apart, and is "" for a file's only part.
    name: str = ""
    # The split, if the content says so; otherwise the path decides.
    split: str | None = None
    # Sibling files form one dataset only if this is equal. None, for a file too damaged to tell, fits any.
    signature: str | None = None
    # What was inferred, in a few words for the user: "rows of data, label" or "Caffe Datums".
    inferred: str = ""
    arrays: tuple[ArrayInfo, ...] = ()
    # Class names, by class number.
    classes: tuple[str, ...] = ()
    loose: Loose | None = None
    # A list of container files has no records of its own, and names these.
    members: tuple[str, ...] = ()
    # Other files that the result depends on, whether they exist or not.
    depends: tuple[str, ...] = ()
    # Side files that belong to this part and are no datasets themselves.
    companions: tuple[str, ...] = ()
    # False for what no loader draws batches from: weights, or images that a list leaves over.
    batched: bool = True
    # Whether picked records cost no more than their own bytes to read.
    seekable: bool = False
    # Whether an index file comes with it.
    indexed: bool = False
    # Whether its usual loader reads in stored order, so that the order matters.
    ordered: bool = True
    # Why its records cannot be moved, with the way out.
    immovable: str | None = None
    # Facts about the whole part that a framework may fail on, by cause: {"lmdb-1.0": "is an LMDB 1.0 file"}.
    traits: dict[str, str] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()
    # The format's own description, for `Format.pick` and for its writer. The same limits as `Span.where`.
    layout: Any = None
