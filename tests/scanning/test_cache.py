import json
import os
import subprocess
import sys

import h5py
import numpy as np
import pytest

import dsguard
from dsguard.scanning import cache
from dsguard.scanning.cache import Cache
from tests.builders import cut, found, image, image_folder, numbered_hdf5, put


@pytest.fixture
def photos(tmp_path, settle):
    folder = image_folder(tmp_path / "photos")
    put(folder / "dog/005.jpg", cut(image(5)))
    settle()
    return folder


def test_only_new_and_changed_files_are_read_again(photos, settle):
    assert dsguard.scan(photos).cached == 0
    put(photos / "ant/new.jpg", image(70))
    put(photos / "cat/002.jpg", b"")
    (photos / "cat/004.jpg").unlink()
    settle()
    report = dsguard.scan(photos, batch_size=100)
    assert report.cached == 10
    assert report.findings == dsguard.scan(photos, batch_size=100, no_cache=True).findings
    assert found(report) == [("batch-underfill", None), ("image-undecodable", 2), ("image-undecodable", 8)]
    assert report.datasets[0].facts["label"].tolist() == [0] + [1] * 5 + [2] * 6
    assert dsguard.scan(photos).cached == 12


@pytest.mark.parametrize("good", ["0.5", "0.5 1.5"])
def test_a_lists_labels_are_judged_anew_when_they_change(tmp_path, settle, good):
    for number in range(12):
        put(tmp_path / f"{number}.jpg", image(number))
    settle()

    def scan(fifth):
        lines = (f"{n}\t{fifth if n == 5 else n + 0.25}\t{n}.jpg\n" for n in range(12))
        report = dsguard.scan(put(tmp_path / "a.lst", "".join(lines)))
        return ("non-finite", 5) in found(report), report.cached

    assert [scan(good), scan(good.replace("0.5", "nan")), scan(good)] == [(False, 0), (True, 11), (False, 12)]


def test_a_class_name_is_judged_anew_once_the_others_are_numbers(tmp_path, settle):
    for number in range(40):
        put(tmp_path / f"{number}.jpg", image(number))
    settle()
    for labels in ["", *["cat", "dog"] * 20], [0, 1, "dog", *[0, 1] * 20]:
        rows = (f"{number}.jpg,{label}\n" for number, label in enumerate(labels[:40]))
        report = dsguard.scan(put(tmp_path / "a.csv", "file,label\n" + "".join(rows)))
    assert found(report) == [("label-range", 2)]


def test_a_change_that_keeps_size_and_mtime_is_seen(tmp_path, settle):
    path = numbered_hdf5(tmp_path / "a.h5")
    settle()
    assert (dsguard.scan(path).cached, dsguard.scan(path).cached) == (0, 100)
    before = path.stat()
    with h5py.File(path, "r+") as file:
        file["data"][3] = np.nan
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert ("non-finite", 3) in found(dsguard.scan(path))


def test_a_file_written_within_its_timestamps_tick_is_not_remembered(photos, tmp_path, monkeypatch):
    path = numbered_hdf5(tmp_path / "a.h5")
    with monkeypatch.context() as patch:
        patch.setattr("time.time_ns", lambda: (photos / "cat/000.jpg").stat().st_ctime_ns)
        dsguard.scan([photos, path])
    assert dsguard.scan([photos, path]).cached == 0


def test_a_change_in_a_file_that_a_container_depends_on_is_seen(tmp_path, settle):
    source = numbered_hdf5(tmp_path / "source.h5")
    layout = h5py.VirtualLayout((100, 4), "f4")
    layout[:] = h5py.VirtualSource(source, "data", (100, 4))
    with h5py.File(tmp_path / "view.h5", "w") as file:
        file.create_virtual_dataset("data", layout)
    settle()
    assert dsguard.scan(tmp_path / "view.h5").ok
    source.unlink()
    assert not dsguard.scan(tmp_path / "view.h5").ok


def test_other_depths_limits_and_software_get_no_stale_pass(photos, monkeypatch):
    assert dsguard.scan(photos, quick=True).ok
    assert not dsguard.scan(photos).ok
    assert len(dsguard.scan(photos, max_pixels=100).failing) == 12
    monkeypatch.setattr(cache, "_software", lambda: b"a later version")
    assert dsguard.scan(photos).cached == 0


@pytest.mark.parametrize(
    "damage", [lambda data: b"junk" * 999, lambda data: data.replace(b"error", b"errer")]
)
def test_a_damaged_cache_gives_the_right_answer_and_heals(photos, private_cache, damage):
    expected = dsguard.scan(photos).findings
    file = private_cache / "scans.sqlite"
    put(file, damage(file.read_bytes()))
    assert [dsguard.scan(photos).findings for _ in range(2)] == [expected] * 2
    assert dsguard.scan(photos).cached == 12


def test_a_cache_that_cannot_be_made_is_done_without(photos, tmp_path, monkeypatch):
    monkeypatch.setenv("DSGUARD_CACHE_DIR", str(put(tmp_path / "a file", "") / "below"))
    assert found(dsguard.scan(photos)) == [("image-undecodable", 8)]


def test_the_cache_is_never_written_into_the_dataset(photos, monkeypatch):
    monkeypatch.setenv("DSGUARD_CACHE_DIR", str(photos / ".cache"))
    dsguard.scan(photos)
    assert sorted(os.listdir(photos)) == ["cat", "dog"]


def test_eight_ranks_at_once(photos):
    command = [sys.executable, "-m", "dsguard", "scan", photos, "--json"]
    ranks = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(8)]
    reports = [json.loads(rank.communicate()[0]) for rank in ranks]
    assert {tuple(finding["record"] for finding in report["findings"]) for report in reports} == {(8,)}


def test_its_size_is_bounded(private_cache, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 300_000)
    for key in range(30):
        opened = Cache(enabled=True)
        opened.put(key, os.urandom(50_000))
        opened.close()
    assert (private_cache / "scans.sqlite").stat().st_size <= 300_000
    opened = Cache(enabled=True)
    assert (opened.get(0), len(opened.get(29))) == (None, 50_000)
    opened.close()


def test_it_is_bounded_when_its_pages_are_half_empty(private_cache, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 300_000)
    opened = Cache(enabled=True)
    for key in range(95):
        opened.put(key, os.urandom(2100))
    opened.close()
    assert (private_cache / "scans.sqlite").stat().st_size <= 300_000
