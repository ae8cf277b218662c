import gzip
import json
import random
import zlib
from pathlib import Path

import numpy as np
import pytest

import dsguard
from dsguard.formats import sequential
from dsguard.formats.tfrecord import walk
from dsguard.scanning import survey
from tests.builders import cut, found, image, image_folder, put, samples
from tests.formats.contract import ContainerContract
from tests.formats.readout import assert_picks_as_read, damaged, read_out
from tests.formats.tfrecord.builders import example, framed, header, labelled, payloads_of

PAYLOADS = [b"record %d" % number * 9 for number in range(6)]
WHOLE = framed(PAYLOADS)
STEP = len(WHOLE) // 6


class TestContract(ContainerContract):
    format = "tfrecord"

    def build(self, folder, records):
        self.known = dict(zip(labelled(records), records, strict=True))
        return put(folder / "data.tfrecord", framed(labelled(records)))

    def load(self, shard):
        with open(shard, "rb") as file:
            return [self.known[payload] for payload in payloads_of(file.read())]


@pytest.fixture
def read(tmp_path):
    return lambda data, name="a.tfrecord": read_out("tfrecord", put(tmp_path / name, data))


@pytest.fixture
def scan(tmp_path):
    return lambda examples, **options: dsguard.scan(put(tmp_path / "a.tfrecord", framed(examples)), **options)


def test_known_vectors(read):
    assert read(bytes.fromhex("0300000000000000 b099490e 616263 6e57f121")).records == [(b"abc",)]
    assert read(framed([bytes.fromhex("0a0e0a0c0a016112071a050a0301ac02")])).column("a") == [[1, 300]]


