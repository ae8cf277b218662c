import builtins
import errno
import itertools
import json
import os

import pytest

from dsguard.errors import RefusedError, UnfinishedError
from dsguard.repair.journal import Journal
from dsguard.repair.quarantine import Place
from dsguard.repair.steps import Step
from tests.builders import put, snapshot


class Killed(BaseException):
    """Nothing in dsguard catches it, so nothing is tidied up."""


def build(top):
    for name in "a/bad.jpg", "a/good.jpg", ".hidden/x", "list.txt":
        put(top / "data" / name, name)
    return Journal(str(top / "data"), str(top / "data.dsguard-quarantine"))


def apply(top, journal):
    """What fix does, with a fixed plan in place of a scan."""
    journal.roll_back_interrupted()
    base = str(top / "data")
    if (top / "data/a/bad.jpg").exists():
        writes = [Step.writing(base, name, b"new", "") for name in ("list.txt", "new.idx")]
        journal.apply([*writes, Step("a/bad.jpg", ""), Step(".hidden", "")])


def fails(monkeypatch, nth, failure, action):
    """Whether the action made an nth call that changes the disk."""
    calls = itertools.count(1)

    def failing(real):
        def call(*arguments, **keywords):
            if next(calls) == nth:
                raise failure
            return real(*arguments, **keywords)

        return call

    with monkeypatch.context() as patch:
        for name in "rename", "fsync", "mkdir", "unlink", "rmdir", "chmod", "link":
            patch.setattr(os, name, failing(getattr(os, name)))
        patch.setattr(builtins, "open", failing(open))
        try:
            action()
        except UnfinishedError, Killed:
            return True
    return next(calls) > nth


@pytest.fixture(autouse=True)
def quick_sync(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left on device"), Killed()])
@pytest.mark.parametrize("broken", ["apply", "undo"])
@pytest.mark.parametrize("then", ["apply", "undo"])
def test_any_failure_is_followed_by_an_undisturbed_result(tmp_path, monkeypatch, failure, broken, then):
    journal = build(tmp_path / "calm")
    expected = {"undo": snapshot(tmp_path / "calm")}
    apply(tmp_path / "calm", journal)
    expected["apply"] = snapshot(tmp_path / "calm")
    for nth in itertools.count(1):
        top = tmp_path / str(nth)
        journal = build(top)
        actions = {"apply": lambda top=top, journal=journal: apply(top, journal), "undo": journal.undo}
        if broken == "undo":
            actions["apply"]()
        if not fails(monkeypatch, nth, failure, actions[broken]):
            break
        if broken == "undo" or then == "undo":
            assert journal.undo()[1] == []
            assert (snapshot(top), os.listdir(top)) == (expected["undo"], ["data"])
        if then == "apply":
            actions["apply"]()
            assert snapshot(top) == expected["apply"]
    assert nth > 10


def planted(top, path, schema=1):
    entry = {"path": path, "reason": "", "before": None, "after": None}
    put(top / "data.dsguard-quarantine/1/journal.json", json.dumps({"schema": schema, "steps": [entry]}))


@pytest.mark.parametrize("path", ["../escaped", "{}/escaped", "a/../../escaped", "a\0", "", 7])
def test_journal_cannot_name_a_place_outside(tmp_path, path):
    journal = build(tmp_path)
    planted(tmp_path, path.format(tmp_path) if isinstance(path, str) else path)
    put(tmp_path / "data.dsguard-quarantine/1/escaped", "x")
    before = snapshot(tmp_path)
    with pytest.raises(RefusedError, match="damaged"):
        journal.undo()
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("link", ["data/out", "data.dsguard-quarantine/1/files/out"])
def test_journal_cannot_follow_a_link_outside(tmp_path, link):
    journal = build(tmp_path)
    planted(tmp_path, "out/x")
    put(tmp_path / ("data.dsguard-quarantine/1/files/out/x" if link == "data/out" else "outside/x"), "x")
    for folder in tmp_path / "outside", (tmp_path / link).parent:
        folder.mkdir(exist_ok=True)
    (tmp_path / link).symlink_to(tmp_path / "outside")
    before = snapshot(tmp_path)
    assert (len(journal.undo()[1]), snapshot(tmp_path)) == (1, before)


def test_later_journal_is_left_alone(tmp_path):
    journal = build(tmp_path)
    planted(tmp_path, "a", schema=2)
    with pytest.raises(UnfinishedError, match="upgrade"):
        journal.undo()


def test_two_fixes_do_not_mix(tmp_path):
    place = Place.of(str(tmp_path))
    with place.locked(), pytest.raises(UnfinishedError, match="another"), place.locked():
        pass


def test_a_class_folder_does_not_take_the_quarantine_of_a_namesake(tmp_path):
    for folder in "train/v2", "train.v2", "train.v2.dsguard-quarantine":
        (tmp_path / folder).mkdir(parents=True)
    assert Place.of(str(tmp_path / "train/v2")).existing_quarantine() is None


def test_undo_gives_back_the_very_file(tmp_path):
    journal = build(tmp_path)
    os.link(tmp_path / "data/list.txt", tmp_path / "other-name")
    apply(tmp_path, journal)
    assert (tmp_path / "other-name").read_text() == "list.txt"
    journal.undo()
    assert (tmp_path / "other-name").samefile(tmp_path / "data/list.txt")
