"""Runs the package on MindSpore's own Ascend plugin, over the mock CANN."""

import re
from functools import partial

import pytest

from tests.ascend import mock_cann
from tests.support import FAST_COMPILE, ROOT, run_pytest, run_python

pytestmark = pytest.mark.cpu

DEVICE_TESTS = ROOT / "tests/ascend/device"


@pytest.fixture
def on_mock(cann, tmp_path):
    """Runs Python in `tmp_path`, and returns what it printed."""

    def run(*arguments, start=run_python, **platform):
        environment = mock_cann.environment(cann, log=tmp_path / "launches.jsonl", **platform)
        return start(*arguments, env={**FAST_COMPILE, **environment}, cwd=tmp_path)

    return run


@pytest.fixture
def pytest_on_mock(on_mock):
    return partial(on_mock, "--device=Ascend", start=run_pytest)


TABLE = DEVICE_TESTS / "test_table.py"
# A process has one mode, since PyNative mode's constants would show in the copies that a later graph makes.
# tests/test_batches.py says why it gets few graphs.
BATCHES = {"not graph_mode": 2, "graph_mode": 8}


@pytest.mark.parametrize("marker", BATCHES)
def test_sample(pytest_on_mock, marker):
    pytest_on_mock(TABLE, "-m", f"sample and {marker}")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("marker", "batch"), [(marker, f"{i}/{count}") for marker, count in BATCHES.items() for i in range(count)]
)
def test_device_tests(pytest_on_mock, tmp_path, marker, batch):
    pytest_on_mock(DEVICE_TESTS, "-m", f"not sample and {marker}", f"--batch={batch}")
    assert not list(tmp_path.glob("**/*.so"))  # ops.Custom would compile into the working directory.


@pytest.mark.slow
def test_check_command_on_the_950(on_mock, monkeypatch):
    """Without PyNative mode's queues, whose spinning would double the time."""
    monkeypatch.setenv("MS_DEV_LAUNCH_BLOCKING", "1")
    command = "-m", "mindspore_cdist", "check", "--device", "Ascend"
    output = on_mock(*command, chip="Ascend950PR_9599", version="9.1.0")
    assert "\n89 of 89 checks passed on Ascend.\n" in output
    for line in (
        r"chip +Ascend950PR_9599 \(ascend950\)",
        r"CANN +9\.1\.0",
        r"driver +\S+",
        r"system +Linux\S+",
    ):
        assert re.search(f"^{line}$", output, re.MULTILINE), output


@pytest.mark.slow
def test_long_rows_and_second_derivatives_on_the_950(pytest_on_mock):
    files = DEVICE_TESTS / "test_values.py", DEVICE_TESTS / "test_networks.py"
    pytest_on_mock(*files, "-k", "long_rows or second_derivative", chip="Ascend950PR_9599", version="9.0.0")


@pytest.mark.parametrize(
    ("chip", "version", "cases"),
    [
        ("Ascend910_9391", "9.2.0", ["distances/p*inf*"]),
        ("Ascend950PR_9599", "9.0.0", ["searches/*", "elementwise/*", "distances/*"]),
    ],
    ids=["a3", "950"],
)
@pytest.mark.slow
def test_other_platforms(pytest_on_mock, chip, version, cases):
    cases = [f"--case={each}" for each in cases]
    pytest_on_mock(TABLE, "-m", "not graph_mode", *cases, chip=chip, version=version)


@pytest.mark.parametrize(
    ("chip", "version", "overflow", "tests"),
    [
        ("Ascend910B1", "8.5.0", "INFNAN_MODE", "without_aclnn_cdist or test_case and kinds"),
        ("Ascend910A", "9.0.0", "INFNAN_MODE", "without_aclnn_cdist or saturation"),
        ("Ascend910B1", "9.0.0", "SATURATION_MODE", "saturation"),
    ],
    ids=["old_cann", "old_chip", "told_to_saturate"],
)
@pytest.mark.slow
def test_limited_platforms(pytest_on_mock, monkeypatch, chip, version, overflow, tests):
    monkeypatch.setenv("MS_ASCEND_CHECK_OVERFLOW_MODE", overflow)
    files = TABLE, ROOT / "tests/ascend/limited_platforms.py"
    pytest_on_mock(*files, "-m", "not graph_mode", "-k", tests, chip=chip, version=version)


SUMS_ON_THE_CPU = """
import mindspore as ms, numpy as np, mindspore_cdist as api
ms.set_context(device_target="Ascend")
x = np.float32([[0.25, 1.25], [2.25, 0.5]])
api.cdist(ms.Tensor(x), ms.Tensor(x)).asnumpy()
ms.set_context(device_target="CPU")

def function(x):
    return (ms.ops.sin(x) * x).sum()

np.testing.assert_allclose(ms.jit(ms.grad(function))(ms.Tensor(x)).asnumpy(), np.sin(x) + x * np.cos(x), 1e-5)
print("right")
"""


@pytest.mark.slow
def test_the_950s_gradient_sums_keep_their_digits_on_the_cpu(on_mock, tmp_path):
    (tmp_path / "script.py").write_text(SUMS_ON_THE_CPU)
    assert "right" in on_mock("script.py", chip="Ascend950PR_9599", version="9.1.0")


@pytest.mark.slow
def test_bench_command(on_mock):
    command = "-m", "mindspore_cdist", "bench", "--device=Ascend", "--shrink=16", "--seconds=0.01", "cdist-p2"
    assert re.search(r"mindspore-cdist.*\n.*MindSpore.*\n.*mint.matmul", on_mock(*command))


BACKEND = """
import mindspore as ms
from mindspore_cdist._ops.framework.context import of_graph
ms.set_device("Ascend")

@ms.ops.constexpr(reuse_result=False)
def tell():
    print("route", of_graph().route)
    raise KeyError  # The mock cannot run GE.

def function(x):
    return x + tell()

for options in ({}, {"backend": "ms_backend"}):
    try:
        ms.jit(function, **options)(ms.Tensor(1.0))
    except KeyError:
        pass
"""


@pytest.mark.parametrize(
    ("chip", "variables"),
    [("Ascend910A", {}), ("Ascend910B1", {"RANK_TABLE_FILE": "ranks.json"})],
    ids=["first_910", "rank_table"],
)
@pytest.mark.slow
def test_knows_when_mindspore_chooses_ge_by_itself(on_mock, monkeypatch, tmp_path, chip, variables):
    (tmp_path / "script.py").write_text(BACKEND)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert re.findall(r"route (\w+)", on_mock("script.py", chip=chip)) == ["portable", "ascend"]


REPEATS = """
import mindspore as ms, numpy as np, mindspore_cdist as api
ms.set_device("Ascend")
ms.set_deterministic(True)
x1, x2 = (ms.Tensor(np.random.default_rng(n).normal(size=(n, 4)), ms.float32) for n in (200, 3))
gradient = ms.grad(lambda x2: api.nearest(x1, x2)[0].sum())
print("kinds", len({gradient(x2).asnumpy().tobytes() for _ in range(4)}))
"""


@pytest.mark.slow
def test_gradients_repeat_if_mindspore_is_told_to_be_deterministic(on_mock):
    """device/test_contracts.py shows that otherwise they do not."""
    assert "kinds 1" in on_mock("-c", REPEATS)
