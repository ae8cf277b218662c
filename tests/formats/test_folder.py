import os
from pathlib import Path

import dsguard
from tests.builders import found, image, put
from tests.formats.contract import ReadContract


def classes(folder, *titles):
    for seed, title in enumerate(titles, len(str(folder)) * 10):
        put(folder / title / "1.jpg", image(seed))
    return folder


class TestFolder(ReadContract):
    format = "folder"

    def build(self, folder, records):
        for index, (data, label) in enumerate(records):
            put(folder / f"class{label}" / f"{index:02}.jpg", data)
        return folder

    def data_file(self, path):
        return path / "class2" / "23.jpg"

    def test_shards_are_copies_in_class_folders(self, source, records, tmp_path):
        result = dsguard.shard(self.build(source, records), output=tmp_path / "out", shards=2, shuffle=True)
        lists = {Path(path): Path(path, "list.txt").read_text().splitlines() for path in result.paths}
        lines = [(shard, *line.split()) for shard, listed in lists.items() for line in listed]
        assert sorted(((p / name).read_bytes(), int(label)) for p, name, label in lines) == sorted(records)
        assert all(name.startswith(f"class{label}/") for _, name, label in lines)
        assert all((p / name).stat().st_nlink == 1 for p, name, _ in lines)
        assert dsguard.verify(tmp_path / "out", against=source).ok
        assert found(dsguard.scan(tmp_path / "out")) == []


def test_checkpoint_folder_shifts_the_classes(tmp_path):
    (classes(tmp_path, "a", "b") / ".ipynb_checkpoints").mkdir()
    (finding,) = [f for f in dsguard.scan(tmp_path).findings if f.rule == "class-mismatch"]
    assert (finding.severity, finding.file) == ("warning", str(tmp_path / ".ipynb_checkpoints"))
    assert not dsguard.scan(tmp_path, framework="torch").ok


def test_mac_files(tmp_path):
    put(classes(tmp_path, "a", "b") / "a/._1.png", b"\0\5\x16\7" + bytes(4092))
    put(tmp_path / ".DS_Store", b"\0\0\0\1Bud1")
    report = dsguard.scan(tmp_path)
    assert found(report, "error", "note") == [("stray-file", None), ("image-undecodable", 0)]
    assert "macOS" in report.failing[0].message


def test_odd_names_links_and_pipes(tmp_path):
    put(tmp_path / os.fsdecode(b"\xff\n\x1b[31m.JPG"), image(0))
    put(tmp_path / "no suffix", image(1))
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "a.jpg").symlink_to("gone")
    os.mkfifo(tmp_path / "b.jpg")
    report = dsguard.scan(tmp_path)
    assert (report.datasets[0].records, found(report)) == (4, [("file-missing", 0), ("unchecked", 1)])
    assert report.findings[0].file == str(tmp_path / "a.jpg")


def test_images_beside_the_classes_are_checked_apart(tmp_path):
    put(classes(tmp_path, "a", "b") / "cover.jpg", b"")
    report = dsguard.scan(tmp_path)
    assert [(d.records, d.batched) for d in report.datasets] == [(2, True), (1, False)]
    assert [f.file for f in report.failing] == [str(tmp_path / "cover.jpg")]


def test_shards_beside_the_classes_are_no_class(tmp_path):
    dsguard.shard(classes(tmp_path / "data", "a", "b") / "a")
    assert found(dsguard.scan(tmp_path / "data")) == []
