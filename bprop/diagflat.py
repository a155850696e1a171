"""Derivatives of diagflat on the CPU. Placing a diagonal and taking it are each other's gradients."""

from __future__ import annotations

from mindspore import Tensor, ops

from .._ops.kernel import Attributes, Kernel
from .._ops.operator import Function


def _of_diagflat(attributes: Attributes) -> Function:
    take = _GRAD.bind(**attributes)

    def bprop(x: Tensor, y: Tensor, dy: Tensor) -> tuple[Tensor]:
        if ops.isconstant(x.ndim) and x.ndim == 0:
            # A graph takes a Custom's output of rank 0 for a Python scalar.
            return (ops.reshape(take(dy, ops.reshape(x, (1,))), ()),)
        return (take(dy, x),)

    return bprop


def _of_grad(attributes: Attributes) -> Function:
    place = DIAGFLAT.bind(**attributes)

    def bprop(dy: Tensor, x: Tensor, dx: Tensor, t: Tensor) -> tuple[Tensor, Tensor]:
        return place(t), ops.zeros_like(x)

    return bprop


DIAGFLAT = Kernel("DiagFlat", _of_diagflat)
_GRAD = Kernel("DiagFlatGrad", _of_grad)
