"""What the user asked for. The names are those of the command line."""

from dataclasses import dataclass

INT32_MAX = 2**31 - 1
PILLOW_MAX_PIXELS = 178_956_970


@dataclass(frozen=True)
class Hints:
    """Overrides of what dsguard infers. These are all that a format sees of the options."""

    format: str | None = None
    arrays: tuple[str, ...] = ()
    labels: str | None = None
    root: str | None = None
    # Set by dsguard where one process may as well read the whole file, which saves the walk that cuts it.
    uncut: bool = False


@dataclass(frozen=True)
class Options:
    """Options of a scan, which `shard` and `fix` share."""

    batch_size: int | None = None
    world_size: int = 1
    loader_workers: int = 0
    drop_last: bool = False
    num_classes: int | None = None
    expect_count: int | None = None
    crop: int | None = None
    memory: int | None = None
    device_memory: int | None = None
    # None stands for INT32_MAX wherever that limit applies. A number that the user gives holds everywhere.
    max_elems: int | None = None
    max_pixels: int = PILLOW_MAX_PIXELS
    framework: str | None = None
    ignore: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    format: str | None = None
    arrays: tuple[str, ...] = ()
    labels: str | None = None
    root: str | None = None
    separate: bool = False
    quick: bool = False
    no_cache: bool = False
    fail_on: str = "error"
    jobs: int | None = None
    cluster: str | None = None
    timeout: int = 60
    progress: bool = False

    @property
    def hints(self) -> Hints:
        return Hints(self.format, self.arrays, self.labels, self.root)


@dataclass(frozen=True)
class ShardOptions:
    output: str | None = None
    max_elems: int = 2_000_000_000
    max_bytes: int | None = None
    max_records: int | None = None
    shards: int | None = None
    shuffle: bool = False
    stratify: bool = False
    seed: int = 0
    to: str | None = None
    resize: tuple[int, int] | None = None
    drop_bad: bool = False
    # Rules whose records are left out too, whatever the severity.
    drop: tuple[str, ...] = ()
    buffer: int = 1 << 30
    dry_run: bool = False
