"""Makes a route's function behave as one operator in PyNative mode."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

import mindspore as ms
from mindspore import ops

from ..._infer.constants import is_kept
from ..framework import Function, pynative
from ..framework.scalar import unrounded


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


def as_one_operator(function: Function) -> Function:
    """Shields a function of many primitives from other callers, and from mixed precision at every step."""

    def run(*tensors: Any) -> Any:
        with pynative.dispatching, pynative.without_mixed_precision():
            return function(*tensors)

    return run


def compiled(function: Function) -> Function:
    """For a second derivative, where PyNative mode would drop the terms that pass through a reshape.

    That derivative fails for a compiled function's input that has no gradient, so a mask enters as floats.
    """

    @ms.jit  # type: ignore[untyped-decorator]
    def graph(masks: tuple[bool, ...], *operands: Any) -> Any:
        return function(*[ops.stop_gradient(x) > 0 if is_mask else x for x, is_mask in zip(operands, masks)])

    def run(*operands: Any) -> Any:
        masks = tuple(isinstance(x, ms.Tensor) and x.dtype == ms.bool_ for x in operands)
        floats = [x.float() if is_mask else _exact(x) for x, is_mask in zip(operands, masks)]
        return graph(masks, *pynative.with_linked_gradients(*floats))

    return run


_unrounded = lru_cache(256)(unrounded)  # MindSpore compiles anew for each object.


def _exact(operand: Any) -> Any:
    return _unrounded(operand) if isinstance(operand, float) and not is_kept(operand) else operand
