"""Options, markers and fixtures of the whole suite."""

import gc
from contextlib import nullcontext
from fnmatch import fnmatchcase
from importlib import import_module

import mindspore as ms
import pytest
from hypothesis import HealthCheck, settings

import mindspore_cdist

pytest.register_assert_rewrite("tests.table", "tests.support")

# The same examples on every run. Modes are set once for all the examples of a test, as intended.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

MODES = {"pynative": ms.PYNATIVE_MODE, "graph": ms.GRAPH_MODE}
MARKERS = {
    "kernel": "checks a CPU kernel's values, and runs again on each instruction set of the machine",
    "cpu": "checks something that holds only on the CPU",
    "every_version": "is in the short set that CI also runs on the oldest MindSpore",
    "table": "runs the cases of the table",
    "batched": "compiles so much that test_batches.py runs it, unless --batch or --case is given",
    "graph_mode": "runs in graph mode; it comes from the test's parameters",
    "portable": "runs under portable()",
    "onnx": "exports to ONNX",
    "slow": "takes seconds in this process, mostly to compile graphs, as every portable and onnx test does",
    "subprocess": "starts another interpreter, which takes seconds",
    "large": "needs several GB of memory, and runs only with --large",
}


def pytest_addoption(parser):
    parser.addoption("--device", choices=["CPU", "Ascend"], default="CPU", help="the device to test")
    parser.addoption("--case", action="append", help="only the cases of the table that match this glob")
    parser.addoption("--batch", help="I/N: only every Nth test, from the Ith; 0/1 runs all in this process")
    parser.addoption("--large", action="store_true", help="also test outputs past 2^31 elements (10 GB)")


def pytest_configure(config):
    for name, meaning in MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")
    ms.set_device(config.getoption("device"))
    # MindSpore's own kernel threads spin, which on few cores slows the other worker. Ours keep every core.
    ms.device_context.cpu.op_tuning.threads_num(1)


def _parameters(item):
    return item.callspec.params if hasattr(item, "callspec") else {}


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        settings = _parameters(item)
        if "graph" in (settings.get("mode"), settings.get("execute"), settings.get("derivative")):
            item.add_marker("graph_mode")
        if settings.get("route") == "portable":
            item.add_marker("portable")
        if item.get_closest_marker("table") and (
            item.get_closest_marker("onnx")
            or (item.get_closest_marker("portable") and item.get_closest_marker("graph_mode"))
        ):
            item.add_marker("batched")
        if item.get_closest_marker("portable") or item.get_closest_marker("onnx"):
            item.add_marker("slow")
    yield  # Which selects by those markers.
    batch, patterns = config.getoption("batch"), config.getoption("case")
    wanted = {
        "large": config.getoption("large"),
        "cpu": config.getoption("device") == "CPU",
        "batched": batch or patterns,
    }
    dropped = {item for item in items for mark in item.iter_markers() if not wanted.get(mark.name, True)}
    if patterns:
        dropped |= {
            item
            for item in items
            if not any(fnmatchcase(_parameters(item).get("name", ""), each) for each in patterns)
        }
    if batch:
        first, step = map(int, batch.split("/"))
        dropped |= set(items) - set([item for item in items if item not in dropped][first::step])
    config.hook.pytest_deselected(items=list(dropped))
    items[:] = [item for item in items if item not in dropped]


@pytest.fixture(autouse=True)
def _freeze_garbage():
    """MindSpore collects garbage before every compilation, which would walk all that earlier tests left."""
    gc.freeze()


@pytest.fixture(autouse=True)
def _without_queues(request):
    """Waiting for PyNative mode's spinning queues takes far longer than a small kernel.

    Tests of values do without them. All others, as of contexts, transforms and threads, keep the default.
    """
    if not any(map(request.node.get_closest_marker, ("kernel", "portable", "table"))):
        yield
        return
    ms.set_context(pynative_synchronize=True)
    yield
    ms.set_context(pynative_synchronize=False)


@pytest.fixture(params=MODES)
def mode(request):
    """Runs the test once in each of MindSpore's modes, and gives the mode's name."""
    ms.set_context(mode=MODES[request.param])
    yield request.param
    ms.set_context(mode=ms.PYNATIVE_MODE)


@pytest.fixture(params=["kernels", "portable"])
def route(request):
    with mindspore_cdist.portable() if request.param == "portable" else nullcontext():
        yield request.param


@pytest.fixture
def as_if_large():
    """Small calls take the ways that a composite route keeps for large ones."""
    with import_module("tests.table.routes").small_limits():
        yield


@pytest.fixture(scope="session")
def device(request):
    return request.config.getoption("device")
