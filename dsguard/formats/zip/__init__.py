"""Zip archives of image folders, read in place."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from dsguard.formats.base import Format
from dsguard.formats.loose import Archived
from dsguard.model.columns import Array, Indices
from dsguard.model.parts import Part, Span
from dsguard.payloads import wire

LOCAL_HEADER = b"PK\x03\x04"


@dataclass(frozen=True)
class Members(Archived):
    # A row of directory.ENTRY for each.
    entries: Array
    labels: Indices | None = None
    # False for the members that are no images, which are only held against their CRCs.
    are_records: bool = True

    def lots(self, nbytes: int, count: int) -> Iterator[slice]:
        """Runs of at most `count` members and, unless one is larger, of about `nbytes` packed or unpacked."""
        weights = np.maximum(self.entries["size"], self.entries["room"]).clip(nbytes // count, nbytes)
        return wire.lots(weights, nbytes)

    def span(self, file: str, rows: slice | Indices) -> Span:
        labels = None if self.labels is None else self.labels[rows]
        taken = replace(
            self, names=self.names[rows].copy(), entries=self.entries[rows], labels=labels, others=None
        )
        return Span(Zip.name, file, taken, int(taken.entries["room"].sum()), len(taken.entries))


class Zip(Format):
    name = "zip"
    title = "a zip archive"
    suffixes = (".zip",)
    copied_as = "list"

    def recognises(self, head: bytes) -> bool:
        return head.startswith((LOCAL_HEADER, b"PK\x05\x06"))

    def pick(self, part: Part, records: Indices, offsets: Indices | None) -> Span:
        members: Members = part.layout
        return members.span(part.path, records)


FORMAT = Zip()
