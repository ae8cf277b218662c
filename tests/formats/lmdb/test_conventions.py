import os
import pickle
from functools import partial

import msgpack
import numpy as np
import pytest

from dsguard.formats.lmdb import spans
from tests.builders import image, put, samples
from tests.formats.lmdb.builders import caffe, datum, field, folder2lmdb, scene_text, stylegan, write
from tests.formats.readout import read_out

RECORDS = samples(12)
IMAGES, LABELS = map(list, zip(*RECORDS, strict=True))


@pytest.fixture
def read(tmp_path):
    return lambda entries, quick=False: read_out("lmdb", write(tmp_path, entries), quick)


def without(entries, *keys):
    return {key: value for key, value in entries.items() if key not in keys}


def test_encoded_datums(read):
    out = read(caffe([*RECORDS, (IMAGES[0], -5)]))
    assert (out.findings, out.column("image")[:12], out.column("label")) == ([], IMAGES, [*LABELS, -5])
    assert out.parts[0].traits == {}


@pytest.mark.parametrize("junk", [b"", b"junk", image(0), datum(image(0), 1)[:99]], ids=len)
def test_junk_first_value_is_that_records_error(read, junk):
    assert read(caffe(RECORDS) | {b"00000000_0.jpg": junk}).faults == [("image-undecodable", 0)]


def test_raw_and_float_datums_of_the_wrong_size(read):
    raw = [(bytes(size), 1, (3, 2, 2)) for size in (12, 11, 0)]
    floats = [([0.5] * size, 1, (3, 2, 2)) for size in (12, 13)]
    out = read(caffe(raw + floats))
    assert sorted(out.faults) == [("shape-mismatch", row) for row in (1, 2, 4)]
    assert out.column("float_data")[3] == np.full(12, 0.5, "f4").tobytes()


def test_datum_with_an_image_but_no_encoded_flag(read):
    assert "`encoded` is not set" in read({b"0": field(4, IMAGES[0]) + field(5, 1)}).messages


def test_datum_fields_in_any_order_and_unknown_ones(read):
    out = read({b"0": field(7, 1) + field(9, 3) + field(5, 2) + field(4, IMAGES[0])})
    assert [out.column(name) for name in ("image", "label", "other_fields")] == [
        IMAGES[:1],
        [2],
        [field(9, 3)],
    ]


def test_count_key_among_datums_is_no_record_but_stops_caffe(read):
    out = read(caffe(RECORDS) | {b"num-samples": b"12"})
    assert (out.faults, len(out.records), list(out.parts[0].traits)) == ([], 12, ["not-datums"])


def test_caffe2(read):
    def value(image, label):
        return field(1, field(2, 4) + field(6, image)) + field(1, field(2, 2) + field(4, label))

    out = read({b"%02d" % row: value(*record) for row, record in enumerate(RECORDS)} | {b"12": b"\x0ajunk"})
    assert (out.column("image")[:12], out.column("label")[:12]) == (IMAGES, LABELS)
    assert out.faults == [("image-undecodable", 12)]


def test_raw_caffe2_of_the_wrong_size(read):
    head = field(1, 2) + field(1, 2) + field(1, 3) + field(2, 3)
    out = read({b"%d" % row: field(1, head + field(5, bytes(size))) for row, size in enumerate((12, 12, 9))})
    assert out.faults == [("shape-mismatch", 2)]


def test_bare_images_with_a_junk_value(read):
    out = read({b"%040x" % hash((row, 1)): value for row, value in enumerate([*IMAGES, b"junk"])})
    assert sorted(out.column("image")) == sorted([*IMAGES, b"junk"])


def test_other_values_beside_images_are_not_called_images(read):
    entries = {b"%d.jpg" % row: value for row, value in enumerate(IMAGES)}
    out = read(entries | {b"%d.json" % row: b"{}" for row in range(12)})
    assert sorted(filter(None, out.column("image"))) == sorted(IMAGES)


