"""Whether files that were joined are folds or copies of the same records, rather than shards of one dataset.

Writing a shard hashes every record anyway. Those whose hash is under a ceiling form a sample in which a
record comes with all its copies, so this takes no pass of its own.
"""

import os
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from dsguard import storage
from dsguard.errors import RefusedError
from dsguard.model.dataset import Dataset
from dsguard.model.digests import Digests
from dsguard.scanning.resplit import are_folds
from dsguard.sharding.job import Job
from dsguard.sharding.source import folds_refusal
from dsguard.sharding.workspace import Workspace
from dsguard.sharding.writing import SAMPLED

SAMPLE, SAMPLE_PER_FILE = 1 << 15, 64
# Two of three folds share half of each file, which is a quarter of all their records.
_OF_A_FILE, _OF_ALL = 1 / 3, 1 / 5
# Fewer records than this are alike by chance.
_FEW = 5
# Training, validation and test files, and one more split that happens to have as many.
_MOST_SPLITS = 4


def ask_for_samples(jobs: Sequence[Job]) -> None:
    joined = [job for job in jobs if _is_joined(job.dataset)]
    wanted = max(SAMPLE, SAMPLE_PER_FILE * sum(len(job.dataset.parts) for job in joined))
    total = sum(len(job.plan.records) for job in joined)
    for job in joined:
        job.sample_ceiling = min(2**64 * wanted // total, 2**64 - 1)


def _is_joined(dataset: Dataset) -> bool:
    """By names or by the command line. A source list or a manifest says itself that its files are one."""
    return len(dataset.parts) > 1 and (len(dataset.sources) > 1 or "*" in os.path.basename(dataset.path))


def require_distinct_files(jobs: Sequence[Job], space: Workspace, *, allow_repeats: bool) -> None:
    samples = {job.dataset: _sample(job, space) for job in jobs if job.sample_ceiling}
    alike = defaultdict(list)
    for dataset in samples:
        alike[len(dataset.parts)].append(dataset)
    for datasets in alike.values():
        for splits in (c for size in (2, 3) for c in combinations(datasets[:_MOST_SPLITS], size)):
            if are_folds([samples[split] for split in splits]):
                raise folds_refusal(splits[0])
    for dataset, files in {} if allow_repeats else samples.items():
        if repeat := _most_repeated(files):
            earlier, later, share = repeat
            raise RefusedError(
                f"{dataset.parts[later].path}: about {share:.0%} of its records are also in "
                f"{dataset.parts[earlier].path}, as with folds or copies, so joining the files would repeat "
                "them. Pass --separate to keep the files apart, --drop duplicate to keep each record once, "
                "or --ignore duplicate to keep the repeats."
            )


def _sample(job: Job, space: Workspace) -> list[Digests]:
    """The sampled hashes of each source file."""
    stored = b"".join(storage.read_bytes(space.sample_path(shard.path)) for shard in job.shards)
    sample = np.frombuffer(stored, SAMPLED)
    sample = sample[np.argsort(sample["record"])]
    return np.split(sample["digest"], np.searchsorted(sample["record"], job.dataset.bounds[1:-1]))


def _most_repeated(files: Sequence[Digests]) -> tuple[int, int, float] | None:
    """Two files and the share of the later that is in the earlier, if files repeat each other at large."""
    distinct, counts = zip(*(np.unique(file, return_counts=True) for file in files), strict=True)
    sizes = np.array([len(each) for each in distinct])
    digests = np.concatenate(distinct)
    order = np.argsort(digests, kind="stable")
    owners = np.repeat(np.arange(len(files)), sizes)[order]
    again = np.flatnonzero(np.diff(digests[order]) == 0)
    pairs, shared = np.unique(owners[again] * len(files) + owners[again + 1], return_counts=True)
    earlier, later = np.divmod(pairs, len(files))
    shared *= shared >= np.maximum(_OF_A_FILE * sizes[later], _FEW)
    # Records that repeat by nature, such as short rows or oversampled ones, also do so within a file:
    # half as often as between two files, or more.
    within = sum(np.count_nonzero(each > 1) for each in counts)
    if shared.sum() < max(_OF_ALL * len(digests), 4 * within + _FEW):
        return None
    pair = shared.argmax()
    first, second = int(earlier[pair]), int(later[pair])
    return first, second, float(np.isin(distinct[second], distinct[first]).mean())
