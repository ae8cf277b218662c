import io
import struct
import zipfile
import zlib
from pathlib import Path

import pytest

import dsguard
from dsguard.inspection.probe import probe
from dsguard.model.options import Hints
from tests.builders import found, image, put
from tests.formats.contract import ReadContract

MEMBERS = {f"pets/{title}/{seed}.jpg": image(seed) for title, seed in zip("aabb", range(4), strict=True)}


class Pipe(io.BytesIO):
    """Makes zipfile write as a streaming writer does, with each member's sizes after its data."""

    def seek(self, *position):
        raise OSError


def archive(members, method=zipfile.ZIP_DEFLATED, target=io.BytesIO, zip64=False):
    written = target()
    with zipfile.ZipFile(written, "w", method) as opened:
        for name, data in members.items():
            with opened.open(name, "w", force_zip64=zip64) as member:
                member.write(data)
    return written.getvalue()


class TestZip(ReadContract):
    format = "zip"

    def build(self, folder, records):
        members = {f"top/class{label}/{index:02}.jpg": data for index, (data, label) in enumerate(records)}
        return put(folder / "data.zip", archive(dict(reversed(members.items()))))

    def test_shards_are_class_folders(self, source, records, tmp_path):
        (shard,) = dsguard.shard(self.build(source, records), output=tmp_path / "out", shuffle=True).paths
        files = Path(shard).glob("class*/*.jpg")
        assert sorted((file.read_bytes(), int(file.parent.name[-1])) for file in files) == sorted(records)
        assert dsguard.verify(tmp_path / "out", against=source).ok


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_flipped_bit_names_its_member(tmp_path, method):
    data = bytearray(archive(MEMBERS | {"labels.json": bytes(range(256))}, method))
    data[data.index(b"pets/b/2.jpg") + 700] ^= 1
    data[data.index(b"labels.json") + 100] ^= 1
    report = dsguard.scan(put(tmp_path / "a.zip", data))
    assert [(f.rule, f.record, f.key) for f in report.failing] == [
        ("container-corrupt", None, "labels.json"),
        ("container-corrupt", 2, "pets/b/2.jpg"),
    ]


@pytest.mark.parametrize("form", [{}, {"zip64": True}, {"target": Pipe}, {"target": Pipe, "zip64": True}])
def test_cut_off_archive_is_salvaged(tmp_path, form):
    data = archive(MEMBERS, **form)
    path = put(tmp_path / "a.zip", data[: data.index(b"pets/b/3.jpg") + 100])
    assert found(dsguard.scan(path), "error") == [("container-corrupt", None), ("container-corrupt", 3)]
    (shard,) = dsguard.shard(path, drop_bad=True).paths
    assert [file.read_bytes() for file in sorted(Path(shard).rglob("*.jpg"))] == list(MEMBERS.values())[:3]


def test_lost_bytes_cost_one_member(tmp_path):
    data = archive(MEMBERS)
    start = data.index(b"pets/a/1.jpg") + 100
    report = dsguard.scan(put(tmp_path / "a.zip", data[:start] + data[start + 300 :]))
    assert (report.datasets[0].records, report.bad_records()) == (4, [1])


def test_splits_and_mac_members(tmp_path):
    members = {
        f"{split}/{name[5:]}": data + split.encode()
        for name, data in MEMBERS.items()
        for split in ("train", "val")
    }
    report = dsguard.scan(
        put(tmp_path / "a.zip", archive(members | {"__MACOSX/train/a/._0.jpg": b"\0\5\x16\7"}))
    )
    assert [(d.split, d.records, d.classes) for d in report.datasets] == [
        (s, 4, ("a", "b")) for s in ("train", "val")
    ]
    assert (report.ok, [f.key for f in report.findings if f.rule == "stray-file"]) == (
        True,
        ["__MACOSX/train/a/._0.jpg"],
    )


def test_claim_of_gigabytes_is_answered_without_inflating(tmp_path):
    data = bytearray(archive(MEMBERS))
    struct.pack_into("<I", data, data.index(b"PK\1\2") + 24, 2**32 - 2)
    (finding,) = dsguard.scan(put(tmp_path / "a.zip", data)).failing
    assert (finding.record, "claims" in finding.message) == (0, True)


def test_members_that_share_bytes_are_damage(tmp_path):
    data = bytearray(archive(MEMBERS))
    struct.pack_into("<I", data, data.rindex(b"PK\1\2") + 42, 0)
    assert not dsguard.scan(put(tmp_path / "a.zip", data)).ok


def test_other_methods_are_unchecked(tmp_path):
    report = dsguard.scan(put(tmp_path / "a.zip", archive(MEMBERS, zipfile.ZIP_BZIP2)))
    assert (report.exit_code, report.datasets[0].checked) == (3, 0)


def test_classes_with_unicode_path_fields_stay_apart(tmp_path):
    """Archivers on Windows write a name in the local code page, and again as UTF-8 in an extra field."""
    written, titles = io.BytesIO(), {"cat#": "猫咪", "dog#": "小狗"}
    with zipfile.ZipFile(written, "w") as opened:
        for seed, blank in enumerate([*titles] * 2):
            name, info = f"{titles[blank]}/{seed}.jpg", zipfile.ZipInfo(f"{blank}/{seed}.jpg")
            field = struct.pack("<BI", 1, zlib.crc32(name.encode("gbk"))) + name.encode()
            info.extra = struct.pack("<HH", 0x7075, len(field)) + field
            opened.writestr(info, image(seed))
    data = written.getvalue()
    for blank, title in titles.items():
        data = data.replace(blank.encode(), title.encode("gbk"))
    (part,) = probe(str(put(tmp_path / "a.zip", data)), Hints()).parts
    assert len(part.classes) == 2


def test_member_names_stay_inside_the_shard(tmp_path):
    path = put(tmp_path / "a/b/a.zip", archive({"../../x.jpg": image(0), "/x.jpg": image(1)}))
    (shard,) = dsguard.shard(path).paths
    assert {file.parent for file in tmp_path.rglob("*.jpg")} == {Path(shard)}
    assert len(list(tmp_path.rglob("*.jpg"))) == 2


@pytest.mark.parametrize(
    ("name", "members"),
    [
        ("a.npz", MEMBERS),
        ("a.zip", {"a.py": b""}),
        ("a.zip", {}),
        ("a.docx", MEMBERS | {"[Content_Types].xml": b""}),
    ],
)
def test_declines_other_archives(tmp_path, name, members):
    parts = probe(str(put(tmp_path / name, archive(members))), Hints()).parts
    assert [part.format for part in parts] == ["npy"] * name.endswith(".npz")


def test_web_page_in_its_place_is_named(tmp_path):
    (finding,) = dsguard.scan(put(tmp_path / "a.zip", "<html>quota exceeded</html>")).failing
    assert "web page" in finding.message
