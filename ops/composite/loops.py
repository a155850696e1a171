"""Cuts dynamic shapes into blocks when the graph runs. blocks.py does the same for static shapes.

Autodiff must not enter these loops, where it would keep every block: a `CustomVjp` or a `stop_gradient` has
to follow. They are not recursive, since MindSpore's runtime hangs in a function that calls itself twice.
They have few branches, and their variables keep one shape, since each branch or shape is slow to compile.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from ..._infer.tensor import Shape
from ..framework import Binary, Function, Pair, Tensors
from ..framework.branches import truth
from ..framework.compiler import parsed_if_called
from ..framework.primitives import smaller
from .array_ops import LoopOps
from .common import broadcast_size, length, unless_one
from .formulas import Vjp
from .sizes import count_blocks_by_axis

# Blocks are joined in groups first, since appending each to the whole result would copy it as often.
_GROUP = 16

Range = tuple[int, int]  # A start and a length.


def _range(size: int, i: int, count: int) -> Range:
    start = size * i // count
    return start, size * (i + 1) // count - start


def _locate(x1: Tensor, x2: Tensor, i: int, counts: Shape) -> tuple[Range, Range, Range]:
    """Block i's entries, queries and rows of x2. Each block is contiguous in the flattened result."""
    entries = _range(x1.shape[0], i // (counts[1] * counts[2]), counts[0])
    queries = _range(x1.shape[1], i // counts[2] % counts[1], counts[1])
    return entries, queries, _range(x2.shape[1], i % counts[2], counts[2])


def _flat(x: Tensor) -> Tensor:
    return ops.reshape(x, (x.shape[0] * x.shape[1], x.shape[2]))


def _indices(xp: LoopOps, x: Tensor, entries: Range, rows: Range) -> Tensor:
    """Where a block's rows are in ``_flat(x)``."""
    return xp.span(entries[0] * x.shape[1] + rows[0], entries[1] * rows[1])


def _rows(xp: LoopOps, x: Tensor, entries: Range, rows: Range) -> Tensor:
    taken = xp.take(_flat(x), _indices(xp, x, entries, rows), 0)
    return ops.reshape(taken, (entries[1], rows[1], x.shape[2]))


def _pairs(xp: LoopOps, y: Tensor, entries: Range, queries: Range, columns: Range) -> Tensor:
    return xp.take(_rows(xp, y, entries, queries), xp.span(columns[0], columns[1]), 2)


def in_blocks(xp: LoopOps, matrix: Binary, dtype: ms.Type, uses_matmul: bool) -> Binary:
    """Computes ``matrix(x1, x2)`` by blocks, at rank 3."""

    def blocked(x1: Tensor, x2: Tensor) -> Tensor:
        counts = count_blocks_by_axis(x1.shape, x2.shape, uses_matmul)
        count = counts[0] * counts[1] * counts[2]
        if truth(count == 1):
            return matrix(x1, x2)
        i = count - count
        y = nothing = ops.zeros((i,), dtype)
        while truth(i < count):
            group, end = nothing, smaller(i + _GROUP, count)
            while truth(i < end):
                entries, queries, columns = _locate(x1, x2, i, counts)
                block = matrix(_rows(xp, x1, entries, queries), _rows(xp, x2, entries, columns))
                group, i = xp.concat((group, ops.reshape(block, (ops.shape_mul(block.shape),))), 0), i + 1
            y = xp.concat((y, group), 0)
        return ops.reshape(y, (x1.shape[0], x1.shape[1], x2.shape[1]))

    return parsed_if_called(blocked)


def vjp_in_blocks(xp: LoopOps, vjp: Vjp, uses_matmul: bool) -> Vjp:
    """`vjp` must give both gradients, as it does in any graph."""

    def blocked(x1: Tensor, x2: Tensor, y: Tensor, dy: Tensor) -> Pair:
        counts = count_blocks_by_axis(x1.shape, x2.shape, uses_matmul)
        count = counts[0] * counts[1] * counts[2]
        if truth(count == 1):
            return vjp(x1, x2, y, dy)
        i, dx1, dx2 = (
            count - count,
            ops.zeros(_flat(x1).shape, x1.dtype),
            ops.zeros(_flat(x2).shape, x2.dtype),
        )
        while truth(i < count):
            entries, queries, columns = _locate(x1, x2, i, counts)
            da, db = vjp(
                _rows(xp, x1, entries, queries),
                _rows(xp, x2, entries, columns),
                _pairs(xp, y, entries, queries, columns),
                _pairs(xp, dy, entries, queries, columns),
            )
            dx1 = xp.index_add(dx1, _indices(xp, x1, entries, queries), _flat(da))
            dx2 = xp.index_add(dx2, _indices(xp, x2, entries, columns), _flat(db))
            i = i + 1
        return ops.reshape(dx1, x1.shape), ops.reshape(dx2, x2.shape)

    return parsed_if_called(blocked)


def by_queries(xp: LoopOps, work: Function, dtypes: Sequence[ms.Type], joined: int) -> Callable[..., Tensors]:
    """Builds `blocks.by_queries` as a loop. It has at most four results."""
    places = tuple(range(len(dtypes)))
    unused = [Tensor([0], ms.float32)] * (4 - len(dtypes))

    def part(queries: int, i: int, count: int, x: Tensor | None) -> Tensor | None:
        if x is None:
            return None
        rows, width = ((1, 1) + x.shape)[x.ndim], ((1,) + x.shape)[x.ndim]
        queries = broadcast_size(rows, queries) if x.dtype == ms.bool_ else queries  # Checks a mask's rows.
        is_cut, own = unless_one(rows), _range(queries, i, count)
        indices = xp.span(own[0] * is_cut, 1 + (own[1] - 1) * is_cut)
        return xp.take(ops.reshape(x, x.shape[:-2] + (rows, width)), indices, -2)

    def initial(shapes: Sequence[Shape], zero: int, j: int) -> Tensor:
        shape = shapes[j]
        rows = zero if j < joined else shape[len(shape) - 2]
        return ops.zeros((ops.shape_mul(shape[:-2]), rows, shape[len(shape) - 1]), dtypes[j])

    def with_block(so_far: Tensors, results: Tensors, j: int) -> Tensor:
        done, y = so_far[j], results[j]
        if j < joined:
            return xp.concat((done, ops.reshape(y, (done.shape[0], length(y, -2), done.shape[2]))), 1)
        return done + ops.reshape(y, done.shape)

    def finished(so_far: Tensors, shapes: Sequence[Shape], j: int) -> Tensor:
        return ops.reshape(so_far[j], shapes[j])

    def looped(count: int, tensors: Any, shapes: Sequence[Shape], *operands: Any) -> Tensors:
        i, queries = count - count, length(tensors[0], -2)
        # Four variables, since a loop would give a tuple a dynamic length, which crashes the runtime.
        a, b, c, d = [*map(partial(initial, shapes, i), places)] + unused
        while truth(i < count):
            results = work((*map(partial(part, queries, i, count), tensors),), *operands)
            a, b, c, d = [*map(partial(with_block, (a, b, c, d), results), places)] + unused
            i = i + 1
        return (*map(partial(finished, (a, b, c, d), shapes), places),)

    return parsed_if_called(looped)
