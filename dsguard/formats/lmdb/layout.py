"""What a survey learns about a database, as spans and parts carry it."""

from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple

from dsguard.model.columns import Indices
from dsguard.model.finding import Finding
from dsguard.model.records import Role

# The stored columns of a record that is one entry.
KEY, VALUE = "key", "value"


class Geometry(NamedTuple):
    # The size of a page header: 16 in LMDB 0.9, and 24 in 1.0.
    header: int
    page_size: int
    # LMDB refuses a page past this one, and in 1.0 a page that a later transaction wrote.
    last_page: int = 2**62
    transaction: int = 2**62

    @property
    def modern(self) -> bool:
        return self.header == 24


class Values(Enum):
    DATUMS = "Caffe Datums"
    CAFFE2 = "Caffe2 tensors"
    IMAGES = "image files"
    OBJECTS = "images in pickled or msgpack values"
    MIXED = "image files among other values"
    OPAQUE = "opaque values"
    GROUPED = "several entries per record"


class Naming(Enum):
    """How records get their keys in a shard."""

    NUMBERED = "numbered"
    # A new number, then the old name.
    PREFIXED = "prefixed"
    KEPT = "kept"


class Family(NamedTuple):
    """The entries whose keys are a prefix and a number."""

    prefix: bytes
    field: str = VALUE
    role: Role = Role.BYTES
    required: bool = True

    @property
    def column(self) -> str:
        return self.prefix.decode("latin-1")


@dataclass(frozen=True)
class Convention:
    title: str
    values: Values
    naming: Naming
    # What the module that reads such values learnt from a sample of them.
    plan: Any = None
    # For numbered keys, the main family first. With GROUPED values, a record has an entry in each.
    families: tuple[Family, ...] = ()
    first_number: int = 0
    digits: int = 8
    # The keys of entries that are no records.
    metadata: tuple[bytes, ...] = ()
    # A key that the convention's loader needs to find the number of records under.
    count_key: bytes | None = None
    # Whether loaders look records up by name, which makes the key part of the record.
    by_name: bool = False
    # Whether keys are compared from their last byte, as reversed and little-endian integer keys are.
    backwards: bool = False
    # Whether the survey has seen the named databases among the entries.
    beside_named: bool = False

    @property
    def grouped(self) -> bool:
        return self.values is Values.GROUPED

    @property
    def columns(self) -> list[str]:
        """The stored column of each of a record's entries."""
        return [family.column for family in self.families] if self.grouped else [VALUE]


@dataclass(frozen=True)
class Leaves:
    """The records in some leaf pages."""

    geometry: Geometry
    convention: Convention
    pages: Indices
    # As tree.leaves_of gives them, for `pages` and then `other_pages`. None if they cannot be relied on.
    fences: Indices | None
    # For grouped records: the pages with their other entries, and whether any of those may be lost.
    other_pages: Indices | None = None
    damaged: bool = False


@dataclass(frozen=True)
class Hole:
    """Records in pages that cannot be read."""

    convention: Convention
    finding: Finding


@dataclass(frozen=True)
class Picked:
    geometry: Geometry
    convention: Convention
    # Of the records' nodes in the file.
    offsets: Indices
    node_bytes: int


@dataclass(frozen=True)
class Layout:
    file: str
    geometry: Geometry
    convention: Convention
    usual_bytes: int
    # Enough for most nodes.
    node_bytes: int
    # How to write each metadata entry again: metadata.Rebuilt, by key.
    rebuilt: dict[bytes, Any]
    # BasicSR's meta_info.txt.
    meta_info: str | None = None
