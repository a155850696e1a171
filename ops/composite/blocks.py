"""Cuts the pairs [..., P, R] into blocks, to bound memory. sizes.py chooses the cuts.

Static shapes are cut here, when a graph compiles, and dynamic ones by loops.py. Each block waits for the one
before it, or a graph would hold them all at once. `map` stands in for comprehensions, each step of which
takes a graph twenty times as long to compile.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

import mindspore as ms
from mindspore import Tensor, ops

from ..._infer.tensor import Shape
from ..framework import Binary, Tensors
from ..framework.primitives import smaller
from . import loops
from .array_ops import ArrayOps, LoopOps
from .batches import batch_of
from .common import add_all, is_static, length
from .filter import Filter, passes
from .formulas import Formulas, Vjp
from .sizes import count_query_blocks, count_query_blocks_at_run_time, cut_outermost, cut_x2

Cut = Callable[[Shape, Shape], tuple[int, int]]  # Gives an axis of the pairs (-3, -2 or -1), and a count.


def _item(j: int, row: Any) -> Any:
    return row[j]


def _column(rows: Sequence[Any], j: int) -> list[Any]:
    return [*map(partial(_item, j), rows)]


def _split(xp: ArrayOps, x1: Tensor, x2: Tensor, axis: int, count: int) -> tuple[Sequence[Tensor], ...]:
    left = (x1,) * count if axis == -1 else xp.array_split(x1, axis, count)
    right = (x2,) * count if axis == -2 else xp.array_split(x2, smaller(axis, -2), count)
    return left, right


def _unrolled(xp: ArrayOps, matrix: Binary, cut: Cut) -> Binary:
    def blocked(x1: Tensor, x2: Tensor) -> Tensor:
        axis, count = cut(x1.shape, x2.shape) if is_static(x1) and is_static(x2) else (0, 1)
        if count == 1:
            return matrix(x1, x2)
        left, right = _split(xp, x1, x2, axis, count)
        blocks: list[Tensor] = []
        for i in range(count):
            blocks.append(blocked(xp.depend(left[i], blocks[-1]) if blocks else left[i], right[i]))
        return xp.concat(blocks, axis)

    return blocked


def in_blocks(xp: LoopOps, matrix: Binary, dtype: ms.Type, uses_matmul: bool = False) -> Binary:
    """Computes ``matrix(x1, x2)``, at rank 3 and in that dtype, by blocks."""
    unrolled = _unrolled(xp, matrix, cut_outermost(uses_matmul))
    looped = loops.in_blocks(xp, matrix, dtype, uses_matmul)

    def blocked(x1: Tensor, x2: Tensor) -> Tensor:
        return (looped if xp.cuts_at_run_time(x1, x2) else unrolled)(x1, x2)

    return blocked


def vjp_in_blocks(xp: LoopOps, vjp: Vjp, uses_matmul: bool = False) -> Vjp:
    cut, looped = cut_outermost(uses_matmul), loops.vjp_in_blocks(xp, vjp, uses_matmul)

    def merged(blocks: list[Any], axis: int | None) -> Tensor | None:
        if blocks[0] is None:
            return None
        return add_all(blocks) if axis is None else xp.concat(blocks, axis)

    def blocked(x1: Tensor, x2: Tensor, y: Tensor, dy: Tensor) -> tuple[Any, Any]:
        if xp.cuts_at_run_time(x1, x2):
            return looped(x1, x2, y, dy)
        axis, count = cut(x1.shape, x2.shape) if is_static(x1) and is_static(x2) else (0, 1)
        if count == 1:
            return vjp(x1, x2, y, dy)
        left, right = _split(xp, x1, x2, axis, count)
        ys, dys = xp.array_split(y, axis, count), xp.array_split(dy, axis, count)
        blocks: list[Any] = []
        for i in range(count):
            blocks.append(
                blocked(xp.depend(left[i], blocks[-1]) if blocks else left[i], right[i], ys[i], dys[i])
            )
        dx1 = merged(_column(blocks, 0), None if axis == -1 else axis)
        return dx1, merged(_column(blocks, 1), None if axis == -2 else smaller(axis, -2))

    return blocked


def by_queries(
    xp: ArrayOps, work: Callable[..., Tensors], dtypes: Sequence[ms.Type], joined: int
) -> Callable[..., Tensors]:
    """Builds (count, tensors, shapes, x2, *operands) -> ``work(tensors, x2, *operands)``, in `count` blocks.

    ``tensors`` are cut by query: the first is [..., P, M], and any other is None or broadcasts to
    [..., P, n]. The results have these dtypes and shapes. The first ``joined`` are [..., P, n], and the rest
    are sums over the queries.
    """
    looped = loops.by_queries(cast(LoopOps, xp), work, dtypes, joined)  # No other route cuts at run time.
    places = tuple(range(len(dtypes)))

    def split(count: int, queries: int, x: Tensor | None) -> Sequence[Any]:
        if x is None or x.ndim < 2:
            return (x,) * count
        if not is_static(x):  # A dynamic mask may turn out to have one row for all queries.
            rows = xp.arange(x.shape[-2]) + ops.zeros((queries,), ms.int32)
            x = xp.take(x, ops.reshape(rows, (queries,)), -2)
        return (x,) * count if x.shape[-2] == 1 else xp.array_split(x, -2, count)

    def merged(results: list[Tensors], j: int) -> Tensor:
        column = _column(results, j)
        return xp.concat(column, -2) if j < joined else add_all(column)

    def blocked(count: int, tensors: Any, shapes: Sequence[Shape], x2: Tensor, *operands: Any) -> Tensors:
        if xp.cuts_at_run_time(tensors[0], x2):
            return looped(count, tensors, shapes, x2, *operands)
        if count == 1:
            return work(tensors, x2, *operands)
        parts = (*map(partial(split, count, tensors[0].shape[-2]), tensors),)
        results: list[Tensors] = []
        for i in range(len(parts[0])):
            queries = xp.depend(parts[0][i], results[-1]) if results else parts[0][i]
            results.append(work((queries, *_column(parts[1:], i)), x2, *operands))
        return (*map(partial(merged, results), places),)

    return blocked


def whole_rows(
    xp: ArrayOps, formulas: Formulas, terms_per_pair: int
) -> tuple[Callable[[Tensor, Tensor], int], Binary]:
    """Builds two functions of (x1, x2) for work on whole rows, where a pair costs ``terms_per_pair`` terms.

    The first counts the blocks of queries. The second gives a block's distances, and also cuts x2 if one
    query has too many differences.
    """
    matrix, uses_matmul = formulas.matrix, formulas.uses_matmul
    by_columns = _unrolled(xp, matrix, cut_x2(terms_per_pair))

    def count(x1: Tensor, x2: Tensor) -> int:
        if is_static(x1) and is_static(x2):
            return count_query_blocks(x1.shape, x2.shape, uses_matmul(x1, x2), terms_per_pair)
        if not xp.cuts_at_run_time(x1, x2):
            return 1
        pairs = ops.shape_mul(batch_of(x1, x2)) * length(x2, -2)
        return count_query_blocks_at_run_time(length(x1, -2), pairs * terms_per_pair)

    def distances(queries: Tensor, x2: Tensor) -> Tensor:
        is_whole = is_static(queries) and is_static(x2) and uses_matmul(queries, x2)
        return matrix(queries, x2) if is_whole else by_columns(queries, x2)

    return count, distances


def reduce_rows(
    xp: ArrayOps,
    formulas: Formulas,
    reduce: Callable[..., Tensors],
    outputs: Sequence[tuple[ms.Type, int]],
    terms_per_pair: int = 1,
) -> Callable[..., Tensors]:
    """Builds (x1, x2, filter, *operands) -> ``reduce(distances, mask, *operands)``, by blocks of queries.

    `reduce` returns a tuple of tensors [..., P, n], and `outputs` has the dtype and the n of each.
    """
    (count, distances), widths = whole_rows(xp, formulas, terms_per_pair), [n for _, n in outputs]

    def of_block(tensors: Any, x2: Tensor, x2_mask: Any, *operands: Any) -> Tensors:
        y = distances(tensors[0], x2)
        return reduce(y, passes(xp, y, x2, (x2_mask,) + tensors[1:]), *operands)

    blocked = by_queries(xp, of_block, [dtype for dtype, _ in outputs], len(outputs))

    def reduced(x1: Tensor, x2: Tensor, pair_filter: Filter, *operands: Any) -> Tensors:
        shapes = None
        if xp.cuts_at_run_time(x1, x2):
            shapes = [batch_of(x1, x2) + (length(x1, -2), n) for n in widths]
        return blocked(count(x1, x2), (x1,) + pair_filter[1:], shapes, x2, pair_filter[0], *operands)

    return reduced
