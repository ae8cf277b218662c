"""A fingerprint of everything in a file but the records, for comparing sources and shards."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from h5py import h5d, h5g, h5r
from xxhash import xxh3_64

from dsguard import text
from dsguard.formats.arrays import names
from dsguard.formats.arrays.sides import whole_array
from dsguard.formats.hdf5 import elements
from dsguard.formats.hdf5.attributes import (
    Attribute,
    Referents,
    attributes_of,
    read_whole,
    replace_references,
)
from dsguard.formats.hdf5.describing import describe
from dsguard.formats.hdf5.filters import filters_of
from dsguard.formats.hdf5.opening import FAILURES, Opened, decoded, opened, reason
from dsguard.formats.hdf5.targets import Entry
from dsguard.formats.hdf5.tree import Alias, Member, Walk
from dsguard.model.columns import Array
from dsguard.model.digests import digests

# HDF5's first format holds attributes of up to 64 kB, name and type included.
LARGE_ATTRIBUTE_BYTES = 60_000


@dataclass
class Outline:
    left_out: frozenset[str]
    entries: dict[str, Entry] = field(default_factory=dict)
    # What could not be read, and so has no entry, with the reason.
    unreadable: dict[str, str] = field(default_factory=dict)
    # What refers to certain rows of the records.
    regions: list[str] = field(default_factory=list)
    # What a user should know about a copy.
    notes: list[str] = field(default_factory=list)
    has_large_attribute: bool = False


class Difference(NamedTuple):
    name: str
    how: str
    in_attributes: bool = False


def kept(main: Opened, left_out: frozenset[str]) -> Iterator[Member | Alias]:
    for node in Walk(main):
        is_kept = node.name not in left_out and not (isinstance(node, Alias) and node.target in left_out)
        if is_kept and isinstance(node, Member | Alias):
            yield node


def referents_of(main: Opened, records: frozenset[str], left_out: frozenset[str]) -> Referents:
    members = (node for node in kept(main, left_out) if isinstance(node, Member))
    return Referents({(member.home.file.path, member.address): member.name for member in members}, records)


def outline_of(
    path: str,
    records: frozenset[str],
    arrays_left_out: frozenset[str] = frozenset(),
    known_rows: int | None = None,
) -> Outline:
    with opened(path) as main:
        outline = Outline(_with_emptied_groups(main, arrays_left_out))
        fingerprinter = _Fingerprinter(outline, referents_of(main, records, outline.left_out), known_rows)
        for node in kept(main, outline.left_out):
            try:
                outline.entries[node.name] = fingerprinter.entry(node)
            except FAILURES as error:
                outline.unreadable[node.name] = reason(error)
    return outline


def _with_emptied_groups(main: Opened, arrays: frozenset[str]) -> frozenset[str]:
    """A group whose arrays are all left out goes too, with whatever else it holds."""
    if not arrays:
        return arrays
    nodes = {
        node.name: isinstance(node, Member) and isinstance(node.id, h5d.DatasetID)
        for node in kept(main, arrays)
    }
    needed = {group for name, is_array in nodes.items() if is_array for group in _groups_above(name)}
    emptied = {group for name in arrays for group in _groups_above(name)} - needed
    return arrays | emptied | {name for name in nodes if not emptied.isdisjoint(_groups_above(name))}


def _groups_above(name: str) -> Iterator[str]:
    while name := names.parent_of(name):
        yield name


def differences(expected: dict[str, Entry], actual: dict[str, Entry]) -> Iterator[Difference]:
    for name in expected | actual:
        old, new = expected.get(name), actual.get(name)
        if new is None or old is None:
            yield Difference(name, "is missing" if new is None else "is extra")
        elif old.what != new.what:
            yield Difference(name, f"is {new.what}, not {old.what}")
        elif old.content != new.content:
            yield Difference(name, "holds other values")
        elif old.attributes != new.attributes:
            changed = sorted({key for key, _ in set(old.attributes) ^ set(new.attributes)})
            yield Difference(name, f"differs in the attribute {text.some(changed)}", in_attributes=True)


@dataclass(frozen=True)
class _Fingerprinter:
    outline: Outline
    referents: Referents
    rows: int | None

    def entry(self, node: Member | Alias) -> Entry:
        if isinstance(node, Alias):
            return Entry(f"a link to /{node.target}")
        attributes = tuple(sorted(self._attribute(node, attribute) for attribute in attributes_of(node.id)))
        if isinstance(node.id, h5g.GroupID):
            return Entry("a group", 0, attributes)
        if not isinstance(node.id, h5d.DatasetID):
            return Entry(f"the type {elements.spelled(node.id)}", 0, attributes)
        return Entry(*self._array(node), attributes)

    def _array(self, member: Member) -> tuple[str, int]:
        type, shape = elements.spelled(member.id.get_type()), member.id.shape
        if lossy := [f.name for f in filters_of(member.id.get_create_plist()) if f.is_lossy]:
            self.outline.notes.append(
                f"{member.name} has gzip in place of {lossy[0]}, which would change values again."
            )
        if member.name in self.referents.moved:
            return f"an array of {type} with rows of shape {shape[1:]}", 0
        array, total = describe(member).array, xxh3_64()
        if array.kind == "reference" and shape is not None:
            total.update(self._bytes(read_whole(member.id), member, f"/{member.name}"))
        else:
            for column in whole_array(array):
                total.update(digests(column).data)
        return f"an array of {type} with shape {shape}", total.intdigest()

    def _attribute(self, member: Member, attribute: Attribute) -> tuple[str, int]:
        name, values = decoded(attribute.name), attribute.values
        place = f"the attribute {name} of /{member.name}"
        total = xxh3_64(
            f"{elements.spelled(attribute.type)} {attribute.shape}".encode(errors="surrogateescape")
        )
        if values is None:
            return name, total.intdigest()
        nbytes = values.nbytes * (2 if values.dtype.hasobject else 1) + len(attribute.type.encode())
        self.outline.has_large_attribute |= nbytes > LARGE_ATTRIBUTE_BYTES
        dtype = elements.element_of(attribute.type).dtype
        if dtype.kind in "iu" and values.size == 1 and 1 < values.view(dtype).item() == self.rows:
            self.outline.notes.append(f"Every shard keeps {place}, which equals the source's number of rows.")
        # Fuel's files list the first and last row of each split.
        if {"split", "start", "stop"} <= set(dtype.names or ()):
            self.outline.regions.append(place)
        total.update(self._bytes(values, member, place))
        return name, total.intdigest()

    def _bytes(self, values: Array, member: Member, place: str) -> bytes:
        def spelled(reference: Any) -> bytes:
            target = self.referents.spelled(member, reference)
            if (
                reference
                and not target
                and isinstance(reference, h5r.RegionReference)
                and place not in self.outline.regions
            ):
                self.outline.regions.append(place)
                self.outline.notes.append(f"In {place}, references to moved rows are null in the shards.")
            return target

        replace_references(values, spelled)
        return elements.packed(values)
