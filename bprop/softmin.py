"""The derivative of softmin on the CPU. ``sums`` is what its forward pass saves of each row."""

from __future__ import annotations

import mindspore as ms
from mindspore import Tensor, ops

from . import Function
from .zeros import zeros_like

Gradients = tuple[Tensor, ...]


def softmin(grad: Function) -> Function:
    def bprop(
        x1: Tensor,
        x2: Tensor,
        x2_mask: Tensor,
        mask: Tensor,
        temperature: Tensor,
        bias: Tensor,
        out: Gradients,
        dout: Gradients,
    ) -> Gradients:
        dx1, dx2, dtemperature, dbias = grad(
            x1, x2, x2_mask, mask, temperature, bias, ops.stop_gradient(out[1]), dout[0]
        )
        return (
            ops.cast(dx1, x1.dtype),
            ops.cast(dx2, x2.dtype),
            zeros_like(x2_mask),
            zeros_like(mask),
            # A constant comes as an int64.
            temperature if temperature.dtype == ms.int64 else _like(dtemperature, temperature),
            _like(dbias, bias),
        )

    return bprop


def of_grad(refuse: Function) -> Function:
    def bprop(
        x1: Tensor,
        x2: Tensor,
        x2_mask: Tensor,
        mask: Tensor,
        temperature: Tensor,
        bias: Tensor,
        sums: Tensor,
        dy: Tensor,
        out: Gradients,
        dout: Gradients,
    ) -> Gradients:
        return (
            refuse(x1),
            refuse(x2),
            zeros_like(x2_mask),
            zeros_like(mask),
            _like(refuse(out[2]), temperature),
            _like(refuse(out[3]), bias),
            zeros_like(sums),
            refuse(dy),
        )

    return bprop


def _like(gradient: Tensor, x: Tensor) -> Tensor:
    return ops.cast(ops.reshape(gradient, x.shape), x.dtype)
