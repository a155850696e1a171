"""All distances, and their gradients: products for the far pairs, and a loop over the near ones."""

from __future__ import annotations

from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from ...._bprop.pairs import pair_gradients
from ...framework import Function
from ...framework.branches import branch, loop_bounds
from ..route import Verbs
from ..sizes import pairs_in_a_turn
from .rows import LARGEST, centred


def _near_pairs(verbs: Verbs) -> tuple[Function, Function]:
    """Lists the pairs of a mask in turns of one size, since a graph cannot transform shapes that vary."""

    def tally(is_near: Tensor) -> Tensor:
        return verbs.running_total(ops.cast(ops.reshape(is_near, (-1,)), ms.int32))

    def turn(counts: Tensor, done: Tensor, x1: Tensor, x2: Tensor) -> tuple[Tensor, ...]:
        """Pairs' places in the matrix, their rows, their differences, and which are not just filling."""
        (_, rows, features), columns = x1.shape, x2.shape[1]
        wanted, count = (
            verbs.counting(pairs_in_a_turn(x1.shape, x2.shape)) + (done + 1),
            verbs.last(counts, 0),
        )
        places = verbs.first_reaching(counts, ops.minimum(wanted, count))
        first = verbs.quotient(places, columns)
        second = places + (verbs.quotient(first, rows) - first) * columns
        left, right = ops.reshape(x1, (-1, features)), ops.reshape(x2, (-1, features))
        differences = verbs.taken(left, first, 0) - verbs.taken(right, second, 0)
        return places, first, second, differences, ops.reshape(wanted <= count, (-1, 1))

    return tally, turn


def _far_test(verbs: Verbs) -> Function:
    smallest = Tensor(verbs.SMALLEST_SQUARE, verbs.DTYPE)

    def is_far(squares: Tensor, a_lengths: Tensor, b_lengths: Tensor, features: int) -> Tensor:
        """False for NaN, and for a row that was left out."""
        share = verbs.near_share(features)
        return squares > (a_lengths * share + smallest) + verbs.transposed(b_lengths * share)

    return is_far


def distances(verbs: Verbs, squared: bool, directly: Function) -> Function:
    """``directly`` gives the same from all differences: under ``vmap``, or if `verbs` would not list."""
    prepare, is_far, (tally, turn) = centred(verbs), _far_test(verbs), _near_pairs(verbs)
    zero, minus_two = Tensor(0, verbs.DTYPE), Tensor(-2, verbs.DTYPE)

    def without(is_near: Tensor, squares: Tensor) -> Tensor:
        """Zeros in their places. The CPU's Select is slow to broadcast a scalar."""
        return ops.select(is_near, ops.cast(ops.logical_not(is_near), squares.dtype), squares)

    def with_turn(squares: Tensor, counts: Tensor, done: Any, x1: Tensor, x2: Tensor) -> Tensor:
        places, _, _, differences, is_used = turn(counts, done, x1, x2)
        differences = ops.select(is_used, differences, zero)
        return verbs.added_at(squares, places, verbs.total(differences * differences, 1))

    def mended(x1: Tensor, x2: Tensor, squares: Tensor, is_near: Tensor, count: Tensor) -> Tensor:
        (done, end), shape = loop_bounds(count), squares.shape
        squares, is_near = ops.reshape(squares, (-1, 1)), ops.reshape(is_near, (-1, 1))
        if not verbs.can_loop(count):
            squares = with_turn(without(is_near, squares), tally(is_near), done, x1, x2)
        elif done < end:
            squares, counts = without(is_near, squares), tally(is_near)
            while done < end:
                squares = with_turn(squares, counts, done, x1, x2)
                done = done + pairs_in_a_turn(x1.shape, x2.shape)
        return ops.reshape(squares if squared else verbs.root(squares), shape)

    def afresh(x1: Tensor, x2: Tensor, squares: Tensor, is_near: Tensor, count: Tensor) -> Tensor:
        return directly(x1, x2)

    def run(x1: Tensor, x2: Tensor) -> Tensor:
        a, a_lengths, b, b_lengths = prepare(x1, x2)
        squares = verbs.product(a * minus_two, verbs.transposed(b)) + a_lengths + verbs.transposed(b_lengths)
        is_near = ops.logical_not(is_far(squares, a_lengths, b_lengths, x1.shape[2]))
        count = verbs.count_true(is_near)
        is_listed = verbs.would_list(count, a_lengths, b_lengths)
        if not verbs.can_loop(count):
            is_listed = ops.logical_and(is_listed, count <= pairs_in_a_turn(x1.shape, x2.shape))
        return branch(is_listed, mended, afresh, x1, x2, squares, is_near, count)

    return run


