"""farthest_points, as one loop over the whole batch.

Each step picks the row with the highest score. A row's score is its least distance to the picks, but at most
its cap: inf, or _NOT_FINITE or _MASKED. A picked row's score becomes a still lower number that counts down
with the steps, so the final scores record the order of the picks.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import mindspore as ms
from mindspore import Tensor, ops

from ..._infer.metric import MINKOWSKI, Metric
from ..framework.primitives import smaller
from .common import is_static, length, raise_unless
from .filter import Mask
from .metrics import formulas_of
from .route import Route

_NOT_FINITE, _MASKED, _FIRST_STEP = -1, -2, -3
_MOST_PICKS = 2**24 + _FIRST_STEP  # float32 can count this many steps exactly.


def farthest_points(route: Route, metric: Metric, k: int) -> Callable[[Tensor, Mask, Tensor], Tensor]:
    xp = route.require_loops("FarthestPoints", "Sample outside the network, and pass the indices in.")
    if k > _MOST_PICKS:
        raise ValueError(
            f"For 'FarthestPoints', 'k' must be at most {_MOST_PICKS} without the CPU kernels, but got {k}."
        )
    route = replace(route.uncut(), has_gradients=False)
    dtype, formulas = metric.working_dtype, formulas_of(route, metric)
    # A metric with an embedding picks the same rows as the Euclidean distance, which takes one launch.
    prepare, embedding = formulas.prepare, formulas.embedding
    matrix = formulas_of(route, replace(metric, kind=MINKOWSKI, may_use_matmul=False)).matrix
    is_embedded = None if embedding is None else embedding.is_embedded
    unembedded = Tensor(math.inf if embedding is None else math.sqrt(embedding.reach), dtype)
    zero, one, infinity, aside = (Tensor(value, dtype) for value in (0, 1, math.inf, 4))
    not_finite, masked, first_step = (Tensor(value, dtype) for value in (_NOT_FINITE, _MASKED, _FIRST_STEP))
    nowhere, checks_start = Tensor(-1, ms.int64), not route.context.has_checked_values

    def by_row(x: Tensor) -> Tensor:
        return ops.reshape(x, (length(x, -3), 1, length(x, -2)))

    def first_distances(x: Tensor, first: Tensor, features: Tensor) -> Tensor:
        least = matrix(xp.take_along_axis(x, first + features, 1), x)
        if is_embedded is None:
            return least
        is_inside = by_row(is_embedded(x))
        return ops.select(ops.logical_and(is_inside, xp.take_along_axis(is_inside, first)), least, unembedded)

    def last_scores(x: Tensor, caps: Tensor, start: Tensor) -> Tensor:
        """Runs the loop, on finite rows [B, N, M], their caps [B, 1, N], and starts [B, 1, 1]."""
        indices, features = xp.row_indices(x), ops.zeros((length(x, -1),), ms.int64)
        start = xp.argmax(ops.cast(caps > masked, dtype) * (one + ops.cast(indices == start, dtype)))
        # A start that is not finite lowers no score, so the first finite row stands in for it.
        first = xp.argmax(ops.cast(caps > zero, dtype) * (one + ops.cast(indices == start, dtype)))
        scores = ops.minimum(
            caps, ops.select(indices == first, infinity, first_distances(x, first, features))
        )
        scores, sources = ops.select(indices == start, first_step, scores), x
        if is_embedded is not None:  # Moves the other rows aside, so that no pick lowers their scores.
            x, sources = ops.select(is_embedded(x), x, aside), ops.select(is_embedded(x), x, -aside)
        step, steps, mark = ms.mutable(1), smaller(length(x, -2), k), first_step
        while step < steps:
            pick, mark = xp.argmax(scores), mark - one
            distances = matrix(xp.take_along_axis(sources, pick + features, 1), x)
            scores = ops.select(indices == pick, mark, ops.minimum(scores, distances))
            step = step + 1
        return scores

    def sample(x: Tensor, mask: Mask, start: Tensor) -> Tensor:
        batch, rows = x.shape[:-2], length(x, -2)
        if is_static(x) and 0 in x.shape[:-1]:
            return ops.zeros(batch + (k,), ms.int64) + nowhere
        entries = ops.shape_mul(batch)
        x = prepare(x)
        x = ops.reshape(x, (entries, rows, length(x, -1)))
        x = x if is_static(x) and x.shape[2] > 0 else xp.pad(x, -1, 1, 0.0)
        is_finite = xp.sum(x - x, 2) == zero
        caps = ops.select(by_row(is_finite), infinity, not_finite)
        if mask is not None:
            caps = ops.reshape(ops.select(mask, ops.reshape(caps, batch + (rows,)), masked), caps.shape)
        is_checked = not checks_start or (is_static(x) and ops.isconstant(start))
        start = ops.reshape(start + ops.zeros(batch, ms.int64), (entries, 1, 1))
        if not is_checked:  # If the device does not raise for a bad start, nothing is picked.
            is_valid = xp.max(ops.select(xp.row_indices(x) == start, caps, -infinity)) > -infinity
            start = start + ops.reshape(raise_unless(xp, is_valid), start.shape)
            caps = ops.select(is_valid, caps, masked)
        # vmap cannot gather from unmapped rows, so x is made to depend on the other operands.
        x = ops.select(ops.reshape(caps > zero, is_finite.shape), x, zero) + ops.cast(start - start, dtype)
        scores = last_scores(ops.stop_gradient(x), caps, start)
        scores = ops.select(ops.logical_and(masked > scores, caps > masked), scores, -infinity)
        scores, picks = xp.stable_topk(scores if mask is None else xp.pad(scores, -1, k, -math.inf), k)
        return ops.stop_gradient(ops.reshape(ops.select(scores > -infinity, picks, nowhere), batch + (k,)))

    return sample
