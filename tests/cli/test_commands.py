import json
import os
import shlex
import subprocess
import sys

import pytest

from dsguard import text
from tests.builders import cut, image, image_folder, numbered_hdf5, put


def test_exit_codes(cli, tmp_path):
    image_folder(tmp_path / "photos")
    assert cli("scan", "photos").returncode == 0
    assert cli("scan", "photos", "--batch-size", "11", "--fail-on", "warning").returncode == 1
    os.mkfifo(tmp_path / "photos/cat/pipe.jpg")
    assert cli("scan", "photos").returncode == 3


@pytest.mark.parametrize(
    "arguments",
    [
        "scan nowhere",
        "scan .",
        "scan . --batch-size x",
        "scan . --nonsense",
        "trace a.h5 x",
        "scan ''",
        "verify .",
        "shard nowhere",
    ],
)
def test_bad_usage_gets_a_message_and_code_2(cli, arguments):
    run = cli(*shlex.split(arguments))
    assert (run.returncode, run.stdout) == (2, "")
    assert run.stderr
    assert "Traceback" not in run.stderr


def test_json(cli, tmp_path):
    put(image_folder(tmp_path / "train") / "dog/001.jpg", cut(image(1)))
    run = cli("scan", "train", "--json")
    report = json.loads(run.stdout)
    assert (run.returncode, run.stderr) == (1, "")
    assert [report[key] for key in ("schema", "ok", "complete", "depth")] == [1, False, True, "full"]
    dataset = {"path": "train", "format": "folder", "split": "train", "records": 12, "checked": 12}
    assert report["datasets"][0].items() >= dataset.items()
    finding = {
        "rule": "image-undecodable",
        "severity": "error",
        "dataset": "train",
        "file": "train/dog/001.jpg",
    }
    assert report["findings"][0].items() >= (finding | {"record": 6, "key": "dog/001.jpg"}).items()


def test_names_stay_text_and_printed_commands_run(cli, tmp_path):
    name = "-it's $(a) \x1b[31m\n" + os.fsdecode(b"\xff")
    bad = put(image_folder(tmp_path / name) / "cat/\x1b]0;x\x07.jpg", b"")
    output = cli("scan", f"./{name}").stdout
    assert all(line.isprintable() for line in output.splitlines())
    listed = cli("scan", f"./{name}", "--print0", errors="surrogateescape").stdout
    assert listed == f"./{bad.relative_to(tmp_path)}\0"
    fix = next(line for line in output.splitlines() if "fix: " in line).split("fix: ")[1]
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    subprocess.run(["bash", "-c", fix], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True)
    assert cli("scan", f"./{name}").returncode == 0


@pytest.mark.parametrize("word", ["plain", "a b", "it's", "$(x)`y`\\n", "new\nline\\'", "\udcff\u202e", ""])
def test_a_shell_reads_a_quoted_word_back(word):
    echoed = subprocess.run(
        ["bash", "-c", text.command(["printf", "%s", word])], capture_output=True, check=True
    )
    assert echoed.stdout == os.fsencode(word)


def test_a_closed_pipe_keeps_the_exit_code(tmp_path):
    numbered_hdf5(tmp_path / "a.h5")
    command = [sys.executable, "-m", "dsguard", "scan", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.parametrize(
    "program", [["-m", "dsguard", "scan", "."], ["-c", "import dsguard; dsguard.check('.')"]]
)
def test_closed_standard_streams_do_no_harm(tmp_path, program):
    image_folder(tmp_path, 2)
    subprocess.run(
        ["sh", "-c", '"$@" <&- >&- 2>&-', "sh", sys.executable, *program], cwd=tmp_path, check=True
    )


@pytest.mark.parametrize("command", ["scan", "shard", "verify", "trace", "fix", "explain"])
def test_help_has_examples_and_loads_nothing_heavy(cli, command):
    run = cli(command, "--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert f"dsguard {command} " in run.stdout.split("Example")[1]
    assert "numpy" not in run.stderr


def test_a_small_scan_loads_no_library_that_it_does_not_need(cli, tmp_path):
    image_folder(tmp_path / "photos", 2)
    run = cli("scan", "photos", "--exclude", "*.tmp", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.split("|")[-1].strip() for line in run.stderr.splitlines()}
    assert loaded & {"numpy", "pydantic", "multiprocessing", "h5py", "PIL", "rich"} == {"numpy"}


def test_version_and_completion(cli):
    assert cli("--version").stdout.startswith("dsguard 0.")
    asking = {"_DSGUARD_COMPLETE": "complete_bash", "COMP_WORDS": "dsguard sh", "COMP_CWORD": "1"}
    assert cli(env=os.environ | asking).stdout.split() == ["shard"]
