import io
import struct
import tarfile
import zipfile

import pytest

from dsguard.formats import formats
from dsguard.formats.base import NotThisFormatError
from dsguard.inspection.probe import probe
from dsguard.model.options import Hints
from tests.builders import numbered_hdf5, put


def parts(path):
    return probe(str(path), Hints()).parts


@pytest.mark.parametrize("zeros", [4096, 8192])
def test_records_after_a_wiped_start_are_surveyed(tmp_path, zeros):
    record = struct.pack("<II", 0xCED7230A, 24) + bytes(24)
    (part,) = parts(put(tmp_path / "a.rec", bytes(zeros) + record * 300))
    assert part.spans


def test_a_promised_format_that_declines_is_damage(tmp_path, monkeypatch):
    def decline(file, hints):
        raise NotThisFormatError

    monkeypatch.setattr(formats()["hdf5"].reader, "survey", decline)
    (part,) = parts(numbered_hdf5(tmp_path / "a.h5"))
    assert [(f.rule, f.severity) for f in part.findings] == [("container-corrupt", "error")]


def test_an_archive_without_images_is_no_damage(tmp_path):
    with zipfile.ZipFile(tmp_path / "annotations.zip", "w") as archive:
        archive.writestr("a.json", "{}")
    assert parts(tmp_path / "annotations.zip") == []


def test_a_container_that_begins_like_an_image(tmp_path):
    member = tarfile.TarInfo("GIF89a.cls")
    member.size = 1
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.addfile(member, io.BytesIO(b"1"))
    assert [part.format for part in parts(tmp_path / "a.tar")] == ["webdataset"]
