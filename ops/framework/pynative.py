"""The executor of PyNative mode."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import mindspore as ms
from mindspore import Tensor, _c_expression, mint
from mindspore._c_expression import MixedPrecisionType, amp

from ..._infer.tensor import FLOATS
from . import callers
from .version import VERSION, api

_executor = api._pynative_executor

# MindSpore dispatches a Custom, and its older primitives, on the caller's thread without the GIL. Callers of
# equal shapes share one compiled launch, so two at once would exchange their tensors.
dispatching = threading.RLock()
os.register_at_fork(
    before=dispatching.acquire,
    after_in_parent=dispatching.release,
    after_in_child=dispatching._at_fork_reinit,  # type: ignore[attr-defined]
)


def is_recording() -> bool:
    """Whether operators are being recorded for a gradient."""
    return bool(_executor.requires_grad())


def is_recording_backward_pass() -> bool:
    """Whether a backward pass is itself being recorded, as in a second derivative."""
    return is_recording() and callers.is_in_backward_pass()


def is_differentiated(*operands: object) -> bool:
    """Whether a gradient is being recorded for any of the operands."""
    return is_recording() and any(isinstance(x, Tensor) and x._requires_grad for x in operands)


def with_linked_gradients(*operands: Any) -> list[Any]:
    """The same values, where each float tensor now depends on all the others with a derivative of 0.

    MindSpore caches a compiled function's second derivative for the operands that its first call
    differentiated, and fails for any other choice.
    """
    is_float = [isinstance(x, Tensor) and x.dtype in FLOATS for x in operands]
    if sum(is_float) < 2:
        return list(operands)
    total: Any = sum(mint.sum(x.float()) for x, wanted in zip(operands, is_float) if wanted)
    return [
        mint.where(Tensor(True), x, total.to(x.dtype)) if wanted else x
        for x, wanted in zip(operands, is_float)
    ]


def count_write(tensor: Tensor) -> None:
    """Tells autodiff that values which it may have saved have changed. That needs MindSpore 2.10."""
    if VERSION >= (2, 10):
        _c_expression._unsafe_set_version_counter((tensor,), (tensor._version + 1,))


def wait_for_queue() -> None:
    """Returns when every operator that has been called has run."""
    _executor.sync()


def recover() -> None:
    """After an error, drops any that are still queued, and ends the recording that ``ms.grad`` left open."""
    with suppress(Exception):
        _executor.sync()
    _executor.clear_res()


@contextmanager
def dynamic_launches() -> Iterator[None]:
    """Gives each primitive one launch for all shapes. Otherwise each shape compiles and keeps its own."""
    _executor.set_cell_use_dynamic_shape_process(True)
    try:
        yield
    finally:
        _executor.set_cell_use_dynamic_shape_process(callers.is_in_dynamic_cell())


@contextmanager
def without_mixed_precision() -> Iterator[None]:
    """Stops an enclosing ``Cell.to_float``, or amp level "auto", from narrowing any primitive's operands."""
    _executor.set_mixed_precision_type(MixedPrecisionType.NOTSET)
    amp.push_amp_strategy(amp.AmpLevel.AmpO0, ms.float32, [], [])
    try:
        yield
    finally:
        amp.pop_amp_strategy()
        _executor.set_mixed_precision_type(MixedPrecisionType.NOTSET, is_push=False)
