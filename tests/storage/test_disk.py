import pytest

from dsguard.storage import disk


@pytest.mark.parametrize(
    ("groups", "expected"),
    [
        ("0::/slurm/job_7\n", ["slurm/job_7/memory.max", "slurm/memory.high", "memory.max"]),
        ("5:cpu:/x\n4:memory:/a/b\n", ["memory/a/b/memory.limit_in_bytes", "memory/memory.limit_in_bytes"]),
    ],
)
def test_the_limits_of_a_job_and_of_the_groups_above_it_count(groups, expected):
    found = {str(path.relative_to("/sys/fs/cgroup")) for path in disk._limit_files(groups)}
    assert found >= set(expected)
    assert not any("x" in path.split("/") for path in found)
