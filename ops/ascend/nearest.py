"""nearest on CANN: a search by a product, or by stable sorts of cdist, and then the winners' distances."""

# ruff: noqa: RUF005 (a graph cannot unpack a dynamic shape)
from __future__ import annotations

import math

import mindspore as ms
from mindspore import Tensor, mint, ops

from ..._bprop.pairs import pair_gradients
from ..._infer.distance import Metric
from ..framework import Function
from ..portable.common import is_static, length
from ..portable.nearest import scores_for
from ..product.search import search
from ..product.sizes import SPARE, product_may_serve, queries_in_a_turn
from . import matrix, platform, steps
from .attach import Attach, Wanted
from .batches import batch_of, is_one_entry, stacked, unstacked

_EVERY_ROW = Tensor([True])


def _by_sorting(distances: Function, k: int) -> Function:
    scores_of = scores_for(ms.float32)

    def of_part(x1: Tensor, x2: Tensor, mask: Tensor) -> Tensor:
        """CANN's TopK does not promise the order of ties."""
        scores, order = mint.sort(scores_of(distances(x1, x2), mask), dim=-1, descending=True, stable=True)
        return mint.where(
            mint.gt(steps.first_columns(scores, k), -math.inf), steps.first_columns(order, k), -1
        )

    def run(x1: Tensor, x2: Tensor, mask: Tensor) -> Tensor:
        if not (is_static(x1) and is_static(x2)) or 0 in x1.shape + x2.shape:
            return of_part(x1, x2, mask)
        parts = steps.split(x1, queries_in_a_turn(x1.shape, x2.shape), 1)
        return steps.joined([of_part(part, x2, mask) for part in parts], 1)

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


def nearest(metric: Metric, k: int) -> Function:
    platform.require_dtype("Nearest", metric.dtype, matrix.DTYPES)
    distances, attach = matrix.by_differences("Nearest", metric), Attach(_nearest_gradients, metric)
    by_sorting, has_product, out_dtype = (
        _by_sorting(distances, k),
        matrix.suits_a_product(metric),
        metric.out_dtype,
    )
    by_product = search(steps, k, metric.squared, by_sorting)

    def run(x1: Tensor, x2: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        x1, x2, mask = (
            ops.cast(x1, ms.float32),
            ops.cast(x2, ms.float32),
            _EVERY_ROW if mask is None else mask,
        )
        batch, columns = batch_of(x1, x2), length(x2, -2)
        as_one = is_one_entry(x2) and is_static(mask) and ops.shape_mul(mask.shape[:-1]) == 1
        left, right = stacked(x1, batch, as_one), stacked(x2, batch, as_one)
        mask = ops.broadcast_to(
            ops.reshape(mask, (-1,)) if as_one else mask, ((1,) if as_one else batch) + (columns,)
        )
        mask = ops.reshape(mask, right.shape[:2])
        takes_product = has_product and product_may_serve(left, right) and columns > 2 * (k + SPARE)
        indices = ops.stop_gradient((by_product if takes_product else by_sorting)(left, right, mask))

        queries, others, _ = _neighbours(left, right, indices)
        shape = batch + (length(x1, -2), k)
        indices = ops.reshape(indices, shape)
        y = mint.where(mint.ge(indices, 0), ops.reshape(distances(queries, others), shape), math.inf)
        return ops.cast(attach(x1, x2, indices, y), out_dtype), indices

    return run
