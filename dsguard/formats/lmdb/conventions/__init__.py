"""How people lay datasets out in LMDB, told apart by the keys and a sample of the values."""

from dataclasses import replace

from dsguard.formats.lmdb import keys, metadata
from dsguard.formats.lmdb.conventions import grouped, single
from dsguard.formats.lmdb.layout import Convention
from dsguard.formats.lmdb.tree import Keyspace


def infer(keyspace: Keyspace, *, by_name: bool, damaged: bool) -> Convention:
    """`by_name` says that a side file lists the keys."""
    outline = keys.outline(keyspace)
    known = tuple(entry.key for entry in metadata.well_known(keyspace))
    if outline and not by_name and (convention := grouped.recognise(keyspace, outline, damaged)):
        return replace(convention, metadata=tuple(entry.key for entry in outline.others))
    return single.recognise(keyspace, outline, known, by_name=by_name)
