"""gather and segment_sum, on the rows of one matrix that holds the whole batch."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import mindspore as ms
from mindspore import Tensor, ops

from ..._infer.gather import Indexing
from ..._infer.tensor import FLOATS, Shape
from ..framework import Binary, Function, Pair, Unary
from ..framework.linear import apply_linear
from .common import is_static
from .route import Route

_EMPTY = Tensor(-1, ms.int64)


class RowOps(NamedTuple):
    """What gather and segment_sum are built from. `take` and `add` have derivatives of every order."""

    dtype: ms.Type  # The dtype in which the two take rows.
    with_zero_row: Unary  # Appends one to a matrix.
    take: Binary  # (matrix, int64 indices [E]) -> those rows
    add: Callable[[Tensor, Tensor, int], Tensor]  # (rows, indices, count) -> their sums, as a matrix
    # (safe indices, the given ones, size) -> the safe ones, after raising if any differs. For a graph.
    refuse: Callable[[Tensor, Tensor, int], Tensor]


class Indexer(NamedTuple):
    """The two operators, for indices that have been checked."""

    checked: Callable[[Tensor, Any], Tensor]  # (indices, rows or their count) -> int64 indices
    gather: Binary
    segment_sum: Callable[[Tensor, Tensor, int], Tensor]


IndexerBuilder = Callable[[Route, str, Indexing], Indexer]  # The string is the operator's name, for errors.


def _refuse_in_python(name: str, safe: Tensor, given: Tensor, size: int) -> Tensor:
    if (is_bad := safe != given).any():
        index = given.asnumpy()[is_bad.asnumpy()][0]
        raise ValueError(f"For '{name}', every index must be -1 or in [0, {size}), but got {index}.")
    return safe


def indexer(
    row_ops: Callable[[Any, str, ms.Type], RowOps], route: Route, name: str, settings: Indexing
) -> Indexer:
    xp, context, (dtype, rank) = route.xp, route.context, settings
    inner, with_zero_row, take, add, refuse = row_ops(route, name, dtype)
    zero, is_eager = Tensor(0, inner), context.is_eager and not context.is_tracing and dtype in FLOATS
    if context.has_checked_values:
        refuse = partial(_refuse_in_python, name)

    def reshaped_eagerly(matrix: Tensor, shape: Shape) -> Tensor:
        return matrix if matrix.shape == shape else ops.reshape(matrix, shape)

    reshaped = reshaped_eagerly if is_eager else ops.reshape

    def checked(indices: Tensor, rows: Any) -> Tensor:
        size = rows.shape[rank] if isinstance(rows, Tensor) else rows
        if is_static(indices) and 0 in indices.shape:
            return ops.zeros(indices.shape, ms.int64)
        indices = ops.cast(ops.stop_gradient(indices), ms.int64)
        is_row = ops.logical_and(indices > _EMPTY, ops.scalar_to_tensor(size, ms.int64) > indices)
        safe = ops.select(is_row, indices, _EMPTY)
        return refuse(safe, indices, size)

    def flattened(indices: Tensor, size: int) -> Pair:
        """Each place's row in the matrix, or the row after the last for an empty one; and which are not."""
        count, is_row, entries = ops.shape_mul(indices.shape), indices > _EMPTY, 1
        if rank:
            entries = ops.shape_mul(indices.shape[:rank])
            starts = ops.reshape(xp.arange(entries, ms.int64) * size, (entries, 1))
            indices = ops.reshape(indices, (entries, ops.shape_mul(indices.shape[rank:]))) + starts
        is_row, indices = ops.reshape(is_row, (count,)), ops.reshape(indices, (count,))
        return ops.select(is_row, indices, ops.scalar_to_tensor(entries * size, ms.int64)), is_row

    def as_matrix(x: Tensor, axis: int) -> Tensor:
        return ops.reshape(ops.cast(x, inner), (ops.shape_mul(x.shape[:axis]), ops.shape_mul(x.shape[axis:])))

    def is_empty(one: Shape, other: Shape) -> bool:
        return (ops.isconstant(one) and 0 in one) or (ops.isconstant(other) and 0 in other)

    def gathered(x: Tensor, indices: Tensor) -> Tensor:
        shape = indices.shape + x.shape[rank + 1 :]
        if is_empty(shape, x.shape):
            return ops.cast(ops.zeros(shape, inner), dtype)
        matrix, (rows, is_row) = as_matrix(x, rank + 1), ops.stop_gradient(flattened(indices, x.shape[rank]))
        if is_static(matrix) and is_static(rows) and matrix.shape[0] > rows.shape[0]:  # Copies the smaller.
            y = take(matrix, ops.minimum(rows, _EMPTY + matrix.shape[0]))
            y = ops.select(ops.expand_dims(is_row, 1), y, zero)
        else:
            y = take(with_zero_row(matrix), rows)
        return ops.cast(reshaped(y, shape), dtype)

    def summed(values: Tensor, indices: Tensor, count: int) -> Tensor:
        shape = (indices.shape[:rank] if rank else ()) + (count,) + values.shape[indices.ndim :]
        if is_empty(shape, values.shape) or is_empty((count,), ()):
            return ops.cast(ops.zeros(shape, inner), dtype)
        size = ops.shape_mul(shape[: rank + 1])
        sums = add(as_matrix(values, indices.ndim), ops.stop_gradient(flattened(indices, count)[0]), size + 1)
        return ops.cast(reshaped(take(sums, xp.arange(size, ms.int64)), shape), dtype)

    def gather_eagerly(x: Tensor, indices: Tensor) -> Tensor:
        transpose = partial(summed, indices=indices, count=x.shape[rank])
        is_view = (indices.ndim, x.ndim, rank) != (1, 2, 0)
        return apply_linear(partial(gathered, indices=indices), transpose, x, is_view)

    def sum_eagerly(values: Tensor, indices: Tensor, count: int) -> Tensor:
        function = partial(summed, indices=indices, count=count)
        is_view = rank > 0 or values.ndim - indices.ndim != 1
        return apply_linear(function, partial(gathered, indices=indices), values, is_view)

    if is_eager:
        return Indexer(checked, gather_eagerly, sum_eagerly)
    return Indexer(checked, gathered, summed)


def gather(build: IndexerBuilder, route: Route, settings: Indexing) -> Binary:
    checked, take, _ = build(route, "Gather", settings)

    def checked_gather(x: Tensor, indices: Tensor) -> Tensor:
        return take(x, ops.stop_gradient(checked(indices, x)))

    return checked_gather


def segment_sum(build: IndexerBuilder, route: Route, settings: Indexing) -> Function:
    checked, _, add = build(route, "SegmentSum", settings)

    def checked_sum(values: Tensor, indices: Tensor, count: int) -> Tensor:
        return add(values, ops.stop_gradient(checked(indices, count)), count)

    return checked_sum
