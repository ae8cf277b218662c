"""The Reader of HDF5 files."""

from dsguard.formats.arrays.batches import read
from dsguard.formats.arrays.fields import interpret
from dsguard.formats.arrays.parts import parts_of
from dsguard.model.options import Hints
from dsguard.model.parts import Part

__all__ = ["interpret", "read", "survey"]


def survey(file: str, hints: Hints) -> list[Part]:
    # A worker that only reads spans never pays for importing h5py.
    from dsguard.formats.hdf5.surveying import contents_of

    return parts_of(contents_of(file), hints)