def test_scene_text_pairs_across_spans(read, monkeypatch):
    monkeypatch.setattr(spans, "SPAN_BYTES", 20_000)
    out = read(scene_text(IMAGES * 50))
    assert (out.findings, len(out.parts[0].spans) > 9) == ([], True)
    assert out.records == [(IMAGES[row % 12], f"wörd {row + 1}".encode()) for row in range(600)]


@pytest.mark.parametrize(
    ("entries", "record", "words"),
    [
        (without(scene_text(IMAGES), b"num-samples"), None, "is missing"),
        (scene_text(IMAGES) | {b"num-samples": b"15"}, None, "image-000000013 to image-000000015"),
        (scene_text(IMAGES) | {b"num-samples": b"9"}, None, "says 9, but"),
        (scene_text(IMAGES) | {b"num-samples": b"many"}, None, "is no number"),
        (without(scene_text(IMAGES), b"label-000000004"), 3, "no `label-` entry"),
        (without(scene_text(IMAGES), b"image-000000004"), None, "missing: image-000000004"),
        (without(stylegan(IMAGES), b"length"), None, "`length`"),
        (without(stylegan(IMAGES), b"8-00002"), 2, "no `8-` entry"),
        (without(folder2lmdb(RECORDS, pickle.dumps), b"3", b"4"), None, "lacks: 3, 4"),
        ({b"0": b"a", b"1": b"b", b"2": b"c", b"length": b"5"}, None, "missing: 3 to 4"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_counts_that_are_not_true(read, entries, record, words):
    out = read(entries, quick=True)
    assert (set(out.faults), words in out.messages) == ({("count-mismatch", record)}, True)


def test_cut_scene_text_yields_no_image_without_its_text(tmp_path):
    file = write(tmp_path, sorted(scene_text(IMAGES * 20).items()))
    os.truncate(file, file.stat().st_size // 2)
    assert not any(read_out("lmdb", file).records)


def test_all_resolutions_of_a_stylegan_image_are_one_record(read):
    out = read(stylegan(IMAGES))
    assert (out.findings, out.records) == ([], [(value + b"16", value + b"8") for value in IMAGES])


@pytest.mark.parametrize(
    ("names", "grouped"), [((b"img_%d", b"label_%d"), True), ((b"mask_%d", b"nomask_%d"), False)]
)
def test_numbered_pairs_are_told_from_classes(read, names, grouped):
    out = read({name % row: IMAGES[row] for name in names for row in range(12)})
    assert (out.findings, len(out.records)) == ([], 12 if grouped else 24)


def test_basicsr_keys_against_meta_info(tmp_path, read):
    put(tmp_path / "meta_info.txt", "\ufeffa.png (32,32,3) 1\r\nb.1.png (32,32,3) 1\r\nc.png (32,32,3) 1\r\n")
    out = read({b"a": IMAGES[0], b"b.1": IMAGES[1], b"d": IMAGES[2]})
    assert [(f.rule, f.severity) for f in out.findings] == [
        ("count-mismatch", "error"),
        ("count-mismatch", "warning"),
        ("index-mismatch", "warning"),
    ]


@pytest.mark.parametrize("dumps", [msgpack.packb, *(partial(pickle.dumps, protocol=p) for p in (2, 3, 4, 5))])
def test_images_in_serialised_values(read, dumps):
    entries = folder2lmdb(RECORDS, dumps)
    out = read(entries | {b"9": entries[b"9"][:-40]})
    in_key_order = [RECORDS[int(key)] for key in out.keys[:-1]]
    assert list(zip(out.column("image"), out.column("label"), strict=True))[:-1] == in_key_order
    assert out.faults == [("image-undecodable", 11)]


def test_msgpack_count_that_is_also_a_digit(read):
    assert read(folder2lmdb(RECORDS[:1] * 53, msgpack.packb)).findings == []


def test_corpus(corpus):
    outs = [read_out("lmdb", file) for file in sorted((corpus / "lmdb").rglob("data.mdb"))]
    assert [len(out.records) for out in outs] == [2, 2, 380, 380, 1, 1, 10, 10, 10]
    assert not any(out.findings for out in outs)
