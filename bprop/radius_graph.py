"""Derivatives of radius_graph's lengths on the CPU.

EdgeGrad is the VJP. EdgeCurvature gives the Hessian-vector product (HVP), and the JVP as its third output.
"""

from __future__ import annotations

from mindspore import Tensor, ops

from . import Function, Tensors
from .zeros import zeros_like


def radius_graph(grad: Function) -> Function:
    def bprop(
        x: Tensor,
        batch: Tensor,
        cell: Tensor,
        radius: Tensor,
        ends: Tensor,
        sized: Tensor,
        out: Tensors,
        dout: Tensors,
    ) -> Tensors:
        dx, dcell = grad(x, batch, cell, ops.stop_gradient(out[0]), ops.stop_gradient(out[2]), dout[1])
        dx, dcell = ops.cast(dx, x.dtype), ops.cast(dcell, cell.dtype)
        return dx, zeros_like(batch), dcell, zeros_like(radius), zeros_like(ends), sized

    return bprop


def of_grad(hvp: Function) -> Function:
    def bprop(
        x: Tensor,
        batch: Tensor,
        cell: Tensor,
        edges: Tensor,
        shifts: Tensor,
        dy: Tensor,
        out: Tensors,
        t: Tensors,
    ) -> Tensors:
        dx, dcell, ty = hvp(x, batch, cell, edges, shifts, dy, t[0], t[1])
        dx, dcell = ops.cast(dx, x.dtype), ops.cast(dcell, cell.dtype)
        return dx, zeros_like(batch), dcell, zeros_like(edges), zeros_like(shifts), ops.cast(ty, dy.dtype)

    return bprop


def of_hvp(grad: Function, hvp: Function, refuse: Function) -> Function:
    """Gives the derivative by the directions, as ``jvp(grad(f))`` needs. Any other raises if it is used."""

    def bprop(
        x: Tensor,
        batch: Tensor,
        cell: Tensor,
        edges: Tensor,
        shifts: Tensor,
        dy: Tensor,
        tx: Tensor,
        tcell: Tensor,
        out: Tensors,
        s: Tensors,
    ) -> Tensors:
        by_hvp = hvp(x, batch, cell, edges, shifts, dy, s[0], s[1])
        by_jvp = grad(x, batch, cell, edges, shifts, s[2])
        dtx, dtcell = ops.cast(by_hvp[0] + by_jvp[0], tx.dtype), ops.cast(by_hvp[1] + by_jvp[1], tcell.dtype)
        of_inputs = refuse(x), zeros_like(batch), refuse(cell), zeros_like(edges), zeros_like(shifts)
        return of_inputs + (refuse(dy), dtx, dtcell)

    return bprop
