"""Compression and checksum filters, by their registered numbers."""

from importlib import import_module
from typing import Any, NamedTuple

GZIP, SHUFFLE, FLETCHER32, SZIP, NBIT, SCALE_OFFSET, LZF = 1, 2, 3, 4, 5, 6, 32000
OPTIONAL, INTEGERS = 1, 2

_BUILT_IN = {
    GZIP: "gzip",
    SHUFFLE: "shuffle",
    FLETCHER32: "fletcher32",
    SZIP: "szip",
    NBIT: "nbit",
    SCALE_OFFSET: "scaleoffset",
    LZF: "lzf",
}
# zfp, sz, sz3, sperr, fcidecomp and htj2k.
_LOSSY = (32013, 32017, 32024, 32028, 32018, 32033)
_ELSEWHERE = {305: "lzo", 32008: "bitshuffle", 32019: "jpeg"}


class Filter(NamedTuple):
    number: int
    flags: int
    options: tuple[int, ...]

    @property
    def is_plugin(self) -> bool:
        return self.number not in _BUILT_IN

    @property
    def name(self) -> str:
        return (_BUILT_IN | (_plugins() | _ELSEWHERE if self.is_plugin else {})).get(
            self.number, f"filter {self.number}"
        )

    @property
    def is_available(self) -> bool:
        """Asking loads the plugins, if this is one."""
        return (
            not self.is_plugin
            or self.number in _plugins()
            or import_module("h5py.h5z").filter_avail(self.number)
        )

    @property
    def has_invalid_options(self) -> bool:
        """Whether HDF5 would refuse to undo this gzip or shuffle filter."""
        return len(self.options) != 1 or (self.options[0] > 9 if self.number == GZIP else not self.options[0])

    @property
    def is_lossy(self) -> bool:
        """Scale-offset is exact only for integers whose width it may choose itself."""
        return self.number in _LOSSY or (self.number == SCALE_OFFSET and self.options[:2] != (INTEGERS, 0))


def for_writing(filters: tuple[Filter, ...]) -> tuple[Filter, ...]:
    """The filters that give a new array the same compression without changing a value."""
    if any(filter.is_lossy for filter in filters):
        return Filter(SHUFFLE, OPTIONAL, ()), Filter(GZIP, OPTIONAL, (4,))
    return tuple(_as_requested(filter) if filter.is_plugin else filter for filter in filters)


def _as_requested(filter: Filter) -> Filter:
    """A plugin stores its options along with facts about the array, and wants only the options back."""
    import hdf5plugin

    return filter._replace(
        options=hdf5plugin.from_filter_options(filter.number, filter.options).filter_options
    )


def _plugins() -> dict[int, str]:
    import hdf5plugin

    return {number: name for name, number in hdf5plugin.FILTERS.items()}


def filters_of(plist: Any) -> tuple[Filter, ...]:
    return tuple(Filter(*plist.get_filter(index)[:3]) for index in range(plist.get_nfilters()))


def is_simple(filters: tuple[Filter, ...]) -> bool:
    """Whether dsguard can apply and undo these itself."""
    return [filter.number for filter in filters] in ([], [GZIP], [SHUFFLE, GZIP])
