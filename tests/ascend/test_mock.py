"""Runs the package on MindSpore's own Ascend plugin, over the mock CANN."""

import re

import pytest

from tests.ascend import mock_cann
from tests.support import ROOT, run_python

pytestmark = [pytest.mark.cpu, pytest.mark.subprocess]

DEVICE_TESTS = ROOT / "tests/ascend/device"


@pytest.fixture
def on_mock(cann, tmp_path):
    """Runs Python in `tmp_path`, and returns what it printed."""

    def run(*arguments, **platform):
        environment = mock_cann.environment(cann, log=tmp_path / "launches.jsonl", **platform)
        return run_python(*arguments, env=environment, cwd=tmp_path)

    return run


def pytest_on_ascend(*selection):
    return "-m", "pytest", "--device", "Ascend", "-q", "-p", "no:cacheprovider", "--tb=short", *selection


def assert_all_passed(output):
    assert re.search(r"^\d+ passed(, \d+ (deselected|warnings?))* in", output, re.MULTILINE), output


@pytest.mark.parametrize("selection", ["not graph", "graph and test_values", "graph and not test_values"])
def test_device_tests(on_mock, tmp_path, selection):
    assert_all_passed(on_mock(*pytest_on_ascend(DEVICE_TESTS, "-k", selection)))
    assert not list(tmp_path.glob("**/*.so"))  # ops.Custom would compile into the working directory.


def test_check_command_on_the_950(on_mock):
    command = "-m", "mindspore_cdist", "check", "--device", "Ascend"
    assert "30 of 30 checks passed on Ascend." in on_mock(*command, chip="Ascend950PR_9599", version="9.1.0")


def test_infinite_p_on_a3_with_a_newer_cann(on_mock):
    command = pytest_on_ascend(DEVICE_TESTS / "test_values.py", "-k", "test_each_norm and inf")
    assert_all_passed(on_mock(*command, chip="Ascend910_9391", version="9.2.0"))


REFUSALS = """
import mindspore as ms, mindspore_cdist as api
ms.set_device("Ascend")
x = ms.Tensor([[3.0, 4.0], [0.0, 0.0]])
for call in (
    lambda: api.cdist(x, x),
    lambda: api.pdist(x),
    lambda: api.nearest(x, x),
    lambda: api.diagflat(ms.Tensor([1.0], ms.bfloat16)),
    lambda: api.floor_divide(x, 2.0),
):
    try:
        print("gave", call().float().asnumpy().tolist())
    except (RuntimeError, TypeError) as error:
        print(type(error).__name__, error)
"""


@pytest.mark.parametrize(
    ("chip", "version", "needed", "bfloat16"),
    [
        ("Ascend910B1", "8.5.0", "CANN must be 9.0 or later on ascend910b, but got 8.5.", "gave [[1.0]]"),
        ("Ascend950PR_9599", "9.0.0", "CANN must be 9.1 or later on ascend950, but got 9.0.", "gave [[1.0]]"),
        (
            "Ascend910A",
            "9.0.0",
            "the Ascend chip must be one of ascend910b, ascend910_93, ascend950, but got ascend910.",
            "Complex64, but got BFloat16.",
        ),
    ],
    ids=["old_cann", "old_cann_on_950", "old_chip"],
)
def test_says_what_is_needed(on_mock, chip, version, needed, bfloat16):
    output = on_mock("-c", REFUSALS, chip=chip, version=version)
    for name in ("Cdist", "Pdist", "Nearest"):
        assert f"RuntimeError For '{name}', {needed}" in output
    assert bfloat16 in output
    assert "gave [[1.0, 2.0], [0.0, 0.0]]" in output
