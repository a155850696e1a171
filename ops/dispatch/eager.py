"""Makes a route's function behave as one operator in PyNative mode."""

from __future__ import annotations

import re
from typing import Any

import mindspore as ms

from ..._infer.tensor import FLOATS
from ..framework import Function, callers, pynative


def with_private_copies(function: Function) -> Function:
    """While gradients are recorded, keeps the backward pass apart from what the caller may yet change.

    A Parameter is copied, because ``set_data`` and ``ops.assign`` leave no trace for autodiff to check, and
    because a Parameter reaches a Python gradient rule cut off from any second derivative.
    """

    def run(*operands: Any) -> Any:
        if not pynative.is_differentiated(*operands):
            return function(*operands)
        result = function(*[pynative.copy_of(x) if isinstance(x, ms.Parameter) else x for x in operands])
        if not isinstance(result, tuple):
            return result
        # The backward pass keeps the indices, so the caller gets a copy to edit.
        return tuple(x if x is None or x.dtype in FLOATS else pynative.copy_of(x) for x in result)

    return run


def with_value_errors(function: Function) -> Function:
    """Raises a kernel's refusal in its own words, without MindSpore's wrapping."""

    def run(*operands: Any) -> Any:
        try:
            return function(*operands)
        except RuntimeError as error:
            if refusal := re.search(r"Error message is (For '.*)", str(error)):
                raise ValueError(refusal[1]) from None
            raise

    return run


def as_one_operator(function: Function, needs_graph_for_second_order: bool) -> Function:
    """Shields a function of many primitives from other callers, and from two things that PyNative mode does.

    Under mixed precision it narrows the operands of every step. In a second derivative it silently drops
    the terms that pass through the gradient of a reshape, a sum or a gather, which a compiled function keeps.
    """
    compiled = ms.jit(function)

    def run(*tensors: Any) -> Any:
        with pynative.dispatching, pynative.without_mixed_precision():
            if needs_graph_for_second_order and callers.is_second_derivative():
                return compiled(*pynative.with_linked_gradients(*tensors))
            return function(*tensors)

    return run
