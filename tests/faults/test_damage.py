import pytest

import dsguard
from tests.builders import image_folder, put
from tests.faults import matrix


@pytest.mark.parametrize("kind", matrix.IMAGES)
def test_every_cut_image_is_named(corpus, tmp_path, kind):
    counts = matrix.image_row(tmp_path / "cases", corpus / "photos", kind, "cut", 6)
    assert counts["dsguard"] == counts["cases"] > 0


@pytest.mark.parametrize("kind", ["JPEG", "JPEG, progressive", "PNG"])
@pytest.mark.parametrize("damage", ["4 kB zeroed", "1,460 bytes lost"])
def test_zeroed_and_lost_runs_are_named(corpus, tmp_path, kind, damage):
    counts = matrix.image_row(tmp_path / "cases", corpus / "photos", kind, damage, 12)
    assert counts["dsguard"] == counts["cases"] > 0


@pytest.mark.parametrize("kind", matrix.CONTAINERS)
def test_damage_in_a_container_is_found(corpus, tmp_path, kind):
    assert matrix.container_row(tmp_path / "cut", corpus / "photos", kind, "cut anywhere", 8)["dsguard"] == 8
    assert matrix.container_row(tmp_path / "zeros", corpus / "photos", kind, "4 kB zeroed", 8)["named"] == 8


@pytest.mark.parametrize("target", ["lmdb", "webdataset", "list"])
def test_verify_names_every_file_with_a_changed_byte(tmp_path, target):
    dsguard.shard(image_folder(tmp_path / "photos", 4), to=target, shards=2)
    output = tmp_path / "photos.shards"
    files = [
        path
        for path in output.rglob("*")
        if path.is_file() and path.name not in ("shards.txt", "dsguard.json")
    ]
    for file in files:
        put(file, matrix.DAMAGE["one bit flipped"](file.read_bytes(), file.stat().st_size - 1))
    named = [finding.file for finding in dsguard.verify(output).failing]
    assert all(any(file.is_relative_to(path) for path in named) for file in files)
