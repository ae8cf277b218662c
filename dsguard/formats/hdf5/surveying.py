"""Describe every array of a file from its headers."""

from h5py import h5d

from dsguard import storage, text
from dsguard.formats.arrays.parts import Contents
from dsguard.formats.base import NotThisFormatError
from dsguard.formats.hdf5 import NAME
from dsguard.formats.hdf5.attributes import damage_in_attributes
from dsguard.formats.hdf5.describing import describe
from dsguard.formats.hdf5.headers import read_superblock
from dsguard.formats.hdf5.opening import FAILURES, Opened, opened, reason
from dsguard.formats.hdf5.tree import Broken, Member, Walk, damaged
from dsguard.formats.rowsets import WAY_OUT
from dsguard.model.finding import Finding, corrupt


def contents_of(file: str) -> Contents:
    with storage.open_file(file) as handle:
        superblock = read_superblock(handle)
    if superblock is None:
        raise NotThisFormatError
    contents = Contents(NAME, file, findings=list(superblock.findings()))
    if superblock.is_one_of_several:
        return contents
    try:
        with opened(file) as main:
            _add_members(main, contents)
    except FAILURES as error:
        if not superblock.is_cut:
            contents.findings.append(corrupt(f"cannot be opened: {reason(error)}"))
    references = [array.name for array in contents.arrays if array.kind == "reference"]
    if references:
        contents.doubt = f"{text.some(references)} holds references, which moving rows may break; {WAY_OUT}"
    return contents


def _add_members(main: Opened, contents: Contents) -> None:
    walk, too_new = Walk(main), []
    for node in walk:
        if isinstance(node, Member) and not node.home.superblock.is_cut:
            for fault in damage_in_attributes(node.id):
                contents.findings.append(Finding("container-corrupt", "error", fault, array=node.name or "/"))
        if isinstance(node, Broken):
            contents.findings.append(node.finding)
        elif isinstance(node, Member) and isinstance(node.id, h5d.DatasetID):
            try:
                described = describe(node)
            except FAILURES as error:
                contents.findings.append(damaged(node.name, node.home, error).finding)
                continue
            contents.arrays.append(described.array)
            contents.depends += described.depends
            too_new += [] if described.is_portable else [node.name]
    for file, findings in walk.links.files.items():
        contents.depends.append(file)
        contents.findings += findings
    if too_new:
        contents.traits["hdf5-2.0"] = f"stores {text.some(too_new)} in a format that HDF5 1.10 cannot read"
