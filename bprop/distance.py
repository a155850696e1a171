"""Derivatives of cdist, pdist and nearest on the CPU.

Three kernels serve all three operators. With ``J`` the Jacobian of the distances ``y``:

- DistanceGrad gives ``J' dy``, the gradient.
- DistanceTangent gives ``J t``, the change in ``y`` along the tangents ``t1`` and ``t2`` of the inputs.
- DistanceCurvature gives the change in the gradient along those tangents.

Each is the derivative of the others. They answer in float32 or float64, so that a half type is rounded once.
``y`` and ``ty`` are passed only to save recomputing them, so no gradient flows through them.
``picks`` are the indices that nearest found.
"""

from __future__ import annotations

import mindspore as ms
from mindspore import Tensor, ops

from . import Function
from .zeros import zeros_like

Gradients = tuple[Tensor, ...]
Pair = tuple[Tensor, Tensor]


def cdist(grad: Function) -> Function:
    no_picks = Tensor(0, ms.int64)

    def bprop(x1: Tensor, x2: Tensor, y: Tensor, dy: Tensor) -> Gradients:
        dx1, dx2 = grad(x1, x2, no_picks, ops.stop_gradient(y), dy)
        return _like(dx1, x1), _like(dx2, x2)

    return bprop


def pdist(grad: Function) -> Function:
    no_picks = Tensor(0, ms.int64)

    def bprop(x: Tensor, y: Tensor, dy: Tensor) -> Gradients:
        as_first, as_second = grad(x, x, no_picks, ops.stop_gradient(y), dy)
        return (_like(as_first + as_second, x),)

    return bprop


def nearest(grad: Function) -> Function:
    def bprop(x1: Tensor, x2: Tensor, mask: Tensor, out: Pair, dout: Pair) -> Gradients:
        dx1, dx2 = grad(x1, x2, ops.stop_gradient(out[1]), ops.stop_gradient(out[0]), dout[0])
        return _like(dx1, x1), _like(dx2, x2), zeros_like(mask)

    return bprop


def nearest_among(grad: Function) -> Function:
    """Also of a ball query, whose third output has no gradient."""

    def bprop(
        x1: Tensor, x2: Tensor, x2_mask: Tensor, mask: Tensor, radius: Tensor, out: Gradients, dout: Gradients
    ) -> Gradients:
        dx1, dx2 = grad(x1, x2, ops.stop_gradient(out[1]), ops.stop_gradient(out[0]), dout[0])
        return _like(dx1, x1), _like(dx2, x2), zeros_like(x2_mask), zeros_like(mask), zeros_like(radius)

    return bprop


def of_grad(tangent: Function, curvature: Function) -> Function:
    def bprop(x1: Tensor, x2: Tensor, picks: Tensor, y: Tensor, dy: Tensor, out: Pair, t: Pair) -> Gradients:
        ty = tangent(x1, x2, picks, y, t[0], t[1])
        dx1, dx2 = curvature(x1, x2, picks, y, t[0], t[1], dy, ops.stop_gradient(ty))
        return _like(dx1, x1), _like(dx2, x2), zeros_like(picks), zeros_like(y), _like(ty, dy)

    return bprop


def of_tangent(grad: Function, curvature: Function) -> Function:
    def bprop(
        x1: Tensor, x2: Tensor, picks: Tensor, y: Tensor, t1: Tensor, t2: Tensor, ty: Tensor, dy: Tensor
    ) -> Gradients:
        dx1, dx2 = curvature(x1, x2, picks, y, t1, t2, dy, ops.stop_gradient(ty))
        dt1, dt2 = grad(x1, x2, picks, y, dy)
        unused = zeros_like(picks), zeros_like(y)
        return _like(dx1, x1), _like(dx2, x2), unused[0], unused[1], _like(dt1, t1), _like(dt2, t2)

    return bprop


def of_curvature(tangent: Function, curvature: Function, refuse: Function) -> Function:
    """Only the derivative by the tangents exists, which ``jvp(grad(f))`` needs. A graph drops the rest."""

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
    ) -> Gradients:
        sy = ops.stop_gradient(tangent(x1, x2, picks, y, s[0], s[1]))
        dt1, dt2 = curvature(x1, x2, picks, y, s[0], s[1], dy, sy)
        return (
            refuse(x1),
            refuse(x2),
            zeros_like(picks),
            zeros_like(y),
            _like(dt1, t1),
            _like(dt2, t2),
            refuse(dy),
            zeros_like(ty),
        )

    return bprop


def of_refusal(refuse: Function) -> Function:
    def bprop(x: Tensor, out: Tensor, dout: Tensor) -> Gradients:
        return (refuse(x),)

    return bprop


def _like(gradient: Tensor, x: Tensor) -> Tensor:
    return gradient if gradient.dtype == x.dtype else ops.cast(gradient, x.dtype)
