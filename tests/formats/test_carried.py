"""Any schema goes into tar, TFRecord and Parquet, and comes back bit for bit."""

import numpy as np
import pytest

from dsguard.errors import RefusedError
from dsguard.formats import formats
from dsguard.formats.base import Block, Schema, Slot
from dsguard.model.columns import Blobs
from dsguard.model.records import Field, Role
from tests.builders import image

NAMES = ["webdataset", "tfrecord", "parquet"]


def numbers(dtype, *shape):
    """Any bits at all, NaNs with payloads included."""
    dtype = np.dtype(dtype)
    bits = np.random.default_rng(0).bytes(3 * int(np.prod(shape)) * dtype.itemsize)
    return np.frombuffer(bits, dtype).reshape(3, *shape)


def plain(column):
    if isinstance(column, Blobs):
        return [bytes(value) if given else None for value, given in zip(column, column.present, strict=True)]
    return column.dtype, column.shape, column.tobytes()


def round_trip(name, path, schema, fields):
    found, columns = formats()[name], {name: field.column for name, field in fields.items()}
    target = found.writer.converter(Schema(schema))
    target.write(str(path), Slot(0, 0, 3, 1000), iter([Block(3, columns, None)]))
    (part,) = found.reader.survey(str(path), target.hints)
    (batch,) = found.reader.read(part.spans[0], False)
    assert (batch.findings, target.differences(str(path))) == ([], [])
    return {name: plain(column) for name, column in target.recover(part.spans[0], batch).items()}


@pytest.mark.parametrize(
    "label", [np.arange(3, dtype="f4"), np.array([[True], [False], [True]]), numbers("f4", 9)]
)
@pytest.mark.parametrize("name", NAMES)
def test_every_kind_of_field(tmp_path, name, label):
    dtypes = ["u1", "i1", ">i2", "u4", "i8", "u8", "f2", "f4", ">f4", "f8", "c8", "S3", "M8[s]", "i1,f4"]
    fields = {
        f"{dtype} {shape}": Field(Role.ARRAY, numbers(dtype, *shape))
        for dtype in dtypes
        for shape in [(), (1,), (2, 50)]
    }
    fields |= {
        "photo": Field(Role.IMAGE, Blobs.of([image(0), image(1, "PNG"), b""])),
        "image": Field(Role.IMAGE, Blobs.of([None, b"junk", image(2)])),
        "y": Field(Role.LABEL, label),
        "label": Field(Role.LABEL, np.arange(3)),
        "cls": Field(Role.TEXT, Blobs.of(["é".encode(), b"", None])),
        "A/b.jpg": Field(Role.BYTES, Blobs.of([b"\xff", None, b""])),
        "a_b.jpg": Field(Role.BYTES, Blobs.absent(3)),
        "floats": Field(Role.ARRAY, Blobs.of([bytes(8), b"", None]), "float32"),
        "shorts": Field(Role.ARRAY, Blobs.of([None, b"\xff\1", b""]), ">i2"),
    }
    assert round_trip(name, tmp_path / "a", fields, fields) == {n: plain(f.column) for n, f in fields.items()}


@pytest.mark.parametrize("name", NAMES)
def test_fraction_among_class_numbers_is_refused(tmp_path, name):
    schema, later = ({"y": Field(Role.LABEL, np.array([0, 1, last]))} for last in (2.0, 2.5))
    with pytest.raises(RefusedError, match="would be lost"):
        round_trip(name, tmp_path / "a", schema, later)
