"""farthest_points returns indices, so nothing flows back."""

from __future__ import annotations

from mindspore import Tensor

from .zeros import zeros_like


def farthest_points(x: Tensor, mask: Tensor, start: Tensor, out: Tensor, dout: Tensor) -> tuple[Tensor, ...]:
    return zeros_like(x), zeros_like(mask), zeros_like(start)
