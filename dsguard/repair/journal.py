"""Carry out steps so that they can be undone, wherever a crash leaves off.

Each run has a numbered folder in the quarantine. Its whole plan is on the disk before anything
changes, and every step takes effect in one rename. So undoing a step only has to look at what is
there, and needs no note of how far the run came.
"""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from dsguard import storage
from dsguard.errors import RefusedError, StorageError, UnfinishedError
from dsguard.repair.steps import Left, Step, digest, lies_in, located
from dsguard.storage.disk import sync

SCHEMA = 1
PENDING, FINISHED = "pending.json", "journal.json"
FILES = "files"
SCRATCH = "scratch"
FIELDS = ("path", "reason", "before", "after")


class Journal:
    def __init__(self, base: str, folder: str) -> None:
        self._base, self.folder = base, folder

    @property
    def is_interrupted(self) -> bool:
        return any(not run.is_finished for run in self._runs())

    def apply(self, steps: list[Step]) -> None:
        with _resumable("--apply"):
            number = 1 + max((int(os.path.basename(run.folder)) for run in self._runs()), default=0)
            _Run(self._base, os.path.join(self.folder, str(number))).apply(steps)

    def roll_back_interrupted(self) -> None:
        self._undo([run for run in self._runs() if not run.is_finished], "--apply")

    def undo(self) -> tuple[list[Step], list[Left]]:
        return self._undo(self._runs(), "--undo")

    def _undo(self, runs: list[_Run], flag: str) -> tuple[list[Step], list[Left]]:
        undone: list[Step] = []
        left: list[Left] = []
        with _resumable(flag):
            for run, steps in [(run, run.steps()) for run in reversed(runs)]:
                run.undo(steps, undone, left)
            _remove_if_empty(self.folder)
        return undone, left

    def _runs(self) -> list[_Run]:
        names = os.listdir(self.folder) if os.path.isdir(self.folder) else []
        numbers = sorted((name for name in names if name.isascii() and name.isdigit()), key=int)
        folders = (os.path.join(self.folder, number) for number in numbers)
        return [_Run(self._base, f) for f in folders if os.path.isdir(f) and not os.path.islink(f)]


@contextmanager
def _resumable(flag: str) -> Iterator[None]:
    try:
        yield
    except (OSError, StorageError) as error:
        raise UnfinishedError(
            f"{error}. Nothing is lost: remove the cause, then run fix with {flag} again."
        ) from error


