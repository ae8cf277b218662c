import itertools
import mmap
import os
import time

import numpy as np
import pytest

from dsguard import pulse, storage
from dsguard.errors import StorageError
from dsguard.storage import mapping, readahead
from tests.builders import put

DATA = np.random.default_rng(0).bytes(2 * mapping.LEAST_BYTES)


@pytest.fixture
def in_a_worker(monkeypatch):
    monkeypatch.setattr(pulse, "_state", memoryview(mmap.mmap(-1, pulse.SIZE)).cast("q"))


@pytest.fixture
def cold(monkeypatch):
    monkeypatch.setattr(readahead, "_blocks_fetched", itertools.count().__next__)


@pytest.fixture
def file(tmp_path):
    with storage.open_file(str(put(tmp_path / "a", DATA))) as opened:
        yield opened


def test_only_workers_map(file):
    assert file.array(0, len(DATA)).flags.owndata


def test_a_mapped_range_is_the_same_and_never_reaches_the_file(in_a_worker, file, tmp_path):
    data = file.array(4099, len(DATA))
    assert data.tobytes() == DATA[4099:]
    data[:] = 0
    del data
    assert (tmp_path / "a").read_bytes() == DATA


def test_a_file_that_has_shrunk_is_a_failed_read(in_a_worker, file):
    os.truncate(file.path, 100)
    with pytest.raises(StorageError, match="shrank"):
        file.array(0, len(DATA))


def test_mappings_do_not_use_up_the_descriptors(in_a_worker, file):
    held = [file.array(0, mapping.LEAST_BYTES) for _ in range(mapping.MOST_OPEN + 1)]
    assert held[-1].flags.owndata


@pytest.mark.parametrize("sizes", [[300, 300, 300], [7, 0, 5000], [4, 4, 4], [9, 9, 10**9]])
def test_a_kept_mapping_gathers_the_same(in_a_worker, file, monkeypatch, sizes):
    offsets = [90_001, 3, len(DATA) - 6000]
    monkeypatch.delattr(os, "preadv")
    with mapping.keeping([file.path]):
        gathered = file.gather(np.array(offsets), np.array(sizes))
    assert gathered.buffer.tobytes() == b"".join(DATA[at:][:n] for at, n in zip(offsets, sizes, strict=True))


def test_a_kept_file_that_has_shrunk_is_a_failed_read(in_a_worker, file):
    os.truncate(file.path, 100)
    with mapping.keeping([file.path]), pytest.raises(StorageError, match="shrank"):
        file.gather(np.array([0, 9000]), np.array([5, 5]))


def test_later_reads_are_requested_only_once_one_reaches_the_disk(monkeypatch):
    requested, fetched = [], [0]
    monkeypatch.setattr(readahead, "_blocks_fetched", lambda: fetched[0])
    assert [read for run in readahead.runs(300, requested.append) for read in range(300)[run]] == [
        *range(300)
    ]
    assert requested == []
    for run in readahead.runs(300, requested.append):
        fetched[0] += 10 in range(300)[run]
        while run.stop == 300 and 299 not in requested:
            time.sleep(0.01)
    assert sorted(requested) == list(range(readahead.FIRST_RUN + readahead.LATER_RUNS, 300))


def test_cold_reads_give_the_same(cold, file, tmp_path):
    offsets = np.arange(100)[::-1] * 5000
    assert list(map(bytes, file.gather(offsets, np.full(100, 7)))) == [DATA[at : at + 7] for at in offsets]
    paths = [str(put(tmp_path / str(number), b"%d" % number)) for number in range(30)]
    os.mkfifo(tmp_path / "pipe")
    (lot,) = storage.store("a").read_files([*paths, str(tmp_path / "pipe"), str(tmp_path / "gone")])
    assert (lot.blobs.texts()[:30], list(lot.errors)) == (list(map(str, range(30))), [30, 31])
