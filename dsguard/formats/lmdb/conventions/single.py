"""A record is one entry: Caffe, Caffe2, LSUN, BasicSR, folder2lmdb, tensorpack, and anything unknown."""

from dataclasses import replace

from dsguard import sniff
from dsguard.formats.lmdb import keys, metadata, values
from dsguard.formats.lmdb.keys import Outline
from dsguard.formats.lmdb.layout import Convention, Family, Naming, Values
from dsguard.formats.lmdb.tree import Entry, Keyspace
from dsguard.model.columns import Blobs
from dsguard.payloads import objects

_SAMPLED, _SAMPLED_BYTES = 32, 1 << 26
_READ_IN_ORDER = (Values.DATUMS, Values.CAFFE2, Values.IMAGES)


def recognise(
    keyspace: Keyspace, outline: Outline | None, known: tuple[bytes, ...], *, by_name: bool
) -> Convention:
    names, sample = _sample(keyspace, known)
    kind, plan = values.infer(names, sample)
    if by_name:
        kind = Values.IMAGES if kind is Values.MIXED else kind
        return Convention(f"BasicSR {kind.value}", kind, Naming.KEPT, plan, metadata=known, by_name=True)
    # Other values under names are probably looked up by those names, unless the database lists them itself.
    renamed = kind in _READ_IN_ORDER or metadata.KEY_LIST in known
    convention = Convention(
        kind.value, kind, Naming.PREFIXED if renamed else Naming.KEPT, plan, metadata=known
    )
    if outline is None or len(outline.families) != 1:
        return convention
    return _numbered(keyspace, outline, names, convention) or convention


def _sample(keyspace: Keyspace, known: tuple[bytes, ...]) -> tuple[list[bytes], Blobs]:
    sample: dict[bytes, bytes] = {}
    room = _SAMPLED_BYTES
    for entry in keyspace.spread(_SAMPLED):
        if entry.key not in known and (value := keyspace.value(entry, room)) is not None:
            sample[entry.key] = value
            room -= len(value)
    return list(sample), Blobs.of(sample.values())


def _numbered(
    keyspace: Keyspace, outline: Outline, names: list[bytes], plain: Convention
) -> Convention | None:
    ((prefix, first),) = outline.families.items()
    digits = first.removeprefix(prefix)
    width = len(digits) if digits.startswith(b"0") else 1
    others = [entry for entry in outline.others if entry.key not in plain.metadata]
    members = Blobs.of(set(names) - {entry.key for entry in others})
    if len(members) <= len(others) or (keys.numbers_in(members, prefix, width) < 0).any():
        return None
    if not all(_describes(keyspace, entry, plain) for entry in others):
        return None
    return replace(
        plain,
        naming=Naming.NUMBERED,
        families=(Family(prefix),),
        first_number=int(int(digits) == 1),
        digits=width,
        metadata=(*plain.metadata, *(entry.key for entry in others)),
    )


def _describes(keyspace: Keyspace, entry: Entry, convention: Convention) -> bool:
    """Whether the odd key among numbered ones is metadata. Caffe's loaders take every entry for a record."""
    value = keyspace.value(entry, metadata.LARGEST)
    if value is None or convention.values in (Values.DATUMS, Values.CAFFE2):
        return False
    return not sniff.encoding_of(value) and objects.plan(Blobs.of([value])) is None
