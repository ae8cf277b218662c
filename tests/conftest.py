import os
import subprocess
import sys
import time
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("DSGUARD_CACHE_DIR", str(folder))
    return folder


@pytest.fixture(scope="session")
def corpus():
    folder = os.environ.get("DSGUARD_CORPUS")
    if not folder or not Path(folder).is_dir():
        pytest.skip("DSGUARD_CORPUS is not set")
    return Path(folder)


@pytest.fixture
def cli(tmp_path):
    """Run the real command in the test's folder."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "dsguard", *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False, **options)

    return run


@pytest.fixture
def settle():
    """Wait until files that were just written are old enough for the cache to trust their stamps."""
    return lambda: time.sleep(0.05)


@pytest.fixture
def sabotage(tmp_path_factory, monkeypatch):
    """Run some code at the start of every Python process that the test starts, workers included."""

    def install(code):
        folder = tmp_path_factory.mktemp("sabotage")
        (folder / "sitecustomize.py").write_text(code)
        monkeypatch.syspath_prepend(folder)
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)

    return install


@pytest.fixture
def bucket(monkeypatch):
    from tests.storage.s3 import serve

    yield from serve(monkeypatch)
