"""The leaves of a schema, and what each means. This travels in spans, so it holds no pyarrow type."""

from dataclasses import dataclass

from dsguard.model.records import Role

VALUES, LENGTHS, NULLS = ":values", ":lengths", ":nulls"


@dataclass(frozen=True)
class Level:
    """A list above a leaf."""

    key: str
    # If its type fixes it.
    length: int | None


@dataclass(frozen=True)
class Leaf:
    key: str
    name: str
    role: Role
    levels: tuple[Level, ...] = ()
    dtype: str | None = None
    # Whether its values are of any length, unlike numbers and decimals.
    is_binary: bool = False
    # Whether every row is meant to have a value, and of one shape.
    is_regular: bool = False
    # For a Hugging Face image: the key of the path beside it.
    path: str | None = None


@dataclass(frozen=True)
class Where:
    groups: range
    # The row of the file at which the first group begins.
    first: int
    leaves: tuple[Leaf, ...]
    # The bytes of a row once it is decoded, which a dictionary hides from the footer.
    row_bytes: int
    # The key of the column that names the rows.
    names: str | None = None
