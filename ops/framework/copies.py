"""Protects the tensors that a backward pass will read from later writes by PyNative code."""

from __future__ import annotations

from typing import Any

import mindspore as ms
from mindspore import Tensor, mint, ops

from ..._infer.tensor import FLOATS
from . import Function, pynative

# In elements. Copying a larger operand could take as long as searching it.
_CHEAP_COPY = 2**16
_INDICES = ms.int32, ms.int64
_identity = ops.Identity()


def _copy_on_cpu(tensor: Tensor) -> Tensor:
    if tensor.dtype == ms.bfloat16:  # The CPU's Identity refuses bfloat16.
        return ops.cast(_identity(ops.cast(tensor, ms.float32)), ms.bfloat16)
    return _identity(tensor)


def copier(device: str) -> Function:
    """Builds a differentiable copy. The CPU has no Clone, and on Ascend Identity is a legacy operator."""
    return mint.clone if device == "Ascend" else _copy_on_cpu


def _is_large_constant(x: Any) -> bool:
    """Never true of indices, which take little time to copy beside the work that they describe."""
    is_constant = isinstance(x, Tensor) and not (x._requires_grad or isinstance(x, ms.Parameter))
    return bool(is_constant and x.size > _CHEAP_COPY and x.dtype not in _INDICES and x.is_contiguous())


def _refuse_if_written(results: tuple[Any, ...], constants: list[Tensor]) -> None:
    """Makes the backward pass raise if a constant was written in place, which its alias hides from autodiff.

    A view's version counts such writes. The kernel gets the alias instead, since it would copy a view.
    """
    views = [x.view(x.shape) for x in constants]
    versions = [view._version for view in views]

    def check(gradient: Tensor) -> Tensor:
        if [view._version for view in views] != versions:
            raise RuntimeError(
                "An operand that the backward pass needs was modified by an inplace operation."
            )
        return gradient

    for result in results:
        if pynative.is_differentiated(result) and result.dtype in FLOATS:
            result.register_hook(check)


def in_eager_call(function: Function, device: str) -> Function:
    copy = copier(device)

    def snapshot(x: Any) -> Any:
        """A large constant gets an alias. On the CPU that survives ``x[i] = ...``, which reallocates x."""
        if _is_large_constant(x):
            return ops.stop_gradient(x)
        return copy(x) if isinstance(x, Tensor) else x

    def on_snapshots(*operands: Any) -> Any:
        if not pynative.is_differentiated(*operands):
            return function(*operands)
        result = function(*map(snapshot, operands))
        if constants := list(filter(_is_large_constant, operands)):
            _refuse_if_written(result if isinstance(result, tuple) else (result,), constants)
        if not isinstance(result, tuple):
            return result
        # The backward pass keeps the indices, so the caller gets a copy to edit.
        return tuple(x if x is None or x.dtype in FLOATS else copy(x) for x in result)

    return on_snapshots


def in_compiled_block(function: Function, device: str) -> Function:
    """For an ``ms.jit`` function in PyNative mode, which saves its inputs and Parameters without a copy."""
    copy = copier(device)

    def is_copied(x: Any) -> bool:
        if not isinstance(x, Tensor) or ops.isconstant(x):
            return False
        return isinstance(x, ms.Parameter) or (ops.isconstant(x.size) and x.size <= _CHEAP_COPY)

    def on_copies(*operands: Any) -> Any:
        result = function(*[copy(x) if is_copied(x) else x for x in operands])
        if not isinstance(result, tuple):
            return result
        return tuple([x if x is None or x.dtype not in _INDICES else copy(x) for x in result])

    return on_copies
