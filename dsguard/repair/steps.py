"""The two things that a repair does to a dataset."""

import os
from dataclasses import dataclass, field

from xxhash import xxh3_128_hexdigest

from dsguard import storage


@dataclass(frozen=True)
class Step:
    """Moves a file or folder to the quarantine or, if it has an `after`, gives a file new content."""

    # Relative to the folder being fixed.
    path: str
    reason: str
    # Hashes of the file's content. `before` is None for a file that is new.
    before: str | None = None
    after: str | None = None
    # The journal leaves it out.
    content: bytes = field(default=b"", repr=False, compare=False)

    @classmethod
    def writing(cls, base: str, path: str, content: bytes, reason: str) -> Step:
        return cls(path, reason, digest(os.path.join(base, path)), xxh3_128_hexdigest(content), content)

    @property
    def is_move(self) -> bool:
        return self.after is None


@dataclass(frozen=True)
class Left:
    path: str
    reason: str


def digest(path: str) -> str | None:
    """None where there is no file."""
    return xxh3_128_hexdigest(storage.read_bytes(path)) if os.path.isfile(path) else None


def located(path: str) -> str:
    """Where a file, or a link itself, really lies."""
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)


def lies_in(path: str, folder: str) -> bool:
    """Both are real paths."""
    return path.startswith(os.path.join(folder, ""))
