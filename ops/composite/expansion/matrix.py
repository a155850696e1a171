"""The matrix of distances and its VJP: matrix products for far pairs, and a loop over near pairs."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from mindspore import Tensor, ops

from ...._bprop.pairs import pair_gradients
from ...framework import Binary, Pair, Tensors
from ...framework.branches import branch, loop_bounds
from ..array_ops import LoopOps
from ..formulas import Vjp
from ..sizes import pairs_per_chunk
from .centring import LARGEST, centring


def _near_pairs(xp: LoopOps) -> Callable[[Tensor, Any, Any, Tensor, Tensor], Tensors]:
    """Builds a function that lists a chunk of near pairs. Chunks have one size, as graph transforms need.

    It gives their indices in the flat matrix, in x1's rows and in x2's rows, and flags for the entries in
    use. The other entries repeat the last pair.
    """

    def chunk(is_near: Tensor, done: Any, end: Any, x1: Tensor, x2: Tensor) -> Tensors:
        (entries, rows, _), columns = x1.shape, x2.shape[1]
        positions = xp.arange(pairs_per_chunk(x1.shape, x2.shape)) + done
        is_used = end > positions
        indices = xp.nth_nonzero(ops.reshape(is_near, (-1,)), ops.select(is_used, positions, end - 1))
        first = xp.row_of(indices, entries * rows, columns)
        has_one_entry = ops.isconstant(entries) and entries == 1
        second = indices - (first if has_one_entry else first - xp.row_of(first, entries, rows)) * columns
        return indices, first, second, ops.reshape(is_used, (-1, 1))

    return chunk


def _flat(x: Tensor) -> Tensor:
    return ops.reshape(x, (-1, x.shape[2]))


def distances(
    xp: LoopOps,
    squared: bool,
    by_differences: Binary,
    of_pairs: Binary,
    is_differentiated: bool = False,
    can_loop: bool = True,
) -> Binary:
    """Builds cdist. ``by_differences`` is the fallback, under ``vmap`` or unless `xp.should_redo`.

    ``of_pairs`` computes the near pairs, from two stacks of single rows [n, 1, M]. Without
    ``can_loop`` they must fit one chunk: MindSpore crashes on ``vmap`` of the derivative of a loop.
    """
    prepare, chunk = centring(xp, is_differentiated), _near_pairs(xp)
    smallest, minus_two = Tensor(xp.SMALLEST_SQUARE, xp.MATMUL_DTYPE), Tensor(-2, xp.MATMUL_DTYPE)

    def with_chunk(y: Tensor, is_near: Tensor, done: Any, end: Any, x1: Tensor, x2: Tensor) -> Tensor:
        indices, first, second, is_used = chunk(is_near, done, end, x1, x2)
        left, right = ops.reshape(x1, (-1, 1, x1.shape[2])), ops.reshape(x2, (-1, 1, x1.shape[2]))
        exact = of_pairs(xp.take(left, first, 0), xp.take(right, second, 0))
        return xp.put(y, indices, ops.reshape(exact, (-1, 1)), is_used)

    def redo_near(x1: Tensor, x2: Tensor, squares: Tensor, is_near: Tensor, count: Tensor) -> Tensor:
        (done, end), y = loop_bounds(count), ops.reshape(squares if squared else xp.sqrt(squares), (-1, 1))
        if not can_loop:
            return ops.reshape(with_chunk(y, is_near, done, count, x1, x2), squares.shape)
        while done < end:
            y = with_chunk(y, is_near, done, count, x1, x2)
            done = done + pairs_per_chunk(x1.shape, x2.shape)
        return ops.reshape(y, squares.shape)

    def redo_all(x1: Tensor, x2: Tensor, squares: Tensor, is_near: Tensor, count: Tensor) -> Tensor:
        return by_differences(x1, x2)

    def expanded(x1: Tensor, x2: Tensor) -> Tensor:
        a, a_lengths, b, b_lengths = prepare(x1, x2)
        b_row, ratio = xp.matrix_transpose(b_lengths), xp.near_ratio(x1.shape[2])
        squares = xp.matmul(a * minus_two, xp.matrix_transpose(b)) + a_lengths + b_row
        # The pairs of a row that was left out count as near too.
        is_near = squares <= (a_lengths * ratio + smallest) + b_row * ratio
        count = xp.count_nonzero(is_near)
        redoes_near = xp.should_redo(count, a_lengths, b_lengths)
        if not can_loop:
            redoes_near = ops.logical_and(redoes_near, count <= pairs_per_chunk(x1.shape, x2.shape))
        return branch(redoes_near, redo_near, redo_all, x1, x2, squares, is_near, count)

    return expanded


def vjp(xp: LoopOps, squared: bool, wanted: tuple[bool, ...], by_differences: Vjp, is_sanitised: bool) -> Vjp:
    """``is_sanitised`` promises a `dy` as for `Formulas.vjp`, and rows whose differences cannot overflow."""
    prepare, chunk, (wants_x1, wants_x2) = centring(xp), _near_pairs(xp), wanted
    terms_of = pair_gradients(2, squared, xp.MATMUL_DTYPE)
    zero, heaviest, infinity, smallest = (
        Tensor(value, xp.MATMUL_DTYPE) for value in (0, LARGEST, math.inf, xp.SMALLEST_SQUARE)
    )

    def far_weights(y: Tensor, dy: Tensor, a_limits: Tensor, b_limits: Tensor) -> Pair:
        """Each pair's weight w in the gradient w (a - b), or 0 unless the pair is far; and the far flags."""
        # For rows of equal length this is the root of the limit. Rows of unequal length are further apart.
        if not squared:
            a_limits = ops.stop_gradient(ops.sqrt(a_limits / 2))
            b_limits = ops.stop_gradient(ops.sqrt(b_limits / 2))
        is_far = y > a_limits + b_limits
        weights = dy + dy if squared else dy / ops.select(is_far, y, infinity)
        if not is_sanitised:  # A larger weight could overflow in its product with a row.
            is_far = ops.logical_and(is_far, heaviest > ops.abs(weights))
        return (weights if is_sanitised and not squared else ops.select(is_far, weights, zero)), is_far

    def redo_near(
        x1: Tensor, x2: Tensor, y: Tensor, dy: Tensor, far: Tensors, is_near: Tensor, count: Tensor
    ) -> Pair:
        (a, b, weights), (done, end), dx1, dx2 = far, loop_bounds(count), x1, x2
        if wants_x1:
            dx1 = a * xp.sum(weights, 2) - xp.matmul(weights, b)
        if wants_x2:  # Transposes a small product, instead of the weights.
            weighted = xp.matrix_transpose(xp.matmul(xp.matrix_transpose(a), weights))
            dx2 = b * xp.matrix_transpose(xp.sum(weights, 1)) - weighted
        dx1, dx2, y, dy = _flat(dx1), _flat(dx2), ops.reshape(y, (-1, 1)), ops.reshape(dy, (-1, 1))
        while done < end:
            indices, first, second, is_used = chunk(is_near, done, count, x1, x2)
            differences = xp.take(_flat(x1), first, 0) - xp.take(_flat(x2), second, 0)
            own_dy = ops.select(is_used, xp.take(dy, indices, 0), zero)
            terms = terms_of(differences, xp.take(y, indices, 0), own_dy)
            dx1 = xp.index_add(dx1, first, terms) if wants_x1 else dx1
            dx2 = xp.index_add(dx2, second, -terms) if wants_x2 else dx2
            done = done + pairs_per_chunk(x1.shape, x2.shape)
        return ops.reshape(dx1, x1.shape), ops.reshape(dx2, x2.shape)

    def redo_all(
        x1: Tensor, x2: Tensor, y: Tensor, dy: Tensor, far: Tensors, is_near: Tensor, count: Tensor
    ) -> Pair:
        dx1, dx2 = by_differences(x1, x2, y, dy)
        return dx1 if wants_x1 else x1, dx2 if wants_x2 else x2

    def expanded_vjp(x1: Tensor, x2: Tensor, y: Tensor, dy: Tensor) -> tuple[Tensor | None, Tensor | None]:
        (a, a_lengths, b, b_lengths), ratio = prepare(x1, x2), xp.near_ratio(x1.shape[2])
        a_limits, b_limits = a_lengths * ratio + smallest, xp.matrix_transpose(b_lengths) * ratio
        weights, is_far = far_weights(y, dy, a_limits, b_limits)
        is_near = ops.logical_not(is_far if squared else ops.logical_or(is_far, y == zero))
        count = xp.count_nonzero(is_near)
        redoes_near = xp.should_redo(count, a_lengths, b_lengths)
        dx1, dx2 = branch(redoes_near, redo_near, redo_all, x1, x2, y, dy, (a, b, weights), is_near, count)
        return dx1 if wants_x1 else None, dx2 if wants_x2 else None

    return expanded_vjp
