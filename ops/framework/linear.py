"""Differentiates a linear function in PyNative mode, to any order, without saving a tensor."""

from __future__ import annotations

from typing import Any

from mindspore import Tensor
from mindspore.common._grad_function import _Function

from . import Unary, pynative
from .copies import copier
from .device import device_target


def apply_linear(function: Unary, transpose: Unary, x: Tensor, is_view: bool = False) -> Tensor:
    """``function(x)``, whose VJP is ``transpose``. A trace would not record that.

    A result that ``is_view`` is copied, since MindSpore would refuse a write to it.
    """
    if not pynative.is_differentiated(x):
        return function(x)
    return _Linear.apply(_copying(function) if is_view else function, transpose, x)  # type: ignore[no-any-return]


def _copying(function: Unary) -> Unary:
    return lambda x: copier(device_target())(function(x))


class _Linear(_Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, function: Unary, transpose: Unary, x: Tensor) -> Tensor:
        context.function, context.transpose = function, transpose
        return function(x)

    @staticmethod
    def backward(context: Any, dy: Tensor) -> tuple[None, None, Tensor]:
        with pynative.dispatching, pynative.without_mixed_precision():
            if not pynative.is_differentiated(dy):
                return None, None, context.transpose(dy)
            # A copy, since the next derivative would be lost if the transpose returned a view.
            return None, None, _Linear.apply(_copying(context.transpose), context.function, dy)
