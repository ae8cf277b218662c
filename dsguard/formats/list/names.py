"""Names for the files in a shard, which stay inside it, differ from each other and fit on a list's line."""

import re

from dsguard import sniff
from dsguard.formats.list.dialects import IMAGE_THEN_SPACE, has_suffix

# File systems allow 255 bytes a name and 4,096 a path. These leave room for a suffix and a counter.
MAX_NAME_BYTES = 230
MAX_FOLDERS = 12

_UNSAFE = re.compile(r'[\x00-\x1f\x7f\\]|^[#"\ufeff]')
_NOT_UTF8 = re.compile("[\udc80-\udcff]")


class Names:
    def __init__(self, reserved: tuple[str, ...]) -> None:
        # Without case, since a shard may be written or copied to a file system that ignores it.
        self._files = {name.casefold() for name in reserved}
        self._folders: set[str] = set()
        self._repeats: dict[str, int] = {}

    def take(self, wanted: str, content: memoryview) -> str:
        """The wanted name, or the nearest one that is safe."""
        *folders, name = [step for step in map(_safe, wanted.split("/")) if step.strip(".")] or ["record"]
        folder = ""
        for step in folders[-MAX_FOLDERS:]:
            folder += _shortened(step)
            while folder.casefold() in self._files:
                folder += "~"
            self._folders.add(folder.casefold())
            folder += "/"
        stem, suffix = _stem_and_suffix(name, content)
        path = first = folder + stem + suffix
        while path.casefold() in self._files or path.casefold() in self._folders:
            self._repeats[first] = self._repeats.get(first, 1) + 1
            path = f"{folder}{stem}~{self._repeats[first]}{suffix}"
        self._files.add(path.casefold())
        return path


def _safe(step: str) -> str:
    # A loader that reads the list as UTF-8 would stop at any other byte.
    step = _NOT_UTF8.sub(lambda byte: f"%{ord(byte[0]) & 0xFF:02X}", step)
    # A suffix with a space after it would read as the end of the path.
    return IMAGE_THEN_SPACE.sub(r"\1_", _UNSAFE.sub("_", step.strip()))


def _shortened(step: str) -> str:
    raw = step.encode()
    return step if len(raw) <= MAX_NAME_BYTES else raw[:MAX_NAME_BYTES].decode(errors="ignore") + "~"


def _stem_and_suffix(name: str, content: memoryview) -> tuple[str, str]:
    """An image whose name does not say so gets its suffix, by which loaders choose files."""
    own, actual = has_suffix(name), sniff.suffix_of(sniff.encoding_of(content))
    if own and (sniff.encoding_named(name) or not actual):
        return _shortened(name[: own.start()]), own.group()
    return _shortened(name), actual or ".bin"
