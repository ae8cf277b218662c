"""The few header fields that the library does not tell, or refuses a file for."""

from collections.abc import Iterator
from dataclasses import dataclass

from dsguard import text
from dsguard.formats.arrays.model import cut_off
from dsguard.formats.hdf5 import SIGNATURE, superblock_places
from dsguard.model.finding import Finding, corrupt, unchecked
from dsguard.storage import File

WRITING, SWMR_WRITING = 1, 4
LAYOUT_MESSAGE = 8
LOOKED_AT = 4096


@dataclass(frozen=True)
class Superblock:
    version: int
    # Where it lies. Addresses in the file count from here.
    base: int
    address_bytes: int
    length_bytes: int
    flags: int
    # The size that the file should have, and the size that it has.
    end: int
    size: int
    # What a file driver wrote about itself, if the superblock points to that.
    driver: bytes | None

    @property
    def is_one_of_several(self) -> bool:
        """Whether its addresses lead into other files too."""
        return (self.driver or b"")[8:] in (b"NCSAfami", b"NCSAmult")

    @property
    def is_cut(self) -> bool:
        return self.size < self.end

    def findings(self) -> Iterator[Finding]:
        if self.is_one_of_several:
            yield unchecked(
                "is one piece of a file that HDF5's family, split or multi driver wrote; "
                "join the pieces with h5repart or h5repack"
            )
            return
        if self.is_cut:
            yield corrupt(cut_off(self.size, self.end), offset=self.size)
        elif self.driver is not None and not self.driver.startswith(b"\0"):
            yield corrupt("has a damaged superblock", offset=self.base)
        left_open = "was left open by a writer that died or is still running"
        if self.version >= 3 and self.flags & (WRITING | SWMR_WRITING):
            message = f"{left_open}, so HDF5 refuses it; once no writer runs, `h5clear -s` resets the mark"
            yield Finding("container-corrupt", "error", message, cause="left-open")
        # Early versions of HDF5 left this flag set in every file, along with another one.
        elif self.flags == WRITING and self.size > self.end:
            message = f"{left_open}; the last {text.size(self.size - self.end)} cannot be reached"
            yield Finding("container-corrupt", "warning", message, offset=self.end, cause="left-open")
        elif self.flags == WRITING:
            message = f"{left_open}; what it had not flushed is missing"
            yield Finding("container-corrupt", "note", message, cause="left-open")


def read_superblock(file: File) -> Superblock | None:
    base = next(
        (at for at in superblock_places(file.size) if file.read(at, len(SIGNATURE)) == SIGNATURE), None
    )
    if base is None:
        return None
    data = file.read(base, 128).ljust(128, b"\0")
    version = data[8]
    if version < 2:
        address_bytes, length_bytes, flags, addresses = data[13], data[14], data[20], 24 + 4 * version
    else:
        address_bytes, length_bytes, flags, addresses = data[9], data[10], data[11], 12
    stated_base, _, end, driver_at = (
        int.from_bytes(data[addresses + index * address_bytes :][:address_bytes], "little")
        for index in range(4)
    )
    end = max(end - stated_base + base, base + addresses + 4 * address_bytes)
    has_driver = version < 2 and driver_at != 256**address_bytes - 1
    driver = file.read(base + driver_at, 16) if has_driver else None
    return Superblock(version, base, address_bytes, length_bytes, flags, end, file.size, driver)


def layout_version(file: File, offset: int) -> int:
    """Of the array whose object header is at an offset. It is 0 for the old kind of header."""
    data = file.read(offset, LOOKED_AT)
    if not data.startswith(b"OHDR") or len(data) < 8:
        return 0
    flags = data[5]
    has_times, has_limits, has_order = flags & 0x20, flags & 0x10, flags & 0x04
    at = 6 + (16 if has_times else 0) + (4 if has_limits else 0)
    width = 1 << (flags & 3)
    end = min(at + width + int.from_bytes(data[at : at + width], "little"), len(data))
    at, prefix = at + width, 6 if has_order else 4
    while at + prefix < end:
        if data[at] == LAYOUT_MESSAGE:
            return data[at + prefix]
        at += prefix + int.from_bytes(data[at + 1 : at + 3], "little")
    return 0
