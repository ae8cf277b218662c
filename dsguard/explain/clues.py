"""The paths and settings that a log gives away."""

import os
import re
from dataclasses import dataclass, field
from functools import cache

from dsguard.formats import formats
from dsguard.model.splits import is_split_name
from dsguard.sniff import encoding_named

_MOST_PATHS = 200
_SETTINGS = {
    "--batch-size": r"(?:per.device.train.|train.|per.gpu.)?batch.?size",
    "--world-size": r"world.?size|num.?parts|num.?shards|num.?replicas",
    "--loader-workers": r"(?:dataloader.)?num.?workers",
    "--num-classes": r"(?:num|n|nb).?classes",
    "--crop": r"crop.?size",
    "--expect-count": r"num.?examples",
}
_VALUE = r"""['"]?(?: ?[=:] ?| )['"]?([1-9]\d{0,9})(?![\d/]|\.\d)"""
_SETTING = {option: re.compile(rf"(?<![a-z_])(?:{names}){_VALUE}") for option, names in _SETTINGS.items()}
_WORD = re.compile(r"""'([^'\n]{1,1000})'|"([^"\n]{1,1000})"|([^\s'"=,;()\[\]{}<>]+)""")
_NAMED = re.compile(
    r"""(?:\b(?:data[-_]?(?:dir|path|root)|(?:train|val)[-_]?dir)['"]?(?: ?[=:] ?| )|\bsource: (?=")"""
    r"|opened lmdb |filenames from: |\] opening file )"
    r"""(?:'([^'\n]{1,1000})'|"([^"\n]{1,1000})"|([^\s'",;()]{1,1000}))""",
    re.IGNORECASE,
)
_MODEL = re.compile(r"(?i)weights|checkpoint|ckpt|model[^/]*$|\.pth|site-packages|solverstate")


@dataclass
class Clues:
    paths: dict[str, None] = field(default_factory=dict)
    # The first value of each setting, by the option that takes it.
    settings: dict[str, str] = field(default_factory=dict)

    def gather(self, text: str) -> None:
        lowered = text.lower()
        for option, pattern in _SETTING.items():
            if option not in self.settings and (match := pattern.search(lowered)):
                self.settings[option] = match[1]
        if len(self.paths) < _MOST_PATHS:
            self.paths |= dict.fromkeys(_path(match) for match in _NAMED.finditer(text))
            if any(ending in lowered for ending in _endings()):
                self.paths |= dict.fromkeys(filter(_is_container, _words(text)))


def _path(match: re.Match[str]) -> str:
    """Credentials in a URL stay in the log."""
    path = match[1] or match[2] or match[3].rstrip(".:!")
    return re.sub(r"(?<=://)[^/]*@|\?.*", "", path) if "://" in path else path


def _words(text: str) -> list[str]:
    return [_path(match) for match in _WORD.finditer(text)]


@cache
def _endings() -> tuple[str, ...]:
    return (".lmdb", "_lmdb", ".lst", *(suffix for each in formats().values() for suffix in each.suffixes))


def _is_container(word: str) -> bool:
    return word.lower().rstrip("/").endswith(_endings()) and not _MODEL.search(word)


def paths_in(line: str) -> list[str]:
    """The containers that a line names, or else the folder of the image that it names."""
    words = _words(line)
    folders = [_image_root(word) for word in words if encoding_named(word) and "/" in word]
    return list(dict.fromkeys([*filter(_is_container, words)] or folders))


def _image_root(image: str) -> str:
    """The split's folder if there is one above it, since the other classes may have the same fault."""
    folder = os.path.dirname(image)
    above = os.path.dirname(folder)
    return above if is_split_name(os.path.basename(above)) else folder
