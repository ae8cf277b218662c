"""BasicSR's meta_info.txt, with a line of `key.png (height,width,channels) level` for each image."""

import re

from dsguard import storage, text
from dsguard.formats.lmdb.keys import shown
from dsguard.model.finding import Finding

META_INFO = "meta_info.txt"
_LINE = re.compile(rb"\s*(.+)\.\w+\s+\(\d+(?:, ?\d+)*\).*")


def lines_by_key(path: str) -> dict[bytes, bytes]:
    lines = storage.read_bytes(path).removeprefix(b"\xef\xbb\xbf").splitlines()
    return {match[1]: match[0] for line in lines if len(line) < 4096 and (match := _LINE.fullmatch(line))}


def dotted_keys(listed: list[bytes]) -> list[Finding]:
    dotted = [shown(key) for key in listed if b"." in key]
    message = (
        f"BasicSR's paired loader cuts names at their first dot, and so will not find {text.some(dotted)}"
    )
    return [Finding("index-mismatch", "warning", message)] if dotted else []


def meta_info(sources: tuple[str, ...], keys: list[bytes]) -> bytes:
    """The sources' lines for these keys. A key that they leave out stays left out."""
    lines = {key: line for path in sources for key, line in lines_by_key(path).items()}
    return b"".join(lines[key] + b"\n" for key in keys if key in lines)
