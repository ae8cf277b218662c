"""Runs in MXNet's environment."""

import json
import os
import sys
import tempfile

import mxnet as mx


def iterator(path, indexed, batch, **options):
    index = {"path_imgidx": path[:-4] + ".idx"} if indexed else {}
    return mx.io.ImageRecordIter(
        path_imgrec=path,
        data_shape=(3, 8, 8),
        batch_size=batch,
        preprocess_threads=1,
        verbose=False,
        **index,
        **options,
    )


def passes(case, worker, batch, count):
    """The batches in each finished pass, and whether the next overflowed. That may abort, hence the fork."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        if not os.fork():
            os.dup2(errors.fileno(), 2)
            try:
                batches = iterator(
                    case["path"], case["indexed"], batch, num_parts=case["workers"], part_index=worker
                )
                for _ in range(count):
                    print(sum(1 for _ in batches), file=out, flush=True)
                    batches.reset()
            except mx.MXNetError as error:
                print(error, file=sys.stderr, flush=True)
            finally:
                os._exit(0)
        os.wait()
        out.seek(0)
        errors.seek(0)
        return [int(line) for line in out], "!overflow" in errors.read()


def observe(case):
    result = {"shares": [], "crash_pass": [], "empty_pass": []}
    for worker in range(case["workers"]):
        result["shares"].append(sum(passes(case, worker, 1, 1)[0]))
        finished, crashed = passes(case, worker, case["batch"], case["passes"])
        result["crash_pass"].append(len(finished) + 1 if crashed else None)
        result["empty_pass"].append(finished.index(0) + 1 if 0 in finished else None)
    return result


def by_iterator(path, indexed):
    return [[int(b.label[0].asscalar()), int(b.data[0].asnumpy().sum())] for b in iterator(path, indexed, 1)]


def by_key(path):
    file = mx.recordio.MXIndexedRecordIO(path[:-4] + ".idx", path, "r")
    records = (mx.recordio.unpack(file.read_idx(key)) for key in file.keys)
    return [[int(header.label), int(mx.image.imdecode(image).asnumpy().sum())] for header, image in records]


request = json.load(sys.stdin)
if "cases" in request:
    print(json.dumps([observe(case) for case in request["cases"]]))
else:
    readers = {
        "ImageRecordIter": lambda path: by_iterator(path, False),
        "ImageRecordIter with the index": lambda path: by_iterator(path, True),
        "MXIndexedRecordIO": by_key,
    }
    print(
        json.dumps(
            {name: [r for path in request["files"] for r in read(path)] for name, read in readers.items()}
        )
    )
