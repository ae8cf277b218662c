import pytest

import dsguard
from dsguard.sharding.job import Job
from tests.builders import put
from tests.formats.tfrecord.builders import framed


@pytest.mark.parametrize(
    ("files", "buffer", "way"), [(70, "1GB", "pick"), (70, "9MB", "buckets"), (3, "1MB", "pick")]
)
def test_records_are_picked_only_where_that_repays_opening_the_files(
    tmp_path, monkeypatch, files, buffer, way
):
    for file in range(files):
        put(tmp_path / f"in/a-{file}.tfrecord", framed([bytes([file, n]) * 25_000 for n in range(2)]))
    ways, run = [], Job.run
    monkeypatch.setattr(Job, "run", lambda job, *given: ways.append(job._route.way) or run(job, *given))
    assert dsguard.shard(tmp_path / "in", shuffle=True, buffer=buffer, jobs=1).records == 2 * files
    assert ways == [way]
