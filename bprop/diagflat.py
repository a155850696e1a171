"""Derivatives of diagflat on the CPU. Placing a diagonal and taking it are each other's gradients."""

from __future__ import annotations

from mindspore import Tensor, ops

from . import Function
from .zeros import zeros_like


def of_place(take: Function) -> Function:
    def bprop(x: Tensor, y: Tensor, dy: Tensor) -> tuple[Tensor]:
        if ops.isconstant(x.ndim) and x.ndim == 0:
            # A graph takes a Custom's output of rank 0 for a Python scalar.
            return (ops.reshape(take(dy, ops.reshape(x, (1,))), ()),)
        return (take(dy, x),)

    return bprop


def of_take(place: Function) -> Function:
    def bprop(dy: Tensor, x: Tensor, dx: Tensor, t: Tensor) -> tuple[Tensor, Tensor]:
        return place(t), zeros_like(x)

    return bprop
