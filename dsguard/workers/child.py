"""The main program of a worker process."""

import fcntl
import mmap
import os
import resource
import select
import signal
import sys
from multiprocessing.connection import Connection
from typing import Any

from dsguard import pulse
from dsguard.errors import DsguardError, unexpected


def serve(connection: "Connection[Any, Any]") -> None:
    while True:
        function, task = connection.recv()
        pulse.beat()
        try:
            result = function(task)
        except DsguardError as error:
            result = error
        except Exception as error:
            result = unexpected(error)
        connection.send(result)


def die_with_parent() -> None:
    """Standard input is a pipe that only the parent holds. SIGIO at its end stops even a hung decoder."""
    signal.signal(signal.SIGIO, signal.SIG_DFL)
    fcntl.fcntl(sys.stdin, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(sys.stdin, fcntl.F_SETFL, os.O_ASYNC)
    # It may have died already, and left a task behind.
    if select.select([sys.stdin], [], [], 0)[0]:
        sys.exit()


if __name__ == "__main__":
    # Ctrl-C is the parent's to handle, and a core file could land in the dataset.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    die_with_parent()
    pulse.attach(mmap.mmap(int(sys.argv[2]), pulse.SIZE))
    # Every task needs this, so load it while the parent is still listing files.
    import numpy  # noqa: F401

    serve(Connection(int(sys.argv[1])))
