"""Good data, made without dsguard, and ways to harm it."""

import io

import numpy as np
from PIL import Image


def pixels(seed, height=32, width=32, channels=3):
    return np.random.default_rng(seed).integers(0, 256, (height, width, channels), np.uint8).squeeze()


def image(seed, encoding="JPEG", height=32, width=32, channels=3, **options):
    encoded = io.BytesIO()
    Image.fromarray(pixels(seed, height, width, channels)).save(encoded, encoding, **options)
    return encoded.getvalue()


def samples(count, classes=3, first_seed=0):
    """Distinct (JPEG, label) pairs with the classes in turn."""
    return [(image(first_seed + index), index % classes) for index in range(count)]


def cut(data):
    return data[: len(data) * 3 // 4]


def put(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def snapshot(folder):
    """Every file under a folder with its bytes, to show that nothing changed."""
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def found(report, *severities):
    """A report's findings as (rule, record) pairs; errors and warnings unless told otherwise."""
    wanted = severities or ("error", "warning")
    return [(finding.rule, finding.record) for finding in report.findings if finding.severity in wanted]
