"""Runs in PyTorch's environment."""

import json
import sys

from torch.utils.data import DataLoader, DistributedSampler


def observe(case):
    data, epochs = range(case["records"]), []
    for rank in range(case["ranks"]):
        sampler = DistributedSampler(data, case["ranks"], rank, drop_last=case["drop_last"])
        loader = DataLoader(data, case["batch"], sampler=sampler, drop_last=case["drop_last"])
        epochs.append([batch.tolist() for batch in loader])
    seen = [record for epoch in epochs for batch in epoch for record in batch]
    return case | {
        "steps": [len(epoch) for epoch in epochs],
        "last_batch": len(epochs[0][-1]) if epochs[0] else 0,
        "dropped": len(data) - len(set(seen)),
        "repeated": len(seen) - len(set(seen)),
    }


print(json.dumps([observe(case) for case in json.load(sys.stdin)]))
