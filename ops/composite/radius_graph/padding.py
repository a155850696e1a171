"""Leaves masked rows out of radius_graph's search, and pads its edges to a static number."""

from __future__ import annotations

import math
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from ...framework import Function, Pair
from ...framework.compiler import compiled_at_each_call
from ...framework.scalar import as_float_scalar
from ..array_ops import LoopOps
from ..common import length, raise_unless

_NONE, _EMPTY, _FIRST = Tensor([0], ms.int32), Tensor(-1, ms.int64), Tensor(0, ms.int64)


def among_rows(xp: LoopOps, find: Function) -> Function:
    """Builds (mask, *the operands of `find`) -> its results for the rows that are True."""

    def find_among(mask: Tensor, x: Tensor, cells: Any, cell_indices: Any, batch: Any, radius: Tensor) -> Any:
        # The search needs a row. If there is none it gets one at the origin, which has no edge at radius 0.
        has_none = xp.count_nonzero(mask) == _NONE
        kept = xp.nonzero(ops.logical_or(mask, ops.logical_and(has_none, xp.row_indices(x) == _FIRST)))
        radius = ops.select(ops.reshape(has_none, ()), ops.cast(_FIRST, radius.dtype), radius)
        cell_indices, batch = [
            None if each is None else xp.take(each, kept, 0) for each in (cell_indices, batch)
        ]
        x = ops.select(has_none, ops.cast(_FIRST, x.dtype), xp.take(x, kept, 0))
        edges, y, shifts = find(x, cells, cell_indices, batch, radius)
        count = length(edges, -1)
        return ops.reshape(xp.take(kept, ops.reshape(edges, (2 * count,)), 0), (2, count)), y, shifts

    return find_among


def padding(xp: LoopOps, size: int, is_exported: bool) -> Function:
    """Builds (edges, lengths, shifts) -> the same for `size` edges, and which are real.

    The others join row 0 to itself at length 0, which passes no gradient.
    """

    def pad(edges: Tensor, y: Tensor, shifts: Any) -> Any:
        count, places = xp.size(y, -1), xp.arange(size, ms.int64)
        if is_exported:
            count = count + raise_unless(xp, count <= size)
        elif length(y, -1) > size:
            raise ValueError(
                f"For 'RadiusGraph', there are {length(y, -1)} edges, but 'max_edges' is {size}."
            )
        picks = ops.minimum(places, count)
        y = ops.reshape(xp.take(xp.pad(ops.expand_dims(y, 0), -1, 1, 0.0), picks, 1), (size,))
        shifts = (
            None if shifts is None else ops.reshape(xp.take(xp.pad(shifts, -2, 1, 0.0), picks, 0), (size, 3))
        )
        return ops.reshape(xp.take(xp.pad(edges, -1, 1, 0), picks, 1), (2, size)), y, shifts, count > places

    return pad


def empty_edges(working: ms.Type, out_dtype: ms.Type) -> Function:
    """Builds (edges, lengths, which are real, radius) -> the first two, with the values of empty edges."""
    zero, one, infinity = (Tensor(value, working) for value in (0, 1, math.inf))

    @compiled_at_each_call
    def fill(edges: Tensor, y: Tensor, is_edge: Tensor, radius: Any) -> Pair:
        reach = ops.cast(ops.cast(as_float_scalar(radius, working, rounds_down=False), out_dtype), working)
        filler = ops.stop_gradient(ops.select(ops.logical_and(reach > zero, infinity > reach), reach, one))
        return ops.stop_gradient(ops.select(is_edge, edges, _EMPTY)), ops.select(is_edge, y, filler)

    return fill
