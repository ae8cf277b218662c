"""Decoders and readers are made to crash or hang on one record."""

import json

import pytest

import dsguard
from tests.builders import found, image, image_folder, numbered_hdf5, put

DECODER = """
import os, signal, sys, time
if "dsguard.workers.child" in sys.orig_argv:
    import simplejpeg
    decode = simplejpeg.decode_jpeg
    def fragile(data, *args, **options):
        if simplejpeg.decode_jpeg_header(data)[1] == 77:
            {fault}
        return decode(data, *args, **options)
    simplejpeg.decode_jpeg = fragile
"""
READER = """
import os, signal, struct, sys
if "dsguard.workers.child" in sys.orig_argv:
    preadv = os.preadv
    def fragile(descriptor, buffers, offset):
        count = preadv(descriptor, buffers, offset)
        if offset and struct.pack("<ff", 4321, 4321) in bytes(buffers[0]):
            os.kill(os.getpid(), signal.SIGBUS)
        return count
    os.preadv = fragile
"""


def poisoned(folder):
    image_folder(folder)
    for name, seed in ("cat/004.jpg", 4), ("dog/007.jpg", 7):
        put(folder / name, image(seed, width=77))
    return folder


def test_a_decoder_that_crashes_costs_one_finding_a_record(tmp_path, sabotage):
    sabotage(DECODER.format(fault="os.kill(os.getpid(), signal.SIGSEGV)"))
    report = dsguard.scan(poisoned(tmp_path / "photos"), jobs=1)
    assert found(report) == [("image-undecodable", 2), ("image-undecodable", 9)]
    assert "SIGSEGV" in report.findings[0].message
    assert (report.complete, report.datasets[0].checked) == (True, 12)


@pytest.mark.parametrize("fault", ["time.sleep(600)", "os.kill(os.getpid(), signal.SIGKILL)"])
def test_a_hang_or_a_kill_is_unchecked_and_never_dropped(tmp_path, sabotage, cli, fault):
    sabotage(DECODER.format(fault=fault))
    (poisoned(tmp_path / "photos") / "dog/007.jpg").unlink()
    report = dsguard.scan(tmp_path / "photos", timeout=3)
    assert (found(report), report.exit_code, report.datasets[0].checked) == ([("unchecked", 2)], 3, 10)
    result = json.loads(cli("shard", "photos", "--drop-bad", "--timeout", 3, "--json").stdout)
    assert (result["records"], result["dropped"]) == (11, [])


def test_one_unlucky_death_leaves_no_trace(tmp_path, sabotage):
    once = tmp_path / "died"
    sabotage(DECODER.format(fault=f"os.path.exists('{once}') or (os.mkdir('{once}'), os.abort())"))
    assert dsguard.scan(poisoned(tmp_path / "photos")).findings == []
    assert once.exists()


def test_a_reader_that_crashes_is_narrowed_down_to_its_row(tmp_path, sabotage):
    path = numbered_hdf5(tmp_path / "a.h5", 8, shape=(4096,), first=4316)
    sabotage(READER)
    assert found(dsguard.scan(path), "error") == [("container-corrupt", 5)]


def test_a_file_that_grows_during_the_scan_is_unchecked(tmp_path, sabotage):
    path = numbered_hdf5(tmp_path / "a.h5", 8, shape=(4096,), first=4316)
    sabotage(READER.replace("os.kill(os.getpid(), signal.SIGBUS)", f"open('{path}', 'ab').write(b'x')"))
    report = dsguard.scan(path)
    assert (report.exit_code, "changed while" in report.findings[0].message) == (3, True)
