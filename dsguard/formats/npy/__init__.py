"""NumPy's .npy and .npz files. Arrays of Python objects are pickles, and are never loaded."""

from dsguard.formats.base import Format
from dsguard.model.columns import Indices
from dsguard.model.parts import Part, Span
from dsguard.model.records import PixelOrder

NAME = "npy"
SIGNATURE = b"\x93NUMPY"
ZIP_SIGNATURE = b"PK\x03\x04"


class Npy(Format):
    name = NAME
    title = "a NumPy file"
    suffixes = (".npy", ".npz")
    pixels = PixelOrder(channels_first=False)

    def recognises(self, head: bytes) -> bool:
        first_name = head[30 : 30 + int.from_bytes(head[26:28], "little")]
        return head.startswith(SIGNATURE) or (head.startswith(ZIP_SIGNATURE) and first_name.endswith(b".npy"))

    def pick(self, part: Part, records: Indices, offsets: Indices | None) -> Span | None:
        from dsguard.formats.arrays.parts import pick

        return pick(part, records)


FORMAT = Npy()
