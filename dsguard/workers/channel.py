"""Pickles over a socket's descriptor. The two ends take turns, so no read runs into the next message.

`multiprocessing.connection` does the same, but importing it is a tenth of a worker's start.
"""

import pickle
from typing import Any


def send(descriptor: int, message: object) -> None:
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    with open(descriptor, "wb", closefd=False) as stream:
        stream.write(data)


def receive(descriptor: int) -> Any:
    """Raises EOFError if the other end has died."""
    with open(descriptor, "rb", closefd=False) as stream:
        try:
            return pickle.load(stream)
        except (ConnectionError, pickle.UnpicklingError) as error:
            raise EOFError from error
