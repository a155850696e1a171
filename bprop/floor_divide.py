"""The derivative of floor_divide on the CPU, which is zero wherever it exists."""

from __future__ import annotations

from mindspore import Tensor, ops

from . import Function


def floor_divide() -> Function:
    def bprop(a: Tensor, b: Tensor, y: Tensor, dy: Tensor) -> tuple[Tensor, Tensor]:
        return ops.zeros_like(a), ops.zeros_like(b)

    return bprop
