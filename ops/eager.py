"""Makes a route's function behave as one operator in PyNative mode."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from typing import Any

import mindspore as ms
from mindspore import mint, ops
from mindspore._c_expression import MixedPrecisionType
from mindspore.graph.api import _pynative_executor

from . import callers

Function = Callable[..., Any]

_identity = ops.Identity()

# MindSpore dispatches a Custom, and its older primitives, on the caller's thread without the GIL. Callers of
# equal shapes share one compiled launch, so two at once would exchange their tensors.
dispatching = threading.RLock()
os.register_at_fork(
    before=dispatching.acquire,
    after_in_parent=dispatching.release,
    after_in_child=dispatching._at_fork_reinit,  # type: ignore[attr-defined]
)


def with_private_copies(function: Function) -> Function:
    """While gradients are recorded, keeps the backward pass apart from what the caller may yet change.

    A Parameter is copied, because ``set_data`` and ``ops.assign`` leave no trace for autodiff to check, and
    because a Parameter reaches a Python gradient rule cut off from any second derivative.
    """

    def run(*operands: Any) -> Any:
        if not (_pynative_executor.requires_grad() and any(map(_needs_gradient, operands))):
            return function(*operands)
        result = function(*[_copy(x) if isinstance(x, ms.Parameter) else x for x in operands])
        # Indices are often edited.
        return (result[0], _copy(result[1])) if isinstance(result, tuple) else result

    return run


def _copy(tensor: ms.Tensor) -> ms.Tensor:
    """The CPU has no Clone, and on Ascend Identity is a legacy operator."""
    return mint.clone(tensor) if ms.get_context("device_target") == "Ascend" else _identity(tensor)


def _needs_gradient(operand: object) -> bool:
    return isinstance(operand, ms.Tensor) and operand._requires_grad


def as_one_operator(function: Function) -> Function:
    """Shields a function of many primitives from other threads, and from two things that PyNative mode does.

    Inside ``Cell.to_float`` it narrows the operands of every step. In a second derivative it silently drops
    the terms that pass through the gradient of a reshape, a sum or a gather, which a compiled function keeps.
    """
    compiled = ms.jit(function)

    def run(*tensors: object) -> Any:
        with dispatching:
            _pynative_executor.set_mixed_precision_type(MixedPrecisionType.NOTSET)
            try:
                return (compiled if callers.is_second_derivative() else function)(*tensors)
            finally:
                _pynative_executor.set_mixed_precision_type(MixedPrecisionType.NOTSET, is_push=False)

    return run
