import os
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("DSGUARD_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def corpus():
    folder = os.environ.get("DSGUARD_CORPUS")
    if not folder or not Path(folder).is_dir():
        pytest.skip("DSGUARD_CORPUS is not set")
    return Path(folder)
