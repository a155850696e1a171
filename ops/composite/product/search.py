"""The k nearest rows: a few more than k by a lower bound, those exactly, and a redo of unsure queries."""

from __future__ import annotations

import math
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from ..._infer.distance import Metric
from ..._infer.tensor import item_size
from ..framework import Function
from ..framework.branches import loop_bounds
from .rows import LARGEST, centred
from .sizes import SPARE, queries_in_a_matrix, queries_in_a_turn


def search(steps: Any, k: int, metric: Metric, exactly: Function) -> Function:
    """Builds (x1, x2, x2_mask, mask, own) -> (float32 distances, indices), with -1 for an empty place.

    The masks are [B, R] and [B, P, R], and ``own`` [B, P, 1] is a row that each query must not find. The last
    two may be None. ``exactly`` does the same from all differences, for the queries that the bound cannot
    certify.
    """
    squared, is_cosine = metric.squared, metric.is_cosine
    prepare, dtype, pair_bytes = centred(steps), steps.DTYPE, item_size(steps.DTYPE)
    zero, one, two, none = Tensor(0, dtype), Tensor(1, dtype), Tensor(2, dtype), Tensor([0], ms.int32)
    # Squared: a row that was left out of the product is over `far_off` from any query that is `short`.
    far_off, short = Tensor(LARGEST**2 / 10, dtype), Tensor(LARGEST**2 / 100, dtype)
    # A row that rounds to the same float32 distance as the last one kept might have to come before it.
    margin, smallest = Tensor(1 + 2.0**-16, dtype), Tensor(steps.SMALLEST_SQUARE, dtype)
    infinity, kept = Tensor(math.inf, dtype), k + SPARE

    def candidates(a: Tensor, right: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        """Their indices in ascending order, and a score that no other row exceeds."""
        left = steps.joined((a, steps.total(a * zero, 2) + one), 2)
        scores = steps.product(left, right)
        scores, indices = steps.top(scores if mask is None else ops.select(mask, scores, -far_off), kept)
        indices = ops.cast(indices, ms.int64)
        return steps.along(
            indices, steps.stable_order(ops.cast(indices, steps.INDEX_KEY))
        ), steps.last_column(scores)

    def best_of(
        x1: Tensor, x2: Tensor, x2_mask: Tensor, mask: Tensor | None, own: Tensor | None, indices: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The best k distances, their indices, and the last square, which is huge if it is masked."""
        (entries, rows, features), columns = x1.shape, x2.shape[1]
        flat = ops.reshape(indices + ops.reshape(steps.counting(entries) * columns, (-1, 1, 1)), (-1,))
        others = steps.rows_at(ops.reshape(x2, (-1, features)), flat)
        differences = ops.reshape(others, (entries * rows, kept, features)) - ops.reshape(
            x1, (-1, 1, features)
        )
        squares = ops.reshape(steps.total(differences * differences, 2), indices.shape)
        is_admitted = ops.reshape(steps.rows_at(ops.reshape(x2_mask, (-1, 1)), flat), indices.shape)
        if mask is not None:
            is_admitted = ops.logical_and(is_admitted, steps.along(mask, indices))
        if own is not None:
            is_admitted = ops.logical_and(is_admitted, indices != own)
        squares = ops.select(ops.logical_and(is_admitted, squares < far_off), squares, far_off * two)
        y = ops.cast(squares / two if is_cosine else squares if squared else ops.sqrt(squares), ms.float32)
        order = steps.first_columns(steps.stable_order(y), k)
        return (
            steps.along(y, order),
            steps.along(indices, order),
            steps.last_column(steps.along(squares, order)),
        )

    def of_queries(x: Tensor | None, chosen: Tensor) -> Tensor | None:
        if x is None:
            return None
        return ops.reshape(
            steps.rows_at(ops.reshape(x, (-1, x.shape[2])), chosen), (x.shape[0], -1, x.shape[2])
        )

    def with_rows(matrix: Tensor, chosen: Tensor, rows: Tensor) -> Tensor:
        """By a gather, since a sum would not replace an infinity."""
        count = matrix.shape[0]
        own, new = ops.reshape(steps.counting(count), (-1, 1)), steps.counting(rows.shape[0]) + count
        sources = steps.added_at(own, chosen, ops.reshape(new - ops.cast(chosen, ms.int32), (-1, 1)))
        return steps.rows_at(steps.joined((matrix, rows), 0), ops.reshape(sources, (-1,)))

    def redone(
        y: Tensor,
        indices: Tensor,
        is_sure: Tensor,
        done: Any,
        end: Any,
        x1: Tensor,
        x2: Tensor,
        x2_mask: Tensor,
        mask: Tensor | None,
        own: Tensor | None,
    ) -> tuple[Tensor, Tensor]:
        (entries, rows, _), step = x1.shape, queries_in_a_turn(x1.shape, x2.shape)
        starts = ops.reshape(steps.counting(entries) * rows, (-1, 1))
        # In each batch entry, the unsure queries first. Those that fill a turn are searched for nothing.
        queue = steps.transposed(
            ops.reshape(steps.stable_order(ops.cast(is_sure, ms.float32)) + starts, (1, entries, rows))
        )
        queue, indices = ops.reshape(queue, (rows, entries)), ops.reshape(indices, (-1, k))
        y = ops.reshape(y, (-1, k))
        while done < end:
            first = (
                min(done, rows - step) if isinstance(done, int) else ops.minimum(done, none + (rows - step))
            )
            chosen = steps.rows_at(queue, steps.counting(step) + first)
            chosen = ops.reshape(steps.transposed(ops.reshape(chosen, (1, step, entries))), (-1,))
            distances, found = exactly(
                of_queries(x1, chosen), x2, x2_mask, of_queries(mask, chosen), of_queries(own, chosen)
            )
            y = with_rows(y, chosen, ops.reshape(distances, (-1, k)))
            indices = with_rows(indices, chosen, ops.reshape(found, (-1, k)))
            done = done + step
        return ops.reshape(y, (entries, rows, k)), ops.reshape(indices, (entries, rows, k))

    def is_not_zero(x: Tensor) -> Tensor:
        return steps.total(ops.abs(x), 2) > zero

    def run(
        x1: Tensor, x2: Tensor, x2_mask: Tensor, mask: Tensor | None, own: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        a, a_lengths, b, b_lengths = prepare(x1, x2)
        # A zero row's cosine distance is not that of where it lies, but that of a square of 2.
        searched = (
            ops.logical_and(x2_mask, ops.reshape(is_not_zero(x2), x2_mask.shape)) if is_cosine else x2_mask
        )
        # With both lengths shrunk by more than the product's error, |a|^2 - score is below d^2.
        shrink = steps.shrink(x1.shape[2])
        is_usable = ops.logical_and(ops.reshape(searched, b_lengths.shape), b_lengths < infinity)
        costs = ops.select(is_usable, b_lengths * shrink, far_off)
        right = steps.transposed(steps.joined((ops.select(is_usable, b * two, zero), -costs), 2))

        height = queries_in_a_matrix(x1.shape, x2.shape, pair_bytes)
        bands, masks = steps.split(a, height, 1), None if mask is None else steps.split(mask, height, 1)
        parts = [candidates(bands[i], right, None if masks is None else masks[i]) for i in range(len(bands))]
        y, indices, last = best_of(x1, x2, searched, mask, own, steps.joined([part[0] for part in parts], 1))
        bounds = a_lengths * shrink - steps.joined([part[1] for part in parts], 1)
        is_sure = ops.logical_and(last * margin + smallest < ops.minimum(bounds, far_off), a_lengths < short)
        if is_cosine:
            is_sure = ops.logical_and(is_sure, ops.logical_and(is_not_zero(x1), last * margin < two))
        is_sure = ops.reshape(is_sure, x1.shape[:2])
        done, end = loop_bounds(steps.most_false_in_a_row(is_sure), x1.shape[1])
        if done < end:
            y, indices = redone(y, indices, is_sure, done, end, x1, x2, x2_mask, mask, own)
        return ops.stop_gradient(y), ops.stop_gradient(indices)

    return run
