"""Writes a result into an existing tensor or view, and raises if the write would be lost."""

from __future__ import annotations

import ctypes

import numpy as np
from mindspore import Tensor

from . import Binary
from .compiler import InlinedCall, is_tracing
from .pynative import count_write, is_differentiated, is_recording, wait_for_queue
from .version import VERSION


def _eagerly(target: Tensor, values: Tensor) -> Tensor:
    """PyNative mode's ``copy_`` detaches a CPU view and leaves its base alone, where a graph would raise."""
    if is_tracing():
        raise ValueError("For 'FloorDiv', a write in place needs another capture mode, but got 'trace'.")
    if target.size == 0:
        return target
    fills_storage = target.is_contiguous() and target.nbytes == target.untyped_storage().size()
    if target.device != "CPU":
        target.copy_(values)
    elif fills_storage:
        # Before 2.10, copy_ also leaves the base of a reshaped view alone.
        if VERSION < (2, 10) and not is_differentiated(target):
            _write_memory(target, values)
        target.copy_(values)
    else:
        _check_writable(target)
        _write_memory(target, values)
    return target


def _copy(target: Tensor, values: Tensor) -> Tensor:
    return target.copy_(values)


def _check_writable(view: Tensor) -> None:
    if any(size > 1 and stride == 0 for size, stride in zip(view.shape, view.stride())):
        raise ValueError(
            f"For 'FloorDiv', the elements of 'input' must not share memory, but got strides {view.stride()}."
        )
    if is_differentiated(view):
        raise ValueError(
            "For 'FloorDiv', 'input' must be a whole tensor while it is differentiated, but got a view: "
            "MindSpore cannot record a write through one on the CPU."
        )
    if VERSION < (2, 10) and is_recording():
        raise ValueError(
            "For 'FloorDiv', 'input' must be a whole tensor while gradients are recorded, but got a view: "
            "that needs MindSpore 2.10."
        )


def _write_memory(view: Tensor, values: Tensor) -> None:
    source = values.asnumpy()
    wait_for_queue()  # Operators that are still queued must read the old values.
    strides = [stride * source.itemsize for stride in view.stride()]
    extent = source.itemsize + sum((size - 1) * stride for size, stride in zip(view.shape, strides))
    memory = (ctypes.c_char * extent).from_address(view.data_ptr())
    np.ndarray(view.shape, source.dtype, memoryview(memory), strides=strides)[...] = source
    count_write(view)


overwrite: Binary = InlinedCall("Overwrite", _copy, _eagerly)
