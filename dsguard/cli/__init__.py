"""The command line. A command parses options, makes one library call, prints, and gives an exit code."""

import atexit
import gc
import io
import os
import signal
import sys
from typing import NoReturn

from dsguard import text
from dsguard.errors import DsguardError, unexpected


def main() -> NoReturn:
    # NumPy's thread pool takes longer to start than anything this process would use it for.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and no garbage, and at the end the system frees everything.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    _reopen_closed_streams()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        from dsguard.cli.app import app

        app(prog_name="dsguard")
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        if os.environ.get("DSGUARD_TRACEBACK"):
            raise
        # Python's own exit code for an exception is 1, which here would mean findings.
        failure = error if isinstance(error, DsguardError) else unexpected(error)
        print("dsguard:", "\n".join(map(text.printable, str(failure).split("\n"))), file=sys.stderr)
        sys.exit(failure.exit_code)
    sys.exit(0)


def _reopen_closed_streams() -> None:
    """As after `2>&-`. In this order, each gets its own descriptor back, which no data file can then take."""
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
