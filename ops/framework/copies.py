"""Keeps what a backward pass will read apart from what PyNative code may yet write."""

from __future__ import annotations

from typing import Any

import mindspore as ms
from mindspore import Tensor, mint, ops

from ..._infer.tensor import FLOATS
from . import Function, pynative

# Elements. Copying a larger bank could take as long as searching it.
_CHEAP_COPY = 2**16
_identity = ops.Identity()


def _copy_on_cpu(tensor: Tensor) -> Tensor:
    if tensor.dtype == ms.bfloat16:  # Which the CPU's Identity refuses.
        return ops.cast(_identity(ops.cast(tensor, ms.float32)), ms.bfloat16)
    return _identity(tensor)


def copier(device: str) -> Function:
    """Builds a differentiable copy. The CPU has no Clone, and on Ascend Identity is a legacy operator."""
    return mint.clone if device == "Ascend" else _copy_on_cpu


def in_eager_call(function: Function, device: str) -> Function:
    copy = copier(device)

    def snapshot(x: Tensor) -> Tensor:
        """A view keeps the values through ``x[i] = ...``, which gives x new memory, and autodiff refuses it
        after an operator in place. Only a copy survives ``ops.assign``, or has a second derivative.
        """
        is_bank = x.size > _CHEAP_COPY and x.is_contiguous() and not isinstance(x, ms.Parameter)
        return x.view(x.shape) if is_bank and not x._requires_grad else copy(x)

    def run(*operands: Any) -> Any:
        if not pynative.is_differentiated(*operands):
            return function(*operands)
        result = function(*[snapshot(x) if isinstance(x, Tensor) else x for x in operands])
        if not isinstance(result, tuple):
            return result
        # The backward pass keeps the indices, so the caller gets a copy to edit.
        return tuple(x if x is None or x.dtype in FLOATS else copy(x) for x in result)

    return run


def in_compiled_block(function: Function, device: str) -> Function:
    """For an ``ms.jit`` function in PyNative mode, which would keep its inputs and Parameters themselves."""
    copy = copier(device)

    def is_copied(x: Any) -> bool:
        if not isinstance(x, Tensor) or ops.isconstant(x):
            return False
        return isinstance(x, ms.Parameter) or (ops.isconstant(x.size) and x.size <= _CHEAP_COPY)

    def run(*operands: Any) -> Any:
        result = function(*[copy(x) if is_copied(x) else x for x in operands])
        if not isinstance(result, tuple):
            return result
        return tuple([x if x is None or x.dtype not in (ms.int32, ms.int64) else copy(x) for x in result])

    return run
