import os
import random

import pytest

from dsguard.errors import RefusedError
from dsguard.formats.recordio import surveying
from dsguard.formats.recordio.reindex import rebuilt_index
from tests.builders import image, put, samples
from tests.formats.readout import overwrite, picked, read_out
from tests.formats.recordio.builders import MAGIC, faces, frame, pack, packed, write, write_index

PAYLOADS = packed(samples(12))


def read(path, quick=False):
    return read_out("recordio", path, quick)


def payloads(out):
    return [record and record[0] for record in out.records]


@pytest.fixture
def rec(tmp_path):
    return tmp_path / "train.rec"


@pytest.fixture(params=["one span", "many spans"])
def spans(request, monkeypatch):
    if request.param == "many spans":
        monkeypatch.setattr(surveying, "SPAN_BYTES", 3000)
        monkeypatch.setattr(surveying, "_LARGE_RECORD", 1)


def test_reads_the_frames_that_mxnet_wrote(rec):
    put(rec, bytes.fromhex("0a23d7ce04000020616263640a23d7ce000000400a23d7ce05000060780a23d7ce000000"))
    assert payloads(read(rec)) == [b"abcd" + MAGIC * 2 + b"x" + MAGIC]


@pytest.mark.parametrize("indexed", [True, False])
def test_random_payloads_read_alike_in_every_way(rec, spans, indexed):
    rng = random.Random(1)
    pieces = [MAGIC, MAGIC, b"", b"x", b"abcd", rng.randbytes(700)]
    given = [b"".join(rng.choices(pieces, k=rng.randrange(6))) for _ in range(200)]
    offsets = write(rec, given, keys=rng.sample(range(1000), 200), indexed=indexed)
    out, quick = read(rec), read(rec, quick=True)
    assert (out.faults, payloads(out), out.offsets) == ([], given, offsets)
    assert (quick.sizes, quick.offsets, quick.keys) == (list(map(len, given)), offsets, out.keys)
    rows = rng.sample(range(200), 50)
    some = picked("recordio", out, rows)
    assert (payloads(some), some.keys) == ([given[row] for row in rows], [out.keys[row] for row in rows])
    assert "not-image-records" in out.parts[0].traits


@pytest.mark.parametrize("indexed", [True, False])
@pytest.mark.parametrize("harm", ["magic", "first magic", "longer", "lost bytes", "odd lost bytes"])
def test_damage_costs_one_record_which_keeps_its_number(rec, spans, indexed, harm):
    offsets = write(rec, PAYLOADS, indexed=indexed and "lost" not in harm)
    victim = 0 if harm == "first magic" else 5
    at, data = offsets[victim], rec.read_bytes()
    if "magic" in harm:
        overwrite(rec, at, bytes(4))
    elif harm == "longer":
        overwrite(rec, at + 6, b"\x10")
    else:
        put(rec, data[: at + 100] + data[at + 200 + ("odd" in harm) :])
    out = read(rec)
    assert out.faults == read(rec, quick=True).faults == [("container-corrupt", victim)]
    assert payloads(out) == [*PAYLOADS[:victim], None, *PAYLOADS[victim + 1 :]]


def test_index_exposes_a_length_that_became_shorter(rec):
    overwrite(rec, write(rec, PAYLOADS)[5] + 5, b"\0")
    assert (read(rec).faults, len(read(rec).records)) == ([("container-corrupt", 5)], 12)


@pytest.mark.parametrize("into", [0, 3, 8, 100])
def test_cut_says_how_many_indexed_records_are_lost(rec, spans, into):
    os.truncate(rec, write(rec, PAYLOADS)[7] + into)
    out = read(rec)
    assert [(f.rule, f.record, f.count) for f in out.findings] == [("container-corrupt", 7, 5)]
    assert (payloads(out), out.keys[11]) == (PAYLOADS[:7] + [None] * 5, "11")
    with pytest.raises(RefusedError, match="hide the loss"):
        rebuilt_index(str(rec))


def test_every_cut_inside_a_record_is_found_without_an_index(rec):
    whole = frame(b"abc") + frame(b"abcd" + MAGIC + b"e")
    for size in set(range(4, len(whole))) - {12}:
        assert {rule for rule, _ in read(put(rec, whole[:size])).faults} == {"container-corrupt"}, size


def test_zeros_after_the_last_record_are_damage_but_no_record(rec):
    put(rec, b"".join(map(frame, PAYLOADS)) + bytes(5000))
    assert (read(rec).faults, payloads(read(rec))) == ([("container-corrupt", None)], PAYLOADS)


def test_endless_damage_gives_a_bounded_number_of_findings(rec):
    assert len(read(put(rec, (MAGIC + b"\0\0\0\x20") * 30_000), quick=True).findings) <= 10_001


def test_magic_that_the_writer_left_in_a_payload_warns(rec):
    put(rec, frame(b"a") + MAGIC + b"\x08\0\0\0" + MAGIC + b"abcd")
    assert [(f.severity, f.record) for f in read(rec).findings] == [("warning", 1)]


