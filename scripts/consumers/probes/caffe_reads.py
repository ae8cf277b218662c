"""Runs in Caffe's environment, which has Python 3.6."""

import json
import sys
import tempfile

import caffe

request = json.load(sys.stdin)
source = f'source: "{request["source"]}" batch_size: {request["batch"]}'
parameters = (
    f"hdf5_data_param {{ {source} }}"
    if request["layer"] == "HDF5Data"
    else f"data_param {{ {source} backend: LMDB }}"
)
with tempfile.NamedTemporaryFile("w") as definition:
    definition.write(
        f'layer {{ name: "in" type: "{request["layer"]}" top: "data" top: "label" {parameters} }}'
    )
    definition.flush()
    net = caffe.Net(definition.name, caffe.TRAIN)
rows = []
for _ in range(request["steps"]):
    batch = net.forward()
    rows += [
        [float(label), float(batch["data"][index].sum())] for index, label in enumerate(batch["label"].flat)
    ]
print(json.dumps(rows))
