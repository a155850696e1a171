"""nearest on CANN: a search by a product, or by stable sorts of cdist, and then the winners' distances."""

# ruff: noqa: RUF005 (a graph cannot unpack a dynamic shape)
from __future__ import annotations

import math

import mindspore as ms
from mindspore import Tensor, mint, ops

from ..._bprop.pairs import pair_gradients
from ..._infer.distance import Metric
from ..._infer.nearest import Selection
from ..framework import Function
from ..portable import cosine
from ..portable.common import is_static, length
from ..portable.filter import Mask, admitted, both, filtered, scores_for, within
from ..product.search import search
from ..product.sizes import SPARE, product_may_serve, queries_in_a_turn
from . import matrix, steps
from .attach import Attach, Wanted
from .batches import batch_of, is_one_entry, stacked, stacked_with_masks, unstacked
from .primitives import ASCEND


def _by_sorting(distances: Function, selection: Selection) -> Function:
    k, scores_of = selection.k, scores_for(ms.float32, selection.largest)

    def of_part(
        x1: Tensor, x2: Tensor, x2_mask: Tensor, mask: Mask, own: Tensor | None, radius: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """CANN's TopK does not promise the order of ties."""
        y = distances(x1, x2)
        columns = None if own is None else mint.arange(x2.shape[1], dtype=ms.int64)
        scores = scores_of(y, both(admitted(x2_mask, mask, own, columns), within(y, radius)))
        scores, order = mint.sort(scores, dim=-1, descending=True, stable=True)
        order, is_found = steps.first_columns(order, k), mint.gt(steps.first_columns(scores, k), -math.inf)
        return mint.where(is_found, steps.along(y, order), math.inf), mint.where(is_found, order, -1)

    def run(
        x1: Tensor, x2: Tensor, x2_mask: Tensor, mask: Mask, own: Tensor | None, radius: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        if not (is_static(x1) and is_static(x2)) or 0 in x1.shape + x2.shape:
            return of_part(x1, x2, x2_mask, mask, own, radius)
        height = queries_in_a_turn(x1.shape, x2.shape)
        parts = steps.split(x1, height, 1)
        masks, owns = (
            steps.split_or_none(mask, height, len(parts)),
            steps.split_or_none(own, height, len(parts)),
        )
        found = [of_part(parts[i], x2, x2_mask, masks[i], owns[i], radius) for i in range(len(parts))]
        return steps.joined([part[0] for part in found], 1), steps.joined([part[1] for part in found], 1)

    return run


def _neighbours(x1: Tensor, x2: Tensor, indices: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each query as [B P, 1, M], its neighbours as [B P, k, M], and their rows in all of x2."""
    (entries, rows, features), columns, k = x1.shape, x2.shape[1], indices.shape[2]
    starts = ops.reshape(mint.arange(entries, dtype=ms.int64) * columns, (entries, 1, 1))
    places = ops.reshape(mint.add(mint.clamp(indices, 0), starts), (entries * rows * k,))
    others = steps.rows_at(ops.reshape(x2, (entries * columns, features)), places)
    return (
        ops.reshape(x1, (entries * rows, 1, features)),
        ops.reshape(others, (entries * rows, k, features)),
        places,
    )


def _nearest_gradients(metric: Metric, wanted: Wanted) -> Function:
    terms_of, (wants_x1, wants_x2) = (
        pair_gradients(matrix.exponent(metric), metric.squared, ms.float32),
        wanted,
    )

    def run(x1: Tensor, x2: Tensor, picks: Tensor, y: Tensor, dy: Tensor) -> tuple[Tensor | None, ...]:
        batch, as_one = y.shape[:-2], is_one_entry(x2)
        left, right = stacked(x1, batch, as_one), stacked(x2, batch, as_one)
        queries, others, places = _neighbours(left, right, stacked(picks, batch, as_one))
        pairs, features = others.shape[:2] + (1,), left.shape[2]
        weights = ops.reshape(mint.where(mint.ge(picks, 0), dy, 0.0), pairs)
        terms, dx1, dx2 = terms_of(mint.sub(queries, others), ops.reshape(y, pairs), weights), None, None
        if wants_x1:
            dx1 = unstacked(ops.reshape(mint.sum(terms, 1), left.shape), batch, as_one, x1)
        if wants_x2:
            zeros = mint.zeros((right.shape[0] * right.shape[1], features))
            sums = steps.added_at(zeros, places, ops.reshape(-terms, (places.shape[0], features)))
            dx2 = unstacked(ops.reshape(sums, right.shape), batch, as_one, x2)
        return dx1, dx2

    return run


def nearest(metric: Metric, selection: Selection) -> Function:
    matrix.require_dtypes("Nearest", metric)
    distances, attach = matrix.by_differences("Nearest", metric), Attach(_nearest_gradients, metric)
    k, is_cosine = selection.k, metric.is_cosine
    if is_cosine:
        distances = cosine.between_unit_rows(ASCEND, distances, ms.float32)
    by_sorting, has_product = (
        _by_sorting(distances, selection),
        matrix.suits_a_product(metric) and not selection.largest,
    )
    by_product = search(steps, k, metric, by_sorting)

    def run(
        x1: Tensor, x2: Tensor, x2_mask: Mask, mask: Mask, own: Tensor | None, radius: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        left, right, x2_mask, mask, own = stacked_with_masks(x1, x2, x2_mask, mask, own)
        if has_product and product_may_serve(left, right) and right.shape[1] > 2 * (k + SPARE):
            y, indices = by_product(left, right, x2_mask, mask, own)
        else:
            y, indices = by_sorting(left, right, x2_mask, mask, own, radius)
        shape = batch_of(x1, x2) + (length(x1, -2), k)
        y, indices = ops.reshape(y, shape), ops.stop_gradient(ops.reshape(indices, shape))
        # The gradient rule is that of the squares.
        return attach(x1, x2, indices, y * 2) * 0.5 if is_cosine else attach(x1, x2, indices, y), indices

    return filtered(run, ASCEND, metric, selection)
