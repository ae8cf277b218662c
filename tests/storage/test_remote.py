import json
import subprocess
import sys

import numpy as np
import pytest

import dsguard
from dsguard import UnfinishedError, UsageError, storage
from dsguard.errors import MissingFileError, StorageError
from dsguard.sharding import order
from tests.builders import cut, found, image, image_folder, numbered_hdf5, put, row_numbers
from tests.storage.s3 import SECRET


@pytest.fixture(autouse=True)
def one_worker(tmp_path, monkeypatch):
    """Each further worker spends a second on loading the S3 client."""
    put(tmp_path / "dsguard.toml", "jobs = 1")
    monkeypatch.chdir(tmp_path)


def test_every_format_gives_the_findings_that_it_gives_locally(bucket, tmp_path):
    photos = image_folder(tmp_path / "data/photos", 4)
    put(photos / "dog/003.jpg", cut(image(3)))
    for target in "hdf5", "lmdb", "recordio", "webdataset", "tfrecord", "parquet", "list":
        dsguard.shard(photos, to=target, output=tmp_path / "data" / target)
    url = bucket.upload(tmp_path / "data", "data")
    local, remote = dsguard.scan(tmp_path / "data"), dsguard.scan(url)
    assert found(remote, "error") == found(local, "error") == [("image-undecodable", 3)] * 8
    assert dsguard.scan(url).cached == 8 * 4


def test_a_listing_of_several_pages_and_a_changed_etag(bucket):
    for index in range(1000):
        bucket.put(f"many/{index}.tmp", b"")
    for index in range(16):
        bucket.put(f"many/z{index:02}.png", b"" if index == 15 else image(index, "PNG", 2, 2))
    assert found(dsguard.scan(f"{bucket.url}/many", exclude="*.tmp")) == [("image-undecodable", 15)]
    bucket.put("many/z07.png", bytes(len(image(7, "PNG", 2, 2))))
    report = dsguard.scan(f"{bucket.url}/many", exclude="*.tmp")
    assert (report.bad_records(), report.cached) == ([7, 15], 15)


def test_a_forked_host_can_still_read(bucket):
    bucket.put("a", b"data")
    script = f"""
import os, signal
from dsguard import storage
storage.read_bytes("{bucket.url}/a")
if os.fork() == 0:
    signal.alarm(30)
    os.write(1, storage.read_bytes("{bucket.url}/a"))
    os._exit(0)
os.wait()
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).stdout == b"data"


@pytest.mark.parametrize(("status", "kind"), [(404, MissingFileError), (503, StorageError)])
def test_over_http_only_a_404_is_a_missing_file(bucket, status, kind):
    bucket.fail = lambda method, path: status
    with pytest.raises(StorageError) as caught:
        storage.read_bytes(f"{bucket.endpoint}/a.jpg")
    assert caught.type is kind


@pytest.mark.parametrize("over_http", [False, True])
@pytest.mark.parametrize("replacement", [b"new bytes", b"new"])
def test_a_read_never_mixes_two_versions(bucket, over_http, replacement):
    bucket.put("a", b"old bytes", public=True)
    with storage.open_file(f"{bucket.endpoint}/{bucket.name}/a" if over_http else f"{bucket.url}/a") as file:
        assert file.read(0, 3) == b"old"
        bucket.put("a", replacement, public=True)
        with pytest.raises(StorageError, match="changed while it was read"):
            file.read(4, 5)


def test_an_object_that_is_replaced_after_its_survey_is_not_called_damaged(bucket, tmp_path):
    old = numbered_hdf5(tmp_path / "a.h5", 100, compression="gzip").read_bytes()
    new = numbered_hdf5(tmp_path / "b.h5", 9000).read_bytes()
    bucket.put("a.h5", old)
    methods = []
    bucket.fail = lambda method, path: methods.append(method)
    assert dsguard.scan(f"{bucket.url}/a.h5", no_cache=True).ok
    # The last file that is opened is that of the span, and after it comes only the closing look.
    countdown = iter(range(methods.count("HEAD") - 2, -99, -1))
    bucket.fail = lambda method, path: (
        bucket.put("a.h5", new) if method == "HEAD" and not next(countdown) else None
    )
    report = dsguard.scan(f"{bucket.url}/a.h5", no_cache=True)
    assert (report.exit_code, [finding.rule for finding in report.findings]) == (3, ["unchecked"])


def test_errors_quote_no_credentials(bucket, monkeypatch):
    async def refuse(*arguments, **options):
        raise ValueError(f"bad key {SECRET} for http://me:hunter2@127.0.0.1/a?Signature=abc")

    monkeypatch.setattr("s3fs.S3FileSystem._info", refuse)
    with pytest.raises(StorageError) as caught:
        storage.read_bytes(f"{bucket.url}/a")
    assert str(caught.value) == f"{bucket.url}/a: bad key ... for http://127.0.0.1/a"
    assert caught.value.__cause__ is None


def test_a_passing_failure_is_retried_and_a_lasting_one_is_unchecked(bucket, tmp_path, cli):
    numbered_hdf5(tmp_path / "data/a.h5")
    image_folder(tmp_path / "data/photos", 4)
    url = bucket.upload(tmp_path / "data", "data")
    failures = iter([503, 503])
    bucket.fail = lambda method, path: path.endswith("a.h5") and next(failures, None)
    assert dsguard.scan(url, no_cache=True).ok
    assert next(failures, None) is None
    bucket.fail = lambda method, path: method == "GET" and path.endswith(("a.h5", "001.jpg")) and 403
    run = cli("scan", url, "--json")
    assert (run.returncode, [f["rule"] for f in json.loads(run.stdout)["findings"]]) == (3, ["unchecked"] * 2)
    assert SECRET not in run.stdout + run.stderr


def test_sharding_resumes_and_writes_the_manifest_last(bucket, tmp_path):
    bucket.put("in/a.h5", numbered_hdf5(tmp_path / "a.h5").read_bytes())
    source, output = f"{bucket.url}/in/a.h5", f"{bucket.url}/in/a.shards"
    bucket.fail = lambda method, path: method == "PUT" and path.endswith("00002-of-00003.h5") and 403
    with pytest.raises(UnfinishedError):
        dsguard.shard(source, shards=3, shuffle=True, jobs=1)
    assert "dsguard.json" not in bucket.keys("in/a.shards")
    with pytest.raises(UsageError, match="unfinished"):
        dsguard.verify(output)
    assert not dsguard.scan(output).ok
    bucket.fail = lambda method, path: None
    assert dsguard.shard(source, shards=3, shuffle=True).resumed == 2
    assert dsguard.shard(source, shards=3, shuffle=True).status == "already-written"
    assert dsguard.verify(output, against=source).findings == []
    copy = bucket.download("in/a.shards", tmp_path / "copy")
    assert (
        np.concatenate(row_numbers(sorted(copy.glob("*.h5")))).tolist() == order.permutation(100, 0).tolist()
    )
    assert SECRET not in (copy / "dsguard.json").read_text()


def test_other_peoples_objects_are_never_replaced(bucket, tmp_path):
    bucket.put("out/precious", b"data")
    with pytest.raises(UsageError, match="exists"):
        dsguard.shard(numbered_hdf5(tmp_path / "a.h5"), output=f"{bucket.url}/out")
    assert bucket.keys("out") == ["precious"]
