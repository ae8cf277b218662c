"""Read option values, whether typed on a command line, passed in Python or kept in a settings file."""

import os
import re
from collections.abc import Callable, Collection, Iterable
from decimal import Decimal, InvalidOperation
from typing import Any

LARGEST = 2**63 - 1
_SIZE = re.compile(r"(?P<number>.*?)\s*(?:(?P<prefix>[kmgtp])(?P<binary>i)?)?b?", re.IGNORECASE)


def _number(value: Any, expected: str) -> Decimal:
    try:
        number = Decimal(str(value).strip())
    except InvalidOperation:
        raise ValueError(f"expected {expected}") from None
    if not number.is_finite() or not -LARGEST <= number <= LARGEST:
        raise ValueError(f"expected {expected}, below 2^63")
    return number


def whole(least: int, most: int = LARGEST) -> Callable[[Any], int]:
    def read(value: Any) -> int:
        number = _number(value, "a whole number such as 256, 2e9 or 2_000_000")
        if number != number.to_integral_value() or number < least:
            raise ValueError(f"expected a whole number of at least {least}")
        if number > most:
            raise ValueError(f"expected at most {most:,}")
        return int(number)

    return read


def size(value: Any) -> int:
    match = _SIZE.fullmatch(str(value).strip())
    number = _number(match and match["number"], "a size such as 512MB, 2GiB or 1000000")
    if match and match["prefix"]:
        number *= (1024 if match["binary"] else 1000) ** ("kmgtp".index(match["prefix"].lower()) + 1)
    if number < 1:
        raise ValueError("expected a size of at least one byte")
    return int(number)


def sides(value: Any) -> tuple[int, int]:
    given = value if isinstance(value, tuple | list) else str(value).lower().split("x")
    if len(given) != 2:
        raise ValueError("expected a height and a width, such as 256x256")
    height, width = map(whole(1), given)
    if max(height, width) > 2**14:
        raise ValueError("expected sides of at most 16,384 pixels")
    return height, width


def flag(value: Any) -> bool:
    if value not in (True, False):
        raise ValueError("expected true or false")
    return bool(value)


def string(value: Any) -> str:
    if not isinstance(value, str | bytes | os.PathLike):
        raise ValueError("expected a string")
    return os.fsdecode(value)


def word(value: Any) -> str:
    if not string(value):
        raise ValueError("is empty; check that its variable is set")
    return string(value)


def several(read: Callable[[Any], str]) -> Callable[[Any], tuple[str, ...]]:
    def read_all(value: Any) -> tuple[str, ...]:
        alone = isinstance(value, str | bytes) or not isinstance(value, Iterable)
        return tuple(map(read, [value] if alone else value))

    return read_all


def one_of(choices: Callable[[], Collection[str]]) -> Callable[[Any], str]:
    def read(value: Any) -> str:
        choice = word(value).strip().lower()
        if choice not in choices():
            raise ValueError(suggestion(choice, choices()))
        return choice

    return read


def suggestion(given: str, choices: Collection[str]) -> str:
    from difflib import get_close_matches

    close = get_close_matches(given, choices, 1)
    return f"did you mean {close[0]}?" if close else f"choose from {', '.join(sorted(choices))}"
