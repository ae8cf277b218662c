"""Count the system calls that a command and its workers make on the files in a folder, and fail the nth.

seccomp holds each such call until a thread here answers. Unlike strace's, the count covers all threads.
"""

import ctypes
import errno
import fcntl
import os
import select
import signal
import socket
import struct
import threading
from contextlib import suppress

# With each call, which argument is its descriptor, or else which is its path.
KINDS = {
    "write": dict.fromkeys(["write", "writev", "pwrite64", "pwritev", "pwritev2"], (0, None)),
    "read": dict.fromkeys(["read", "pread64", "preadv", "preadv2"], (0, None)),
    "sync": dict.fromkeys(["fsync", "fdatasync"], (0, None)),
    "rename": {"rename": (None, 1), "renameat": (None, 3), "renameat2": (None, 3)},
    "remove": {"unlink": (None, 0), "rmdir": (None, 0), "unlinkat": (None, 1)},
}
ALLOW, NOTIFY, CARRY_ON = 0x7FFF0000, 0x7FC00000, 1
RECEIVE, SEND = 0xC0502100, 0xC0182101
REQUEST, ANSWER = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")


class Calls:
    """Pass `attach` to one subprocess as its `preexec_fn`."""

    def __init__(self, folder, kinds="write sync rename read", nth=0, *, kills=False):
        self.count = 0
        self._folder, self._nth, self._kills = str(folder), nth, kills
        self._seccomp = ctypes.CDLL("libseccomp.so.2")
        self._seccomp.seccomp_init.restype = ctypes.c_void_p
        number = self._seccomp.seccomp_syscall_resolve_name
        named = (call for kind in kinds.split() for call in KINDS[kind].items())
        self._calls = {number(name.encode()): places for name, places in named}
        self._ours, self._theirs = socket.socketpair()
        threading.Thread(target=self._serve, daemon=True).start()

    def attach(self):
        # A background job would hand down its deafness to Ctrl-C.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        rules = ctypes.c_void_p(self._seccomp.seccomp_init(ALLOW))
        for number in self._calls:
            self._seccomp.seccomp_rule_add(rules, NOTIFY, number, 0)
        assert self._seccomp.seccomp_load(rules) == 0
        socket.send_fds(self._theirs, [b"."], [self._seccomp.seccomp_notify_fd(rules)])

    def _serve(self):
        with self._ours, self._theirs:
            (listener,) = socket.recv_fds(self._ours, 1, 1)[1]
        waiting = select.poll()
        waiting.register(listener, select.POLLIN)
        while waiting.poll()[0][1] & select.POLLIN:
            # The caller may be killed at any moment.
            with suppress(OSError):
                ticket, thread, _, number, _, _, *arguments = REQUEST.unpack(
                    fcntl.ioctl(listener, RECEIVE, bytes(REQUEST.size))
                )
                fails = self._is_nth(thread, number, arguments)
                if fails and self._kills:
                    os.kill(thread, signal.SIGKILL)
                answer = (-errno.EIO, 0) if fails else (0, CARRY_ON)
                fcntl.ioctl(listener, SEND, ANSWER.pack(ticket, 0, *answer))
        os.close(listener)

    def _is_nth(self, thread, number, arguments):
        descriptor, name = self._calls[number]
        with suppress(OSError):
            if name is None:
                path = os.readlink(f"/proc/{thread}/fd/{arguments[descriptor]}")
            else:
                with open(f"/proc/{thread}/mem", "rb", buffering=0) as memory:
                    given = os.pread(memory.fileno(), len(self._folder), arguments[name])
                path = os.path.join(self._folder, os.fsdecode(given))
            if path.startswith(self._folder):
                self.count += 1
                return self.count == self._nth
        return False