def test_any_flipped_bit_costs_its_record_alone(read):
    for at in [*range(14), *range(3 * STEP, 4 * STEP), len(WHOLE) - 1]:
        out = read(WHOLE[:at] + bytes([WHOLE[at] ^ 4]) + WHOLE[at + 1 :])
        assert out.faults == [("container-corrupt", at // STEP)]
        assert out.records == [None if n == at // STEP else (p,) for n, p in enumerate(PAYLOADS)]


def test_any_cut_inside_a_record(read):
    for length in range(2 * STEP + 1, 3 * STEP):
        assert read(WHOLE[:length]).faults == [("container-corrupt", 2)]
    assert "without an error" in read(WHOLE[: STEP + 5]).messages


@pytest.mark.parametrize("tail", [bytes(4096), header(1 << 50) + b"x"], ids=["zeros", "terabytes"])
def test_bad_tail(read, tail):
    assert read(WHOLE + tail).faults == [("container-corrupt", 6)]


@pytest.mark.parametrize(("compress", "name"), [(gzip.compress, "a.tfrecord.gz"), (zlib.compress, "a.zlib")])
def test_compressed_file_and_its_missing_trailer(read, compress, name):
    whole, short = read(compress(WHOLE), name), read(compress(WHOLE)[:-3], name)
    assert whole.records == short.records == [(payload,) for payload in PAYLOADS]
    assert (whole.faults, short.faults) == ([], [("container-corrupt", None)])


def test_compressed_header_that_claims_terabytes(read):
    assert read(gzip.compress(header(1 << 40) + b"x"), "a.tfrecord.gz").faults == [("container-corrupt", 0)]


def test_gzip_under_a_plain_name_is_told_from_damage(tmp_path):
    report = dsguard.scan(put(tmp_path / "a.tfrecord", gzip.compress(WHOLE)))
    assert (report.ok, report.datasets[0].checked) == (True, 6)
    assert "compression_type='GZIP'" in report.findings[0].message


def test_found_by_content_but_not_in_tensorboard_logs(tmp_path):
    put(tmp_path / "train-00000-of-00001", WHOLE)
    put(tmp_path / "events.out.tfevents.1.host", WHOLE)
    assert [(d.format, d.records) for d in dsguard.scan(tmp_path).datasets] == [("tfrecord", 6)]


def test_spans_give_what_one_pass_gives(read, monkeypatch, tmp_path):
    data = WHOLE + bytes(30) + framed([WHOLE]) + WHOLE[:-3]
    put(tmp_path / "a.idx", "0 5\n")
    whole = read(data)
    monkeypatch.setattr(sequential, "SPAN_BYTES", 100)
    monkeypatch.setattr(walk, "BATCH_BYTES", 10)
    pieces = read(data)
    assert len(pieces.parts[0].spans) > 4
    assert (pieces.records, set(pieces.faults)) == (whole.records, set(whole.faults))


def test_picked_records_are_those_of_one_pass_whatever_the_damage(read):
    seeded = random.Random(0)
    for variant in [WHOLE, *(WHOLE + damaged(WHOLE * 2, seeded) for _ in range(100))]:
        assert_picks_as_read("tfrecord", read(variant), seeded)


@pytest.mark.parametrize("pack", [bytes, gzip.compress, lambda data: gzip.compress(data)[:-20]])
def test_short_records_read_together_give_what_they_give_one_by_one(read, monkeypatch, pack):
    seeded = random.Random(1)
    variants = [pack(WHOLE + damaged(WHOLE * 3, seeded)) for _ in range(60)]
    monkeypatch.setattr(walk, "BATCH_BYTES", 3 * STEP - 5)
    together = list(map(read, variants))
    monkeypatch.setattr(walk, "_short_frames", lambda *_: None)
    for fast, slow in zip(together, map(read, variants), strict=True):
        assert (fast.records, fast.offsets, fast.findings) == (slow.records, slow.offsets, slow.findings)


def test_many_large_files_are_not_walked_to_cut_them(tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "ENOUGH_FILES", 2)
    payloads = [bytes([number]) * 1_000_000 for number in range(80)]
    paths = [put(tmp_path / f"in/a-{n}.tfrecord", framed(payloads[40 * n : 40 * (n + 1)])) for n in range(2)]
    alone, together = (dsguard.scan(given).datasets[0] for given in (paths[0], paths))
    assert (len(alone.parts[0].spans), len(together.parts[0].spans), together.checked) == (2, 1, 80)
    shards = dsguard.shard(tmp_path / "in", shards=7).paths
    assert [payload for shard in shards for payload in payloads_of(Path(shard).read_bytes())] == payloads


def test_features_that_differ(scan):
    features = [{"x": [float(n), 1.0], "label": n % 2, "name": b"n"} for n in range(40)]
    del features[3]["label"]
    features[5]["x"] = [1.0, 2.0, 3.0]
    features[7]["label"] = 1.0
    features[9]["x"] = [float("nan"), 0.0]
    features[11]["name"] = [b"a", b"b"]
    features[13]["label"] = [0, 1]
    examples = [*map(example, features), b"\xff\xff junk"]
    odd = [("shape-mismatch", record) for record in (3, 5, 7, 11, 13, 40)]
    assert sorted(found(scan(examples))) == [("non-finite", 9), *odd]


def test_lengths_that_vary_by_nature_are_no_finding(scan):
    boxes = [1] * 17 + [0, 2, 1]
    examples = [
        example(
            {"tokens": list(range(n + 1)), "object/xmin": [0.5] * count, "object/name": [b"cat"] * count},
            {"steps": [[1.0, 2.0]] * n},
        )
        for n, count in enumerate(boxes)
    ]
    assert found(scan(examples)) == []


def test_raw_pixels_of_another_size(scan):
    rng = np.random.default_rng(0)
    examples = [example({"image_raw": rng.bytes(700 if n == 4 else 784)}) for n in range(12)]
    assert found(scan(examples)) == [("shape-mismatch", 4)]


def test_images_in_lists_are_checked(scan):
    clips = [[image(n), image(n + 9)][: n % 2 + 1] for n in range(4)]
    clips[3][1] = cut(clips[3][1])
    assert found(scan([example({}, {"frames": clip}) for clip in clips])) == [("image-undecodable", 3)]


def test_what_an_image_says_itself_is_checked_but_not_converted(scan, tmp_path):
    features = [
        {"image/encoded": data, "image/class/label": label, "image/height": 32, "image/format": b"jpeg"}
        for data, label in samples(6)
    ]
    del features[2]["image/height"]
    assert found(scan(map(example, features))) == [("shape-mismatch", 2)]
    dsguard.shard(tmp_path / "a.tfrecord", to="recordio")
    assert dsguard.verify(tmp_path / "a.shards", against=tmp_path / "a.tfrecord").ok


@pytest.mark.parametrize(("wrong", "faults"), [(None, 0), ("0 1\n", 1), ("", 1)])
def test_dali_index(read, tmp_path, wrong, faults):
    lines = [f"{n * STEP} {STEP}\n" for n in range(6)]
    lines[4] = lines[4] if wrong is None else wrong
    put(tmp_path / "a.tfrecord.idx", "".join(lines))
    assert read(WHOLE).faults == [("index-mismatch", None)] * faults


def test_tensorflow_datasets_count(read, tmp_path):
    info = {"name": "toy", "splits": [{"name": "train", "shardLengths": ["6", "7"]}]}
    put(tmp_path / "dataset_info.json", json.dumps(info))
    assert read(WHOLE, "toy-train.tfrecord-00000-of-00002").faults == []
    assert read(WHOLE, "toy-train.tfrecord-00001-of-00002").faults == [("count-mismatch", None)]


def test_images_convert_to_the_usual_features(tmp_path):
    result = dsguard.shard(image_folder(tmp_path / "pets", 2), to="tfrecord")
    with open(result.paths[0], "rb") as file:
        written = payloads_of(file.read())
    assert written == [
        example({"image/encoded": image(n), "image/class/label": n, "image/format": b"jpeg"})
        for n in range(2)
    ]


def test_corpus(corpus):
    report = dsguard.scan(corpus / "tfrecord")
    assert (found(report), sorted(d.records for d in report.datasets)) == ([], [2, 4, 4])
