import random
import tarfile

import pytest

from dsguard import storage
from dsguard.formats import sequential
from dsguard.formats.sequential import Source, Stretch
from dsguard.formats.webdataset import batches, strides
from dsguard.formats.webdataset.members import Walk, decoded
from tests.builders import put
from tests.formats.readout import assert_picks_as_read, damaged, read_out
from tests.formats.webdataset.builders import archive, entry, labelled, members_of, places

WHOLE = archive(labelled(6))
AT = places(WHOLE)


@pytest.fixture
def read(tmp_path):
    def both_ways(data):
        path = put(tmp_path / "a.tar", data)
        full, quick = read_out("webdataset", path), read_out("webdataset", path, quick=True)
        assert (quick.keys, quick.sizes, quick.offsets) == (full.keys, full.sizes, full.offsets)
        return full

    return both_ways


def lost(out):
    return [row for row, record in enumerate(out.records) if record is None]


def with_size(data, header, field):
    """The same archive with another size in one header, and the checksum to match."""
    block = bytearray(data[header : header + 512])
    block[124:136], block[148:156] = field, b" " * 8
    block[148:155] = b"%06o\0" % sum(block)
    return data[:header] + block + data[header + 512 :]


@pytest.mark.parametrize("layout", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_members_are_those_that_tarfile_finds(tmp_path, layout):
    rng = random.Random(0)
    names = ["a.b", "x" * 100, "d" * 120 + "/" + "e" * 90, "ü\udcff\n.txt", "with path=x.y"]
    names += ["n" * 700] * (layout != tarfile.USTAR_FORMAT)
    members = [(name, rng.randbytes(size)) for name in names for size in (0, 1, 511, 512, 513)]
    members[3:3] = [
        entry("d", tarfile.DIRTYPE),
        entry("l", tarfile.SYMTYPE, "t"),
        entry("f", tarfile.FIFOTYPE),
    ]
    path = put(tmp_path / "a.tar", archive(members, layout=layout))
    with storage.open_file(str(path)) as file:
        walk = Walk(Source(file, None, small_reads=False), Stretch(), None)
        assert [(decoded(m.name), bytes(m.data)) for m in walk if m.kind == "file"] == members_of(path)


def test_every_cut_that_loses_data_is_an_error(read):
    end = AT["005.cls"].offset_data + 512
    for length in [*range(512, end + 1, 256), *range(300, end, 397)]:
        out = read(WHOLE[:length])
        assert {rule for rule, _ in out.faults} == {"container-corrupt"}, length
        whole = sum(AT[f"{n:03}.cls"].offset_data < length for n in range(6))
        assert len(out.records) - len(lost(out)) == whole or not whole


def test_silent_cut_names_the_last_whole_sample(read):
    out = read(WHOLE[: AT["003.jpg"].offset])
    assert (out.faults, lost(out)) == ([("container-corrupt", None)], [])
    assert "the last whole sample is 002" in out.messages


@pytest.mark.parametrize("padding", [512, 1024, 10240])
def test_any_closing_zeros_will_do(read, padding):
    assert read(WHOLE[: AT["005.cls"].offset_data + 512] + bytes(padding)).faults == []


@pytest.mark.parametrize("member", ["000.jpg", "003.jpg", "003.cls", "005.cls"])
@pytest.mark.parametrize("junk", [b"\1", bytes(512)], ids=["byte", "zeros"])
def test_damaged_header_costs_one_sample(read, member, junk):
    at = AT[member].offset_data - 512
    out = read(WHOLE[:at] + junk + WHOLE[at + len(junk) :])
    assert (len(out.records), lost(out)) == (6, [int(member[:3])])


def test_reading_goes_on_after_lost_bytes(read):
    at = AT["002.jpg"].offset_data + 100
    out = read(WHOLE[:at] + WHOLE[at + 700 :])
    assert (len(out.records), lost(out)) == (6, [2])


def test_download_that_left_zeros(read):
    at = AT["002.jpg"].offset_data + 100
    out = read(WHOLE[:at] + bytes(len(WHOLE) - at))
    assert (lost(out), "unfinished download" in out.messages) == ([2], True)


def test_joined_archives(read):
    out = read(WHOLE + archive([(f"x{name}", value) for name, value in labelled(2)]))
    assert (len(out.records), lost(out), out.faults) == (8, [], [("container-corrupt", None)])


def test_header_that_claims_terabytes(read):
    out = read(with_size(WHOLE, AT["004.jpg"].offset_data - 512, b"\x80" + (1 << 50).to_bytes(11)))
    assert out.faults == [("container-corrupt", 4)]


def test_sparse_member_is_unchecked(read):
    sparse = entry("003.npy", tarfile.GNUTYPE_SPARSE)
    assert read(archive([*labelled(3), sparse], layout=tarfile.GNU_FORMAT)).faults == [("unchecked", 3)]


@pytest.mark.parametrize("mode", ["w:gz", "w:bz2", "w:xz"])
def test_compressed_archive_and_its_missing_trailer(read, mode):
    data = archive(labelled(6), mode)
    assert read(data).records == read(WHOLE).records
    out = read(data[:-2])
    assert (out.records, out.faults) == (read(WHOLE).records, [("container-corrupt", None)])


def test_spans_give_what_one_pass_gives(read, monkeypatch, tmp_path):
    members = [*labelled(12), ("zz.tar", WHOLE), *labelled(1), ("d/._a.jpg", b"")]
    data = bytearray(archive(members))
    data[places(data)["007.jpg"].offset] ^= 1
    put(tmp_path / "sizes.json", '{"a.tar": 3}')
    whole = read(data)
    monkeypatch.setattr(sequential, "SPAN_BYTES", 4000)
    monkeypatch.setattr(batches, "BATCH_BYTES", 1000)
    monkeypatch.setattr(strides, "BATCH_BYTES", 1000)
    pieces = read(data)
    assert len(pieces.parts[0].spans) > 8
    assert (pieces.records, pieces.parts[0].records) == (whole.records, len(whole.records))
    assert sorted(pieces.faults, key=str) == sorted(whole.faults, key=str)


@pytest.mark.parametrize("span_bytes", [1 << 20, 3000], ids=["fetched together", "too far apart"])
def test_picked_samples_are_those_of_one_pass_whatever_the_damage(tmp_path, monkeypatch, span_bytes):
    monkeypatch.setattr(sequential, "SPAN_BYTES", span_bytes)
    odd = [("a" * 120 + ".jpg", b"1"), ("README", b"2"), ("a" * 120 + ".cls", b"3"), ("b.v2.jpg", b"4")]
    data, seeded = archive([*labelled(4), *odd, ("b.v2.cls", b"5"), *labelled(2)]), random.Random(0)
    for variant in [data, *(damaged(data, seeded) for _ in range(150))]:
        whole = read_out("webdataset", put(tmp_path / "a.tar", variant))
        assert_picks_as_read("webdataset", whole, seeded)
