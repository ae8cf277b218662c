"""Databases made and read with py-lmdb, and protobuf values made by hand."""

import struct

import lmdb


def write(path, entries, per_commit=None, **options):
    """Returns the data file."""
    entries = list(dict(entries).items())
    step = per_commit or len(entries) or 1
    with lmdb.open(str(path), map_size=1 << 28, sync=False, **options) as environment:
        for first in range(0, len(entries), step):
            with environment.begin(write=True) as transaction:
                transaction.cursor().putmulti(entries[first : first + step])
    return path / "data.mdb" if options.get("subdir", True) else path


def load(path):
    with lmdb.open(str(path), readonly=True, lock=False) as environment, environment.begin() as transaction:
        return dict(transaction.cursor())


def varint(number):
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, bytes):
        return varint(number << 3 | 2) + varint(len(value)) + value
    if isinstance(value, float):
        return varint(number << 3 | 5) + struct.pack("<f", value)
    return varint(number << 3) + varint(value)


def datum(data, label, shape=()):
    """Encoded unless it has a shape. A list is float_data."""
    head = b"".join(field(number, size) for number, size in enumerate(shape, 1))
    if isinstance(data, list):
        return head + field(5, label) + b"".join(field(6, value) for value in data)
    return head + field(4, data) + field(5, label) + field(7, int(not shape))


def fields(message):
    """A message of varints and byte strings, by field number."""
    found, rest = {}, iter(message)

    def number():
        byte = next(rest)
        return byte if byte < 128 else byte & 127 | number() << 7

    for tag in rest:
        value = number()
        found[tag >> 3] = bytes(next(rest) for _ in range(value)) if tag & 7 == 2 else value
    return found


def caffe(records):
    return {b"%08d_%d.jpg" % (row, row): datum(*record) for row, record in enumerate(records)}


def scene_text(images):
    entries = {b"num-samples": b"%d" % len(images)}
    for number, image in enumerate(images, 1):
        entries |= {b"image-%09d" % number: image, b"label-%09d" % number: f"wörd {number}".encode()}
    return entries


def stylegan(images):
    entries = {b"%d-%05d" % (size, row): i + b"%d" % size for row, i in enumerate(images) for size in (8, 16)}
    return entries | {b"length": b"%d" % len(images)}


def folder2lmdb(records, dumps):
    entries = {b"%d" % row: dumps(record) for row, record in enumerate(records)}
    return entries | {b"__keys__": dumps(list(entries)), b"__len__": dumps(len(entries))}
