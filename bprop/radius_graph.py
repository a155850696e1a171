"""Derivatives of radius_graph's lengths, and of edge_vectors, on the CPU.

EdgeGrad is the VJP. EdgeCurvature gives the Hessian-vector product (HVP), and the JVP as its third output.
"""

from __future__ import annotations

from typing import Any

from mindspore import Tensor, ops

from . import Function, Tensors
from .zeros import zeros_like


def padded(grad: Function) -> Function:
    def bprop(x: Tensor, batch: Tensor, cell: Tensor, radius: Tensor, out: Tensors, dout: Tensors) -> Tensors:
        dx, dcell = grad(x, batch, cell, ops.stop_gradient(out[0]), ops.stop_gradient(out[2]), dout[1])
        return ops.cast(dx, x.dtype), zeros_like(batch), ops.cast(dcell, cell.dtype), zeros_like(radius)

    return bprop


def radius_graph(grad: Function) -> Function:
    of_first_four = padded(grad)

    def bprop(
        x: Tensor,
        batch: Tensor,
        cell: Tensor,
        radius: Tensor,
        starts: Tensor,
        sized: Tensor,
        out: Tensors,
        dout: Tensors,
    ) -> Any:
        return of_first_four(x, batch, cell, radius, out, dout) + (zeros_like(starts), sized)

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


def of_vectors(grad: Function) -> Function:
    def bprop(
        x: Tensor, batch: Tensor, cell: Tensor, edges: Tensor, shifts: Tensor, y: Tensor, dy: Tensor
    ) -> Tensors:
        dx, dcell = grad(x, batch, cell, edges, shifts, dy)
        dx, dcell = ops.cast(dx, x.dtype), ops.cast(dcell, cell.dtype)
        return dx, zeros_like(batch), dcell, zeros_like(edges), zeros_like(shifts)

    return bprop


def of_vectors_grad(jvp: Function) -> Function:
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
        ty = ops.cast(jvp(t[0], batch, t[1], edges, shifts), dy.dtype)
        return zeros_like(x), zeros_like(batch), zeros_like(cell), zeros_like(edges), zeros_like(shifts), ty

    return bprop
