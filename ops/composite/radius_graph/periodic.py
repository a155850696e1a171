"""The lattice shifts that a radius needs in periodic cells."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from ..array_ops import LoopOps


def shift_box(
    xp: LoopOps, dtype: ms.Type, working: ms.Type, max_neighbours: int
) -> Callable[[Tensor, Tensor], Any]:
    """Builds (cells [G, M, M], radius) -> ((cells, reciprocal vectors), three sides [1], is_regular).

    The cells come back padded to [G, 3, 3], and transposed. A side is the odd number of shifts along one
    lattice vector, around the minimum image, that serves every cell. With ``max_neighbours``, the box need
    only hold that many of an atom's own images. A cell is regular if it is finite and not singular.
    """
    zero, one, two, just_over_half = (Tensor(value, dtype) for value in (0, 1, 2, 0.501))
    flattest = Tensor((1e-14 if working == ms.float64 else 5e-7) ** 2, dtype)
    steps = [Tensor(math.ceil((max_neighbours + 1) ** (1 / axes) / 2), dtype) for axes in (1, 2, 3)]

    def dot(a: Tensor, b: Tensor) -> Tensor:
        return xp.sum(a * b, -1)

    def or_one(square: Tensor) -> Tensor:
        return ops.select(square == zero, one, square)

    def reject(a: Tensor, b: Tensor) -> Tensor:  # The component of a that is perpendicular to b.
        return a - b * (dot(a, b) / or_one(dot(b, b)))

    def sine_squared(side: Tensor, row: Tensor) -> Tensor:
        return ops.select(dot(row, row) == zero, one, dot(side, side) / or_one(dot(row, row)))

    def reach_of_own_images(cells: Tensor) -> Tensor:
        lengths = xp.sqrt(dot(cells, cells))
        directions = xp.sum(ops.cast(lengths > zero, dtype), 1)
        fewest = ops.select(directions > two, steps[2], ops.select(directions > one, steps[1], steps[0]))
        return fewest * xp.sum(lengths, 1)

    def box(cells: Tensor, radius: Tensor) -> Any:
        three = xp.arange(3)
        cells = xp.take(xp.take(xp.pad(xp.pad(cells, -1, 2, 0.0), -2, 2, 0.0), three, 1), three, 2)
        rows = [xp.take(cells, xp.arange(1, ms.int32) + i, 1) for i in range(3)]
        heights = [reject(reject(rows[i], rows[i - 1]), reject(rows[i - 2], rows[i - 1])) for i in range(3)]
        reciprocals = [height / or_one(dot(height, height)) for height in heights]
        if max_neighbours > 0:
            radius = ops.minimum(radius, reach_of_own_images(cells))
        reaches = [xp.max(ops.reshape(xp.sqrt(dot(each, each)) * radius, (-1,))) for each in reciprocals]
        volume = sine_squared(reject(rows[1], rows[0]), rows[1]) * sine_squared(heights[2], rows[2])
        is_regular = volume > flattest  # The squared volume of a cell with sides of length 1.
        is_regular = ops.logical_and(is_regular, dot(rows[0] - rows[0], rows[0] + rows[1] + rows[2]) == zero)
        sides = [ops.floor(reach + just_over_half) * two + one for reach in reaches]
        return (xp.matrix_transpose(cells), xp.concat(reciprocals, 1)), sides, is_regular

    return box
