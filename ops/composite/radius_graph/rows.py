"""Lays out every centre's candidates, the images of its system's atoms, in rows of one width.

A single system has a row for each centre. In a batch, a row is half as wide as the mean number of candidates,
and a centre takes as many rows as it needs. So however unequal the systems, padding adds at most a half.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from ...framework import Pair
from ..array_ops import LoopOps
from ..common import length

_ZERO, _ONE = Tensor([0], ms.int32), Tensor([1], ms.int32)
_LOWEST, _HIGHEST = Tensor([-(2**63)], ms.int64), Tensor([2**63 - 1], ms.int64)
_OVER_ONE = Tensor(1 + 2.0**-20, ms.float32)  # Makes up for a quotient's rounding.


def indices(xp: LoopOps, count: int | Tensor) -> Tensor:
    """An `arange` in int32, which an NPU's AI Core can sum and divide."""
    return ops.cast(xp.arange(count), ms.int32)


def shifted_pair(xp: LoopOps, batch: Tensor) -> Pair:
    """The values before and after each of the N + 1 gaps between atoms."""
    return xp.concat((_LOWEST, batch), 0), xp.concat((batch, _HIGHEST), 0)


def ragged(xp: LoopOps, counts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For runs of positive lengths: each element's run and its place in it, and the runs' offsets."""
    ends = xp.cumsum(counts)
    starts, places = ends - counts, indices(xp, xp.sum(counts, 0))
    runs = xp.cumsum(xp.index_add(places * _ZERO, starts, ops.minimum(starts, _ONE)))
    return runs, places - xp.take(starts, runs, 0), ends


def candidate_rows(xp: LoopOps) -> Callable[..., Any]:
    """Builds (atoms, the batch's `shifted_pair`, any offsets of their images, the images' count, 0) -> rows.

    Those are each row's centre, its first image, the end of its system's images, and the width [1]. Where all
    rows have the same first image and end, there is only one of each.
    """

    def of_systems(atoms: Tensor, is_bound: Tensor, bounds: Tensor) -> Any:
        systems = xp.take(xp.cumsum(is_bound), atoms, 0)
        starts, ends = xp.take(bounds, systems - _ONE, 0), xp.take(bounds, systems, 0)
        sizes = ops.cast(ends - starts, ms.float32)
        twice_count = ops.scalar_to_tensor(2 * length(sizes, -1), ms.float32)
        width = ops.cast(xp.sum(sizes, 0) / twice_count, ms.int32) + _ONE
        counts = ops.cast(sizes * _OVER_ONE / ops.cast(width, ms.float32), ms.int32) + _ONE
        centres, places, _ = ragged(xp, counts)
        return centres, xp.take(starts, centres, 0) + places * width, xp.take(ends, centres, 0), width

    def rows_of(atoms: Tensor, steps: Any, offsets: Tensor | None, total: Tensor, zero: Tensor) -> Any:
        if steps is not None:
            is_bound = steps[0] != steps[1]
            bounds = xp.nonzero(is_bound)
            if length(bounds, -1) > 2:
                bounds = ops.cast(bounds, ms.int32) if offsets is None else xp.take(offsets, bounds, 0)
                return of_systems(atoms, is_bound, xp.depend(bounds, zero))
        width = ops.cast(total, ms.int32) + zero  # Were it constant, a graph would unroll the search's loop.
        return atoms, zero, width, width

    return rows_of