def gradients(verbs: Verbs, squared: bool, wanted: tuple[bool, bool]) -> Function:
    """Builds (x1, x2, y, dy) -> (dx1, dx2), with None for one that is not `wanted`."""
    prepare, is_far, (tally, turn) = centred(verbs), _far_test(verbs), _near_pairs(verbs)
    terms_of, (wants_x1, wants_x2) = pair_gradients(2, squared, verbs.DTYPE), wanted
    # A pair with a heavier weight is treated as near, since its product with a row could overflow.
    zero, one, heaviest = (Tensor(value, verbs.DTYPE) for value in (0, 1, LARGEST))

    def with_near_pairs(
        sums: Tensor, is_near: Tensor, done: Any, end: Any, x1: Tensor, x2: Tensor, y: Tensor, dy: Tensor
    ) -> Tensor:
        counts, y, dy = tally(is_near), ops.reshape(y, (-1, 1)), ops.reshape(dy, (-1, 1))
        x1_rows = x1.shape[0] * x1.shape[1]
        while done < end:
            places, first, second, differences, is_used = turn(counts, done, x1, x2)
            weights = ops.select(is_used, verbs.taken(dy, places, 0), zero)
            terms = terms_of(differences, verbs.taken(y, places, 0), weights)
            sums = verbs.added_at(sums, first, terms) if wants_x1 else sums
            sums = verbs.added_at(sums, second + x1_rows, -terms) if wants_x2 else sums
            done = done + pairs_in_a_turn(x1.shape, x2.shape)
        return sums

    def run(x1: Tensor, x2: Tensor, y: Tensor, dy: Tensor) -> tuple[Tensor | None, Tensor | None]:
        a, a_lengths, b, b_lengths = prepare(x1, x2)
        far = is_far(y if squared else y * y, a_lengths, b_lengths, x1.shape[2])
        weights = dy + dy if squared else dy / ops.select(far, y, one)
        far = ops.logical_and(far, ops.abs(weights) < heaviest)
        weights = ops.select(far, weights, zero)
        dx1, dx2 = a, b
        if wants_x1:
            dx1 = a * verbs.total(weights, 2) - verbs.product(weights, b)
        if wants_x2:  # As the transpose of a small product, so that the weights need not be transposed.
            pulls = verbs.transposed(verbs.product(verbs.transposed(a), weights))
            dx2 = b * verbs.transposed(verbs.total(weights, 1)) - pulls
        is_near = ops.logical_not(far if squared else ops.logical_or(far, y == zero))
        done, end = loop_bounds(verbs.count_true(is_near), ops.size(y))
        if done < end:
            flat = ops.reshape(dx1, (-1, x1.shape[2])), ops.reshape(dx2, (-1, x1.shape[2]))
            sums = with_near_pairs(verbs.joined(flat, 0), is_near, done, end, x1, x2, y, dy)
            dx1 = ops.reshape(verbs.taken(sums, verbs.counting(flat[0].shape[0]), 0), x1.shape)
            dx2 = ops.reshape(
                verbs.taken(sums, verbs.counting(flat[1].shape[0]) + flat[0].shape[0], 0), x2.shape
            )
        return dx1 if wants_x1 else None, dx2 if wants_x2 else None

    return run
