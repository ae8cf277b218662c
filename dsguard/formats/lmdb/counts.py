"""Compare what a database says about its records with the keys that it has."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from dsguard import text
from dsguard.formats.lmdb import keys, metadata
from dsguard.formats.lmdb.layout import Convention
from dsguard.formats.lmdb.tree import Keyspace
from dsguard.model.columns import Blobs, Indices, Mask
from dsguard.model.digests import Digests, digests
from dsguard.model.finding import Finding

_NAMED = 4
# A value shorter than this, or than a byte per record, is not taken to describe each record.
_SHORT_VALUE = 16


@dataclass
class Roll:
    """What one pass over all keys finds."""

    # For each leaf: its first key, and how many records have their main entry in it.
    first_keys: list[bytes] = field(default_factory=list)
    records: Indices = field(default_factory=lambda: np.empty(0, np.int64))
    # The numbers in each family's keys.
    numbers: list[Indices] = field(default_factory=list)
    # Of the records' keys, if they are to be compared with a list.
    hashes: Digests = field(default_factory=lambda: np.empty(0, np.uint64))
    # Keys that belong to no record and are no metadata.
    strays: list[str] = field(default_factory=list)


def is_metadata(found: Blobs, convention: Convention) -> Mask:
    mask = np.zeros(len(found), bool)
    rows = np.flatnonzero(np.isin(found.sizes, list(map(len, convention.metadata))))
    if convention.families:
        rows = rows[~keys.in_family(found[rows], convention.families[0].prefix)]
    mask[rows] = [bytes(key) in convention.metadata for key in found[rows]]
    return mask


def call_roll(keyspace: Keyspace, convention: Convention, *, hashed: bool) -> Roll:
    roll = Roll()
    records, hashes = [roll.records], [roll.hashes]
    numbers: list[list[Indices]] = [[roll.records] for _ in convention.families]
    for found, per_leaf in keyspace.all_keys():
        firsts = np.cumsum(per_leaf) - per_leaf
        roll.first_keys += map(bytes, found[firsts])
        main = ~is_metadata(found, convention)
        by_family = [
            keys.numbers_in(found, family.prefix, convention.digits) for family in convention.families
        ]
        for collected, own in zip(numbers, by_family, strict=True):
            collected.append(own[own >= 0])
        if convention.grouped:
            strays = main & found.present & (np.max(by_family, axis=0) < 0)
            roll.strays += map(keys.shown, found[strays][: _NAMED - len(roll.strays)])
            main = by_family[0] >= 0
        records.append(np.add.reduceat(main.astype(np.int64), firsts))
        if hashed:
            hashes.append(digests(found[main]))
    roll.records, roll.hashes = np.concatenate(records), np.concatenate(hashes)
    roll.numbers = [np.concatenate(collected) for collected in numbers]
    return roll


@dataclass
class Described:
    """What the metadata entries say."""

    counts: dict[bytes, int] = field(default_factory=dict)
    listed: list[bytes] | None = None
    rebuilt: dict[bytes, metadata.Rebuilt] = field(default_factory=dict)
    # Entries that a shard could not be given truthfully.
    obscure: list[bytes] = field(default_factory=list)


def describe(keyspace: Keyspace, convention: Convention, records: int) -> Described:
    described = Described()
    for key in convention.metadata:
        entry = keyspace.find(key)
        value = entry and keyspace.value(entry, metadata.LARGEST)
        if value is None:
            continue
        count = metadata.count_in(value, records)
        if count and (key in metadata.COUNT_KEYS or count[0] == records):
            described.counts[key], described.rebuilt[key] = count
        elif key == metadata.KEY_LIST and (listed := metadata.keys_in(value)):
            described.listed, described.rebuilt[key] = listed
        elif key in (*metadata.COUNT_KEYS, metadata.KEY_LIST) or len(value) >= max(_SHORT_VALUE, records):
            described.obscure.append(key)
        else:
            described.rebuilt[key] = value
    if convention.count_key and convention.count_key not in described.counts:
        described.rebuilt[convention.count_key] = metadata.Count()
    described.obscure = [key for key in described.obscure if key not in described.rebuilt]
    return described


def _mismatch(message: str) -> Finding:
    return Finding("count-mismatch", "error", message)


def count_findings(convention: Convention, roll: Roll, described: Described) -> Iterator[Finding]:
    records = int(roll.records.sum())
    holds = f"the database holds {text.plural(records, 'record')}"
    if (needed := convention.count_key) and needed not in described.counts:
        fault = "is no number" if needed in convention.metadata else "is missing"
        yield _mismatch(f"{holds}, but `{keys.shown(needed)}`, where loaders read that count, {fault}")
    for key, stated in described.counts.items():
        # A loader that goes by a list of keys does not mind gaps in the numbers.
        absent = "" if described.listed is not None else _absent_numbers(convention, roll, stated)
        if stated != records or absent:
            link = "and" if stated == records else "but"
            yield _mismatch(f"`{keys.shown(key)}` says {stated:,}, {link} {holds}{absent}")
    for family, numbers in zip(convention.families[1:], roll.numbers[1:], strict=True):
        if len(alone := np.sort(numbers[~np.isin(numbers, roll.numbers[0])])):
            names = text.some([_key(convention, family.prefix, number) for number in alone[:_NAMED].tolist()])
            main = keys.shown(convention.families[0].prefix)
            entries = text.plural(len(alone), "entry has", "entries have")
            yield _mismatch(f"{entries} no `{main}` entry of the same number: {names}")


def _key(convention: Convention, prefix: bytes, number: int) -> str:
    return f"{keys.shown(prefix)}{number:0{convention.digits}}"


def _absent_numbers(convention: Convention, roll: Roll, stated: int) -> str:
    if not convention.families or stated < 0:
        return ""
    first, prefix, numbers = convention.first_number, convention.families[0].prefix, roll.numbers[0]
    stop = first + min(stated, 2**62)
    fenced = np.concatenate([[first - 1], np.sort(numbers[(numbers >= first) & (numbers < stop)]), [stop]])
    gaps = np.flatnonzero(np.diff(fenced) > 1)
    ranges = [
        " to ".join(dict.fromkeys(_key(convention, prefix, number) for number in ends))
        for ends in np.column_stack([fenced[gaps] + 1, fenced[gaps + 1] - 1])[:_NAMED].tolist()
    ]
    return f"; missing: {', '.join(ranges)}{' and more' * (len(gaps) > _NAMED)}" if ranges else ""


def list_findings(name: str, listed: list[bytes], roll: Roll) -> Iterator[Finding]:
    hashes = digests(Blobs.of(listed))
    if len(absent := np.flatnonzero(~np.isin(hashes, roll.hashes))):
        names = text.some([keys.shown(listed[row]) for row in absent[:_NAMED]]) + " and more" * (
            len(absent) > _NAMED
        )
        yield _mismatch(f"{name} lists {text.plural(len(absent), 'key')} that the database lacks: {names}")
    if unlisted := int(np.count_nonzero(~np.isin(roll.hashes, hashes))):
        message = f"{name} leaves out {unlisted:,} of the {len(roll.hashes):,} records, so loaders skip them"
        yield Finding("count-mismatch", "warning", message)
