"""k nearest neighbours by filter and refine: shortlist by a matrix product, then re-rank exactly.

The product gives a lower bound of each distance. A query is certain if its k-th distance is below the bound
of every row outside its shortlist. The other queries are searched again by differences.
"""

from __future__ import annotations

import math
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from ...._infer.tensor import item_size
from ...framework import Pair, Tensors
from ...framework.branches import loop_bounds
from ..array_ops import LoopOps
from ..blocks import by_queries
from ..filter import Filter, Search
from ..formulas import Embedding
from ..sizes import MOST_IN_FLOAT32, SPARE, count_search_blocks, queries_per_chunk
from .centring import LARGEST, centring


def rerank_search(xp: LoopOps, k: int, embedding: Embedding, exactly: Search) -> Search:
    """The filter must have an x2_mask [B, R], and no radius. ``exactly`` serves the uncertain queries."""
    from_squares, is_embedded, dtype = embedding.from_squares, embedding.is_embedded, xp.MATMUL_DTYPE
    prepare, reach, pair_bytes = centring(xp), Tensor(embedding.reach, dtype), item_size(dtype)
    zero, one, two, origin = Tensor(0, dtype), Tensor(1, dtype), Tensor(2, dtype), Tensor([0], ms.int32)
    # Squared lengths. A row that was left out of the product is over `far_off` from any query below `short`.
    far_off, short = Tensor(LARGEST**2 / 10, dtype), Tensor(LARGEST**2 / 100, dtype)
    # The margin covers a row that ties with the k-th in float32, and so might belong before it.
    margin, smallest = Tensor(1 + 2.0**-16, dtype), Tensor(xp.SMALLEST_SQUARE, dtype)
    infinity, kept = Tensor(math.inf, dtype), k + SPARE

    def of_block(tensors: Any, right: Tensor) -> Pair:
        """The shortlist's indices in ascending order, and a score that no other row exceeds."""
        a, mask = tensors
        left = xp.concat((a, xp.sum(a * zero, 2) + one), 2)
        scores = xp.matmul(left, right)
        if mask is not None:
            scores = xp.keep_where(scores, xp.broadcast_operand(mask, scores.shape), -far_off)
        scores, indices = xp.topk(scores, kept)
        # Ascend sorts only floats on its vector cores.
        if right.shape[2] <= MOST_IN_FLOAT32:
            order = xp.argsort(ops.cast(indices, dtype))
        else:
            order = xp.argsort(ops.cast(indices, xp.SORT_KEY_DTYPE))
        return xp.take_along_axis(ops.cast(indices, ms.int64), order), xp.last(scores, 2)

    candidates = by_queries(xp, of_block, (ms.int64, dtype), 2)

    def rerank(x1: Tensor, x2: Tensor, x2_mask: Tensor, pair_filter: Filter, indices: Tensor) -> Tensors:
        """The best k distances, their indices, and the k-th square, which is huge if it is masked."""
        (entries, rows, features), columns, (mask, own) = x1.shape, x2.shape[1], pair_filter[1:3]
        starts = ops.reshape(xp.arange(entries, ms.int64) * columns, (-1, 1, 1))
        flat = ops.reshape(indices if ops.isconstant(entries) and entries == 1 else indices + starts, (-1,))
        others = xp.take(ops.reshape(x2, (-1, features)), flat, 0)
        others = ops.reshape(others, (entries * rows, kept, features))
        differences = others - ops.reshape(x1, (-1, 1, features))
        squares = ops.reshape(xp.sum(differences * differences, 2), indices.shape)
        is_kept = ops.reshape(xp.take(ops.reshape(x2_mask, (-1, 1)), flat, 0), indices.shape)
        if mask is not None:
            is_kept = ops.logical_and(is_kept, xp.take_along_axis(mask, indices))
        if own is not None:
            is_kept = ops.logical_and(is_kept, indices != own)
        squares = ops.select(ops.logical_and(is_kept, far_off > squares), squares, far_off * two)
        y = ops.cast(from_squares(squares), ms.float32)
        order = xp.take(xp.argsort(y), xp.arange(k), 2)
        y, indices = xp.take_along_axis(y, order), xp.take_along_axis(indices, order)
        return y, indices, xp.take_along_axis(squares, xp.last(order, 2))

    def of_queries(x: Tensor, chosen: Tensor) -> Tensor:
        return ops.reshape(xp.take(ops.reshape(x, (-1, x.shape[2])), chosen, 0), (x.shape[0], -1, x.shape[2]))

    def with_rows(matrix: Tensor, chosen: Tensor, rows: Tensor) -> Tensor:
        """Replaces the chosen rows. It gathers, since a sum would not replace an infinity."""
        count = matrix.shape[0]
        own, new = ops.reshape(xp.arange(count), (-1, 1)), xp.arange(rows.shape[0]) + count
        sources = xp.index_add(own, chosen, ops.reshape(new - ops.cast(chosen, ms.int32), (-1, 1)))
        return xp.take(xp.concat((matrix, rows), 0), ops.reshape(sources, (-1,)), 0)

    def redo_uncertain(
        found: Pair, is_certain: Tensor, bounds: tuple[Any, Any], x1: Tensor, x2: Tensor, pair_filter: Filter
    ) -> Pair:
        (y, indices), (done, end), (x2_mask, mask, own, _) = found, bounds, pair_filter
        (entries, rows, _), step = x1.shape, queries_per_chunk(x1.shape, x2.shape)
        starts = ops.reshape(xp.arange(entries) * rows, (-1, 1))
        # Each batch entry's uncertain queries come first. Certain ones only fill up the last chunk.
        queue = xp.argsort(ops.cast(is_certain, ms.float32)) + starts
        queue = xp.matrix_transpose(ops.reshape(queue, (1, entries, rows)))
        queue, indices = ops.reshape(queue, (rows, entries)), ops.reshape(indices, (-1, k))
        y = ops.reshape(y, (-1, k))
        while done < end:
            at = (
                min(done, rows - step) if isinstance(done, int) else ops.minimum(done, origin + (rows - step))
            )
            chosen = xp.take(queue, xp.arange(step) + at, 0)
            chosen = ops.reshape(xp.matrix_transpose(ops.reshape(chosen, (1, step, entries))), (-1,))
            queries = ops.cast(of_queries(x1, chosen), ms.float32)
            masks = [None if x is None else of_queries(x, chosen) for x in (mask, own)]
            own_filter = x2_mask, masks[0], masks[1], None
            distances, rows_found = exactly(queries, ops.cast(x2, ms.float32), own_filter)
            y = with_rows(y, chosen, ops.reshape(distances, (-1, k)))
            indices = with_rows(indices, chosen, ops.reshape(rows_found, (-1, k)))
            done = done + step
        return ops.reshape(y, (entries, rows, k)), ops.reshape(indices, (entries, rows, k))

    def search(x1: Tensor, x2: Tensor, pair_filter: Filter) -> Pair:
        searched: Any = pair_filter[0]
        mask = pair_filter[1]
        a, a_lengths, b, b_lengths = prepare(x1, x2)
        if is_embedded is not None:
            searched = ops.logical_and(searched, ops.reshape(is_embedded(x2), x2.shape[:2]))
        # With both lengths scaled down by more than the product's error, |a|^2 - score is below d^2.
        factor = xp.bound_factor(x1.shape[2])
        is_usable = ops.logical_and(ops.reshape(searched, b_lengths.shape), infinity > b_lengths)
        costs = ops.select(is_usable, b_lengths * factor, far_off)
        right = xp.matrix_transpose(xp.concat((ops.select(is_usable, b * two, zero), -costs), 2))

        count, shapes = (
            count_search_blocks(x1.shape, x2.shape, pair_bytes),
            [a.shape[:2] + (n,) for n in (kept, 1)],
        )
        shortlist, threshold = candidates(count, (a, mask), shapes, right)
        y, indices, last = rerank(x1, x2, searched, pair_filter, shortlist)
        bounds = a_lengths * factor - threshold
        is_below = last * margin + smallest < ops.minimum(bounds, far_off)
        is_certain = ops.logical_and(is_below, short > a_lengths)
        if is_embedded is not None:
            is_certain = ops.logical_and(is_certain, ops.logical_and(is_embedded(x1), reach > last * margin))
        is_certain = ops.reshape(is_certain, x1.shape[:2])
        done, end = loop_bounds(xp.max_false_per_row(is_certain), x1.shape[1])
        if done < end:
            y, indices = redo_uncertain((y, indices), is_certain, (done, end), x1, x2, pair_filter)
        return ops.stop_gradient(y), ops.stop_gradient(indices)

    return search
