"""Derivatives of softmin on the CPU: a VJP, a JVP and an HVP kernel, as in distance.py.

Each takes the operands first, and then ``sums``, which the forward pass saves for each row. Gradients and
directions come in fours: for x1, x2, the temperature and the bias.
"""

from __future__ import annotations

import mindspore as ms
from mindspore import Tensor, ops

from . import Function, Tensors
from .zeros import reshaped, zeros_like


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
        # The operands are spelt out: with `*`, Cell.recompute() misses this call and builds a cycle.
        gradients = grad(x1, x2, x2_mask, mask, temperature, bias, ops.stop_gradient(out[1]), dout[0])
        return _of_operands((x1, x2, x2_mask, mask, temperature, bias), gradients)

    return bprop


def of_grad(jvp: Function, hvp: Function) -> Function:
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
        ty = jvp(*operands, sums, *t)
        products = hvp(*operands, sums, *t, dy, ops.stop_gradient(ty))
        return *_of_operands(operands, products), zeros_like(sums), ops.cast(ty, dy.dtype)

    return bprop


def of_jvp(grad: Function, hvp: Function) -> Function:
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
        products = hvp(*operands, sums, t1, t2, t3, t4, dy, ops.stop_gradient(ty))
        return *_of_operands(operands, products), zeros_like(sums), *grad(*operands, sums, dy)

    return bprop


def of_hvp(jvp: Function, hvp: Function, refuse: Function) -> Function:
    """Gives the derivative by the directions, as ``jvp(grad(f))`` needs. Any other raises if it is used."""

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
        by_directions = hvp(*operands, sums, *s, dy, ops.stop_gradient(jvp(*operands, sums, *s)))
        refused = _of_operands(operands, tuple([refuse(each) for each in out]))
        return *refused, zeros_like(sums), *by_directions, refuse(dy), zeros_like(ty)

    return bprop


def _of_operands(operands: Tensors, gradients: Tensors) -> Tensors:
    x1, x2, x2_mask, mask, temperature, bias = operands
    return (
        ops.cast(gradients[0], x1.dtype),
        ops.cast(gradients[1], x2.dtype),
        zeros_like(x2_mask),
        zeros_like(mask),
        # A constant temperature comes as its bits in an int64, and has no gradient.
        temperature
        if temperature.dtype == ms.int64
        else ops.cast(reshaped(gradients[2], temperature.shape), temperature.dtype),
        ops.cast(reshaped(gradients[3], bias.shape), bias.dtype),
    )
