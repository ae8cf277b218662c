"""The examples of docs/extending.md work as they stand."""

import json
import re
import shutil
import struct
from pathlib import Path

import dsguard
from tests.builders import cut, image, put

PAGE = Path(__file__).parents[1] / "docs/extending.md"


def test_a_new_format_and_a_new_rule_need_no_other_change(cli, tmp_path):
    # `python -m dsguard` takes the copy in its working folder, and so do its workers.
    shutil.copytree(dsguard.__path__[0], tmp_path / "dsguard", ignore=shutil.ignore_patterns("*.nb?"))
    for name, code in re.findall(r"```python\n# (\S+)\n(.*?)```", PAGE.read_text(), re.DOTALL):
        put(tmp_path / name, code)
    images = [image(0), cut(image(1)), image(2, height=8, width=64), image(3)]
    table, start = b"", 9 + 16 * len(images)
    for data in images:
        table, start = table + struct.pack("<QIi", start, len(data), 0), start + len(data)
    put(tmp_path / "a.pack", b"PACK1\4\0\0\0" + table + b"".join(images)[:-1])
    findings = json.loads(cli("scan", "a.pack", "--json").stdout)["findings"]
    assert [(finding["rule"], finding["record"]) for finding in findings] == [
        ("image-undecodable", 1),
        ("panorama", 2),
        ("container-corrupt", 3),
    ]
