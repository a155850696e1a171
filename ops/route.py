"""The one place that decides which implementation of an operator runs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from weakref import WeakSet

from mindspore import nn
from mindspore._c_expression import JitExecutor_, MSContext, ms_ctx_param
from mindspore.context import get_jit_config

from . import callers
from .precision import public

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
    route, export = eager_route(), callers.export()
    if export:
        _exported.add(export.cell)
        return route if export.file_format == "mindir" else "portable"
    return "portable" if route == "ascend" and _is_ge() else route


def _is_ge() -> bool:
    config = JitExecutor_.get_instance().get_jit_config()
    level = config.get("jit_level") or get_jit_config().get("jit_level")
    return bool(config.get("backend") == "GE" or level == "O2")


@public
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
