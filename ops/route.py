"""The one place that decides which implementation of an operator runs."""

from __future__ import annotations

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from weakref import WeakSet

from mindspore import nn
from mindspore._c_expression import JitExecutor_, MSContext, ms_ctx_param
from mindspore.context import get_jit_config
from mindspore.graph.api import _CellGraphExecutor

_DEVICE_ROUTES = {"CPU": "cpu", "Ascend": "ascend"}
_portable = ContextVar("portable", default=False)
_exported: WeakSet[nn.Cell] = WeakSet()
_context = MSContext.get_instance()  # ms.get_context takes longer than a small kernel.


def eager_route() -> str:
    """One of "cpu", "ascend" and "portable"."""
    if _portable.get():
        return "portable"
    return _DEVICE_ROUTES.get(_context.get_param(ms_ctx_param.device_target), "portable")


def graph_route() -> str:
    """The route for the graph that is being compiled. Neither ONNX, AIR nor GE can hold our kernels."""
    route = eager_route()
    return "portable" if export_format() in ("onnx", "air") or (route == "ascend" and _is_ge()) else route


def _is_ge() -> bool:
    config = JitExecutor_.get_instance().get_jit_config()
    level = config.get("jit_level") or get_jit_config().get("jit_level")
    return bool(config.get("backend") == "GE" or level == "O2")


def export_format() -> str | None:
    """The file format that a Cell is being compiled for. MindSpore keeps it nowhere but in that call."""
    for frame, _ in traceback.walk_stack(None):
        if frame.f_code is _CellGraphExecutor.compile.__code__:
            purpose, _, file_format = frame.f_locals["raw_phase"].partition(".")
            if purpose == "export":
                _exported.add(frame.f_locals["obj"])
                return str(file_format)
    return None


@contextmanager
def portable() -> Iterator[None]:
    """Builds the operators from MindSpore's own primitives, so that an export does not need this package."""
    _forget_exports()
    token = _portable.set(True)
    try:
        yield
    finally:
        _portable.reset(token)
        _forget_exports()


def _forget_exports() -> None:
    """A Cell that was exported before would be written again from the graph of the other route."""
    while _exported:
        phases = _exported.pop().compile_cache
        phases -= {phase for phase in phases if phase.startswith("export.")}
