import bz2
import gzip
import lzma
import random
import zlib

import pytest

from dsguard import storage
from dsguard.formats import compression
from tests.builders import put

CONTENT = random.Random(0).randbytes(3000) * 500
CODECS = {"gzip": gzip.compress, "zlib": zlib.compress, "bzip2": bz2.compress, "xz": lzma.compress}


def unpacked(tmp_path, data):
    """All that comes out, and the fault if there is one."""
    pieces, fault = [], None
    with storage.open_file(str(put(tmp_path / "a", data))) as file:
        try:
            for piece in compression.decompress(file, compression.codec_of(data)):
                pieces.append(piece)
        except (compression.BrokenStreamError, compression.BombError) as error:
            fault = str(error)
    return b"".join(pieces), fault


@pytest.mark.parametrize("codec", CODECS)
def test_joined_streams_and_padding(tmp_path, codec):
    data = CODECS[codec](CONTENT[:9000]) + CODECS[codec](b"more") + bytes(512)
    assert compression.codec_of(data) == codec
    assert unpacked(tmp_path, data) == (CONTENT[:9000] + b"more", None)


def test_every_cut_is_a_fault_after_what_came_before(tmp_path):
    data = gzip.compress(CONTENT)
    for length in [*range(3, len(data), 499), *range(len(data) - 9, len(data))]:
        content, fault = unpacked(tmp_path, data[:length])
        assert "cut off" in fault
        assert CONTENT.startswith(content)
        assert len(content) >= len(zlib.decompressobj(31).decompress(data[:length])) - 258


def test_wrong_checksum_loses_no_content(tmp_path):
    data = gzip.compress(CONTENT)
    content, fault = unpacked(tmp_path, data[:-8] + bytes(4) + data[-4:])
    assert (content == CONTENT, "may be wrong" in fault) == (True, True)


def test_bomb_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr(compression, "BOMB_BYTES", 1 << 20)
    content, fault = unpacked(tmp_path, bz2.compress(bytes(1 << 20)) * 1000)
    assert (len(content) <= 1 << 20, "1,000-fold" in fault) == (True, True)
