import numpy as np
import pytest

from dsguard.model.columns import Blobs
from dsguard.payloads import wire


@pytest.mark.parametrize("size", [4, 40])
def test_a_replaced_value_may_have_reached_past_its_buffer(size):
    buffer = np.arange(250, dtype=np.uint8)
    values = Blobs(buffer, np.array([248, 0]), np.array([size, size]))
    mended = wire.replaced(values, np.array([0]), Blobs.of([b"new"]))
    assert list(map(bytes, mended)) == [b"new", bytes(range(size))]
