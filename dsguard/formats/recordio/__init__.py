"""MXNet's RecordIO: a .rec file of frames, perhaps with an .idx file of keys and offsets."""

from dsguard.formats.base import Format
from dsguard.model.columns import Indices
from dsguard.model.parts import Part, Span

NAME = "recordio"
MAGIC = b"\x0a\x23\xd7\xce"


class RecordIO(Format):
    name = NAME
    title = "a RecordIO file"
    suffixes = (".rec", ".recordio")

    def recognises(self, head: bytes) -> bool:
        return head.startswith(MAGIC)

    def pick(self, part: Part, records: Indices, offsets: Indices | None) -> Span | None:
        from dsguard.formats.recordio.layout import Layout, Picked

        if offsets is None:
            return None
        layout: Layout = part.layout
        keys = None if layout.entries is None else layout.entries.keys_at(offsets[records])
        where = Picked(layout.payloads, offsets[records], keys, layout.expected)
        return Span(NAME, part.path, where, len(records) * layout.usual_bytes, len(records))


FORMAT = RecordIO()
