"""TFRecord files and Examples, from their byte layouts."""

import struct

import google_crc32c


def _checksum(data):
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def header(length):
    packed = struct.pack("<Q", length)
    return packed + _checksum(packed)


def framed(payloads):
    return b"".join(header(len(payload)) + payload + _checksum(payload) for payload in payloads)


def payloads_of(data):
    found, at = [], 0
    while at < len(data):
        (length,) = struct.unpack_from("<Q", data, at)
        found.append(data[at + 12 : at + 12 + length])
        at += length + 16
    assert framed(found) == data
    return found


def _varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + _varint(number >> 7)


def _field(number, data):
    return bytes([number * 8 + 2]) + _varint(len(data)) + data


def _feature(values):
    values = values if isinstance(values, list) else [values]
    if not values:
        return b""
    if isinstance(values[0], bytes):
        return _field(1, b"".join(_field(1, value) for value in values))
    if isinstance(values[0], float):
        return _field(2, _field(1, struct.pack(f"<{len(values)}f", *values)))
    return _field(3, _field(1, b"".join(map(_varint, values))))


def _map(entries):
    return b"".join(_field(1, _field(1, name.encode()) + _field(2, value)) for name, value in entries.items())


def example(features, lists=None):
    steps = {
        name: b"".join(_field(1, _feature(step)) for step in given) for name, given in (lists or {}).items()
    }
    context = _field(1, _map({name: _feature(values) for name, values in features.items()}))
    return context + (_field(2, _map(steps)) if lists else b"")


def labelled(records):
    return [example({"image/encoded": image, "image/class/label": label}) for image, label in records]
