"""The five ways to run a function, which are the columns of the table in docs/transforms.md."""

import inspect
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import mindspore as ms
import pytest

import mindspore_cdist
from tests.support import Call, to_numpy, to_tensor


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

    def check_derivative(self, check, function, *inputs):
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
    execution = pyfuncitem.funcargs.get("execute")
    if execution is None or execution.name != "trace":
        return None
    arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(pyfuncitem.obj).parameters}
    with ThreadPoolExecutor(1) as thread:
        thread.submit(copy_context().run, pyfuncitem.obj, **arguments).result()
    return True


@pytest.fixture(params=["pynative", "graph", "ast", "bytecode", "trace"])
def execute(request):
    ms.set_context(mode=ms.GRAPH_MODE if request.param == "graph" else ms.PYNATIVE_MODE)
    yield Execution(request.param)
    ms.set_context(mode=ms.PYNATIVE_MODE)


@pytest.fixture
def patched():
    mindspore_cdist.patch()
    yield
    mindspore_cdist.unpatch()