WRONG_INDEXES = {
    "shifted": lambda entries: [(key, at + 4 * (key == 103)) for key, at in entries],
    "all shifted": lambda entries: [(key, at + 4) for key, at in entries],
    "short": lambda entries: entries[:-2],
    "repeated offset": lambda entries: [*entries, (999, entries[3][1])],
    "past the end": lambda entries: [*entries[:-1], (111, 10**9)],
    "empty": lambda entries: [],
}


@pytest.mark.parametrize("fault", WRONG_INDEXES)
def test_wrong_index_condemns_no_record_and_is_rebuilt(rec, spans, fault):
    keys = list(range(100, 112))
    given = [pack(0, image(key), key) for key in keys]
    entries = list(zip(keys, write(rec, given, keys), strict=True))
    right = rec.with_suffix(".idx").read_bytes()
    write_index(rec, WRONG_INDEXES[fault](entries))
    out = read(rec)
    assert (set(out.faults), payloads(out)) == ({("index-mismatch", None)}, given)
    assert rebuilt_index(str(rec)) == right


def test_rebuilt_index_keeps_keys_that_the_headers_lack(rec):
    offsets = write(rec, PAYLOADS)
    write_index(rec, [(50 - row, at + 4 * (row == 3)) for row, at in enumerate(offsets)])
    assert rebuilt_index(str(rec)).split()[::2] == [b"%d" % (50 - row) for row in range(12)]


def test_repeated_key_is_an_error(rec):
    write(rec, PAYLOADS, keys=[0, *range(11)])
    assert "repeats key 0" in read(rec).messages


@pytest.mark.parametrize(
    ("line", "warned"),
    [("{}\t{}\r\n", False), ("img {}\t{}\n", False), ("{} {}\n", True), ("{}\t{}\n\n", True)],
)
def test_index_as_people_save_it(rec, line, warned):
    lines = [line.format(*entry) for entry in enumerate(write(rec, PAYLOADS))]
    put(rec.with_suffix(".idx"), "".join(reversed(lines)))
    out = read(rec)
    assert ([f.severity for f in out.findings], out.keys[3][-1]) == (["warning"] * warned, "3")


@pytest.mark.parametrize("indexed", [True, False])
@pytest.mark.parametrize("listed", [12, 15])
def test_list_longer_than_the_file_warns(rec, indexed, listed):
    write(rec, PAYLOADS, indexed=indexed)
    put(rec.with_suffix(".lst"), "".join(f"{n}\t0\t{n}.jpg\r\n" for n in range(listed)) + "\n")
    assert read(rec).faults == [("count-mismatch", None)] * (listed > 12)


def test_payload_too_short_for_its_header_is_that_records_error(rec):
    write(rec, [b"junk", *PAYLOADS, image(1)])
    assert read(rec).faults == [("image-undecodable", 0), ("image-undecodable", 13)]


def test_vector_labels(rec):
    write(rec, [pack([n, 0.5, 2], image(n)) for n in range(3)])
    assert read(rec).column("label") == [[n, 0.5, 2] for n in range(3)]


def test_detection_labels(rec):
    box, flat = [0, 0.1, 0.1, 0.5, 0.5], [0, 0.5, 0.1, 0.5, 0.5]
    labels = [box, box * 2, box + [-1] * 5, box[:4], flat, box + flat]
    write(rec, [pack([2, 5, *label], image(0)) for label in labels])
    found = [(f.severity, f.record) for f in read(rec).findings]
    assert found == [("error", 3), ("warning", 4), ("warning", 5)]


@pytest.mark.parametrize("indexed", [True, False])
@pytest.mark.parametrize("vector", [True, False])
def test_insightface_metadata_are_no_records(rec, spans, indexed, vector):
    given = faces(vector=vector)
    write(rec, given.values(), list(given), indexed)
    out = read(rec)
    assert (out.findings, out.column("label")) == ([], [0] * 4 + [1] * 4 + [2] * 4)
    assert read(rec, quick=True).keys == [str(key) for key in range(1, 13)]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({0: None}, ("index-mismatch", None)),
        ({3: None}, ("count-mismatch", None)),
        ({4: pack(1, image(4), 4)}, ("index-mismatch", 3)),
        ({15: pack([9, 40], b"", 15)}, ("index-mismatch", None)),
    ],
)
def test_insightface_faults(rec, change, expected):
    given = {key: payload for key, payload in (faces() | change).items() if payload}
    write(rec, given.values(), list(given))
    assert read(rec).faults == [expected]


def test_keys_from_one_are_an_error_only_for_insightface(rec):
    write(rec, PAYLOADS, list(range(1, 13)))
    assert [f.severity for f in read(rec).findings] == ["note"]
    put(rec.parent / "property", "3,32,32")
    assert [f.severity for f in read(rec).findings] == ["error"]


def test_corpus(corpus):
    outs = {f"{p.parent.name}/{p.stem}": read(p) for p in (corpus / "recordio").glob("*/*.rec")}
    short = [("count-mismatch", None)]
    assert {name: (len(out.records), out.faults) for name, out in outs.items()} == {
        "aircraft/val": (10000, []),
        "cgzzt/train": (1380, short),
        "cgzzt/val": (392, short),
        "image-detect/val": (4, []),
    }
