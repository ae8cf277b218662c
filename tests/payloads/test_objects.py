import os
import pickle
from collections import OrderedDict

import msgpack
import numpy as np
import pytest

from dsguard.model.columns import Blobs
from dsguard.payloads import objects, pickled
from tests.builders import image

JPEG = image(0)


def taken_apart(value):
    values = Blobs.of([value])
    return objects.content(values, objects.plan(values)).fields


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
@pytest.mark.parametrize(
    "record",
    [
        (JPEG, 7),
        ((JPEG,), np.array([7])),
        [np.frombuffer(JPEG, np.uint8), np.int32(7)],
        [np.frombuffer(JPEG, np.uint8).copy(), 7],
        OrderedDict(label=7, image=bytearray(JPEG)),
    ],
    ids=range(5),
)
def test_finds_image_and_label(record, protocol):
    fields = taken_apart(pickle.dumps(record, protocol))
    assert list(fields) == ["image", "label"]
    assert (fields["image"].column.at(0), fields["label"].column[0]) == (JPEG, 7)


def test_msgpack_numpy():
    array = {b"nd": True, b"type": "|u1", b"kind": b"", b"shape": [len(JPEG)], b"data": JPEG}
    assert list(taken_apart(msgpack.packb([array, 7]))) == ["image", "label"]


def test_other_values_stay_in_a_field_and_are_no_label():
    assert list(taken_apart(pickle.dumps({"image": JPEG, "width": 32}))) == ["image", "other_values"]


def test_nothing_is_run(tmp_path):
    class Folder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    assert "image" in taken_apart(pickle.dumps((JPEG, Folder())))
    assert not (tmp_path / "made").exists()


def test_cycles_and_deep_nesting_end():
    cycle = [JPEG]
    cycle += [cycle] * 5
    assert "image" in taken_apart(pickle.dumps(cycle))
    assert len(objects.leaves(pickled.outline(b"\x80\x02N" + b"\x85" * 50_000 + b"."))) == 1


@pytest.mark.parametrize("protocol", range(2, 6))
def test_outline_equals_plain_data(protocol):
    shared = [1.5, None, True]
    data = {"a": [shared, shared, -(2**70)], b"b": {"é": b"\xff", 3: b""}, "many": list(range(2500))}
    assert pickled.outline(pickle.dumps(data, protocol)) == data
