"""The ways in which loaders divide an epoch among processes."""

from dataclasses import dataclass

import numpy as np

from dsguard.model.columns import Indices
from dsguard.model.dataset import Dataset
from dsguard.model.options import Options


@dataclass(frozen=True)
class Shares:
    # Records per epoch: a line per process, and a column per loader worker that forms its own batches.
    streams: Indices
    # Follows "divided": "by bytes".
    how: str
    # Whether processes take whole files, so that only other files can even them out.
    by_file: bool = False
    # False where the framework has other common ways to read this data.
    certain: bool = True

    @classmethod
    def of(cls, counts: Indices, how: str) -> Shares:
        return cls(counts.reshape(-1, 1), how)

    @property
    def records(self) -> Indices:
        counts: Indices = self.streams.sum(axis=1)
        return counts

    def steps(self, batch: int, drop_last: bool) -> Indices:
        batches = self.streams // batch if drop_last else -(-self.streams // batch)
        counts: Indices = batches.sum(axis=1)
        return counts


def ranges(records: int, processes: int) -> Shares:
    """Process i starts at record floor(N * i / P), so shares differ by at most one."""
    return Shares.of(np.diff(np.arange(processes + 1) * records // processes), "evenly")


def equal(each: int, processes: int, how: str) -> Shares:
    return Shares.of(np.full(processes, each), how)


def whole_files(dataset: Dataset, processes: int, workers: int = 0, certain: bool = True) -> Shares:
    """Files are dealt to the processes in turn, and each process deals its own to its workers."""
    sizes = np.diff(dataset.bounds)
    turn, process = np.divmod(np.arange(len(sizes)), processes)
    streams = np.zeros((processes, max(workers, 1)), np.int64)
    np.add.at(streams, (process, turn % streams.shape[1]), sizes)
    return Shares(streams, "as whole shards", by_file=True, certain=certain)


def streamed(dataset: Dataset, options: Options) -> Shares | None:
    """The shares of a format that is read file by file. None where records are picked by number."""
    files, processes = len(dataset.parts), options.world_size
    if dataset.format in ("webdataset", "tfrecord"):
        return whole_files(dataset, processes, options.loader_workers)
    if dataset.format == "parquet" and files >= max(processes, 2):
        # Hugging Face datasets deals out whole files only where they divide among the processes.
        return whole_files(
            dataset, processes, min(options.loader_workers, files // processes), not files % processes
        )
    return None
