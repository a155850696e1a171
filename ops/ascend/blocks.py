"""Cuts work on [B, P, M] and [B, R, M] into blocks, because differences take [B, P, R, M]."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from mindspore import Tensor, mint, ops

from ..._infer.tensor import MAX_RANK, Shape
from ..composite import batches, sizes
from ..composite.common import added, is_static
from ..composite.route import Route, Verbs
from ..framework import Function


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
def _first_cut(shape1: Shape, shape2: Shape, is_product: bool) -> tuple[int, int]:
    """The output's outermost axis that must be cut, and the number of pieces."""
    pairs = (shape1[0], shape1[1], shape2[1])
    most = sizes.BLOCK_PAIRS if is_product else max(sizes.MOST_TERMS // max(shape1[2], 1), 1)
    if math.prod(pairs) > most:
        for axis, size in enumerate(pairs):
            # Each block adds a partial gradient for each of its rows, and square blocks have the fewest.
            length = max(most * size // math.prod(pairs), math.isqrt(most) if axis == 1 else 1)
            if length < size:
                return axis, sizes.count_pieces(size, length)
    return 0, 1


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
def is_one_launch(shape1: Shape, shape2: Shape) -> bool:
    """For static shapes of any rank."""
    pairs: int = sizes.count_pairs(shape1, shape2)
    return max(len(shape1), len(shape2)) < MAX_RANK and pairs * max(shape1[-1], 1) <= sizes.MOST_TERMS


def _cut(x1: Tensor, x2: Tensor, is_product: bool) -> tuple[int, int]:
    return _first_cut(x1.shape, x2.shape, is_product) if is_static(x1) and is_static(x2) else (0, 1)


def _pieces(verbs: Verbs, x1: Tensor, x2: Tensor, axis: int, count: int) -> tuple[Sequence[Tensor], ...]:
    left = (x1,) * count if axis == 2 else verbs.pieces(x1, axis, count)
    right = (x2,) * count if axis == 1 else verbs.pieces(x2, min(axis, 1), count)
    return left, right


def in_blocks(verbs: Verbs, measure: Function, is_product: bool = False) -> Function:
    """``measure(x1, x2)`` on one block at a time, if the shapes are known."""

    def run(x1: Tensor, x2: Tensor) -> Tensor:
        axis, count = _cut(x1, x2, is_product)
        if count == 1:
            return measure(x1, x2)
        left, right = _pieces(verbs, x1, x2, axis, count)
        return mint.cat([run(left[i], right[i]) for i in range(count)], axis)

    return run


def broadcast_in_blocks(verbs: Verbs, combine: Function, reduce: Function) -> Function:
    """``reduce(combine(row of x1, row of x2))`` for every pair."""

    def run(x1: Tensor, x2: Tensor) -> Tensor:
        if not (is_static(x1) and is_static(x2)):  # Or one feature would broadcast against many.
            x2 = ops.reshape(x2, (x2.shape[0], x2.shape[1], x1.shape[2]))
        return reduce(combine(ops.expand_dims(x1, 2), ops.expand_dims(x2, 1)))

    return in_blocks(verbs, run)


def pairwise(route: Route, combine: Function, reduce: Function, dtype: Any) -> Function:
    """At rank 3, since A2 and A3 would broadcast rank 8 at rank 9."""
    return batches.on_stacks(broadcast_in_blocks(route.verbs, combine, reduce))


def on_stacks(verbs: Verbs, function: Function) -> Function:
    return batches.on_stacks(in_blocks(verbs, function, is_product=True))


def gradients_in_blocks(verbs: Verbs, gradients: Function, is_product: bool = False) -> Function:
    """Likewise for ``gradients(x1, x2, y, dy)``, which gives a pair of tensors or None."""

    def gathered(parts: list[Tensor | None], axis: int | None) -> Tensor | None:
        if parts[0] is None:
            return None
        return added(parts) if axis is None else mint.cat(parts, axis)

    def run(x1: Tensor, x2: Tensor, y: Tensor, dy: Tensor) -> tuple[Tensor | None, ...]:
        axis, count = _cut(x1, x2, is_product)
        if count == 1:
            return gradients(x1, x2, y, dy)  # type: ignore[no-any-return]
        (left, right), ys, dys = (
            _pieces(verbs, x1, x2, axis, count),
            verbs.pieces(y, axis, count),
            verbs.pieces(dy, axis, count),
        )
        parts = [run(left[i], right[i], ys[i], dys[i]) for i in range(count)]
        return (
            gathered([part[0] for part in parts], None if axis == 2 else axis),
            gathered([part[1] for part in parts], None if axis == 1 else min(axis, 1)),
        )

    return run
