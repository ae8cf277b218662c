"""Text files that name a file on each line: Caffe lists, MXNet .lst, CSV and TSV, and lists of shards."""

from dsguard.formats import loose
from dsguard.formats.base import Format
from dsguard.model.columns import Indices
from dsguard.model.parts import Part, Span


class List(Format):
    name = "list"
    title = "a list file"
    maybe_suffixes = (".txt", ".lst", ".list", ".flist", ".csv", ".tsv")

    def pick(self, part: Part, records: Indices, offsets: Indices | None) -> Span | None:
        if part.loose is None:
            return None
        return loose.pick(part, records, part.layout.cells, part.layout.meaning, part.layout.rooting)


FORMAT = List()
