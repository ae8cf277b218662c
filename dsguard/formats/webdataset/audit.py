"""What only a whole archive shows: keys that come back, members outside any sample, and its count."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from dsguard.formats import filenames, tallies
from dsguard.formats.webdataset.members import Member, decoded, shown
from dsguard.model.columns import Blobs
from dsguard.model.digests import digests
from dsguard.model.finding import UNCHECKED, Finding
from dsguard.model.records import Batch
from dsguard.text import plural

# A hidden file in a folder without a dot: webdataset takes the folder for its key.
_FALSE_SAMPLE = re.compile(rb"(?:^|/)[^./]+/\.[^/]*$")
_STRAYS = {
    "false-sample": (
        "hidden file",
        "such as macOS adds, which webdataset takes for samples and which split the real ones",
    ),
    "link": ("link", "which loaders pass over, so that samples lack those fields"),
    "litter": ("file", "left by an operating system, which loaders pass over"),
    "passed-over": ("member", "of no sample, which loaders and `dsguard shard` pass over"),
}


class Audit:
    def __init__(self, stated: Sequence[tallies.Tally]) -> None:
        self._stated = stated
        self._seen = np.empty(0, np.uint64)
        self._strays = Counter[str]()
        self._examples: dict[str, bytes] = {}
        self._records = 0
        self._counted_all = True

    def stray(self, member: Member) -> None:
        if member.kind == "folder":
            return
        cause = "litter" if filenames.litter(decoded(member.name)) else "passed-over"
        if member.kind == "link":
            cause = "link"
        elif _FALSE_SAMPLE.search(member.name[-512:]):
            cause = "false-sample"
        self._strays[cause] += 1
        self._examples.setdefault(cause, member.name)

    def over(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """The same batches with more findings, and an empty one at the end for those about the whole."""
        for batch in batches:
            self._records += batch.count
            self._counted_all &= not any(f.rule == UNCHECKED and f.record is None for f in batch.findings)
            yield replace(batch, findings=batch.findings + self._returning(batch))
        counts = tallies.mismatches(self._stated, self._records) if self._counted_all else []
        if findings := counts + [self._stray_finding(cause) for cause in self._strays]:
            yield Batch(0, {}, findings=findings)

    def _returning(self, batch: Batch) -> list[Finding]:
        assert isinstance(batch.keys, Blobs)
        assert batch.lost is not None
        rows = np.flatnonzero(~batch.lost)
        hashes, firsts = np.unique(digests(batch.keys[rows]), return_index=True)
        places = np.searchsorted(self._seen, hashes)
        new = places == np.searchsorted(self._seen, hashes, "right")
        self._seen = np.insert(self._seen, places[new], hashes[new])
        message = (
            "has the key of an earlier sample, but loaders join only adjacent members; "
            "if they are one sample, pack it again with `tar --sort=name`"
        )
        return [
            Finding("shape-mismatch", "warning", message, record=row, cause="key-returns")
            for row in np.delete(rows, firsts[new]).tolist()
        ]

    def _stray_finding(self, cause: str) -> Finding:
        noun, harm = _STRAYS[cause]
        message = (
            f"holds {plural(self._strays[cause], noun)} {harm}; the first is {shown(self._examples[cause])}"
        )
        return Finding(
            "stray-file", "warning" if cause in ("false-sample", "link") else "note", message, cause=cause
        )
