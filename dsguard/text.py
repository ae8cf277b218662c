"""Numbers, names and commands as people read them."""

import re
import shlex
from collections.abc import Iterable, Sequence

# int() refuses more than 4,300 digits.
_DIGITS = re.compile(r"(\d{1,4000})", re.ASCII)


def plural(count: int, noun: str, nouns: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else nouns or noun + 's'}"


def size(nbytes: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB", "TB"):
        if nbytes < 999.5:
            return f"{nbytes:.3g} {unit}"
        nbytes /= 1000
    return f"{nbytes:,.1f} PB"


def some(names: Sequence[str], most: int = 4) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def clipped(words: str, most: int) -> str:
    return words if len(words) <= most else words[: most - 3] + "..."


def natural(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts part2 before part10."""
    return [int(piece) if index % 2 else piece for index, piece in enumerate(_DIGITS.split(name))], name


def printable(text: str) -> str:
    """Text with escapes in place of whatever a terminal would act on or could not show."""
    return text if text.isprintable() else "".join(c if c.isprintable() else _escape(c) for c in text)


def _escape(character: str) -> str:
    # These stand for a file name's undecodable bytes. Other lone surrogates come out of JSON and pickles.
    errors = "surrogateescape" if "\udc80" <= character <= "\udcff" else "surrogatepass"
    return "".join(f"\\x{byte:02x}" for byte in character.encode("utf-8", errors))


def command(words: Iterable[object]) -> str:
    """A line that is safe both to print and to paste into a shell."""
    return " ".join(_quote(str(word)) for word in words)


def _quote(word: str) -> str:
    if word.isprintable():
        return shlex.quote(word)
    return "$'" + printable(word.replace("\\", "\\\\").replace("'", "\\'")) + "'"


def as_argument(path: str) -> str:
    """A path that no command takes for an option."""
    return f"./{path}" if path.startswith("-") else path
