"""The shifts that a radius needs in periodic cells."""

from __future__ import annotations

import math
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from ..framework import Function
from .route import Verbs


def shift_box(verbs: Verbs, dtype: Any, working: Any, most: int) -> Function:
    """Builds (cells [G, M, M], radius) -> ((cells, duals), three sides [1], whether each cell is regular).

    The cells come back as [G, 3, 3], transposed. A dual's product with a vector is that vector's coordinate
    in the cell. A side is the odd number of shifts, round a nearest image, that serves every cell.
    With a cap of ``most`` neighbours, it need not reach past so many of an atom's own images.
    """
    zero, one, two, half = (Tensor(value, dtype) for value in (0, 1, 2, 0.501))
    flattest = Tensor((1e-14 if working == ms.float64 else 5e-7) ** 2, dtype)
    steps = [Tensor(math.ceil((most + 1) ** (1 / directions) / 2), dtype) for directions in (1, 2, 3)]

    def dot(a: Tensor, b: Tensor) -> Tensor:
        return verbs.total(a * b, -1)

    def or_one(square: Tensor) -> Tensor:
        return ops.select(square == zero, one, square)

    def across(a: Tensor, b: Tensor) -> Tensor:
        return a - b * (dot(a, b) / or_one(dot(b, b)))

    def share(side: Tensor, row: Tensor) -> Tensor:
        return ops.select(dot(row, row) == zero, one, dot(side, side) / or_one(dot(row, row)))

    def reach_of_own_images(cells: Tensor) -> Tensor:
        lengths = verbs.root(dot(cells, cells))
        directions = verbs.total(ops.cast(lengths > zero, dtype), 1)
        fewest = ops.select(directions > two, steps[2], ops.select(directions > one, steps[1], steps[0]))
        return fewest * verbs.total(lengths, 1)

    def run(cells: Tensor, radius: Tensor) -> Any:
        three = verbs.counting(3)
        cells = verbs.taken(
            verbs.taken(verbs.padded(verbs.padded(cells, -1, 2, 0.0), -2, 2, 0.0), three, 1), three, 2
        )
        rows = [verbs.taken(cells, verbs.counting(1, ms.int32) + i, 1) for i in range(3)]
        heights = [across(across(rows[i], rows[i - 1]), across(rows[i - 2], rows[i - 1])) for i in range(3)]
        duals = [height / or_one(dot(height, height)) for height in heights]
        if most > 0:
            radius = ops.minimum(radius, reach_of_own_images(cells))
        reaches = [verbs.largest(ops.reshape(verbs.root(dot(dual, dual)) * radius, (-1,))) for dual in duals]
        is_regular = share(across(rows[1], rows[0]), rows[1]) * share(heights[2], rows[2]) > flattest
        is_regular = ops.logical_and(is_regular, dot(rows[0] - rows[0], rows[0] + rows[1] + rows[2]) == zero)
        return (
            (verbs.transposed(cells), verbs.joined(duals, 1)),
            [ops.floor(reach + half) * two + one for reach in reaches],
            is_regular,
        )

    return run
