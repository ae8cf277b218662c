"""Whether files that were joined are folds of the same records, rather than shards of one dataset.

The records are hashed when the source is read in full, or else on their way into a shard, so this takes no
pass of its own. Those whose hash is under a ceiling form a sample that has every copy of its records.
"""

import os
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from dsguard import storage
from dsguard.model.dataset import Dataset
from dsguard.model.digests import Digests
from dsguard.model.facts import Fact
from dsguard.scanning.resplit import are_folds
from dsguard.sharding.job import Job
from dsguard.sharding.source import folds_refusal
from dsguard.sharding.workspace import Workspace
from dsguard.sharding.writing import SAMPLED

SAMPLE, SAMPLE_PER_FILE, MOST_SAMPLED = 1 << 15, 64, 1 << 20
# Training, validation and test files, and one more split that happens to have as many.
_MOST_SPLITS = 4


def ask_for_samples(jobs: Sequence[Job]) -> None:
    for alike in _suspects(jobs):
        for job in [] if _are_hashed(alike) else alike:
            job.sample_ceiling = _ceiling(alike)


def require_no_folds(jobs: Sequence[Job], space: Workspace) -> None:
    for alike in _suspects(jobs):
        samples = {
            job.dataset: _as_written(job, space) if job.sample_ceiling else _as_read(job, _ceiling(alike))
            for job in alike
        }
        for splits in (some for size in (2, 3) for some in combinations(samples, size)):
            if are_folds([samples[split] for split in splits]):
                raise folds_refusal(splits[0])


def _ceiling(alike: list[Job]) -> int:
    """Enough for every file, and within reason also for those of a split that is far smaller."""
    counts = [job.dataset.records for job in alike]
    total, per_split = sum(counts), SAMPLE_PER_FILE * len(alike[0].dataset.parts)
    wanted = max(SAMPLE, per_split * len(alike), min(per_split * total // min(counts), MOST_SAMPLED))
    return min((wanted << 64) // total, (1 << 64) - 1)


def _are_hashed(alike: list[Job]) -> bool:
    return all(job.dataset.facts.get(Fact.DIGEST) is not None for job in alike)


def _suspects(jobs: Sequence[Job]) -> list[list[Job]]:
    """Splits that were joined from equally many files."""
    by_files = defaultdict(list)
    for job in jobs:
        if _is_joined(job.dataset):
            by_files[len(job.dataset.parts)].append(job)
    return [alike[:_MOST_SPLITS] for alike in by_files.values() if len(alike) > 1]


def _is_joined(dataset: Dataset) -> bool:
    """By names or by the command line. A source list or a manifest says itself that its files are one."""
    return len(dataset.parts) > 1 and (len(dataset.sources) > 1 or "*" in os.path.basename(dataset.path))


def _as_read(job: Job, ceiling: int) -> list[Digests]:
    """The sampled hashes of each source file, with those of the records that are dropped."""
    files = np.split(job.dataset.facts[Fact.DIGEST], job.dataset.bounds[1:-1])
    return [digests[(digests != 0) & (digests <= np.uint64(ceiling))] for digests in files]


def _as_written(job: Job, space: Workspace) -> list[Digests]:
    """The sampled hashes of each source file."""
    stored = b"".join(storage.read_bytes(space.sample_path(shard.path)) for shard in job.shards)
    sample = np.frombuffer(stored, SAMPLED)
    sample = sample[np.argsort(sample["record"])]
    return np.split(sample["digest"], np.searchsorted(sample["record"], job.dataset.bounds[1:-1]))
