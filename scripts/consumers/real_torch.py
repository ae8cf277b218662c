"""Usage: python scripts/consumers/real_torch.py FOLDER

Installs PyTorch in FOLDER/torch (5.3 GB). Observes the batches that DistributedSampler and DataLoader
give each rank, and compares them with dsguard's predictions.
"""

import harness

from tests.frameworks import cases

if __name__ == "__main__":
    python = harness.pip_environment(
        harness.environments(__doc__) / "torch", "torch==2.14.1", "torchvision==0.29.1"
    )
    results = harness.answer(harness.probe(python, "torch_samplers.py", list(cases.torch_cases())))
    harness.keep(cases.OBSERVED / "torch.jsonl", results)
    harness.conclude({}, "torch")
