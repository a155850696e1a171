"""Derivatives of radius_graph's distances on the CPU.

EdgeGrad gives the gradient. EdgeCurvature gives its change along tangents, and the distances' change too.
"""

from __future__ import annotations

from mindspore import Tensor, ops

from . import Function
from .zeros import zeros_like

Tensors = tuple[Tensor, ...]


def size(x: Tensor, batch: Tensor, cell: Tensor, radius: Tensor, out: Tensors, dout: Tensors) -> Tensors:
    return zeros_like(x), zeros_like(batch), zeros_like(cell), zeros_like(radius)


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
        return (
            ops.cast(dx, x.dtype),
            zeros_like(batch),
            ops.cast(dcell, cell.dtype),
            zeros_like(radius),
            zeros_like(ends),
            sized,
        )

    return bprop


def of_grad(curvature: Function) -> Function:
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
        dx, dcell, ty = curvature(x, batch, cell, edges, shifts, dy, t[0], t[1])
        unused = zeros_like(edges), zeros_like(shifts)
        return (
            ops.cast(dx, x.dtype),
            zeros_like(batch),
            ops.cast(dcell, cell.dtype),
            unused[0],
            unused[1],
            ops.cast(ty, dy.dtype),
        )

    return bprop


def of_curvature(grad: Function, curvature: Function, refuse: Function) -> Function:
    """Only the derivative by the tangents exists, which ``jvp(grad(f))`` needs. A graph drops the rest."""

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
        bent, pulled = (
            curvature(x, batch, cell, edges, shifts, dy, s[0], s[1]),
            grad(x, batch, cell, edges, shifts, s[2]),
        )
        return (
            refuse(x),
            zeros_like(batch),
            refuse(cell),
            zeros_like(edges),
            zeros_like(shifts),
            refuse(dy),
            ops.cast(bent[0] + pulled[0], tx.dtype),
            ops.cast(bent[1] + pulled[1], tcell.dtype),
        )

    return bprop
