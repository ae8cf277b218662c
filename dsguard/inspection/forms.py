"""Tell records apart by which fields they have, and of what shapes."""

import numpy as np
from xxhash import xxh32_intdigest

from dsguard.model.columns import Array, Blobs, Mask
from dsguard.model.digests import chain
from dsguard.model.records import Field


def forms(fields: dict[str, Field], usable: Mask) -> tuple[Array, dict[int, str]]:
    """A code per record, 0 where it is unusable, and what the codes stand for."""
    fields = {name: field for name, field in fields.items() if not field.optional}
    traits: list[Array] = [np.zeros(len(usable), np.int64)]
    for field in fields.values():
        if isinstance(field.column, Blobs):
            traits += [field.column.present, *(() if field.shapes is None else field.shapes.T)]
    records = np.flatnonzero(usable)
    varying = [trait[records].astype(np.uint64) for trait in traits if (trait != trait[0]).any()]
    if varying:
        _, firsts, kinds = np.unique(chain(varying), return_index=True, return_inverse=True)
    else:
        firsts, kinds = np.arange(min(len(records), 1)), np.zeros(len(records), np.intp)
    words = [_describe(fields, record) for record in records[firsts].tolist()]
    codes = [xxh32_intdigest(form.encode(errors="surrogateescape")) or 1 for form in words]
    column = np.zeros(len(usable), np.uint32)
    column[records] = np.array(codes, np.uint32)[kinds]
    return column, dict(zip(codes, words, strict=True))


def _describe(fields: dict[str, Field], record: int) -> str:
    words = []
    for name, field in sorted(fields.items()):
        if not isinstance(field.column, Blobs):
            shape = field.column.shape[1:]
        elif field.nullable or field.column.sizes[record] >= 0:
            shape = () if field.shapes is None else tuple(field.shapes[record].tolist())
        else:
            continue
        words.append(f"{name} {shape}" if shape else name)
    return ", ".join(words)
