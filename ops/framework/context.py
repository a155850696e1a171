"""The circumstances of a call. They are read once, go into every cache key, and are all a builder sees."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import get_ident
from typing import NamedTuple

from . import callers, pynative
from .compiler import is_tracing, never_reuse_exports, public
from .device import device_target, is_compiling_for_ge

_DEVICE_ROUTES = {"CPU": "cpu", "Ascend": "ascend"}
_portable = ContextVar("portable", default=False)
_threads_inside: list[int] = []  # The threads inside portable(), once for each open block.


class Context(NamedTuple):
    route: str  # "cpu", "ascend", "portable" or "onnx".
    device: str
    is_eager: bool  # Each primitive runs when it is called. Otherwise the function is compiled.
    is_tracing: bool = False  # capture_mode="trace" will repeat the primitives, without the Python.
    is_recording: bool = False  # PyNative mode may differentiate the call.
    is_second_derivative: bool = False  # PyNative mode is recording one gradient inside another.
    is_for_ge: bool = False
    export: str = ""  # The format of the file that is being exported, if any.
    has_dynamic_axes: bool = False  # An ONNX file may be given other sizes than the example's.

    @property
    def may_be_differentiated(self) -> bool:
        return self.is_recording or not self.is_eager

    @property
    def has_checked_values(self) -> bool:
        """Whether Python reads a tensor `radius`, `temperature` or `start` at every call."""
        return self.is_eager and not self.is_tracing

    @property
    def can_nest_loops(self) -> bool:
        """If PyNative mode differentiates ``ms.jit``, nested branches lose the sizes that they pass."""
        return not self.is_recording

    @property
    def can_use_custom_vjp(self) -> bool:
        """Whether a general `CustomVjp` can run. Otherwise autodiff must differentiate the primitives."""
        has_library = self.device in _DEVICE_ROUTES and not self.is_for_ge
        return not (self.export or self.is_tracing) and (self.is_eager or has_library)


def of_eager_call() -> Context:
    return _context(_portable.get(), is_eager=True)


def of_graph() -> Context:
    """The context of the graph that is being compiled. ONNX, AIR and GE cannot hold our kernels."""
    # MindSpore infers the branches of an `if` or `while` on threads of its own, which no ContextVar reaches.
    waiting = callers.waiting_thread()
    context = _context(_portable.get() if waiting is None else waiting in _threads_inside, is_eager=False)
    if context.device == "Ascend" and is_compiling_for_ge():
        context = context._replace(route="portable", is_for_ge=True)
    if (export := callers.export()) is None:
        return context
    never_reuse_exports(export.cell)
    route = {"mindir": context.route, "onnx": "onnx"}.get(export.file_format, "portable")
    return context._replace(
        route=route, export=export.file_format, has_dynamic_axes=callers.has_dynamic_axes()
    )


def _context(is_portable: bool, is_eager: bool) -> Context:
    device, is_recording = device_target(), pynative.is_recording()
    route = "portable" if is_portable else _DEVICE_ROUTES.get(device, "portable")
    is_second_derivative = is_recording and callers.is_second_derivative()
    return Context(route, device, is_eager, is_tracing(), is_recording, is_second_derivative)


@public
@contextmanager
def portable() -> Iterator[None]:
    """Builds the operators from MindSpore's own primitives, so that an export does not need this package.

    Example:
        >>> with mc.portable():
        ...     print(mc.pdist(ms.Tensor([[0.0, 0.0], [3.0, 4.0]])))
        [5.]
    """
    token = _portable.set(True)
    _threads_inside.append(thread := get_ident())
    try:
        yield
    finally:
        _threads_inside.remove(thread)
        _portable.reset(token)
