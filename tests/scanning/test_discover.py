import os

import pytest

import dsguard
from dsguard import UsageError
from tests.builders import found, image, image_folder, numbered_hdf5, put


def datasets(report, top):
    return [(os.path.relpath(d.path, top), d.format, d.split, d.records) for d in report.datasets]


def test_one_path_holds_many_datasets(tmp_path):
    top = tmp_path / "data"
    image_folder(top / "pets/train")
    image_folder(top / "pets/val", 4, first_seed=50)
    for index in range(2):
        numbered_hdf5(top / f"h5/train_{index:03}.h5", 10, first=10 * index)
    numbered_hdf5(top / "h5/no_suffix", 7)
    put(top / "README.md", "# Data")
    report = dsguard.scan(top)
    assert datasets(report, top) == [
        ("h5/no_suffix", "hdf5", None, 7),
        ("h5/train_*.h5", "hdf5", "train", 20),
        ("pets/train", "folder", "train", 12),
        ("pets/val", "folder", "val", 4),
    ]
    assert (report.findings, report.notes) == ([], [])
    assert len(dsguard.scan(top, separate=True).datasets) == 5
    assert len(dsguard.scan(top, format="hdf5").datasets) == 2
    assert [d.records for d in dsguard.scan(top, exclude=["h5", "*/cat/00?.jpg"]).datasets] == [7, 2]


def test_a_source_list_gives_the_order_and_names_what_is_missing(tmp_path):
    numbered_hdf5(tmp_path / "z.h5", 3)
    numbered_hdf5(tmp_path / "a.h5", 4)
    put(tmp_path / "train.txt", "z.h5\ngone.h5\na.h5\n")
    report = dsguard.scan(tmp_path)
    assert datasets(report, tmp_path) == [("train.txt", "hdf5", "train", 7)]
    assert [(f.rule, f.file) for f in report.failing] == [("file-missing", str(tmp_path / "gone.h5"))]


def test_listed_images_are_reported_once_and_the_others_are_still_checked(tmp_path):
    image_folder(tmp_path / "images", 6, classes=("a",))
    put(tmp_path / "train.txt", "".join(f"images/a/{index:03}.jpg {index % 2}\n" for index in range(5)))
    for name in "001.jpg", "005.jpg":
        put(tmp_path / "images/a" / name, b"")
    report = dsguard.scan(tmp_path, batch_size=5)
    assert sorted(os.path.basename(finding.file) for finding in report.failing) == ["001.jpg", "005.jpg"]


def test_patterns(tmp_path):
    for index in 0, 1, 3:
        numbered_hdf5(tmp_path / f"t-{index:02}.h5", 5, first=5 * index)
    assert dsguard.scan(tmp_path / "t-{00..01}.h5").datasets[0].records == 10
    assert dsguard.scan(tmp_path / "t-*.h5").datasets[0].records == 15
    assert found(dsguard.scan(tmp_path / "t-{00..03}.h5"), "error") == [("file-missing", None)]


@pytest.mark.parametrize("content", [None, "README.md", "notes.bin"])
def test_no_dataset_is_never_clean(tmp_path, content):
    if content:
        put(tmp_path / content, "words")
    with pytest.raises(UsageError, match="found no dataset"):
        dsguard.scan(tmp_path)


def test_an_lfs_pointer_is_found_under_any_name(tmp_path):
    put(tmp_path / "model.bin", "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 174000000\n")
    (finding,) = dsguard.scan(tmp_path).failing
    assert "174 MB" in finding.message


def test_pipes_links_and_odd_names(tmp_path):
    top = image_folder(tmp_path / "photos", 4)
    os.mkfifo(top / "cat/pipe.jpg")
    (top / "cat/loop").symlink_to(top)
    (top / "cat/up").symlink_to("/")
    (top / "dog/broken.jpg").symlink_to("nowhere")
    put(top / "dog/no_suffix", image(99))
    put(top / os.fsdecode(b"dog/\xff\n\x1b[31m.JPG"), image(98))
    report = dsguard.scan(top)
    assert [(d.records, d.checked) for d in report.datasets] == [(8, 7)]
    assert [(f.rule, f.key) for f in report.findings if f.severity != "note"] == [
        ("unchecked", "cat/pipe.jpg"),
        ("file-missing", "dog/broken.jpg"),
    ]


def test_credentials_in_a_url_are_refused_without_being_repeated():
    for url in "s3://key:hunter2@bucket/x", "s3://key:hun/ter2@bucket/x", "https://host/x?signature=hunter2":
        with pytest.raises(UsageError, match="credentials") as caught:
            dsguard.scan(url)
        assert "ter2" not in str(caught.value)


def test_a_source_list_names_no_list_and_no_plain_folder(tmp_path):
    numbered_hdf5(tmp_path / "elsewhere/a.h5", 3)
    report = dsguard.scan(put(tmp_path / "shards.txt", "shards.txt\nelsewhere\n"), jobs=1)
    assert (report.datasets[0].records, found(report)) == (0, [("unchecked", None)] * 2)


def test_a_class_that_cannot_be_listed_is_not_called_empty(tmp_path, monkeypatch):
    image_folder(tmp_path, 6, ("a", "b", "c"))
    scandir = os.scandir

    def refuse(path):
        if os.path.normpath(path) == str(tmp_path / "a"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refuse)
    assert found(dsguard.scan(tmp_path, jobs=1)) == [("unchecked", None)]


def test_a_note_does_not_let_a_scan_of_no_dataset_pass(tmp_path):
    put(tmp_path / "a.jpg", image(0))
    put(tmp_path / "train.txt", "a.jpg 0\n")
    put(tmp_path / ".DS_Store", b"")
    with pytest.raises(dsguard.UsageError, match="found no hdf5 dataset"):
        dsguard.scan(tmp_path, format="hdf5", jobs=1)
