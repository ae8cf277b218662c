from dataclasses import replace

import h5py
import numpy as np

import dsguard
from dsguard.model.finding import Finding, merged
from tests.builders import cut, image

NAN = Finding("non-finite", "warning", "holds NaN", array="data")


def test_only_runs_that_touch_and_say_the_same_are_joined():
    runs = [(0, 4, "data"), (2, 2, "label"), (4, 1, "data"), (4, 3, "other"), (6, 2, "data")]
    joined = merged(replace(NAN, record=first, count=count, array=array) for first, count, array in runs)
    assert [(f.record, f.count, f.array) for f in joined] == [(0, 5, "data"), *runs[1:2], *runs[3:]]


def test_single_records_keep_their_own_findings_and_arrays_get_one():
    singles = [replace(NAN, record=0), replace(NAN, record=1)]
    assert merged([*singles, NAN, NAN]) == [*singles, NAN]


def test_a_run_over_many_spans_is_one_finding(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["data"] = np.full((200_000, 2), np.nan)
    assert [(f.record, f.count) for f in dsguard.scan(tmp_path).findings] == [(0, 200_000)]


def test_a_bad_image_among_other_arrays_is_named(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["data"], file["label"] = np.arange(400.0).reshape(100, 4), np.arange(100) % 2
        for number, data in enumerate([image(0), cut(image(1)), image(2)]):
            file[f"previews/{number}"] = np.void(data)
    errors = [f for f in dsguard.scan(tmp_path).findings if f.severity == "error"]
    assert [(f.rule, f.array or f.key) for f in errors] == [("image-undecodable", "previews/1")]
