"""HDF5. The library finds where the bytes lie; for the common layouts, they are then read without it."""

from dsguard.formats.base import Format
from dsguard.model.columns import Indices
from dsguard.model.parts import Part, Span
from dsguard.model.records import PixelOrder

NAME = "hdf5"
SIGNATURE = b"\x89HDF\r\n\x1a\n"


def superblock_places(size: int) -> list[int]:
    """A user block, such as MATLAB's header, may push the superblock to a power of two."""
    return [0, *(1 << power for power in range(9, size.bit_length()))]


class Hdf5(Format):
    name = NAME
    title = "an HDF5 file"
    suffixes = (".h5", ".hdf5", ".he5", ".h5ad", ".h5py")
    maybe_suffixes = (".hdf", ".mat", ".nc", ".nxs")
    pixels = PixelOrder(channels_first=True)

    def recognises(self, head: bytes) -> bool:
        return any(head.startswith(SIGNATURE, place) for place in superblock_places(len(head)))

    def pick(self, part: Part, records: Indices, offsets: Indices | None) -> Span | None:
        from dsguard.formats.arrays.parts import pick

        return pick(part, records)


FORMAT = Hdf5()
