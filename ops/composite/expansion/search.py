"""The k nearest rows: a few more than k by a lower bound, those exactly, and a redo of unsure queries."""

from __future__ import annotations

import math
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from ...._infer.tensor import item_size
from ...framework import Function
from ...framework.branches import loop_bounds
from ..admission import Admission
from ..metrics.measure import Embedding
from ..route import Verbs
from ..sizes import SPARE, count_bands, queries_in_a_turn
from .rows import LARGEST, centred

_MOST_IN_FLOAT32 = 2**24


def search(verbs: Verbs, k: int, embedding: Embedding, exactly: Function) -> Function:
    """Builds (x1, x2, admission) -> (float32 distances, indices), with -1 for an empty place.

    The admission has a mask [B, R], and no radius. ``exactly`` does the same from all differences, for the
    queries that the bound cannot certify.
    """
    from_squares, has_place, dtype = embedding.from_squares, embedding.has_place, verbs.DTYPE
    prepare, reach, pair_bytes = centred(verbs), Tensor(embedding.reach, dtype), item_size(dtype)
    zero, one, two, none = Tensor(0, dtype), Tensor(1, dtype), Tensor(2, dtype), Tensor([0], ms.int32)
    # Squared: a row that was left out of the product is over `far_off` from any query that is `short`.
    far_off, short = Tensor(LARGEST**2 / 10, dtype), Tensor(LARGEST**2 / 100, dtype)
    # A row that rounds to the same float32 distance as the last one kept might have to come before it.
    margin, smallest = Tensor(1 + 2.0**-16, dtype), Tensor(verbs.SMALLEST_SQUARE, dtype)
    infinity, kept = Tensor(math.inf, dtype), k + SPARE

    def candidates(a: Tensor, right: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        """Their indices in ascending order, and a score that no other row exceeds."""
        left = verbs.joined((a, verbs.total(a * zero, 2) + one), 2)
        scores = verbs.product(left, right)
        scores, indices = verbs.top(scores if mask is None else verbs.masked(scores, mask, -far_off), kept)
        # Ascend sorts only floats on its vector cores.
        keys = ops.cast(indices, dtype if right.shape[2] <= _MOST_IN_FLOAT32 else verbs.INDEX_KEY)
        return verbs.along(ops.cast(indices, ms.int64), verbs.stable_order(keys)), verbs.last(scores, 2)

    def best_of(
        x1: Tensor, x2: Tensor, admission: Admission, indices: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The best k distances, their indices, and the last square, which is huge if it is masked."""
        (entries, rows, features), columns, (x2_mask, mask, own, _) = x1.shape, x2.shape[1], admission
        starts = ops.reshape(verbs.counting(entries, ms.int64) * columns, (-1, 1, 1))
        flat = ops.reshape(indices if entries == 1 else indices + starts, (-1,))
        others = verbs.taken(ops.reshape(x2, (-1, features)), flat, 0)
        differences = ops.reshape(others, (entries * rows, kept, features)) - ops.reshape(
            x1, (-1, 1, features)
        )
        squares = ops.reshape(verbs.total(differences * differences, 2), indices.shape)
        is_admitted = ops.reshape(verbs.taken(ops.reshape(x2_mask, (-1, 1)), flat, 0), indices.shape)
        if mask is not None:
            is_admitted = ops.logical_and(is_admitted, verbs.along(mask, indices))
        if own is not None:
            is_admitted = ops.logical_and(is_admitted, indices != own)
        squares = ops.select(ops.logical_and(is_admitted, far_off > squares), squares, far_off * two)
        y = ops.cast(from_squares(squares), ms.float32)
        order = verbs.taken(verbs.stable_order(y), verbs.counting(k), 2)
        return verbs.along(y, order), verbs.along(indices, order), verbs.along(squares, verbs.last(order, 2))

    def of_queries(x: Tensor | None, chosen: Tensor) -> Tensor | None:
        if x is None:
            return None
        return ops.reshape(
            verbs.taken(ops.reshape(x, (-1, x.shape[2])), chosen, 0), (x.shape[0], -1, x.shape[2])
        )

    def with_rows(matrix: Tensor, chosen: Tensor, rows: Tensor) -> Tensor:
        """By a gather, since a sum would not replace an infinity."""
        count = matrix.shape[0]
        own, new = ops.reshape(verbs.counting(count), (-1, 1)), verbs.counting(rows.shape[0]) + count
        sources = verbs.added_at(own, chosen, ops.reshape(new - ops.cast(chosen, ms.int32), (-1, 1)))
        return verbs.taken(verbs.joined((matrix, rows), 0), ops.reshape(sources, (-1,)), 0)

    def redone(
        found: tuple[Tensor, Tensor],
        is_sure: Tensor,
        bounds: tuple[Any, Any],
        x1: Tensor,
        x2: Tensor,
        admission: Admission,
    ) -> tuple[Tensor, Tensor]:
        (y, indices), (done, end), (x2_mask, mask, own, _) = found, bounds, admission
        (entries, rows, _), step = x1.shape, queries_in_a_turn(x1.shape, x2.shape)
        starts = ops.reshape(verbs.counting(entries) * rows, (-1, 1))
        # In each batch entry, the unsure queries first. Those that fill a turn are searched for nothing.
        queue = verbs.transposed(
            ops.reshape(verbs.stable_order(ops.cast(is_sure, ms.float32)) + starts, (1, entries, rows))
        )
        queue, indices = ops.reshape(queue, (rows, entries)), ops.reshape(indices, (-1, k))
        y = ops.reshape(y, (-1, k))
        while done < end:
            first = (
                min(done, rows - step) if isinstance(done, int) else ops.minimum(done, none + (rows - step))
            )
            chosen = verbs.taken(queue, verbs.counting(step) + first, 0)
            chosen = ops.reshape(verbs.transposed(ops.reshape(chosen, (1, step, entries))), (-1,))
            queries = of_queries(x1, chosen)
            own_options = x2_mask, of_queries(mask, chosen), of_queries(own, chosen), None
            distances, places = exactly(ops.cast(queries, ms.float32), ops.cast(x2, ms.float32), own_options)
            y = with_rows(y, chosen, ops.reshape(distances, (-1, k)))
            indices = with_rows(indices, chosen, ops.reshape(places, (-1, k)))
            done = done + step
        return ops.reshape(y, (entries, rows, k)), ops.reshape(indices, (entries, rows, k))

    def run(x1: Tensor, x2: Tensor, admission: Admission) -> tuple[Tensor, Tensor]:
        searched, mask, own, _ = admission
        a, a_lengths, b, b_lengths = prepare(x1, x2)
        if has_place is not None:
            searched = ops.logical_and(searched, ops.reshape(has_place(x2), x2.shape[:2]))
        # With both lengths shrunk by more than the product's error, |a|^2 - score is below d^2.
        shrink = verbs.shrink(x1.shape[2])
        is_usable = ops.logical_and(ops.reshape(searched, b_lengths.shape), infinity > b_lengths)
        costs = ops.select(is_usable, b_lengths * shrink, far_off)
        right = verbs.transposed(verbs.joined((ops.select(is_usable, b * two, zero), -costs), 2))

        count = count_bands(x1.shape, x2.shape, pair_bytes)
        bands, masks = verbs.pieces(a, 1, count), None if mask is None else verbs.pieces(mask, 1, count)
        parts = [candidates(bands[i], right, None if masks is None else masks[i]) for i in range(len(bands))]
        y, indices, last = best_of(
            x1, x2, (searched, mask, own, None), verbs.joined([part[0] for part in parts], 1)
        )
        bounds = a_lengths * shrink - verbs.joined([part[1] for part in parts], 1)
        is_sure = ops.logical_and(last * margin + smallest < ops.minimum(bounds, far_off), short > a_lengths)
        if has_place is not None:
            is_sure = ops.logical_and(is_sure, ops.logical_and(has_place(x1), reach > last * margin))
        is_sure = ops.reshape(is_sure, x1.shape[:2])
        done, end = loop_bounds(verbs.most_false_in_a_row(is_sure), x1.shape[1])
        if done < end:
            y, indices = redone((y, indices), is_sure, (done, end), x1, x2, admission)
        return ops.stop_gradient(y), ops.stop_gradient(indices)

    return run
