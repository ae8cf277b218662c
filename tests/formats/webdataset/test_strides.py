import random
import tarfile
from dataclasses import replace

import pyarrow.parquet as pq
import pytest

import dsguard
from dsguard.formats import sequential
from dsguard.formats.webdataset import layout, read, strides
from dsguard.formats.webdataset.members import Walk
from tests.builders import put
from tests.formats.readout import Readout, assert_picks_as_read, damaged, picked, read_out
from tests.formats.webdataset.builders import archive, entry, members_of

LAYOUTS = [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT]
ODDITIES = [
    [entry("folder", tarfile.DIRTYPE)],
    [entry("link.bin", tarfile.SYMTYPE, "0.bin")],
    [("README", b"1")],
    [("d/._0.bin", b"")],
    [("__meta__/a.bin", b"1")],
    [("0.bin", b"its key comes back")],
    [("twice.bin", b"1"), ("twice.BIN", b"2")],
    [("dot.v2.bin", b"1"), ("dot.v2.cls", b"2")],
    [("other.txt", b"1"), ("other.CLS", b"2")],
    [("d" * 120 + "/long.bin", b"1"), ("ü.bin", b"2")],
    [("a.b/c.bin", b"1"), ("a.b/c.cls", b"2"), ("a.b/d.", b"3"), ("n" * 96 + ".bin", b"4")],
    [("nested.bin", archive([("inner.bin", b"1"), ("inner.cls", b"2")])[:4096])],
    [("larger-than-a-stride.bin", bytes(30_000))],
]


def plain(count, seeded):
    sizes = [0, 1, 511, 512, 513, 1500]
    return [
        [(f"{key}.bin", seeded.randbytes(seeded.choice(sizes))), (f"{key}.cls", b"%d" % key)]
        for key in range(count)
    ]


def joined(groups):
    return [member for group in groups for member in group]


def outcome(path, quick):
    out = read_out("webdataset", path, quick)
    # Only the findings of an archive that was cut into spans have their keys already.
    findings = sorted(repr(replace(finding, key=None)) for finding in out.findings)
    return out.keys, out.sizes, out.offsets, out.records, findings


@pytest.mark.parametrize("form", LAYOUTS)
def test_sound_samples_are_not_walked(tmp_path, monkeypatch, form):
    monkeypatch.setattr(strides, "BATCH_BYTES", 20_000)
    monkeypatch.setattr(strides, "HEAD_RECORDS", 1)
    path = put(tmp_path / "a.tar", archive(joined(plain(2000, random.Random(0))), layout=form))
    whole, walked, member = read_out("webdataset", path), [], Walk._member
    monkeypatch.setattr(Walk, "_member", lambda *given: walked.append(given) or member(*given))
    again = Readout(whole.parts)
    again.add(read, whole.parts[0].spans[0], False)
    rows = random.Random(0).sample(range(1999), 500)
    assert picked("webdataset", whole, rows).records == [whole.records[row] for row in rows]
    assert len(walked) == 2
    assert b"".join(data for *_, data in again.records) == b"".join(data for _, data in members_of(path))


@pytest.mark.parametrize("form", LAYOUTS)
@pytest.mark.parametrize("span_bytes", [1 << 20, 30_000], ids=["whole", "cut"])
def test_strides_give_what_the_walk_gives(tmp_path, monkeypatch, form, span_bytes):
    monkeypatch.setattr(sequential, "SPAN_BYTES", span_bytes)
    seeded = random.Random(form)
    for _ in range(40):
        monkeypatch.setattr(strides, "BATCH_BYTES", seeded.choice([5_000, 12_288, 25_000]))
        monkeypatch.setattr(strides, "HEAD_RECORDS", seeded.choice([1, 1, 256]))
        groups = plain(40, seeded)
        for oddity in seeded.sample(ODDITIES, seeded.randrange(3)):
            groups.insert(seeded.randrange(1, len(groups) + 1), oddity)
        data = archive(joined(groups), layout=form)
        for _ in range(seeded.randrange(3)):
            data = data[:512] + damaged(data[512:], seeded)
        path, quick = put(tmp_path / "a.tar", data), seeded.random() < 0.3
        with monkeypatch.context() as patch:
            patch.setattr(layout, "SMALL_SAMPLE", 0)
            walked = outcome(path, quick)
        assert outcome(path, quick) == walked
        assert_picks_as_read("webdataset", read_out("webdataset", path), seeded)


@pytest.mark.parametrize("between", [[], [entry("d", tarfile.DIRTYPE)]], ids=["last", "after-a-folder"])
def test_a_conversion_sees_all_fields_of_the_first_samples(tmp_path, between):
    members = [*joined(plain(5, random.Random(0))), *between, ("5.bin", b"1"), ("5.cls", b"5")]
    path = put(tmp_path / "a.tar", archive([*members, ("5.txt", b"caption")]))
    (shard,) = dsguard.shard(path, to="parquet").paths
    assert pq.read_table(shard)["txt"].to_pylist() == [None] * 5 + ["caption"]


def test_no_flipped_header_byte_passes(tmp_path, monkeypatch):
    monkeypatch.setattr(strides, "HEAD_RECORDS", 1)
    data = archive([(f"{key}.bin", b"") for key in range(4)], layout=tarfile.USTAR_FORMAT)
    for at in range(512, 1024):
        path = put(tmp_path / "a.tar", data[:at] + bytes([data[at] ^ 8]) + data[at + 1 :])
        assert ("container-corrupt", 1) in read_out("webdataset", path).faults