class _Run:
    def __init__(self, base: str, folder: str) -> None:
        self._base, self.folder = base, folder
        self._pending, self._finished, self._files, self._scratch = (
            os.path.join(folder, name) for name in (PENDING, FINISHED, FILES, SCRATCH)
        )

    @property
    def is_finished(self) -> bool:
        return os.path.lexists(self._finished)

    def apply(self, steps: list[Step]) -> None:
        os.makedirs(self.folder)
        entries = [{name: getattr(step, name) for name in FIELDS} for step in steps]
        self._stage(json.dumps({"schema": SCHEMA, "steps": entries}, indent=1).encode())
        os.rename(self._scratch, self._pending)
        _sync_folders(self._pending, self.folder, os.path.dirname(self.folder))
        for step in steps:
            live, kept = self._places(step)
            if step.is_move:
                os.makedirs(os.path.dirname(kept), exist_ok=True)
                os.rename(live, kept)
            else:
                self._rewrite(step, live, kept)
        _sync_folders(*(path for step in steps for path in self._places(step)))
        self._finish()

    def _finish(self) -> None:
        os.rename(self._pending, self._finished)
        sync(self.folder)

    def _stage(self, content: bytes) -> None:
        with open(self._scratch, "xb") as file:
            file.write(content)
        sync(self._scratch)

    def _rewrite(self, step: Step, live: str, kept: str) -> None:
        if digest(live) != step.before:
            raise StorageError(f"{live} changed after it was checked")
        if existed := os.path.lexists(live):
            os.makedirs(os.path.dirname(kept), exist_ok=True)
            self._keep(live, kept)
            _sync_folders(kept, self._files)
        self._stage(step.content)
        if existed and step.before:
            shutil.copymode(live, self._scratch)
            owner = os.stat(live)
            with suppress(PermissionError):
                os.chown(self._scratch, owner.st_uid, owner.st_gid)
        os.rename(self._scratch, live)

    def _keep(self, live: str, kept: str) -> None:
        """A link keeps the very file, with its owner and its other names. Not every file system has them."""
        try:
            os.link(live, kept, follow_symlinks=False)
        except OSError:
            shutil.copy2(live, self._scratch, follow_symlinks=False)
            if not os.path.islink(live):
                sync(self._scratch)
            os.rename(self._scratch, kept)

    def steps(self) -> list[Step]:
        """Raises RefusedError for a journal that dsguard cannot have written."""
        path = self._finished if self.is_finished else self._pending
        if not os.path.lexists(path):
            return []
        try:
            document = json.loads(storage.read_bytes(path))
            if document["schema"] != SCHEMA:
                raise UnfinishedError(f"{path} was written by a later dsguard; upgrade to undo it")
            steps = [Step(*(entry[name] for name in FIELDS)) for entry in document["steps"]]
            for step in steps:
                if b"\0" in os.fsencode(step.path) or {"", ".", ".."} & set(step.path.split("/")):
                    raise ValueError(f"{step.path} is outside the dataset")
        except (ValueError, TypeError, KeyError, RecursionError) as error:
            raise RefusedError(
                f"{path} is damaged ({error}); move the files under {self._files} back by hand"
            ) from error
        return steps

    def undo(self, steps: list[Step], undone: list[Step], left: list[Left]) -> None:
        """Add each step that had an effect to `undone` or to `left`."""
        conflicts = len(left)
        for step in reversed(steps):
            try:
                if self._take_back(step):
                    undone.append(step)
            except RefusedError as error:
                left.append(Left(step.path, str(error)))
        _sync_folders(*(os.path.join(self._base, step.path) for step in undone))
        if len(left) == conflicts:
            self._clear()
        elif not self.is_finished:
            self._finish()

    def _take_back(self, step: Step) -> bool:
        live, kept = self._places(step)
        is_kept, is_there = os.path.lexists(kept), os.path.lexists(live)
        is_ours = not step.is_move and digest(live) == step.after
        if not step.is_move and is_there and digest(live) == step.before:
            if is_kept:
                os.unlink(kept)
            return False
        if is_there and not is_ours:
            if is_kept:
                raise RefusedError(f"a newer file is in its place; the old one is still {kept}")
            return False
        if is_kept:
            os.makedirs(os.path.dirname(live), exist_ok=True)
            os.rename(kept, live)
        elif is_ours and step.before is None:
            os.unlink(live)
        elif step.is_move or step.before is not None:
            raise RefusedError(
                f"it is no longer in the quarantine; put it back as {kept}, or delete {self.folder}"
            )
        else:
            return False
        return True

    def _places(self, step: Step) -> tuple[str, str]:
        """In the dataset, and in the quarantine. A link on the way must not lead out of either."""
        live, kept = (located(os.path.join(top, step.path)) for top in (self._base, self._files))
        if not (lies_in(live, self._base) and lies_in(kept, self._files)):
            raise RefusedError(f"{step.path} lies behind a link that leads out of the dataset")
        return live, kept

    def _clear(self) -> None:
        """Remove our own notes, and folders that are empty. Anything else in here is the user's."""
        if not os.path.islink(self._files):
            for folder, _, _ in os.walk(self._files, topdown=False):
                _remove_if_empty(folder)
        for path in self._scratch, self._pending, self._finished:
            with suppress(FileNotFoundError):
                os.unlink(path)
        _remove_if_empty(self.folder)


def _remove_if_empty(folder: str) -> None:
    if os.path.isdir(folder) and not os.listdir(folder):
        os.rmdir(folder)


def _sync_folders(*paths: str) -> None:
    for folder in sorted({os.path.dirname(path) for path in paths}):
        if os.path.isdir(folder):
            sync(folder)
