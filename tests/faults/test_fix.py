"""Wherever `fix` fails or is killed, no byte is lost, and a rerun gives the result of an undisturbed one."""

import os
import shutil
import signal
from collections import Counter

import pytest

from tests.builders import cut, image, image_folder, put, snapshot

FAULTS = [
    ("write rename remove", True),
    ("rename", False),
    ("write", False),
    ("sync", False),
    ("read", False),
]


@pytest.fixture
def original(tmp_path):
    photos = image_folder(tmp_path / "data/photos", 4)
    put(photos / "cat/000.jpg", cut(image(0)))
    names = sorted(snapshot(photos))
    put(tmp_path / "data/train.txt", "".join(f"photos/{name} {int('dog' in name)}\r\n" for name in names))
    put(photos / "dog/.DS_Store", "litter")
    return snapshot(tmp_path)


@pytest.mark.parametrize(("kinds", "kills"), FAULTS)
@pytest.mark.parametrize("broken", ["--apply", "--undo"])
def test_the_nth_system_call(tmp_path, original, cli, faults, thorough, broken, kinds, kills):
    if (broken, kinds) == ("--undo", "write") or not (thorough or kills):
        pytest.skip("--undo writes nothing, and the quick run only kills")

    def fix(flag, **options):
        return cli("fix", "data", flag, "--jobs", "1", "--no-cache", **options)

    assert fix("--apply").returncode == 0
    fixed = snapshot(tmp_path)

    def disturbed(**options):
        for folder in tmp_path.iterdir():
            shutil.rmtree(folder)
        for name, content in (original if broken == "--apply" else fixed).items():
            put(tmp_path / name, content)
        return fix(broken, **options)

    for run in faults(disturbed, kinds, quick=3, kills=kills):
        assert run.returncode in ((-signal.SIGKILL,) if kills else (0, 3)), run.stdout + run.stderr
        assert not Counter(original.values()) - Counter(snapshot(tmp_path).values())
        if broken == "--apply":
            assert fix("--apply").returncode == 0
            assert snapshot(tmp_path / "data") == {n[5:]: c for n, c in fixed.items() if n[:5] == "data/"}
        assert fix("--undo").returncode == 0
        assert (snapshot(tmp_path), os.listdir(tmp_path)) == (original, ["data"])
