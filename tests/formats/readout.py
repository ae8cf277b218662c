"""One file through its reader alone, in this process."""

from dataclasses import dataclass, field

import numpy as np

from dsguard.formats import formats
from dsguard.model.options import Hints


@dataclass
class Readout:
    parts: list
    findings: list = field(default_factory=list)
    keys: list = field(default_factory=list)
    # Each record's stored values, or None for a lost one.
    records: list = field(default_factory=list)
    sizes: list = field(default_factory=list)
    offsets: list = field(default_factory=list)
    contents: list = field(default_factory=list)

    @property
    def faults(self):
        return [(f.rule, f.record) for f in self.findings if f.severity in ("error", "warning")]

    @property
    def messages(self):
        return " | ".join(finding.message for finding in self.findings)

    def column(self, name):
        columns = [content.fields[name].column for content in self.contents]
        return [bytes(v) if isinstance(v, memoryview) else v.tolist() for column in columns for v in column]

    def add(self, reader, span, quick):
        for batch in reader.read(span, quick):
            first = len(self.records)
            self.findings += [finding.shifted(first) for finding in batch.findings]
            if not batch.count:
                continue
            content = reader.interpret(span, batch)
            assert all(len(f.column) == batch.count for f in content.fields.values())
            self.contents.append(content)
            self.findings += [finding.shifted(first) for finding in content.findings]
            self.keys += batch.keys.texts() if batch.keys else [None] * batch.count
            self.sizes += [0] * batch.count if batch.sizes is None else batch.sizes.tolist()
            self.offsets += batch.offsets.tolist()
            self.records += [
                None if lost else tuple(bytes(column.at(row)) for column in batch.stored.values())
                for row, lost in enumerate(batch.lost.tolist())
            ]


def read_out(name, file, quick=False):
    reader = formats()[name].reader
    out = Readout(reader.survey(str(file), Hints()))
    for part in out.parts:
        out.findings += part.findings
        for span in part.spans + part.side_spans:
            out.add(reader, span, quick)
    return out


def picked(name, whole, rows):
    out, found = Readout(whole.parts), formats()[name]
    out.add(found.reader, found.pick(whole.parts[0], np.array(rows), np.array(whole.offsets)), False)
    return out


def assert_picks_as_read(name, whole, random):
    rows = [row for row, record in enumerate(whole.records) if record is not None]
    random.shuffle(rows)
    if rows:
        out = picked(name, whole, rows)
        assert out.records == [whole.records[row] for row in rows]
        assert out.keys == [whole.keys[row] for row in rows]


def damaged(data, random):
    """With a stretch overwritten, zeroed, removed or doubled."""
    start = random.randrange(len(data))
    hit = data[start : start + random.choice([1, 30, 512, 2000])]
    instead = random.choice([random.randbytes(len(hit)), bytes(len(hit)), b"", hit * 2])
    return data[:start] + instead + data[start + len(hit) :]


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)
