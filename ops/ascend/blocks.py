"""Cuts pairwise work into blocks, because CANN expands its operands to [..., P, R, M]."""

from __future__ import annotations

import math

import numpy as np
from mindspore import Tensor, mint, ops
from mindspore.ops.auto_generate import SplitTensor

from ..._infer.tensor import Shape
from ..operator import Function
from ..portable.common import is_static

# The backward kernel holds four float32 arrays of this size, 512 MiB, and less than that in copies of operands.
MAX_TERMS = 2**25

_split = SplitTensor()  # mint.split makes views, which break nested gradients in a graph.


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
def _first_cut(shape1: Shape, shape2: Shape) -> tuple[int, int, int]:
    """The output's outermost axis that must be cut, the length of a piece, and the number of pieces."""
    pairs = (*np.broadcast_shapes(shape1[:-2], shape2[:-2]), shape1[-2], shape2[-2])
    features = max(shape1[-1], 1)
    terms = math.prod(pairs) * features
    if terms > MAX_TERMS:
        for axis, size in enumerate(pairs, -len(pairs)):
            # Each block adds a partial gradient for each of its rows, and square blocks have the fewest.
            shortest = math.isqrt(MAX_TERMS // features) if axis == -2 else 1
            length = max(MAX_TERMS * size // terms, shortest, 1)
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
