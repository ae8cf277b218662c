import asyncio
import inspect
import pickle
import subprocess
import sys

import pytest

import dsguard
from tests.builders import cut, image, image_folder, put


@pytest.fixture
def faulty(tmp_path):
    folder = image_folder(tmp_path / "photos", 4)
    put(folder / "dog/001.jpg", cut(image(1)))
    return folder


def test_check_raises_an_error_that_reads_well_and_survives_pickling(faulty):
    with pytest.raises(dsguard.DatasetError) as caught:
        dsguard.check(faulty)
    error = pickle.loads(pickle.dumps(caught.value))
    assert "image-undecodable" in str(error)
    assert f"dsguard fix {faulty}" in str(error)
    assert repr(error) == "DatasetError('FAILED: 1 error. Checked 4 records.')"
    report = error.report
    assert (report.bad_records(), report.good_records(), report.bad_keys()) == (
        [2],
        [0, 1, 3],
        {"dog/001.jpg"},
    )


def test_an_unfinished_scan_raises_whatever_is_ignored(tmp_path):
    folder = image_folder(tmp_path / "photos", 4)
    (folder / "cat/loop.jpg").symlink_to("loop.jpg")
    with pytest.raises(dsguard.DatasetError) as caught:
        dsguard.check(folder, ignore=["unchecked"])
    assert (caught.value.exit_code, caught.value.report.complete) == (3, False)


def test_guard(faulty, tmp_path):
    @dsguard.guard("path", batch_size=2)
    def ingest(tag, path=faulty):
        return tag

    @dsguard.guard("path")
    async def fetch(path):
        return "fetched"

    healthy = image_folder(tmp_path / "healthy", 4)
    assert (ingest("ran", healthy), asyncio.run(fetch(path=healthy))) == ("ran", "fetched")
    with pytest.raises(dsguard.DatasetError):
        ingest("ran")
    with pytest.raises(dsguard.UsageError, match="no argument named 'folder'"):
        dsguard.guard("folder")(ingest)


def test_it_is_a_good_guest_in_a_script_a_thread_and_a_daemon(faulty, tmp_path):
    script = f"""
import logging, multiprocessing, os, signal, sys, threading, warnings
import numpy
from PIL import Image, ImageFile
import dsguard

def state():
    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    return handlers, [*warnings.filters], [*logging.root.handlers], Image.MAX_IMAGE_PIXELS, dict(os.environ)

def work():
    print(dsguard.scan({str(faulty)!r}, no_cache=True).bad_records(), flush=True)

ImageFile.LOAD_TRUNCATED_IMAGES = True
before = state()
work()
daemon = multiprocessing.get_context("fork").Process(target=work, daemon=True)
for host in threading.Thread(target=work), daemon:
    host.start()
    host.join()
dsguard.shard({str(faulty)!r}, to="hdf5", drop_bad=True, shards=2)
assert state() == before and ImageFile.LOAD_TRUNCATED_IMAGES
assert not {{"cv2", "numba", "simplejpeg"}} & set(sys.modules)
"""
    run = subprocess.run([sys.executable, put(tmp_path / "host.py", script)], capture_output=True, text=True)
    assert (run.stderr, run.stdout) == ("", "[2]\n" * 3)


def test_guard_takes_annotations_that_are_not_yet_defined(tmp_path):
    @dsguard.guard("path")
    def ingest(path) -> Loaded:
        return Loaded()

    class Loaded: ...

    assert isinstance(ingest(image_folder(tmp_path / "healthy", 2)), Loaded)


@pytest.mark.parametrize("name", ["scan", "check", "guard", "shard", "verify", "trace", "DatasetError"])
def test_pipeline_tools_can_read_our_signatures(name):
    assert inspect.signature(getattr(dsguard, name)).parameters


def test_guard_leaves_the_function_its_iterator(tmp_path):
    healthy = image_folder(tmp_path / "healthy", 2)
    ingest = dsguard.guard("paths")(lambda paths: list(paths))
    assert ingest(tmp_path.glob("healthy")) == [healthy]


def test_verify_never_passes_on_less_than_it_was_given(tmp_path):
    with pytest.raises(dsguard.UsageError, match="names no source"):
        dsguard.verify(tmp_path, against=[])
    with pytest.raises(dsguard.UsageError, match="one path"):
        dsguard.verify([tmp_path, tmp_path])
