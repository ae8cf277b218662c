"""RecordIO as dmlc-core and MXNet's recordio.py write and read it, one record at a time."""

import struct

import numpy as np

from tests.builders import image, put

MAGIC = bytes.fromhex("0a23d7ce")


def frame(payload):
    parts, start = [], 0
    for at in range(0, len(payload) - 3, 4):
        if payload[at : at + 4] == MAGIC:
            parts.append(payload[start:at])
            start = at + 4
    parts.append(payload[start:])
    flags = [1, *[2] * (len(parts) - 2), 3] if len(parts) > 1 else [0]
    framed = (
        MAGIC + struct.pack("<I", flag << 29 | len(p)) + p for flag, p in zip(flags, parts, strict=True)
    )
    return b"".join(framed) + bytes(-len(payload) % 4)


def pack(label, body, number=0):
    if np.ndim(label):
        return struct.pack(f"<IfQQ{len(label)}f", len(label), 0, number, 0, *label) + body
    return struct.pack("<IfQQ", 0, label, number, 0) + body


def unpack(payload):
    flag, label = struct.unpack_from("<If", payload)
    return payload[24 + 4 * flag :], list(struct.unpack_from(f"<{flag}f", payload, 24)) if flag else label


def packed(records):
    return [pack(label, body, number) for number, (body, label) in enumerate(records)]


def write(path, payloads, keys=None, indexed=True):
    """Returns the offsets."""
    frames = list(map(frame, payloads))
    offsets = np.cumsum([0, *map(len, frames)]).tolist()[:-1]
    put(path, b"".join(frames))
    if indexed:
        write_index(path, zip(keys or range(len(frames)), offsets, strict=True))
    return offsets


def write_index(path, entries):
    put(path.with_suffix(".idx"), "".join(f"{key}\t{offset}\n" for key, offset in entries))


def load(path):
    """Payloads by key, through the index."""
    data, payloads = path.read_bytes(), {}
    for line in path.with_suffix(".idx").read_text().splitlines():
        key, at = map(int, line.split("\t"))
        parts, flag = [], 1
        while flag in (1, 2):
            assert data[at : at + 4] == MAGIC
            flag, length = divmod(int.from_bytes(data[at + 4 : at + 8], "little"), 1 << 29)
            parts.append(data[at + 8 : at + 8 + length])
            at += 8 + (length + 3) // 4 * 4
        payloads[key] = MAGIC.join(parts)
    return payloads


def faces(people=3, each=4, vector=False):
    """InsightFace's payloads by key, with the header last."""
    end = people * each + 1
    labels = {key: (key - 1) // each for key in range(1, end)}
    payloads = {key: pack([n, 1] if vector else n, image(key), key) for key, n in labels.items()}
    for n in range(people):
        payloads[end + n] = pack([1 + n * each, 1 + (n + 1) * each], b"", end + n)
    return payloads | {0: pack([end, end + people], b"")}
