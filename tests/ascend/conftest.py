"""The tests in device/ need `--device Ascend`. Without it, children run them over the mock."""

import fcntl
import os

import pytest

from tests.ascend import mock_cann


def pytest_ignore_collect(collection_path, config):
    if collection_path.name == "device" and config.getoption("device") != "Ascend":
        return True
    return None


@pytest.fixture(scope="session")
def cann(tmp_path_factory):
    """The directory of the mock, built once for all xdist workers."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    with open(base / "mock_cann.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (base / "mock_cann").exists():
            mock_cann.build(base / "mock_cann")
    return base / "mock_cann"
