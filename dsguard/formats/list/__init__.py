"""Text files that name a file on each line: Caffe lists, MXNet .lst, CSV and TSV, and lists of shards."""

from dataclasses import replace

from dsguard.formats import loose
from dsguard.formats.base import Format
from dsguard.model.columns import Blobs, Indices
from dsguard.model.digests import Digests, chain, digests
from dsguard.model.parts import Part, Span

TABLE_SUFFIXES = (".csv", ".tsv")


class List(Format):
    name = "list"
    title = "a list file"
    maybe_suffixes = (".txt", ".lst", ".list", ".flist", *TABLE_SUFFIXES)

    def pick(self, part: Part, records: Indices, offsets: Indices | None) -> Span | None:
        if part.loose is None:
            return None
        return loose.pick(part, records, part.layout.cells, part.layout.meaning, part.layout.rooting)

    def entry_digests(self, part: Part) -> Digests:
        meaning, cells = part.layout.meaning, part.layout.cells
        # Which number a class has decides no finding, so a new class costs no reading.
        labels = meaning.labels and replace(meaning.labels, classes=("",) * bool(meaning.labels.classes))
        common = digests(Blobs.of_text([ascii(replace(meaning, labels=labels))]))
        columns = [*(labels.columns if labels else ()), *meaning.texts.values()]
        return chain([common, *(digests(cells[str(column)]) for column in columns)])


FORMAT = List()
