"""Cuts the pairs [..., P, R] into blocks, to bound memory. sizes.py chooses the cuts.

Only static shapes are cut. A cut is an axis of the pairs (-3, -2 or -1) and a number of blocks.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from mindspore import Tensor

from ..._infer.tensor import Shape
from ..framework import Binary, Tensors
from .array_ops import ArrayOps
from .common import add_all, is_static
from .filter import Filter, passes
from .formulas import Formulas, Vjp
from .sizes import count_query_blocks, cut_x2

Cut = Callable[[Shape, Shape], tuple[int, int]]


def _split(xp: ArrayOps, x1: Tensor, x2: Tensor, axis: int, count: int) -> tuple[Sequence[Tensor], ...]:
    left = (x1,) * count if axis == -1 else xp.array_split(x1, axis, count)
    right = (x2,) * count if axis == -2 else xp.array_split(x2, min(axis, -2), count)
    return left, right


def in_blocks(xp: ArrayOps, matrix: Binary, cut: Cut, in_order: bool = False) -> Binary:
    """Computes ``matrix(x1, x2)`` by blocks. If ``in_order``, each block waits for the one before it."""

    def blocked(x1: Tensor, x2: Tensor) -> Tensor:
        axis, count = cut(x1.shape, x2.shape) if is_static(x1) and is_static(x2) else (0, 1)
        if count == 1:
            return matrix(x1, x2)
        left, right = _split(xp, x1, x2, axis, count)
        blocks: list[Tensor] = []
        for i in range(count):
            blocks.append(
                blocked(xp.depend(left[i], blocks[-1]) if in_order and blocks else left[i], right[i])
            )
        return xp.concat(blocks, axis)

    return blocked


def vjp_in_blocks(xp: ArrayOps, vjp: Vjp, cut: Cut) -> Vjp:
    def merged(blocks: list[Any], axis: int | None) -> Tensor | None:
        if blocks[0] is None:
            return None
        return add_all(blocks) if axis is None else xp.concat(blocks, axis)

    def blocked(x1: Tensor, x2: Tensor, y: Tensor, dy: Tensor) -> tuple[Any, Any]:
        axis, count = cut(x1.shape, x2.shape) if is_static(x1) and is_static(x2) else (0, 1)
        if count == 1:
            return vjp(x1, x2, y, dy)
        left, right = _split(xp, x1, x2, axis, count)
        ys, dys = xp.array_split(y, axis, count), xp.array_split(dy, axis, count)
        blocks = [blocked(left[i], right[i], ys[i], dys[i]) for i in range(count)]
        dx1 = merged([block[0] for block in blocks], None if axis == -1 else axis)
        return dx1, merged([block[1] for block in blocks], None if axis == -2 else min(axis, -2))

    return blocked


def query_blocks(
    xp: ArrayOps, formulas: Formulas, terms_per_pair: int
) -> tuple[Callable[[Tensor, Tensor, Filter, Tensors], list[Any]], Binary]:
    """Builds two functions for work on whole rows, where a pair costs ``terms_per_pair`` differences.

    The first cuts (x1, x2, filter, tensors [..., P, n]) into a list of (queries, filter, tensors). The second
    gives a block's distances, and also cuts x2 if one query has too many differences.
    """
    matrix, uses_matmul = formulas.matrix, formulas.uses_matmul
    by_columns = in_blocks(xp, matrix, cut_x2(terms_per_pair), in_order=True)

    def of_queries(x: Tensor | None, count: int) -> Sequence[Tensor | None]:
        return (x,) * count if x is None or x.ndim < 2 or x.shape[-2] == 1 else xp.array_split(x, -2, count)

    def split(x1: Tensor, x2: Tensor, pair_filter: Filter, tensors: Tensors) -> list[Any]:
        is_known = is_static(x1) and is_static(x2)
        count = count_query_blocks(x1.shape, x2.shape, uses_matmul(x1, x2), terms_per_pair) if is_known else 1
        if count == 1:
            return [(x1, pair_filter, tensors)]
        queries, masks, own_rows, radii = [of_queries(x, count) for x in (x1,) + pair_filter[1:]]
        others = [of_queries(x, count) for x in tensors]
        return [
            (queries[i], (pair_filter[0], masks[i], own_rows[i], radii[i]), [each[i] for each in others])
            for i in range(len(queries))
        ]

    def distances(queries: Tensor, x2: Tensor) -> Tensor:
        is_whole = is_static(queries) and is_static(x2) and uses_matmul(queries, x2)
        return matrix(queries, x2) if is_whole else by_columns(queries, x2)

    return split, distances


def reduce_rows(
    xp: ArrayOps, formulas: Formulas, reduce: Callable[..., Tensors], terms_per_pair: int = 1
) -> Callable[..., Tensors]:
    """Builds (x1, x2, filter, *operands) -> ``reduce(distances, mask, *operands)``, by blocks of queries.

    `reduce` returns a tuple of tensors [..., P, n].
    """
    split, distances = query_blocks(xp, formulas, terms_per_pair)

    def reduced(x1: Tensor, x2: Tensor, pair_filter: Filter, *operands: Any) -> Tensors:
        results: list[Tensors] = []
        for block in split(x1, x2, pair_filter, ()):
            y = distances(xp.depend(block[0], results[-1]) if results else block[0], x2)
            results.append(reduce(y, passes(xp, y, x2, block[1]), *operands))
        if len(results) == 1:
            return results[0]
        return tuple([xp.concat([each[i] for each in results], -2) for i in range(len(results[0]))])

    return reduced
