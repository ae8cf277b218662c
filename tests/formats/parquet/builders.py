"""Tables, made with pyarrow."""

import datetime
import json
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

IMAGE = pa.struct({"bytes": pa.binary(), "path": pa.string()})


def labelled(records):
    """As the datasets library writes them."""
    features = {"image": {"_type": "Image"}, "label": {"names": ["a", "b", "c"], "_type": "ClassLabel"}}
    images = [data and {"bytes": data, "path": f"{n}.jpg"} for n, (data, _) in enumerate(records)]
    return pa.table(
        {"image": pa.array(images, IMAGE), "label": [label for _, label in records]},
        metadata={"huggingface": json.dumps({"info": {"features": features}})},
    )


def saved(path, table, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path, **options)
    return path


def every_type():
    strict = pa.struct(
        [pa.field("a", pa.int8(), False), pa.field("b", pa.string(), False), ("c", pa.bool_())]
    )
    lists = [[1, None], None, [], [4]]
    columns = {
        "bool": pa.array([True, None, False, True]),
        "uint64": pa.array([2**64 - 1, None, 0, 1], pa.uint64()),
        "half": pa.array(np.arange(4, dtype="f2")),
        "time": pa.array([0, None, 2, 3], pa.timestamp("us", "UTC")),
        "date": pa.array([datetime.date(2020, 1, 2), None, None, None]),
        "duration": pa.array([0, None, 2, 3], pa.duration("s")),
        "decimal": pa.array([Decimal("1.25"), None, Decimal("-3"), Decimal(0)]),
        "null": pa.nulls(4),
        "fixed": pa.array([b"ab", None, b"cd", b"ef"], pa.binary(2)),
        "uuid": pa.array([bytes(16), None, b"x" * 16, b"y" * 16], pa.uuid()),
        "category": pa.DictionaryArray.from_arrays(
            pa.array([2, None, 0, 2], "int8"), ["z", "y", "x"], ordered=True
        ),
        "struct": pa.array([{"a": 1, "b": "x", "c": None}, None, {"a": 2, "b": "", "c": True}, None], strict),
        "structs": pa.array([[{"a": 1, "b": "x"}, None], None, [], [None]], pa.list_(strict)),
        "deep": pa.array([[["a", None], None, []], None, [[""]], [None]]),
        "bools": pa.array([[True, None], None, [], [False] * 9]),
        "nulls": pa.array([[None], None, [], [None, None]]),
        "map": pa.array([[("k", 1), ("l", None)], None, [], [("m", 3)]], pa.map_(pa.string(), pa.int32())),
        "pairs": pa.array([[1, 2], None, [None, 4], [5, 6]], pa.list_(pa.int16(), 2)),
        "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(16.0).reshape(4, 2, 2)),
        "categories": pa.array(
            [["a", None], None, [], ["b"]], pa.list_(pa.dictionary(pa.int32(), pa.string()))
        ),
    }
    for kind in (
        pa.string(),
        pa.large_string(),
        pa.string_view(),
        pa.binary(),
        pa.large_binary(),
        pa.binary_view(),
    ):
        columns[str(kind)] = pa.array(["é", None, "", "long enough to lie outside a view"], kind)
    for kind in (pa.list_, pa.large_list, pa.list_view, pa.large_list_view):
        columns[kind.__name__] = pa.array(lists, kind(pa.int32()))
    return pa.table({"row": range(4), **columns}, metadata={"made by": "a test"})
