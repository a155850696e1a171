"""The one place that decides which implementation of an operator runs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from weakref import WeakSet

from mindspore import nn

from ..framework import callers
from ..framework.compiler import forget_exports, public
from ..framework.device import device_target, is_compiling_for_ge

_DEVICE_ROUTES = {"CPU": "cpu", "Ascend": "ascend"}
_portable = ContextVar("portable", default=False)
_exported: WeakSet[nn.Cell] = WeakSet()


def eager_route() -> str:
    """One of "cpu", "ascend" and "portable"."""
    if _portable.get():
        return "portable"
    return _DEVICE_ROUTES.get(device_target(), "portable")


def graph_route() -> str:
    """As `eager_route`, or "onnx", for the graph that is compiling. ONNX, AIR and GE take no kernels."""
    route, export = eager_route(), callers.export()
    if export:
        _exported.add(export.cell)
        return {"mindir": route, "onnx": "onnx"}.get(export.file_format, "portable")
    return "portable" if route == "ascend" and is_compiling_for_ge() else route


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
        forget_exports(_exported.pop())
