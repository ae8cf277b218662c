import json
import os
import struct
import subprocess
import sys

import pytest

import dsguard
from dsguard.model.options import Options
from dsguard.repair import fix
from tests.builders import cut, found, image, numbered_hdf5, put, snapshot

BAD = cut(image(99))


def apply(path, **options):
    return fix(str(path), Options(**options), apply=True, undo=False)


def undo(path):
    return fix(str(path), Options(), apply=False, undo=True)


def images(folder, *names):
    for seed, name in enumerate(names):
        put(folder / name, BAD if "bad" in name else image(seed))
    return folder


def moved(result):
    return sorted(step.path for step in result.steps if step.is_move)


def recordio(path, count):
    payloads = [struct.pack("<IfQQ", 0, seed % 2, seed, 0) + image(seed) for seed in range(count)]
    frames = [struct.pack("<II", 0xCED7230A, len(p)) + p + bytes(-len(p) % 4) for p in payloads]
    put(path, b"".join(frames))
    return "".join(f"{key}\t{sum(map(len, frames[:key]))}\n" for key in range(count))


def test_plan_apply_and_undo(tmp_path):
    data = images(tmp_path / "data", "a/1.jpg", "a/bad.jpg", "b/1.jpg", ".ipynb_checkpoints/bad.jpg")
    for name in "README.md", "a/.DS_Store", "b/notes.doc", "b/1.txt":
        put(data / name, "text")
    (data / "b/link.jpg").symlink_to("gone")
    before = snapshot(tmp_path)
    plan = fix(str(data), Options(), apply=False, undo=False)
    assert snapshot(tmp_path) == before
    result = apply(data)
    assert result.steps == plan.steps
    assert moved(result) == [".ipynb_checkpoints", "a/.DS_Store", "a/bad.jpg", "b/link.jpg", "b/notes.doc"]
    assert (result.exit_code, result.quarantine) == (0, f"{data}.dsguard-quarantine")
    assert dsguard.scan(tmp_path).findings == []
    assert apply(data).steps == []
    assert undo(data).exit_code == 0
    assert (snapshot(tmp_path), os.listdir(tmp_path)) == (before, ["data"])
    assert (data / "b/link.jpg").is_symlink()


def test_last_images_of_a_class_stay(tmp_path):
    data = images(tmp_path / "data", "a/bad.jpg", "b/1.jpg", "b/bad.jpg", "c/1.jpg")
    result = apply(data)
    assert (moved(result), [left.path for left in result.left]) == (["b/bad.jpg"], ["a/bad.jpg"])
    assert result.exit_code == 1


def test_quarantine_of_one_class_is_no_class(tmp_path):
    data = images(tmp_path / "data", "a/1.jpg", "a/bad.jpg", "b/1.jpg")
    assert moved(apply(data / "a")) == ["bad.jpg"]
    assert sorted(os.listdir(data)) == ["a", "b"]
    assert len(undo(data / "a").steps) == 1


@pytest.mark.parametrize(
    "names",
    [
        ("images/train/{}.jpg", "masks/train/{}.png"),
        ("photos/{}.jpg", "gt/{}_mask.png"),
        ("{}.jpg", "{}_mask.png"),
        ("images/{}.jpg", "labels/{}.txt"),
        ("{}.jpg", "{}.xml"),
    ],
)
def test_pairs_move_together(tmp_path, names):
    data = tmp_path / "data"
    for seed in range(3):
        put(data / names[0].format(seed), image(seed) if seed else BAD)
        put(data / names[1].format(seed), image(seed, "PNG") if names[1].endswith("png") else "0 1")
    assert moved(apply(data)) == sorted(name.format(0) for name in names)


def test_half_a_pair_stays(tmp_path):
    data = images(tmp_path / "data", "images/1.jpg", "images/bad.jpg", "masks/1.jpg")
    put(data / "masks/bad.jpg", image(7))
    result = apply(data / "images")
    assert (result.steps, f"fix {data}" in result.left[0].reason) == ([], True)
    for old, new in ("1", "x"), ("bad", "y"):
        (data / f"masks/{old}.jpg").rename(data / f"masks/{new}.jpg")
    assert apply(data).steps == []


def test_list_is_cleaned(tmp_path):
    data = images(tmp_path / "data", "1.jpg", "my cat.jpg", "bad.jpg")
    listed = put(data / "train.txt", "\ufeff1.jpg 0 \r\n\r\nbad.jpg 1\r\ngone.jpg 1\r\nmy cat.jpg\t1\r\n")
    listed.chmod(0o640)
    before = snapshot(tmp_path)
    assert apply(listed).exit_code == 0
    assert listed.read_bytes() == b"1.jpg 0\nmy cat.jpg\t1\n"
    assert found(dsguard.scan(data)) == []
    apply(listed, framework="caffe")
    assert (listed.read_bytes(), listed.stat().st_mode & 0o777) == (b"1.jpg 0\nmy cat.jpg 1\n", 0o640)
    undo(listed)
    assert snapshot(tmp_path) == before


