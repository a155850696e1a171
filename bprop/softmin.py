"""Derivatives of softmin on the CPU, by three kernels as in distance.py.

Their inputs start with the operands and ``sums``, which the forward pass saves of each row. Gradients and
tangents come in fours: of x1, x2, the temperature and the bias.
"""

from __future__ import annotations

import mindspore as ms
from mindspore import Tensor, ops

from . import Function
from .zeros import zeros_like

Tensors = tuple[Tensor, ...]


def softmin(grad: Function) -> Function:
    def bprop(
        x1: Tensor,
        x2: Tensor,
        x2_mask: Tensor,
        mask: Tensor,
        temperature: Tensor,
        bias: Tensor,
        out: Tensors,
        dout: Tensors,
    ) -> Tensors:
        # Cell.recompute() does not count a call with `*` as part of the backward pass, and builds a cycle.
        gradients = grad(x1, x2, x2_mask, mask, temperature, bias, ops.stop_gradient(out[1]), dout[0])
        return _of_operands((x1, x2, x2_mask, mask, temperature, bias), gradients)

    return bprop


def of_grad(tangent: Function, curvature: Function) -> Function:
    def bprop(
        x1: Tensor,
        x2: Tensor,
        x2_mask: Tensor,
        mask: Tensor,
        temperature: Tensor,
        bias: Tensor,
        sums: Tensor,
        dy: Tensor,
        out: Tensors,
        t: Tensors,
    ) -> Tensors:
        operands = x1, x2, x2_mask, mask, temperature, bias
        ty = tangent(*operands, sums, *t)
        changes = curvature(*operands, sums, *t, dy, ops.stop_gradient(ty))
        return *_of_operands(operands, changes), zeros_like(sums), ops.cast(ty, dy.dtype)

    return bprop


def of_tangent(grad: Function, curvature: Function) -> Function:
    def bprop(
        x1: Tensor,
        x2: Tensor,
        x2_mask: Tensor,
        mask: Tensor,
        temperature: Tensor,
        bias: Tensor,
        sums: Tensor,
        t1: Tensor,
        t2: Tensor,
        t3: Tensor,
        t4: Tensor,
        ty: Tensor,
        dy: Tensor,
    ) -> Tensors:
        operands = x1, x2, x2_mask, mask, temperature, bias
        changes = curvature(*operands, sums, t1, t2, t3, t4, dy, ops.stop_gradient(ty))
        return *_of_operands(operands, changes), zeros_like(sums), *grad(*operands, sums, dy)

    return bprop


def of_curvature(tangent: Function, curvature: Function, refuse: Function) -> Function:
    """Only the derivative by the tangents exists, which ``jvp(grad(f))`` needs. A graph drops the rest."""

    def bprop(
        x1: Tensor,
        x2: Tensor,
        x2_mask: Tensor,
        mask: Tensor,
        temperature: Tensor,
        bias: Tensor,
        sums: Tensor,
        t1: Tensor,
        t2: Tensor,
        t3: Tensor,
        t4: Tensor,
        dy: Tensor,
        ty: Tensor,
        out: Tensors,
        s: Tensors,
    ) -> Tensors:
        operands = x1, x2, x2_mask, mask, temperature, bias
        by_tangents = curvature(*operands, sums, *s, dy, ops.stop_gradient(tangent(*operands, sums, *s)))
        refused = _of_operands(operands, tuple([refuse(each) for each in out]))
        return *refused, zeros_like(sums), *by_tangents, refuse(dy), zeros_like(ty)

    return bprop


def _of_operands(operands: Tensors, gradients: Tensors) -> Tensors:
    x1, x2, x2_mask, mask, temperature, bias = operands
    return (
        ops.cast(gradients[0], x1.dtype),
        ops.cast(gradients[1], x2.dtype),
        zeros_like(x2_mask),
        zeros_like(mask),
        # A constant comes as an int64.
        temperature if temperature.dtype == ms.int64 else _like(gradients[2], temperature),
        _like(gradients[3], bias),
    )


def _like(gradient: Tensor, x: Tensor) -> Tensor:
    # PyNative mode cuts a view that a rule returns off from a second derivative, so it becomes a product.
    return ops.cast(ops.reshape(gradient, x.shape) * 1, x.dtype)
