"""Derivatives of cdist, pdist, nearest and ball_query on the CPU.

With ``J`` the Jacobian of the distances ``y``, three kernels serve them all:

- DistanceGrad is the VJP ``J' dy``.
- DistanceTangent is the JVP ``ty = J t``, along the directions ``t1`` and ``t2`` of the inputs.
- DistanceCurvature is the Hessian-vector product (HVP): the derivative of the VJP along ``t``.

The bprop of each calls the others. They compute in float32 or float64, so a half type is rounded once. ``y``
and ``ty`` are passed only to save recomputing them, and get no gradient. ``picks`` are a search's indices.
"""

from __future__ import annotations

import mindspore as ms
from mindspore import Tensor, ops

from . import Function, Tensors
from .zeros import zeros_like

Pair = tuple[Tensor, Tensor]


def cdist(grad: Function) -> Function:
    no_picks = Tensor(0, ms.int64)

    def bprop(x1: Tensor, x2: Tensor, y: Tensor, dy: Tensor) -> Tensors:
        dx1, dx2 = grad(x1, x2, no_picks, ops.stop_gradient(y), dy)
        return _like(dx1, x1), _like(dx2, x2)

    return bprop


def pdist(grad: Function) -> Function:
    no_picks = Tensor(0, ms.int64)

    def bprop(x: Tensor, y: Tensor, dy: Tensor) -> Tensors:
        as_first, as_second = grad(x, x, no_picks, ops.stop_gradient(y), dy)
        return (_like(as_first + as_second, x),)

    return bprop


def nearest(grad: Function) -> Function:
    def bprop(x1: Tensor, x2: Tensor, mask: Tensor, out: Pair, dout: Pair) -> Tensors:
        dx1, dx2 = grad(x1, x2, ops.stop_gradient(out[1]), ops.stop_gradient(out[0]), dout[0])
        return _like(dx1, x1), _like(dx2, x2), zeros_like(mask)

    return bprop


def nearest_among(grad: Function) -> Function:
    """For a filtered search or a ball query, whose counts have no gradient."""

    def bprop(
        x1: Tensor, x2: Tensor, x2_mask: Tensor, mask: Tensor, radius: Tensor, out: Tensors, dout: Tensors
    ) -> Tensors:
        dx1, dx2 = grad(x1, x2, ops.stop_gradient(out[1]), ops.stop_gradient(out[0]), dout[0])
        return _like(dx1, x1), _like(dx2, x2), zeros_like(x2_mask), zeros_like(mask), zeros_like(radius)

    return bprop


def of_grad(jvp: Function, hvp: Function) -> Function:
    def bprop(x1: Tensor, x2: Tensor, picks: Tensor, y: Tensor, dy: Tensor, out: Pair, t: Pair) -> Tensors:
        ty = jvp(x1, x2, picks, y, t[0], t[1])
        dx1, dx2 = hvp(x1, x2, picks, y, t[0], t[1], dy, ops.stop_gradient(ty))
        return _like(dx1, x1), _like(dx2, x2), zeros_like(picks), zeros_like(y), _like(ty, dy)

    return bprop


def of_jvp(grad: Function, hvp: Function) -> Function:
    def bprop(
        x1: Tensor, x2: Tensor, picks: Tensor, y: Tensor, t1: Tensor, t2: Tensor, ty: Tensor, dy: Tensor
    ) -> Tensors:
        dx1, dx2 = hvp(x1, x2, picks, y, t1, t2, dy, ops.stop_gradient(ty))
        dt1, dt2 = grad(x1, x2, picks, y, dy)
        unused = zeros_like(picks), zeros_like(y)
        return _like(dx1, x1), _like(dx2, x2), unused[0], unused[1], _like(dt1, t1), _like(dt2, t2)

    return bprop


def of_hvp(jvp: Function, hvp: Function, refuse: Function) -> Function:
    """Gives the derivative by the directions, as ``jvp(grad(f))`` needs. Any other raises if it is used."""

    def bprop(
        x1: Tensor,
        x2: Tensor,
        picks: Tensor,
        y: Tensor,
        t1: Tensor,
        t2: Tensor,
        dy: Tensor,
        ty: Tensor,
        out: Pair,
        s: Pair,
    ) -> Tensors:
        sy = ops.stop_gradient(jvp(x1, x2, picks, y, s[0], s[1]))
        dt1, dt2 = hvp(x1, x2, picks, y, s[0], s[1], dy, sy)
        of_inputs = refuse(x1), refuse(x2), zeros_like(picks), zeros_like(y)
        return of_inputs + (_like(dt1, t1), _like(dt2, t2), refuse(dy), zeros_like(ty))

    return bprop


def of_refusal(refuse: Function) -> Function:
    def bprop(x: Tensor, out: Tensor, dout: Tensor) -> Tensors:
        return (refuse(x),)

    return bprop


def _like(gradient: Tensor, x: Tensor) -> Tensor:
    return gradient if gradient.dtype == x.dtype else ops.cast(gradient, x.dtype)
