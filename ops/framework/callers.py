"""Finds out what MindSpore is doing around a call, from its Python frames: nothing else records it."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import FrameType
from typing import NamedTuple

import mindspore as ms
from mindspore import nn
from mindspore.ops.composite import base as gradients

from .version import VERSION, api

_BACKWARD = api._PyNativeExecutor.grad.__code__
_CELL_CALL = nn.Cell._complex_call.__code__
_COMPILE = api._CellGraphExecutor.compile.__code__
_JIT_COMPILE = api._JitExecutor.compile.__code__
_ONNX_EXPORT = ms.onnx.export.__code__
_EAGER_GRADIENTS = (
    (gradients._pynative_func_grad_forward.__code__,)
    if VERSION >= (2, 9)
    else (
        gradients.GradOperation._pynative_forward_run.__code__,
        gradients._Grad._pynative_forward_run.__code__,
    )
)


class Export(NamedTuple):
    cell: nn.Cell
    file_format: str


def export() -> Export | None:
    """The export that a graph is being compiled for, if any."""
    for frame in _frames():
        if frame.f_code is _COMPILE and frame.f_locals["raw_phase"].startswith("export."):
            return Export(frame.f_locals["obj"], frame.f_locals["raw_phase"].removeprefix("export."))
    return None


def has_dynamic_axes() -> bool:
    """During an ONNX export, whether the file may be given other sizes than the example's."""
    return any(frame.f_code is _ONNX_EXPORT and frame.f_locals["dynamic_axes"] for frame in _frames())


def is_second_derivative() -> bool:
    """Whether PyNative mode is recording for one gradient inside another.

    A recording is begun by a gradient function, or by a Cell with ``set_grad()``, as in TrainOneStepCell.
    """
    functions, cells = [], []
    for frame in _frames():
        if frame.f_code is _CELL_CALL:
            cells.append(frame.f_locals["self"])
        elif frame.f_code is _EAGER_GRADIENTS[0] or frame.f_code is _EAGER_GRADIENTS[-1]:  # `in` is slow.
            functions.append(frame.f_locals["fn"])
    tops = [cell for cell in cells if cell.is_top_cell and not any(cell is fn for fn in functions)]
    return len(functions) + len(tops) > 1


def is_in_backward_pass() -> bool:
    return any(frame.f_code is _BACKWARD for frame in _frames())


def is_derivative_inside_trace() -> bool:
    """During a trace, whether the traced function itself is differentiating."""
    for frame in _frames():
        if frame.f_code in (*_EAGER_GRADIENTS, ms.jvp.__code__):
            return True
        if frame.f_code.co_name == "jit_trace_wrap":
            break
    return False


def is_in_dynamic_cell() -> bool:
    """Whether a Cell with ``set_inputs`` has told PyNative mode to launch everything for dynamic shapes."""
    cells = (frame.f_locals["self"] for frame in _frames() if frame.f_code is _CELL_CALL)
    return any(cell._dynamic_shape_inputs is not None for cell in cells)


def waiting_thread() -> int | None:
    """If MindSpore started this thread to infer a branch, the user's thread, which waits for the compiler."""
    *_, outermost = _outwards(sys._getframe())
    if outermost.f_code.co_name != "__infer__":
        return None
    tops = sys._current_frames().items()
    return next((thread for thread, top in tops if top.f_code in (_COMPILE, _JIT_COMPILE)), None)


def _frames() -> Iterator[FrameType]:
    """The frames of the user's thread, innermost first."""
    for frame in _outwards(sys._getframe()):
        yield frame
    if frame.f_code.co_name == "__infer__" and (thread := waiting_thread()) is not None:
        yield from _outwards(sys._current_frames()[thread])


def _outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back
