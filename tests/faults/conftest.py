import itertools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def thorough():
    return os.environ.get("DSGUARD_FAULTS") == "all"


@pytest.fixture(scope="session")
def preload(tmp_path_factory):
    if sys.platform != "linux" or not shutil.which("cc"):
        pytest.skip("failing a system call needs Linux and a C compiler")
    library = tmp_path_factory.mktemp("preload") / "nth_call.so"
    source = Path(__file__).with_name("nth_call.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
    return library


class Calls:
    """The system calls that a command and its workers make on the files in a folder."""

    def __init__(self, library, counter, folder):
        self._counter = counter
        self._setting = {"LD_PRELOAD": library, "FAULT_COUNTER": counter, "FAULT_FOLDER": folder}

    @property
    def count(self):
        return int.from_bytes(self._counter.read_bytes(), sys.byteorder)

    def watched(self, kinds="write sync rename read", nth=0, *, kills=False):
        """An environment in which these calls are counted afresh, and the nth fails."""
        # A new file, since a dying worker of the last run may still count in the old one.
        self._counter.unlink(missing_ok=True)
        self._counter.write_bytes(bytes(8))
        fault = {"FAULT_KINDS": kinds, "FAULT_NTH": str(nth)} | ({"FAULT_KILLS": "yes"} if kills else {})
        return os.environ | self._setting | fault


@pytest.fixture
def calls(preload, tmp_path, tmp_path_factory):
    return Calls(preload, tmp_path_factory.mktemp("counter") / "calls", tmp_path)


@pytest.fixture
def faults(calls, thorough):
    """Call `run(env=...)` with the first, second, ... call of these kinds failing, and yield each result."""

    def each(run, kinds, *, quick, kills=False):
        for nth in itertools.count(1) if thorough else [quick]:
            result = run(env=calls.watched(kinds, nth, kills=kills))
            if thorough and 0 < calls.count < nth:
                print(f"{nth - 1} {'kills at' if kills else 'failures of'} {kinds}")
                return
            assert calls.count >= nth
            assert not re.search("Traceback|internal error", result.stderr), nth
            yield result

    return each
