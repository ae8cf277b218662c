"""The rows of a virtual array that have no sound source. HDF5 would give fill values for them, silently."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from h5py import h5d, h5s

from dsguard.formats.arrays.model import NEVER_WRITTEN, Fault, Gap, StoredArray, damage
from dsguard.formats.arrays.session import Session
from dsguard.formats.hdf5.locating import VIRTUAL_PREFIX, linked_file
from dsguard.formats.hdf5.opening import FAILURES, Opened, encoded, reason
from dsguard.formats.hdf5.tree import DanglingError, Links, Member

MAX_BLOCKS = 1 << 20

type Describe = Callable[[Member], StoredArray]


def gaps(home: Opened, plist: Any, rows: int, describe: Describe, depends: list[str]) -> tuple[Gap, ...]:
    found: dict[Fault, list[Gap]] = defaultdict(list)
    mapped = [Gap.run(NEVER_WRITTEN, 0, 0)]
    described: dict[tuple[str, str], StoredArray | Fault] = {}
    with Session() as session:
        links = Links(home, session)
        for index in range(plist.get_virtual_count()):
            target = _rows(plist.get_virtual_vspace(index), rows)
            mapped.append(target)
            name, path = plist.get_virtual_filename(index), plist.get_virtual_dsetname(index)
            if "%b" in f"{name} {path}".replace("%%", ""):
                # A numbered series of sources, which ends at the first one that is missing.
                continue
            name, path = name.replace("%%", "%"), path.replace("%%", "%")
            file = home.file.path if name == "." else linked_file(name, home.file.path, VIRTUAL_PREFIX)
            if (file, path) not in described:
                depends.append(file)
                described[file, path] = _source(links, file, path, describe)
            for gap in _faults(target, described[file, path], plist.get_virtual_srcspace(index), file):
                found[gap.fault].append(gap)
        depends += links.files
    covered = Gap.union(mapped)
    found[NEVER_WRITTEN].append(Gap.outside(NEVER_WRITTEN, covered.starts, covered.stops, rows))
    return tuple(gap for alike in found.values() if (gap := Gap.union(alike)).rows)


def _source(links: Links, file: str, path: str, describe: Describe) -> StoredArray | Fault:
    try:
        member = links.resolve(path, file, encoded(path))
        if not isinstance(member.id, h5d.DatasetID):
            raise DanglingError(f"leads to {path} in {file}, which is no array")
        if member.home.superblock.is_cut:
            return damage(f"comes from {member.home.file.path}, which is cut off")
        return describe(member)
    except DanglingError as error:
        return Fault("file-missing", "error", f"has a virtual source that {error}")
    except FAILURES as error:
        return damage(f"comes from {file}, which cannot be read: {reason(error)}")


def _faults(target: Gap, source: StoredArray | Fault, space: Any, file: str) -> Iterator[Gap]:
    if isinstance(source, Fault):
        yield replace(target, fault=source)
        return
    is_whole = space.get_select_type() == h5s.SEL_ALL
    used = _rows(space, source.rows) if is_whole or _is_unlimited(space) else _rows(space, 1 << 62)
    short = Gap.run(damage(f"comes from past the end of {source.name} in {file}"), source.rows, 1 << 62)
    is_row_for_row = len(target.starts) == len(used.starts) == 1 and target.rows == used.rows
    for gap in (*source.gaps, short) if used.rows else ():
        inside = gap.within(range(int(used.starts[0]), int(used.stops[-1])))
        if is_row_for_row:
            shift = target.starts[0] - used.starts[0]
            yield Gap(gap.fault, inside.starts + shift, inside.stops + shift)
        elif inside.rows and gap.fault.loses_rows:
            yield replace(target, fault=gap.fault)
        elif inside.rows:
            yield replace(
                target, fault=Fault(gap.fault.rule, "warning", f"comes from {file}, which has unwritten rows")
            )


def _is_unlimited(space: Any) -> bool:
    is_regular = space.get_select_type() == h5s.SEL_HYPERSLABS and space.is_regular_hyperslab()
    return is_regular and any(h5s.UNLIMITED in values for values in space.get_regular_hyperslab())


def _rows(space: Any, rows: int) -> Gap:
    """The rows that a selection touches."""
    kind = space.get_select_type()
    if kind in (h5s.SEL_ALL, h5s.SEL_NONE):
        return Gap.run(NEVER_WRITTEN, 0, rows if kind == h5s.SEL_ALL else 0)
    if kind != h5s.SEL_HYPERSLABS or not space.is_regular_hyperslab():
        first, last = space.get_select_bounds()
        return Gap.run(NEVER_WRITTEN, min(first[0], rows), min(last[0] + 1, rows))
    start, stride, count, block = (min(values[0], rows) for values in space.get_regular_hyperslab())
    count = min(count, -(-(rows - start) // max(stride, 1)))
    if stride <= block or count > MAX_BLOCKS:
        return Gap.run(NEVER_WRITTEN, start, min(start + (count - 1) * stride + block, rows))
    starts = start + np.arange(count) * stride
    return Gap.of(NEVER_WRITTEN, starts, np.minimum(starts + block, rows))
