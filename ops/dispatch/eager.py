"""Makes a route's function behave as one operator in PyNative mode."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

import mindspore as ms
from mindspore import ops

from ..._infer.constants import is_kept
from ..._infer.tensor import COMPLEX, FLOATS
from ..framework import Function, pynative
from ..framework.scalar import unrounded

_DIFFERENTIABLE = FLOATS + COMPLEX


def with_value_errors(function: Function) -> Function:
    """Turns a kernel's error into a ValueError with its own message, without MindSpore's wrapping."""

    def unwrapping(*operands: Any) -> Any:
        try:
            return function(*operands)
        except RuntimeError as error:
            if refusal := re.search(r"Error message is (For '.*)", str(error)):
                raise ValueError(refusal[1]) from None
            raise

    return unwrapping


def with_constant_integers(function: Function) -> Function:
    """Cuts the history of integer and bool operands and results.

    MindSpore gives them one, and would then differentiate code such as ``edges[::-1]``, which crashes it.
    """

    def detach(x: Any) -> Any:
        return ops.stop_gradient(x) if pynative.is_differentiated(x) and x.dtype not in _DIFFERENTIABLE else x

    def detaching(*operands: Any) -> Any:
        result = function(*map(detach, operands))
        return tuple(map(detach, result)) if isinstance(result, tuple) else detach(result)

    return detaching


def as_one_operator(function: Function) -> Function:
    """Runs a function of many primitives under the dispatch lock, and without mixed precision."""

    def isolated(*tensors: Any) -> Any:
        with pynative.dispatching, pynative.without_mixed_precision():
            return function(*tensors)

    return isolated


def compiled(function: Function) -> Function:
    """Compiles a function for a second derivative, where PyNative mode would drop terms after a reshape.

    Masks enter as floats, since that derivative fails if an input of a compiled function has no gradient.
    """

    @ms.jit
    def graph(masks: tuple[bool, ...], *operands: Any) -> Any:
        return function(*[ops.stop_gradient(x) > 0 if is_mask else x for x, is_mask in zip(operands, masks)])

    def with_float_masks(*operands: Any) -> Any:
        masks = tuple(isinstance(x, ms.Tensor) and x.dtype == ms.bool_ for x in operands)
        floats = [x.float() if is_mask else _exact(x) for x, is_mask in zip(operands, masks)]
        return graph(masks, *pynative.with_linked_gradients(*floats))

    return with_float_masks


_unrounded = lru_cache(256)(unrounded)  # Cached, since MindSpore compiles anew for each object.


def _exact(operand: Any) -> Any:
    return _unrounded(operand) if isinstance(operand, float) and not is_kept(operand) else operand
