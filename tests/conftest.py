"""Options, markers and fixtures of the whole suite. CONTRIBUTING.md has the commands."""

import functools
import gc
import inspect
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


def _once_for_each_function(read):
    """MindSpore finds and tokenises a function's source again for every graph that calls it."""
    sources = {}

    @functools.wraps(read)
    def getsourcelines(value):
        code = getattr(inspect.unwrap(value), "__code__", None)
        if code is None:
            return read(value)
        key = code.co_filename, code  # Code objects of different files may be equal.
        if key not in sources:
            sources[key] = read(value)
        lines, start = sources[key]
        return list(lines), start

    return getsourcelines


inspect.getsourcelines = _once_for_each_function(inspect.getsourcelines)

MODES = {"pynative": ms.PYNATIVE_MODE, "graph": ms.GRAPH_MODE}
MARKERS = {
    "slow": "is left out of plain `pytest`; `pytest -m slow` runs the rest of the suite",
    "batched": "compiles composite graphs, so `-m slow` runs it by way of test_batches.py; set below",
    "sample": "is one of the table's cases that plain `pytest` runs on every route",
    "kernel": "checks a CPU kernel's values, and runs again on each instruction set of the machine",
    "cpu": "checks something that holds only on the CPU",
    "every_version": "is in the short set that CI also runs on the oldest MindSpore",
    "table": "runs the cases of the table",
    "graph_mode": "runs in graph mode; set below",
    "portable": "runs under portable()",
    "onnx": "exports to ONNX",
    "large": "needs several GB of memory, and runs only with --large",
}


def pytest_addoption(parser):
    parser.addoption("--device", choices=["CPU", "Ascend"], default="CPU", help="the device to test")
    parser.addoption("--case", action="append", help="only the cases of the table that match this glob")
    parser.addoption("--batch", default="0/1", help="I/N: only every Nth test, from the Ith")
    parser.addoption("--large", action="store_true", help="also test outputs past 2^31 elements (10 GB)")


def pytest_configure(config):
    for name, meaning in MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")
    if not (config.option.markexpr or config.option.case or "::" in "".join(config.args)):
        # One process cannot hold the whole table's composite graphs.
        is_whole = config.option.file_or_dir in ([], ["tests"])
        config.option.markexpr = "not slow and not batched" if is_whole else "not (batched and table)"
    ms.set_device(config.getoption("device"))
    # MindSpore's own kernel threads spin, which on few cores slows the other worker. Ours keep every core.
    ms.device_context.cpu.op_tuning.threads_num(1)


def _parameters(item):
    return item.callspec.params if hasattr(item, "callspec") else {}


def _has_marker(item, *names):
    return any(map(item.get_closest_marker, names))


def _is_wanted(item, config):
    name, patterns = _parameters(item).get("name", ""), config.option.case
    return (
        (config.option.large or not _has_marker(item, "large"))
        and (config.option.device == "CPU" or not _has_marker(item, "cpu"))
        and (not patterns or any(fnmatchcase(name, each) for each in patterns))
    )


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        parameters = _parameters(item)
        if "graph" in (parameters.get("mode"), parameters.get("execute"), parameters.get("derivative")):
            item.add_marker("graph_mode")
        if parameters.get("route") == "portable":
            item.add_marker("portable")
        if _has_marker(item, "portable", "onnx") and not _has_marker(item, "sample", "slow"):
            item.add_marker("batched")
    yield  # pytest's own hook selects by those markers.
    first, step = map(int, config.option.batch.split("/"))
    kept = [item for item in items if _is_wanted(item, config)][first::step]
    config.hook.pytest_deselected(items=list(set(items) - set(kept)))
    items[:] = kept


@pytest.fixture(autouse=True)
def _freeze_garbage():
    """MindSpore collects garbage before every compilation, which would walk all that earlier tests left."""
    gc.freeze()


@pytest.fixture(autouse=True)
def _without_queues(request):
    """Waiting for PyNative mode's spinning queues takes far longer than a small kernel.

    Tests of values do without them. All others, as of contexts, transforms and threads, keep the default.
    """
    if not _has_marker(request.node, "kernel", "portable", "table"):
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


@pytest.fixture(scope="session")
def after_a_residual():
    """One graph with a view and a write in place changes how MindSpore differentiates every later one."""
    import_module("tests.table.contexts").compile_a_residual()


@pytest.fixture
def as_if_large():
    """Small calls take the algorithms that a composite route keeps for large ones."""
    with import_module("tests.table.routes").small_limits():
        yield
