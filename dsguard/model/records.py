"""Records in flight: as their container stores them (Batch), and as a loader sees them (Content)."""

from dataclasses import dataclass, field, replace
from enum import StrEnum

import numpy as np

from dsguard.model.columns import Array, Blobs, Bytes, Column, Columns, Indices, Mask
from dsguard.model.finding import Finding


@dataclass(frozen=True)
class Batch:
    """Consecutive records of a span, unchanged. An unreadable record keeps its place, marked in `lost`."""

    count: int
    # Everything that a copy must keep. A quick read may leave columns out or cut values short.
    stored: Columns
    # Each record's own name, where it has one.
    keys: Blobs | None = None
    # Each record's uncompressed bytes. Needed only where `stored` does not show them.
    sizes: Indices | None = None
    # Where each record starts in the file, if a framework or `Format.pick` needs that.
    offsets: Indices | None = None
    # Records whose values in `stored` mean nothing. A finding says why.
    lost: Mask | None = None
    findings: list[Finding] = field(default_factory=list)


class Role(StrEnum):
    IMAGE = "image"  # Blobs, each an encoded image file
    ARRAY = "array"  # numbers, raw pixels included
    LABEL = "label"  # numbers to predict: a class, or a vector of targets
    TEXT = "text"  # Blobs of UTF-8
    BYTES = "bytes"  # anything else


@dataclass(frozen=True)
class PixelOrder:
    channels_first: bool
    bgr: bool = False


@dataclass(frozen=True)
class Field:
    """One value of each record, and what it means."""

    role: Role
    column: Column
    # For numbers held as Blobs: their type, and a line of dimensions per record if these should agree.
    dtype: str | None = None
    shapes: Indices | None = None
    # For an array that is known to be an image.
    pixels: PixelOrder | None = None
    # For images: the encoding that each one's name claims (an index into sniff.ENCODINGS, 0 for none).
    claimed: Bytes | None = None
    # A record's form lists its fields (see Facts.forms), and records of an odd form are reported.
    # An optional field is in no form: it is an extra, which ranks last and is not converted if unused.
    optional: bool = False
    # A nullable field is in every form, so a null is no fault but a file without the column is.
    nullable: bool = False

    def __getitem__(self, rows: slice | Indices | Mask) -> Field:
        return replace(
            self,
            column=self.column[rows],
            shapes=None if self.shapes is None else self.shapes[rows],
            claimed=None if self.claimed is None else self.claimed[rows],
        )

    def dense(self) -> Array | None:
        """The numbers as one array, or None if the records differ in shape or some are absent."""
        column = self.column
        if not isinstance(column, Blobs):
            return column
        if self.dtype is None or self.shapes is None or not len(column) or not column.present.all():
            return None
        if (self.shapes != self.shapes[0]).any():
            return None
        return np.frombuffer(column.copy().buffer, self.dtype).reshape(len(column), *self.shapes[0])


@dataclass(frozen=True)
class Content:
    """A batch taken apart, main input first and main label first among the labels.

    The fields hold all that a conversion must carry over. Where a payload does not parse, its
    record has a finding and absent or meaningless values.
    """

    fields: dict[str, Field]
    findings: list[Finding] = field(default_factory=list)
