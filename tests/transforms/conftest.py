"""The five ways to run a function: two modes, and three ways of capture."""

import inspect
import os
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import mindspore as ms
import pytest

import mindspore_cdist
from tests.support import Call, run_pytest, to_numpy, to_tensor

UNTRACED = ["pynative", "graph", "ast", "bytecode"]


class Execution:
    functions = []  # noqa: RUF012

    def __init__(self, name):
        self.name = name

    def prepare(self, function):
        self.functions.append(function)  # MindSpore would take a new one at the same address for it.
        if self.name in ("pynative", "graph"):
            return Call(function)
        return ms.jit(function, capture_mode=self.name)

    def __call__(self, function, *inputs):
        """The result of a second call. The first has other values, which a compiler must not keep."""
        prepared = self.prepare(function)
        to_numpy(prepared(*(to_tensor(x.ravel()[::-1].reshape(x.shape)) for x in inputs)))
        return to_numpy(prepared(*map(to_tensor, inputs)))


class DerivativeExecution(Execution):
    def check(self, check, function, *inputs):
        """Checks the result of a function that differentiates, which a trace must refuse."""
        if self.name != "trace":
            check(self(function, *inputs))
            return

        def refused(*tensors):
            # MindSpore does not recover from an exception that leaves a trace.
            with pytest.raises(RuntimeError, match="outside a function that is compiled with capture_mode"):
                function(*tensors)
            return tensors[0] + 1

        self.prepare(refused)(*map(to_tensor, inputs))


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Runs a test of a trace on a stack of its own, as in a user's script.

    A trace reads the source line of every caller, and pytest-xdist and `python -m` have callers without one.
    """
    execution = pyfuncitem.funcargs.get("execute") or pyfuncitem.funcargs.get("derivative")
    if execution is None or execution.name != "trace":
        return None
    if isinstance(execution, DerivativeExecution) and "IS_OWN_PROCESS" not in os.environ:
        # The refusal leaves ms.grad, after which MindSpore would go on recording in later tests.
        device = f"--device={pyfuncitem.config.getoption('device')}"
        run_pytest(device, pyfuncitem.nodeid, env={"IS_OWN_PROCESS": "1"})
        return True
    arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(pyfuncitem.obj).parameters}
    with ThreadPoolExecutor(1) as thread:
        thread.submit(copy_context().run, pyfuncitem.obj, **arguments).result()
    return True


def in_its_mode(execution):
    ms.set_context(mode=ms.GRAPH_MODE if execution.name == "graph" else ms.PYNATIVE_MODE)
    yield execution
    ms.set_context(mode=ms.PYNATIVE_MODE)


@pytest.fixture(params=[*UNTRACED, "trace"])
def execute(request):
    yield from in_its_mode(Execution(request.param))


@pytest.fixture(params=[*UNTRACED, pytest.param("trace", marks=pytest.mark.slow)])
def derivative(request):
    yield from in_its_mode(DerivativeExecution(request.param))


@pytest.fixture
def patched():
    mindspore_cdist.patch()
    yield
    mindspore_cdist.unpatch()


@pytest.fixture(autouse=True)
def _plain_source_lookup(monkeypatch):
    """Bytecode capture would enter the caching function of tests/conftest.py, and fail in it."""
    monkeypatch.setattr(inspect, "getsourcelines", inspect.getsourcelines.__wrapped__)
