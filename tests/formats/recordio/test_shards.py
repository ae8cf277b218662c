import io
import os
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

import dsguard
from dsguard.errors import RefusedError
from tests.builders import found, image, pixels, put, samples
from tests.formats.contract import ContainerContract
from tests.formats.lmdb import builders as lmdb
from tests.formats.readout import read_out
from tests.formats.recordio.builders import MAGIC, faces, frame, load, packed, unpack, write


class TestRecordIO(ContainerContract):
    format = "recordio"

    def build(self, folder, records):
        write(folder / "data.rec", packed(records))
        return folder / "data.rec"

    def load(self, shard):
        payloads = load(Path(shard))
        assert list(payloads) == list(range(len(payloads)))
        return list(map(unpack, payloads.values()))


@pytest.fixture
def shard(tmp_path):
    def run(source, **options):
        result = dsguard.shard(source, output=tmp_path / "out", jobs=1, **options)
        paths = list(map(Path, result.paths))
        assert not any(read_out("recordio", path).faults for path in paths)
        return paths

    return run


def test_payloads_are_cut_at_their_magics_as_mxnet_cuts_them(tmp_path, shard):
    payloads = [b"", b"abcd" + MAGIC * 2 + b"x" + MAGIC, MAGIC, b"ab", b"abcd" + MAGIC]
    write(tmp_path / "a.rec", payloads)
    (path,) = shard(tmp_path / "a.rec")
    assert path.read_bytes() == b"".join(map(frame, payloads))


def test_only_the_record_with_an_odd_label_is_blamed(tmp_path):
    write(tmp_path / "a.rec", packed([*samples(30), (image(99), [1, 2])]), indexed=False)
    assert found(dsguard.scan(tmp_path / "a.rec")) == [("shape-mismatch", 30)]


def test_small_image_and_rounded_label_are_named(tmp_path):
    write(tmp_path / "a.rec", packed([(image(0), 0), (image(1, height=9), 1), (image(2), 2**24 + 2)]))
    assert {("shape-mismatch", 1), ("label-range", 2)} <= set(
        found(dsguard.scan(tmp_path / "a.rec", crop=20))
    )


def test_reads_from_object_storage_in_few_requests(tmp_path, bucket):
    write(tmp_path / "a.rec", packed(samples(100)))
    url, requests = bucket.upload(tmp_path, "set") + "/a.rec", []
    bucket.fail = lambda *request: requests.append(request)
    assert read_out("recordio", url).records == read_out("recordio", tmp_path / "a.rec").records
    assert len(requests) < 40


def test_cut_file_is_salvaged(tmp_path, shard):
    payloads = packed(samples(10))
    os.truncate(tmp_path / "a.rec", write(tmp_path / "a.rec", payloads)[6] + 50)
    assert list(load(*shard(tmp_path / "a.rec", drop_bad=True)).values()) == payloads[:6]


@pytest.mark.parametrize("vector", [False, True])
def test_insightface_loader_finds_every_image_in_the_shards(tmp_path, shard, vector):
    given, images = faces(vector=vector), []
    write(tmp_path / "faces/train.rec", given.values(), list(given))
    put(tmp_path / "faces/property", "3,32,32")
    for payloads in map(load, shard(tmp_path / "faces", shards=2, shuffle=True)):
        _, label = unpack(payloads[0])
        keys = range(1, int(label[0])) if isinstance(label, list) else payloads
        images += [payloads[key] for key in keys]
    assert sorted(images) == sorted(given[key] for key in range(1, 13))
    assert (tmp_path / "out/property").read_text() == "3,32,32"


def arrays(path, **columns):
    with h5py.File(path, "w") as file:
        file.update(columns)
    return path


def test_raw_datums_become_png_in_rgb_order(tmp_path, shard):
    planes = pixels(0, 4, 6)[..., ::-1].transpose(2, 0, 1)
    lmdb.write(tmp_path / "db", lmdb.caffe([(planes.tobytes(), 5, planes.shape)]))
    body, label = unpack(load(*shard(tmp_path / "db", to="recordio"))[0])
    assert (np.asarray(Image.open(io.BytesIO(body))).tolist(), label) == (pixels(0, 4, 6).tolist(), 5)


def test_label_vectors_are_kept(tmp_path, shard):
    source = arrays(tmp_path / "a.h5", data=pixels(0, 3, 8, 8), label=np.arange(6).reshape(3, 2) / 4)
    labels = [unpack(payload)[1] for payload in load(*shard(source, to="recordio")).values()]
    assert labels == [[0, 0.25], [0.5, 0.75], [1, 1.25]]


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"label": [1, 2, 2**24 + 1]}, "16777217"),
        ({"label": [0.1, 0.5, 1]}, "0.1"),
        ({"label": [0, 1, 2], "weight": [1.0, 2, 3]}, "would be lost"),
        ({"label": [0, 1, 2], "data": np.ones((3, 8, 8))}, "float64"),
    ],
)
def test_refuses_what_would_be_lost(tmp_path, shard, columns, words):
    with pytest.raises(RefusedError, match=words):
        shard(arrays(tmp_path / "a.h5", **{"data": pixels(0, 3, 8, 8)} | columns), to="recordio")


def test_refuses_texts(tmp_path, shard):
    lmdb.write(tmp_path / "db", lmdb.scene_text([image(0)]))
    with pytest.raises(RefusedError, match="text would be lost"):
        shard(tmp_path / "db", to="recordio")
