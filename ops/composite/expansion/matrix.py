"""All distances, and their gradients: products for the far pairs, and a loop over the near ones."""

from __future__ import annotations

import math
from typing import Any

from mindspore import Tensor, ops

from ...._bprop.pairs import pair_gradients
from ...framework import Function
from ...framework.branches import branch, loop_bounds
from ..route import Verbs
from ..sizes import pairs_in_a_turn
from .rows import LARGEST, centred


def _near_pairs(verbs: Verbs) -> Function:
    """Lists the pairs of a mask in turns of one size, since a graph cannot transform shapes that vary.

    A turn gives their places in the matrix, their rows' numbers, and which are not just the last one again.
    """

    def turn(is_near: Tensor, done: Any, end: Any, x1: Tensor, x2: Tensor) -> tuple[Tensor, ...]:
        (entries, rows, _), columns = x1.shape, x2.shape[1]
        ranks = verbs.counting(pairs_in_a_turn(x1.shape, x2.shape)) + done
        is_used = end > ranks
        places = verbs.places_of_true(ops.reshape(is_near, (-1,)), ops.select(is_used, ranks, end - 1))
        first = verbs.quotient(places, columns)
        second = places - (first if entries == 1 else first - verbs.quotient(first, rows)) * columns
        return places, first, second, ops.reshape(is_used, (-1, 1))

    return turn


def _flat(x: Tensor) -> Tensor:
    return ops.reshape(x, (-1, x.shape[2]))


def distances(
    verbs: Verbs, squared: bool, directly: Function, of_pairs: Function, is_differentiated: bool = False
) -> Function:
    """``directly`` gives the same from all differences: under ``vmap``, or if `verbs` would not list.

    ``of_pairs`` takes two stacks of single rows, [n, 1, M].
    """
    prepare, turn = centred(verbs, is_differentiated), _near_pairs(verbs)
    smallest, minus_two = Tensor(verbs.SMALLEST_SQUARE, verbs.DTYPE), Tensor(-2, verbs.DTYPE)

    def with_turn(y: Tensor, is_near: Tensor, done: Any, end: Any, x1: Tensor, x2: Tensor) -> Tensor:
        places, first, second, is_used = turn(is_near, done, end, x1, x2)
        left, right = ops.reshape(x1, (-1, 1, x1.shape[2])), ops.reshape(x2, (-1, 1, x1.shape[2]))
        exact = of_pairs(verbs.taken(left, first, 0), verbs.taken(right, second, 0))
        return verbs.replaced(y, places, ops.reshape(exact, (-1, 1)), is_used)

    def mended(x1: Tensor, x2: Tensor, squares: Tensor, is_near: Tensor, count: Tensor) -> Tensor:
        (done, end), y = loop_bounds(count), ops.reshape(squares if squared else verbs.root(squares), (-1, 1))
        if not verbs.can_loop(count):
            return ops.reshape(with_turn(y, is_near, done, count, x1, x2), squares.shape)
        while done < end:
            y = with_turn(y, is_near, done, count, x1, x2)
            done = done + pairs_in_a_turn(x1.shape, x2.shape)
        return ops.reshape(y, squares.shape)

    def afresh(x1: Tensor, x2: Tensor, squares: Tensor, is_near: Tensor, count: Tensor) -> Tensor:
        return directly(x1, x2)

    def run(x1: Tensor, x2: Tensor) -> Tensor:
        a, a_lengths, b, b_lengths = prepare(x1, x2)
        b_row, share = verbs.transposed(b_lengths), verbs.near_share(x1.shape[2])
        squares = verbs.product(a * minus_two, verbs.transposed(b)) + a_lengths + b_row
        is_near = squares <= (a_lengths * share + smallest) + b_row * share  # So is a row that was left out.
        count = verbs.count_true(is_near)
        is_listed = verbs.would_list(count, a_lengths, b_lengths)
        if not verbs.can_loop(count):
            is_listed = ops.logical_and(is_listed, count <= pairs_in_a_turn(x1.shape, x2.shape))
        return branch(is_listed, mended, afresh, x1, x2, squares, is_near, count)

    return run


