"""Rebuild a source's groups, links, attributes and other arrays around a shard's rows."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from h5py import h5d, h5g, h5o, h5s

from dsguard.formats.arrays.sides import whole_array
from dsguard.formats.base import Block, Slot
from dsguard.formats.hdf5 import elements
from dsguard.formats.hdf5.attributes import (
    attributes_of,
    read_whole,
    replace_references,
    tracks_order,
    write_attribute,
)
from dsguard.formats.hdf5.describing import describe, fill_of
from dsguard.formats.hdf5.filters import filters_of, for_writing
from dsguard.formats.hdf5.opening import Opened, encoded, opened
from dsguard.formats.hdf5.outline import kept, referents_of
from dsguard.formats.hdf5.shards import new_file
from dsguard.formats.hdf5.sinks import Design, Sink
from dsguard.formats.hdf5.targets import Copy
from dsguard.formats.hdf5.tree import Alias, Member


def write_copy(target: Copy, path: str, slot: Slot, blocks: Iterator[Block]) -> None:
    with opened(target.model) as main:
        options = {
            "large_attributes": target.has_large_attribute,
            "tracks_order": tracks_order(main.root["/"].id),
        }
        user_block = main.file.read(0, main.superblock.base)
        with new_file(path, slot.threads, user_block, **options) as (root, open_sink):
            sinks = _copy_members(main, root, open_sink, target, slot.records)
            _copy_what_refers(main, root, target.records, target.left_out)
            for block in blocks:
                for name, sink in sinks.items():
                    sink.append(block.columns[name])


def _copy_members(
    main: Opened, root: Any, open_sink: Callable[[Design], Sink], copy: Copy, rows: int
) -> dict[str, Sink]:
    """Returns a sink for each array of records."""
    sinks = {}
    for node in kept(main, copy.left_out):
        name = encoded(node.name)
        if isinstance(node, Alias):
            target = encoded("/" + node.target)
            if node.is_soft:
                root.id.links.create_soft(name, target)
            else:
                root.id.links.create_hard(name, root.id, target)
        elif node.name in copy.records:
            design = replace(_design(node), is_sparse=node.name in copy.sparse)
            sinks[node.name] = open_sink(design.for_rows(rows))
        elif isinstance(node.id, h5d.DatasetID):
            _copy_array(node, open_sink)
        elif not isinstance(node.id, h5g.GroupID):
            elements.portable_type(node.id).commit(root.id, name)
        elif name:
            root.create_group(name, track_order=tracks_order(node.id))
    return sinks


def _design(member: Member) -> Design:
    id = member.id
    plist, type = id.get_create_plist(), elements.portable_type(id.get_type())
    design = Design(member.name, type, id.shape, fill=fill_of(member, plist), tracks_order=tracks_order(id))
    if plist.get_layout() != h5d.CHUNKED:
        return design
    unlimited = tuple(limit == h5s.UNLIMITED for limit in id.get_space().get_simple_extent_dims(True))
    filters = for_writing(filters_of(plist))
    return replace(design, chunk=plist.get_chunk(), unlimited=unlimited, filters=filters)


def _copy_array(member: Member, open_sink: Callable[[Design], Sink]) -> None:
    array = describe(member).array
    sink = open_sink(replace(_design(member), is_sparse=array.has_unwritten_rows))
    if array.kind != "reference":
        for column in whole_array(array):
            sink.append(column)


def _copy_what_refers(main: Opened, root: Any, records: frozenset[str], left_out: frozenset[str]) -> None:
    """Attributes and references come last, when all that they may point at exists."""
    referents = referents_of(main, records, left_out)
    for member in kept(main, left_out):
        if isinstance(member, Alias):
            continue
        copy = h5o.open(root.id, encoded("/" + member.name))
        carried = partial(referents.carried, member, root=root)
        for attribute in attributes_of(member.id):
            if attribute.values is not None:
                replace_references(attribute.values, carried)
            write_attribute(copy, attribute)
        is_array = isinstance(copy, h5d.DatasetID) and copy.shape is not None
        if is_array and elements.element_of(copy.get_type()).kind == "reference":
            values = read_whole(member.id)
            replace_references(values, carried)
            copy.write(h5s.ALL, h5s.ALL, values, elements.memory_type(copy.get_type()))
