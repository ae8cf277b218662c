"""The main program of a worker process."""

import fcntl
import gc
import mmap
import os
import resource
import select
import signal
import sys
from contextlib import suppress
from importlib import import_module

from dsguard import pulse
from dsguard.errors import DsguardError, unexpected
from dsguard.workers import channel


def serve(socket: int) -> None:
    while True:
        function, task = channel.receive(socket)
        pulse.beat()
        try:
            result = function(task)
        except DsguardError as error:
            result = error
        except Exception as error:
            result = unexpected(error)
        channel.send(socket, result)


def get_ready(socket: int, modules: list[str]) -> None:
    """Import what tasks are likely to need, for as long as the parent is busy with its own start."""
    gc.disable()
    for module in modules:
        if not _is_readable(socket):
            # The task that does need it will report the failure.
            with suppress(Exception):
                import_module(module)
    gc.freeze()
    gc.enable()


def die_with_parent() -> None:
    """Standard input is a pipe that only the parent holds. SIGIO at its end stops even a hung decoder."""
    signal.signal(signal.SIGIO, signal.SIG_DFL)
    fcntl.fcntl(sys.stdin, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(sys.stdin, fcntl.F_SETFL, os.O_ASYNC)
    # It may have died already, and left a task behind.
    if _is_readable(sys.stdin.fileno()):
        sys.exit()


def _is_readable(descriptor: int) -> bool:
    # `select` would fail on the high descriptors of a host with many open files.
    poll = select.poll()
    poll.register(descriptor, select.POLLIN)
    return bool(poll.poll(0))


if __name__ == "__main__":
    # Ctrl-C is the parent's to handle, and a core file could land in the dataset.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # A thread that moves data needs the lock only for moments, but often.
    sys.setswitchinterval(0.0002)
    die_with_parent()
    pulse.attach(mmap.mmap(int(sys.argv[2]), pulse.SIZE))
    get_ready(int(sys.argv[1]), sys.argv[3:])
    serve(int(sys.argv[1]))
