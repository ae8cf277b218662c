import ctypes.util
import itertools
import os
import re
from functools import partial

import pytest

from tests.faults.calls import Calls


@pytest.fixture(scope="session")
def thorough():
    return os.environ.get("DSGUARD_FAULTS") == "all"


@pytest.fixture
def watch(tmp_path):
    if not ctypes.util.find_library("seccomp"):
        pytest.skip("failing a system call needs Linux and libseccomp")
    return partial(Calls, tmp_path)


@pytest.fixture
def faults(watch, thorough):
    """Call `run` with the first, second, ... call of these kinds failing, and yield each result."""

    def each(run, kinds, *, quick, kills=False):
        for nth in itertools.count(1) if thorough else [quick]:
            calls = watch(kinds, nth, kills=kills)
            result = run(preexec_fn=calls.attach)
            if thorough and 0 < calls.count < nth:
                print(f"{nth - 1} {'kills at' if kills else 'failures of'} {kinds}")
                return
            assert calls.count >= nth
            assert not re.search("Traceback|internal error", result.stderr), nth
            yield result

    return each