def gradients(
    verbs: Verbs, squared: bool, wanted: tuple[bool, bool], directly: Function, is_tame: bool
) -> Function:
    """Builds (x1, x2, y, dy) -> (dx1, dx2), with None for one that is not `wanted`.

    If ``is_tame``, dy is as for `Measure.pull`.
    """
    prepare, turn, (wants_x1, wants_x2) = centred(verbs), _near_pairs(verbs), wanted
    terms_of = pair_gradients(2, squared, verbs.DTYPE)
    zero, heaviest, infinity, smallest = (
        Tensor(value, verbs.DTYPE) for value in (0, LARGEST, math.inf, verbs.SMALLEST_SQUARE)
    )

    def far_weights(y: Tensor, dy: Tensor, a_limits: Tensor, b_limits: Tensor) -> tuple[Tensor, Tensor]:
        """Those of the differences, or 0 for a pair that is not far, and which pairs are."""
        if not squared:  # For rows of equal lengths, that is the same limit. Any others are further apart.
            a_limits, b_limits = (
                ops.stop_gradient(ops.sqrt(a_limits / 2)),
                ops.stop_gradient(ops.sqrt(b_limits / 2)),
            )
        is_far = y > a_limits + b_limits
        weights = dy + dy if squared else dy / ops.select(is_far, y, infinity)
        if not is_tame:  # A heavier weight's product with a row could overflow.
            is_far = ops.logical_and(is_far, heaviest > ops.abs(weights))
        return (weights if is_tame and not squared else ops.select(is_far, weights, zero)), is_far

    def mended(
        x1: Tensor, x2: Tensor, y: Tensor, dy: Tensor, far: tuple[Tensor, ...], is_near: Tensor, count: Tensor
    ) -> tuple[Tensor, Tensor]:
        (a, b, weights), (done, end), dx1, dx2 = far, loop_bounds(count), x1, x2
        if wants_x1:
            dx1 = a * verbs.total(weights, 2) - verbs.product(weights, b)
        if wants_x2:  # As the transpose of a small product, so that the weights need not be transposed.
            pulls = verbs.transposed(verbs.product(verbs.transposed(a), weights))
            dx2 = b * verbs.transposed(verbs.total(weights, 1)) - pulls
        dx1, dx2, y, dy = _flat(dx1), _flat(dx2), ops.reshape(y, (-1, 1)), ops.reshape(dy, (-1, 1))
        while done < end:
            places, first, second, is_used = turn(is_near, done, count, x1, x2)
            differences = verbs.taken(_flat(x1), first, 0) - verbs.taken(_flat(x2), second, 0)
            own_dy = ops.select(is_used, verbs.taken(dy, places, 0), zero)
            terms = terms_of(differences, verbs.taken(y, places, 0), own_dy)
            dx1 = verbs.added_at(dx1, first, terms) if wants_x1 else dx1
            dx2 = verbs.added_at(dx2, second, -terms) if wants_x2 else dx2
            done = done + pairs_in_a_turn(x1.shape, x2.shape)
        return ops.reshape(dx1, x1.shape), ops.reshape(dx2, x2.shape)

    def afresh(
        x1: Tensor, x2: Tensor, y: Tensor, dy: Tensor, far: tuple[Tensor, ...], is_near: Tensor, count: Tensor
    ) -> tuple[Tensor, Tensor]:
        dx1, dx2 = directly(x1, x2, y, dy)
        return dx1 if wants_x1 else x1, dx2 if wants_x2 else x2

    def run(x1: Tensor, x2: Tensor, y: Tensor, dy: Tensor) -> tuple[Tensor | None, Tensor | None]:
        (a, a_lengths, b, b_lengths), share = prepare(x1, x2), verbs.near_share(x1.shape[2])
        weights, is_far = far_weights(
            y, dy, a_lengths * share + smallest, verbs.transposed(b_lengths) * share
        )
        is_near = ops.logical_not(is_far if squared else ops.logical_or(is_far, y == zero))
        count = verbs.count_true(is_near)
        is_listed = verbs.would_list(count, a_lengths, b_lengths)
        dx1, dx2 = branch(is_listed, mended, afresh, x1, x2, y, dy, (a, b, weights), is_near, count)
        return dx1 if wants_x1 else None, dx2 if wants_x2 else None

    return run
