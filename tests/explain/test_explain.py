import gzip
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from dsguard.errors import UsageError
from dsguard.explain import explain, logs
from dsguard.explain.manual import as_markdown
from dsguard.rules import rules

MESSAGES = {
    "Check failed: !overflow number of input images must be bigger than the batch size": "batch-underfill",
    "image_io.cc:165: Check failed: !dst.empty()": "image-undecodable",
    "Check failed: shape[i] <= 2147483647 / count_ (24 vs. 17) blob size exceeds INT_MAX": "array-oversized",
    "Check failed: error == cudaSuccess (2 vs. 0)  out of memory": "memory-budget",
    "run.sh: line 3: 4242 Killed                  th train.lua": "memory-budget",
    "Iteration 20, loss = 87.3365": "non-finite",
    "Training Loss: nan": "non-finite",
    "OSError: image file is truncated (45 bytes not processed)": "image-undecodable",
    "corrupt JPEG data:Premature end of data segment": "image-damaged",
    "Bus error (core dumped)": "container-corrupt",
    "required filter 'lzf' is not registered": "unsupported",
    "int() argument must be a string, a bytes-like object or a number, not 'NoneType'": "count-mismatch",
    "ValueError: Expected more than 1 value\n   per channel when training": "batch-remainder",
    "Watchdog caught collective operation timeout": "uneven-ranks",
    "IndexError: Target 3 is out of bounds.": "label-range",
    "got unknown format starting with '\\000\\000\\000\\001Bud1": "stray-file",
}


def command_in(text):
    return shlex.split(next(line for line in text.splitlines() if line.startswith("    dsguard scan")))[2:]


@pytest.mark.parametrize("rule", rules().values(), ids=rules())
def test_every_rule_has_a_manual_and_knows_its_messages(rule):
    assert all([rule.summary, rule.finds, rule.hurts, rule.fix, rule.severity])
    assert explain(rule.name).startswith(f"{rule.name}: ")
    for symptom in rule.symptoms:
        assert set(symptom.also) <= set(rules())
        for message in [symptom.example] if symptom.example else symptom.texts:
            assert symptom in [sighting.symptom for sighting in logs.read_message(message).sightings], message


def test_the_page_of_rules_is_current():
    assert (Path(__file__).parents[2] / "docs/rules.md").read_text() == as_markdown(), "run scripts/rule-docs"


@pytest.mark.parametrize(("message", "rule"), MESSAGES.items())
def test_reported_messages(message, rule):
    assert f"dsguard explain {rule}" in explain(message)


@pytest.mark.parametrize("message", ["Killed", "cudaSuccess (2 vs. 0)", "loss = 87.3365"])
def test_what_is_usually_not_the_data_says_so_first(message):
    first = " ".join(explain(message).split("    2. ")[0].split())
    assert "not the data" in first


@pytest.mark.parametrize(
    "message", ["the flux capacitor broke", "skilled banana, loss 187.33651", "KeyError: 0.5"]
)
def test_an_unknown_message_is_called_unknown(message):
    assert explain(message).startswith("Unknown")


def test_mistakes():
    assert "dsguard explain split-leak" in explain("split-leek")
    with pytest.raises(UsageError, match="no such file"):
        explain("runs/train.log")


@pytest.mark.parametrize(
    "encode", [str.encode, lambda log: log.encode("utf-16"), lambda log: gzip.compress(log.encode())]
)
def test_the_command_takes_paths_and_settings_from_a_long_log(encode, tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "CHUNK_BYTES", 1000)
    log = "Namespace(batch_size=1024, data_val='my $(data)/val.rec', num_workers=64, load='model.h5')\n"
    log += "".join(f"Epoch[0] Batch [{step}] Speed: 1.5\r\n" for step in range(5000))
    (tmp_path / "log").write_bytes(encode(log + "\x1b[31mCheck failed: !overflow\x1b]0;title\a"))
    text = explain(str(tmp_path / "log"))
    assert text.startswith("line 5,002: ")
    assert "\x1b" not in text
    assert command_in(text) == [
        "my $(data)/val.rec",
        "--for",
        "mxnet",
        "--batch-size",
        "1024",
        "--world-size",
        "64",
    ]


def test_a_message_on_a_line_without_end():
    chunks = [b"x" * logs.CHUNK_BYTES + b" Bus er", b"ror " + b"y" * logs.CHUNK_BYTES]
    assert [sighting.rule.name for sighting in logs.read(chunks).sightings] == ["container-corrupt"]


def test_an_image_leads_to_its_split():
    assert command_in(explain("cannot identify image file '/data/train/cat/1.jpg'")) == ["/data/train"]


def test_credentials_stay_in_the_log():
    assert "secret" not in explain("unexpected end of data @ https://me:secret@host/a.tar?token=secret")


def test_standard_input():
    done = subprocess.run(
        [sys.executable, "-m", "dsguard", "explain", "-"], input=b"\xff\nKilled\n", capture_output=True
    )
    assert done.returncode == 0
    assert done.stdout.startswith(b"line 2: Killed")
