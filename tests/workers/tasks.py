"""What the pool tests run in workers."""

import os
import signal
import time

from dsguard import pulse
from dsguard.errors import RefusedError


def act(what):
    if isinstance(what, signal.Signals):
        pulse.at(7)
        os.kill(os.getpid(), what)
    if what == "hang":
        time.sleep(600)
    if what == "slow":
        for _ in range(25):
            time.sleep(0.1)
            pulse.beat()
    if what == "refuse":
        raise RefusedError("no")
    if what == "bug":
        raise KeyError(what)
    return what, os.getpid()