def test_table_loses_only_its_bad_rows(tmp_path):
    data = images(tmp_path / "data", "1.jpg", "2.jpg", "bad.jpg")
    rows = [
        "\ufeffpath;label;note\r\n",
        "1.jpg;a;\r\n",
        'bad.jpg;a;"x\r\ny"\r\n',
        "gone.jpg;b;\r\n",
        "2.jpg;c;z",
    ]
    listed = put(data / "l.csv", "".join(rows))
    result = apply(data)
    assert listed.read_bytes().decode() == "".join(rows[:2] + rows[3:])
    assert "class b" in result.left[0].reason


def test_list_with_the_wrong_root_keeps_its_lines(tmp_path):
    result = apply(put(tmp_path / "l.txt", "1.jpg 0\n2.jpg 1\n"))
    assert (result.steps, result.exit_code) == ([], 1)


def test_listed_file_is_no_stray(tmp_path):
    data = images(tmp_path / "data", "1.jpg", "2.jpg")
    put(data / "sound.wav", "RIFF")
    put(data / "sounds.txt", "sound.wav 0\n")
    assert apply(data).steps == []


def test_nothing_moves_from_behind_a_link(tmp_path):
    elsewhere = images(tmp_path / "elsewhere", "1.jpg", "bad.jpg")
    data = images(tmp_path / "data", "a/2.jpg")
    (data / "b").symlink_to(elsewhere)
    assert (apply(data).steps, (elsewhere / "bad.jpg").exists()) == ([], True)


@pytest.mark.parametrize("old", [None, "0\t0\n1\t4\n"])
def test_index_is_rebuilt(tmp_path, old):
    right = recordio(tmp_path / "data/a.rec", 3)
    if old:
        put(tmp_path / "data/a.idx", old)
    before = snapshot(tmp_path)
    assert apply(tmp_path / "data/a.rec").exit_code == 0
    assert (tmp_path / "data/a.idx").read_text() == right
    undo(tmp_path / "data/a.rec")
    assert snapshot(tmp_path) == before


def test_cut_is_not_hidden_by_a_new_index(tmp_path):
    path = tmp_path / "data/a.rec"
    put(path.with_suffix(".idx"), recordio(path, 4))
    put(path, path.read_bytes()[:3000])
    result = apply(path.parent)
    assert (result.steps, result.exit_code) == ([], 1)
    assert any("--drop-bad" in (finding.fix or "") for finding in result.remaining)


def test_moved_shards_are_relisted_and_otherwise_untouched(tmp_path):
    dsguard.shard(images(tmp_path / "data", "a/1.jpg", "a/bad.jpg", "b/1.jpg"))
    shards = (tmp_path / "data.shards").rename(tmp_path / "moved")
    assert [step.path for step in apply(shards).steps] == ["shards.txt"]
    assert (shards / "shards.txt").read_text() == f"{shards}/data-00000-of-00001\n"
    assert apply(shards / "data-00000-of-00001").steps == []
    assert dsguard.verify(shards).ok


def test_undo_keeps_newer_files(tmp_path):
    data = images(tmp_path / "data", "1.jpg", "bad.jpg")
    put(data / "l.txt", "1.jpg 0\nbad.jpg 0\n")
    before = snapshot(tmp_path)
    apply(data)
    newer = {name: put(data / name, "newer") for name in ("bad.jpg", "l.txt")}
    result = undo(data)
    assert (result.exit_code, {left.path for left in result.left}) == (3, set(newer))
    for file in newer.values():
        assert file.read_text() == "newer"
        file.unlink()
    assert (undo(data).exit_code, snapshot(tmp_path)) == (0, before)


@pytest.mark.parametrize(("path", "words"), [("s3://bucket/data", "local"), ("nowhere/at/all", "no such")])
def test_bad_paths(path, words):
    with pytest.raises(dsguard.UsageError, match=words):
        apply(path)


def test_command_line(tmp_path):
    images(tmp_path / "data", "1.jpg", "bad\x1b.jpg")

    def run(*words):
        command = [sys.executable, "-c", "from dsguard.cli import main; main()", "fix", ".", *words]
        return subprocess.run(
            command, cwd=tmp_path / "data", capture_output=True, text=True, check=True
        ).stdout

    assert "bad\\x1b.jpg: image-undecodable" in run()
    assert json.loads(run("--apply", "--json"))["steps"][0]["action"] == "move"
    assert "1 change undone" in run("--undo")


def test_a_container_named_like_a_list_is_not_tidied(tmp_path):
    numbered_hdf5(tmp_path / "data/rows.txt")
    assert apply(tmp_path / "data/rows.txt", format="hdf5").steps == []


def test_a_list_and_a_link_to_it_are_both_cleaned_and_restored(tmp_path):
    data = images(tmp_path / "data", "1.jpg", "2.jpg", "bad.jpg")
    put(data / "all.txt", "1.jpg 0\n2.jpg 1\nbad.jpg 0\n")
    (data / "train.txt").symlink_to("all.txt")
    before = snapshot(tmp_path)
    apply(data)
    assert (data / "all.txt").read_text() == (data / "train.txt").read_text() == "1.jpg 0\n2.jpg 1\n"
    undo(data)
    assert (snapshot(tmp_path), (data / "train.txt").is_symlink()) == (before, True)
