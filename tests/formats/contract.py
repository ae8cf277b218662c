"""What every format must do. A format's tests inherit this and supply `build` and `load`."""

import pytest

import dsguard
from dsguard.errors import RefusedError
from tests.builders import cut, found, put, samples, snapshot


class ReadContract:
    format = None

    def build(self, folder, records):
        """Store (JPEG, label) pairs in order, with the format's own library. Return the path to scan."""
        raise NotImplementedError

    def data_file(self, path):
        """The file that holds the last record."""
        return path

    @pytest.fixture
    def records(self):
        # In class order, which is the only order that an image folder can have.
        return sorted(samples(24), key=lambda record: record[1])

    @pytest.fixture
    def source(self, tmp_path):
        (tmp_path / "source").mkdir()
        return tmp_path / "source"

    def test_healthy_data_passes_untouched(self, source, records):
        path = self.build(source, records)
        before = snapshot(source)
        report = dsguard.scan(path, ignore=["unshuffled"])
        assert found(report) == []
        assert [(d.format, d.records, d.checked) for d in report.datasets] == [(self.format, 24, 24)]
        assert snapshot(source) == before

    def test_quick_scan_counts_the_same_records(self, source, records):
        report = dsguard.scan(self.build(source, records), quick=True)
        assert (report.ok, report.depth, report.datasets[0].records) == (True, "quick", 24)

    def test_bad_image_is_named_and_stays_named_in_the_cache(self, source, records):
        records[13] = (cut(records[13][0]), records[13][1])
        path = self.build(source, records)
        first, second = dsguard.scan(path), dsguard.scan(path)
        assert found(first, "error") == [("image-undecodable", 13)]
        assert second.findings == first.findings

    def test_labels_and_repeats_reach_the_rules(self, source, records):
        records[5] = records[2]
        report = dsguard.scan(self.build(source, records), num_classes=2)
        assert {rule for rule, _ in found(report, "error")} == {"label-range"}
        assert ("duplicate", 5) in found(report, "note")

    def test_cut_off_file_is_an_error(self, source, records):
        path = self.build(source, records)
        file = self.data_file(path)
        put(file, file.read_bytes()[: file.stat().st_size // 2])
        assert dsguard.scan(path).exit_code == 1

    @pytest.mark.parametrize("target", ["hdf5", "lmdb", "recordio", "webdataset", "tfrecord", "parquet"])
    def test_converts(self, source, records, tmp_path, target):
        path = self.build(source, records)
        dsguard.shard(path, output=tmp_path / "out", to=target, shards=2, shuffle=True)
        assert dsguard.verify(tmp_path / "out", against=path).ok
        report = dsguard.scan(tmp_path / "out")
        assert found(report, "error") == []
        assert [(d.format, d.records) for d in report.datasets] == [(target, 24)]


class WriteContract(ReadContract):
    def load(self, shard):
        """The (JPEG, label) pairs of one shard, in order, read without dsguard."""
        raise NotImplementedError

    def written(self, result):
        return [self.load(path) for path in result.paths]

    def test_shards_keep_the_order(self, source, records, tmp_path):
        result = dsguard.shard(self.build(source, records), output=tmp_path / "out", max_records=10)
        assert self.written(result) == [records[:8], records[8:16], records[16:]]

    def test_shuffle_keeps_every_record_with_its_label(self, source, records, tmp_path):
        path = self.build(source, records)
        before = snapshot(source)
        result = dsguard.shard(path, output=tmp_path / "out", shards=2, shuffle=True)
        shuffled = [record for shard in self.written(result) for record in shard]
        assert shuffled != records
        assert sorted(shuffled) == sorted(records)
        assert snapshot(source) == before
        assert dsguard.verify(tmp_path / "out", against=path).ok

    def test_drop_bad_leaves_out_only_the_bad(self, source, records, tmp_path):
        records[13] = (cut(records[13][0]), records[13][1])
        result = dsguard.shard(self.build(source, records), output=tmp_path / "out", drop_bad=True)
        assert self.written(result) == [records[:13] + records[14:]]
        assert [(entry.record, entry.rule) for entry in result.dropped] == [(13, "image-undecodable")]


class ContainerContract(WriteContract):
    def test_damaged_container_publishes_nothing(self, source, records, tmp_path):
        path = self.build(source, records)
        file = self.data_file(path)
        put(file, file.read_bytes()[: file.stat().st_size // 2])
        with pytest.raises(RefusedError):
            dsguard.shard(path, output=tmp_path / "out")
        assert not (tmp_path / "out").exists()

    def test_lfs_pointer_in_its_place_is_named(self, source, records):
        path = self.build(source, records)
        put(
            self.data_file(path),
            f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n",
        )
        (finding,) = dsguard.scan(path).failing
        assert (finding.rule, "LFS" in finding.message) == ("container-corrupt", True)
