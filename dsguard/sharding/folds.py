"""Whether files that were joined are folds of the same records, rather than shards of one dataset.

Writing a shard hashes every record anyway. Those whose hash is under a ceiling form a sample in which a
record comes with all its copies, so this takes no pass of its own.
"""

import os
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from dsguard import storage
from dsguard.model.dataset import Dataset
from dsguard.model.digests import Digests
from dsguard.scanning.resplit import are_folds
from dsguard.sharding.job import Job
from dsguard.sharding.source import folds_refusal
from dsguard.sharding.workspace import Workspace
from dsguard.sharding.writing import SAMPLED

SAMPLE, SAMPLE_PER_FILE = 1 << 15, 64
# Training, validation and test files, and one more split that happens to have as many.
_MOST_SPLITS = 4


def ask_for_samples(jobs: Sequence[Job]) -> None:
    suspects = [job for alike in _suspects(jobs) for job in alike]
    wanted = max(SAMPLE, SAMPLE_PER_FILE * sum(len(job.dataset.parts) for job in suspects))
    total = sum(len(job.plan.records) for job in suspects)
    for job in suspects:
        job.sample_ceiling = min(2**64 * wanted // total, 2**64 - 1)


def require_no_folds(jobs: Sequence[Job], space: Workspace) -> None:
    for alike in _suspects(jobs):
        samples = {job.dataset: _sample(job, space) for job in alike}
        for splits in (some for size in (2, 3) for some in combinations(samples, size)):
            if are_folds([samples[split] for split in splits]):
                raise folds_refusal(splits[0])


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


def _sample(job: Job, space: Workspace) -> list[Digests]:
    """The sampled hashes of each source file."""
    stored = b"".join(storage.read_bytes(space.sample_path(shard.path)) for shard in job.shards)
    sample = np.frombuffer(stored, SAMPLED)
    sample = sample[np.argsort(sample["record"])]
    return np.split(sample["digest"], np.searchsorted(sample["record"], job.dataset.bounds[1:-1]))
