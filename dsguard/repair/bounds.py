"""Which files a repair may touch."""

import os
from functools import cache

from dsguard import manifest
from dsguard.repair.steps import lies_in


class Bounds:
    def __init__(self, base: str) -> None:
        self.base = base
        self._real = cache(os.path.realpath)
        self.manifest_above = cache(self._manifest_above)

    def located(self, path: str) -> str:
        """As steps.located, but quick for many files in few folders."""
        folder, name = os.path.split(path)
        return os.path.join(self._real(folder), name)

    def relative(self, path: str) -> str:
        return os.path.relpath(self.located(path), self.base)

    def is_outside(self, path: str) -> bool:
        return not lies_in(self.located(path), self.base)

    def objection(self, path: str) -> str | None:
        if self.is_outside(path):
            return "lies outside the path being fixed"
        if self.manifest_above(os.path.dirname(self.located(path))):
            return "belongs to shards that a manifest vouches for; shard their source again"
        return None

    def _manifest_above(self, folder: str) -> str | None:
        if os.path.lexists(os.path.join(folder, manifest.NAME)):
            return folder
        return None if folder == "/" else self.manifest_above(os.path.dirname(folder))
