"""Cuts pairwise work into blocks, because CANN expands its operands to [..., P, R, M]."""

from __future__ import annotations

import math

import numpy as np
from mindspore import Tensor, mint, ops

from ..._infer.tensor import Shape
from ..framework import Function
from ..framework.primitives import split_into_copies as _split
from ..portable.common import is_static

# The backward kernel holds four float32 arrays of this size, 512 MiB, and at most as much in copies.
MAX_TERMS = 2**25


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
def _square_side(features: int) -> int:
    return max(math.isqrt(MAX_TERMS // max(features, 1)), 1)


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
def _first_cut(shape1: Shape, shape2: Shape) -> tuple[int, int, int]:
    """The output's outermost axis that must be cut, the length of a piece, and the number of pieces."""
    pairs = (*np.broadcast_shapes(shape1[:-2], shape2[:-2]), shape1[-2], shape2[-2])
    terms = math.prod(pairs) * max(shape1[-1], 1)
    if terms > MAX_TERMS:
        for axis, size in enumerate(pairs, -len(pairs)):
            # Each block adds a partial gradient for each of its rows, and square blocks have the fewest.
            length = max(MAX_TERMS * size // terms, _square_side(shape1[-1]) if axis == -2 else 1)
            if length < size:
                return axis, length, -(-size // length)
    return 0, 0, 1


def _pieces(x: Tensor, axis: int, length: int, count: int) -> tuple[Tensor, ...]:
    is_broadcast = x.ndim < -axis or x.shape[axis] == 1
    return (x,) * count if is_broadcast else _split(x, length, axis)


def in_blocks(launch: Function) -> Function:
    """`launch` on at most MAX_TERMS at a time, if the shapes are known. Its gradient is cut alike."""

    def run(x1: Tensor, x2: Tensor) -> Tensor:
        if not (is_static(x1) and is_static(x2)):
            return launch(x1, x2)
        axis, length, count = _first_cut(x1.shape, x2.shape)
        if count == 1:
            return launch(x1, x2)
        left = (x1,) * count if axis == -1 else _pieces(x1, axis, length, count)
        right = (x2,) * count if axis == -2 else _pieces(x2, min(axis, -2), length, count)
        return mint.cat([run(left[i], right[i]) for i in range(count)], axis)

    return run


def in_square_blocks(gradient: Function) -> Function:
    """`gradient(dy, x, x, y, p)` for a matrix `x`, on at most MAX_TERMS at a time if its shape is known."""

    def run(dy: Tensor, x: Tensor, y: Tensor, p: float) -> Tensor:
        if not is_static(x) or x.shape[0] <= _square_side(x.shape[1]):
            return gradient(dy, x, x, y, p)
        side = _square_side(x.shape[1])
        xs, sums = _split(x, side, 0), []
        for rows, dy_rows, y_rows in zip(xs, _split(dy, side, 0), _split(y, side, 0)):
            total = mint.zeros_like(rows)
            for columns, dy_block, y_block in zip(xs, _split(dy_rows, side, 1), _split(y_rows, side, 1)):
                total = mint.add(total, gradient(dy_block, rows, columns, y_block, p))
            sums.append(total)
        return mint.cat(sums)

    return run
