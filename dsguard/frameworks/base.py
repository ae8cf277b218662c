"""What a framework supplies. The defaults stand for a scan without --for."""

from collections.abc import Mapping
from dataclasses import dataclass

from dsguard.frameworks.shares import Shares, ranges, streamed
from dsguard.model.dataset import Dataset
from dsguard.model.finding import Severity
from dsguard.model.options import INT32_MAX, Options


@dataclass(frozen=True)
class Verdict:
    severity: Severity
    # What the framework does, as a clause that follows its name: "stops with `Could not load`".
    effect: str


def fails(effect: str) -> Verdict:
    return Verdict("error", effect)


def may_fail(effect: str) -> Verdict:
    return Verdict("warning", effect)


def copes(effect: str) -> Verdict:
    return Verdict("note", effect)


class Framework:
    name = ""
    title = "a loader"
    # Its word for one of the --world-size processes.
    process = "rank"
    # The formats that are its own. Without --for, they are divided as it would divide them.
    native: tuple[str, ...] = ()
    # By a finding's cause. A key "format/cause" holds for that format only, and comes first.
    verdicts: Mapping[str, Verdict] = {}
    # Whether a short last batch is filled up from the start of the share.
    wraps = False
    # How many batches each loader worker keeps ready.
    prefetch = 2
    # The most elements in a batch, and the most pixels in an image if it takes more than Pillow.
    batch_elements: int | None = INT32_MAX
    max_pixels: int | None = None
    # The endings of the files that its loader for class folders takes. Empty if it has none.
    folder_suffixes: tuple[str, ...] = ()

    def verdict(self, cause: str | None, dataset: Dataset) -> Verdict | None:
        return self.verdicts.get(f"{dataset.format}/{cause}") or self.verdicts.get(cause or "")

    def divide(self, dataset: Dataset, options: Options) -> Shares:
        return streamed(dataset, options) or ranges(dataset.records, options.world_size)

    def first_to_fail(self, dataset: Dataset, shares: Shares, batch: int) -> int:
        """Of the processes with less than a batch, the one to name."""
        return int(shares.records.argmin())

    def underfilled(self, dataset: Dataset, records: int, batch: int, drop_last: bool) -> Verdict:
        """What becomes of a process that has some records, but less than a batch."""
        return fails("stops, or takes no step at all, if it needs full batches")
