"""Outside data for the tests, and a cache of their own."""

import os
from pathlib import Path

import pytest
from hypothesis import settings

# Tests run in two processes. Each of them starting a thread for every core would only slow both.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


def outside_folder(variable):
    if not os.environ.get(variable):
        # Where the data is meant to be present, a skip would hide a test that never ran.
        (pytest.fail if os.environ.get("SRBOOK_NO_SKIPS") else pytest.skip)(f"{variable} is not set")
    return Path(os.environ[variable]).resolve()


@pytest.fixture(scope="session")
def mirror():
    return outside_folder("SRBOOK_MIRROR")


@pytest.fixture(scope="session")
def oracles():
    return outside_folder("SRBOOK_ORACLES")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SRBOOK_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("MPLBACKEND", "agg")
        if os.environ.get("SRBOOK_MIRROR"):
            patch.setenv("SRBOOK_MIRROR", str(Path(os.environ["SRBOOK_MIRROR"]).resolve()))
        yield
