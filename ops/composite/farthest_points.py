"""farthest_points, as one loop over all the batch.

Each row has a score, and the highest comes next. Until it is picked that is its least distance to the picks,
or one of the negative ranks below. Then it becomes the number of its step, lower still, so that the scores
end as a record of the order.
"""

# ruff: noqa: RUF005 (a graph cannot unpack a dynamic shape)
from __future__ import annotations

import math
from dataclasses import replace

import mindspore as ms
from mindspore import Tensor, ops

from ..._infer.metric import MINKOWSKI, Metric
from ..framework import Function
from .admission import Mask
from .common import is_static, length, refusal
from .metrics import measure_of
from .route import Route

_NOT_FINITE, _MASKED, _FIRST_STEP = -1, -2, -3
_MOST_PICKS = 2**24 + _FIRST_STEP  # Which float32 can number.


def farthest_points(route: Route, metric: Metric, k: int) -> Function:
    if not route.has_loops:
        raise NotImplementedError(
            "For 'FarthestPoints', ONNX export is not available, since MindSpore cannot write its loop. "
            "Sample outside the network, and pass the indices in."
        )
    if k > _MOST_PICKS:
        raise ValueError(
            f"For 'FarthestPoints', 'k' must be at most {_MOST_PICKS} without the CPU kernels, but got {k}."
        )
    route = route._replace(has_gradients=False)
    verbs, dtype, measure = route.verbs, metric.working_dtype, measure_of(route, metric)
    # A metric that grows with a Euclidean distance picks the same rows, and that takes one launch.
    prepared, embedding = measure.rows, measure.embedding
    matrix = measure_of(route, replace(metric, kind=MINKOWSKI, may_use_product=False)).matrix
    has_place = None if embedding is None else embedding.has_place
    placeless = Tensor(math.inf if embedding is None else math.sqrt(embedding.reach), dtype)
    zero, one, infinity, aside = (Tensor(value, dtype) for value in (0, 1, math.inf, 4))
    not_finite, masked, first_step = (Tensor(value, dtype) for value in (_NOT_FINITE, _MASKED, _FIRST_STEP))
    nowhere, checks_start = Tensor(-1, ms.int64), not route.context.has_checked_values

    def by_row(x: Tensor) -> Tensor:
        return ops.reshape(x, (length(x, -3), 1, length(x, -2)))

    def first_distances(x: Tensor, first: Tensor, features: Tensor) -> Tensor:
        least = matrix(verbs.rows_along(x, first + features), x)
        if has_place is None:
            return least
        is_placed = by_row(has_place(x))
        return ops.select(ops.logical_and(is_placed, verbs.along(is_placed, first)), least, placeless)

    def last_scores(x: Tensor, ranks: Tensor, start: Tensor) -> Tensor:
        """From finite rows [B, N, M], their ranks [B, 1, N], and starts [B, 1, 1]."""
        numbers, features = verbs.row_numbers(x), ops.zeros((length(x, -1),), ms.int64)
        start = verbs.first_highest(
            ops.cast(ranks > masked, dtype) * (one + ops.cast(numbers == start, dtype))
        )
        # A start that is not finite counts in no distance. Then the first finite row comes next.
        first = verbs.first_highest(ops.cast(ranks > zero, dtype) * (one + ops.cast(numbers == start, dtype)))
        scores = ops.minimum(
            ranks, ops.select(numbers == first, infinity, first_distances(x, first, features))
        )
        scores, sources = ops.select(numbers == start, first_step, scores), x
        if (
            has_place is not None
        ):  # The others are equally far from every row, so nothing may lower them again.
            x, sources = ops.select(has_place(x), x, aside), ops.select(has_place(x), x, -aside)
        step, steps, mark = ms.mutable(1), length(numbers[:k], -1), first_step
        while step < steps:
            pick, mark = verbs.first_highest(scores), mark - one
            distances = matrix(verbs.rows_along(sources, pick + features), x)
            scores = ops.select(numbers == pick, mark, ops.minimum(scores, distances))
            step = step + 1
        return scores

    def run(x: Tensor, mask: Mask, start: Tensor) -> Tensor:
        batch, rows = x.shape[:-2], length(x, -2)
        if is_static(x) and 0 in x.shape[:-1]:
            return ops.zeros(batch + (k,), ms.int64) + nowhere
        entries = ops.shape_mul(batch)
        x = prepared(x)
        x = ops.reshape(x, (entries, rows, length(x, -1)))
        x = x if is_static(x) and x.shape[2] > 0 else verbs.padded(x, -1, 1, 0.0)
        is_finite = verbs.total(x - x, 2) == zero
        ranks = ops.select(by_row(is_finite), infinity, not_finite)
        if mask is not None:
            ranks = ops.reshape(ops.select(mask, ops.reshape(ranks, batch + (rows,)), masked), ranks.shape)
        is_checked = not checks_start or (is_static(x) and ops.isconstant(start))
        start = ops.reshape(start + ops.zeros(batch, ms.int64), (entries, 1, 1))
        if not is_checked:  # Where the refusal goes unnoticed, nothing is picked.
            is_valid = verbs.largest(ops.select(verbs.row_numbers(x) == start, ranks, -infinity)) > -infinity
            start = start + ops.reshape(refusal(verbs, is_valid), start.shape)
            ranks = ops.select(is_valid, ranks, masked)
        # vmap cannot gather from rows that are not mapped, so they are made to depend on the other operands.
        x = ops.select(ops.reshape(ranks > zero, is_finite.shape), x, zero) + ops.cast(start - start, dtype)
        scores = last_scores(ops.stop_gradient(x), ranks, start)
        scores = ops.select(ops.logical_and(masked > scores, ranks > masked), scores, -infinity)
        scores, picks = verbs.stable_top(
            scores if mask is None else verbs.padded(scores, -1, k, -math.inf), k
        )
        return ops.stop_gradient(ops.reshape(ops.select(scores > -infinity, picks, nowhere), batch + (k,)))

    return run
