"""WebDataset: tar files in which adjacent members with one key are a sample. Also tars of image folders."""

from dsguard.formats import compression
from dsguard.formats.base import Format
from dsguard.formats.webdataset.headers import BLOCK, size_in
from dsguard.model.columns import Indices
from dsguard.model.parts import Part, Span


class WebDataset(Format):
    name = "webdataset"
    title = "a tar archive"
    suffixes = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz", ".tar.zst")

    def recognises(self, head: bytes) -> bool:
        return size_in(head[:BLOCK]) is not None or size_in(compression.peek(head, BLOCK)) is not None

    def pick(self, part: Part, records: Indices, offsets: Indices | None) -> Span | None:
        if offsets is None or not part.seekable:
            return None
        from dsguard.formats.webdataset.read import pick

        return pick(part, records, offsets)


FORMAT = WebDataset()
