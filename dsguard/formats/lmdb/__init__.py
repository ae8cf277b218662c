"""LMDB databases. Their pages are read directly, so a cut-off file is a finding and never a bus error."""

from dsguard.formats.base import Format
from dsguard.model.columns import Indices
from dsguard.model.parts import Part, Span
from dsguard.model.records import PixelOrder

NAME = "lmdb"
DATA_FILE = "data.mdb"
MAGIC = b"\xde\xc0\xef\xbe"


class Lmdb(Format):
    name = NAME
    title = "an LMDB database"
    suffixes = (DATA_FILE, ".lmdb")
    pixels = PixelOrder(channels_first=True, bgr=True)

    def recognises(self, head: bytes) -> bool:
        # After the header of either meta page, whose size depends on the version and the machine.
        places = (page + header for page in (0, 4096) for header in (12, 16, 24))
        return any(head[at : at + 4] in (MAGIC, MAGIC[::-1]) for at in places)

    def pick(self, part: Part, records: Indices, offsets: Indices | None) -> Span | None:
        from dsguard.formats.lmdb.layout import Layout, Picked

        layout: Layout = part.layout
        if offsets is None or not part.seekable:
            return None
        where = Picked(layout.geometry, layout.convention, offsets[records], layout.node_bytes)
        return Span(NAME, layout.file, where, len(records) * layout.usual_bytes, len(records))


FORMAT = Lmdb()
