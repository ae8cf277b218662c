"""TFRecord: length-prefixed records with two checksums each, usually of tf.Example messages."""

from dsguard.formats import compression
from dsguard.formats.base import Format
from dsguard.formats.tfrecord.frames import HEADER, length_in
from dsguard.model.columns import Indices
from dsguard.model.parts import Part, Span


class TFRecord(Format):
    name = "tfrecord"
    title = "a TFRecord file"
    suffixes = tuple(plain + end for plain in (".tfrecord", ".tfrecords", ".tfrec") for end in ("", ".gz"))

    def recognises(self, head: bytes) -> bool:
        return length_in(head[:HEADER]) is not None or length_in(compression.peek(head, HEADER)) is not None

    def pick(self, part: Part, records: Indices, offsets: Indices | None) -> Span | None:
        if offsets is None or not part.seekable:
            return None
        from dsguard.formats.tfrecord.read import pick

        return pick(part, records, offsets)


FORMAT = TFRecord()
