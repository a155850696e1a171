"""The derivative of floor_divide on the CPU, which is zero wherever it exists."""

from __future__ import annotations

from mindspore import Tensor

from . import Function
from .zeros import zeros_like


def floor_divide() -> Function:
    def bprop(a: Tensor, b: Tensor, y: Tensor, dy: Tensor) -> tuple[Tensor, Tensor]:
        return zeros_like(a), zeros_like(b)

    return bprop
