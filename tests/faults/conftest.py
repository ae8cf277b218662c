import itertools
import os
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


@pytest.fixture
def faults(preload, thorough, tmp_path, tmp_path_factory):
    """Call `run(env=...)` with the first, second, ... call of these kinds failing, and yield each result."""
    counter = tmp_path_factory.mktemp("counter") / "calls"

    def each(run, kinds, *, quick, kills=False):
        setting = {"LD_PRELOAD": preload, "FAULT_COUNTER": counter, "FAULT_FOLDER": tmp_path}
        setting |= {"FAULT_KINDS": kinds} | ({"FAULT_KILLS": "yes"} if kills else {})
        for nth in itertools.count(1) if thorough else [quick]:
            counter.write_bytes(bytes(8))
            result = run(env=os.environ | setting | {"FAULT_NTH": str(nth)})
            if int.from_bytes(counter.read_bytes(), sys.byteorder) < nth:
                assert thorough and nth > 1, f"there was no call number {nth}"
                print(f"{nth - 1} {'kills at' if kills else 'failures of'} {kinds}")
                return
            assert "Traceback" not in result.stderr and "internal error" not in result.stderr, nth
            yield result

    return each
