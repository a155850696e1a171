"""nearest and ball_query: a search without gradients, and then the winners again, for theirs."""

# ruff: noqa: RUF005 (a graph cannot unpack a dynamic shape)
from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from ..._infer.metric import Metric
from ..._infer.nearest import Selection
from ..framework import Function
from ..framework.scalar import as_float_scalar
from .admission import Admission, Mask, both, own_rows, rows_pair_up, within
from .batches import search_on_stacks
from .common import batch_shape, is_static, length
from .metrics import measure_of
from .product.search import search as search_by_product
from .route import Route
from .sizes import SPARE
from .sorting import by_sorting


def _search(route: Route, metric: Metric, selection: Selection) -> Function:
    """Builds (x1, x2, admission) -> (distances, indices)."""
    route = route._replace(has_gradients=False)
    verbs, k, dtype = route.verbs, selection.k, metric.working_dtype
    measure = measure_of(route, metric)
    if measure.embedding is None or not (route.has_product(metric) and route.has_loops):
        return by_sorting(verbs, measure, selection, dtype)
    # This is for the queries that defeat a product.
    exactly = by_sorting(verbs, measure_of(route, replace(metric, may_use_product=False)), selection, dtype)
    if selection.largest or selection.is_ball:
        return exactly
    by_product = search_on_stacks(search_by_product(verbs, k, measure.embedding, exactly), verbs.DTYPE)

    def run(x1: Tensor, x2: Tensor, admission: Admission) -> Any:
        has_room = verbs.can_multiply(x1, x2) and x2.shape[-2] > 2 * (k + SPARE)
        return (by_product if has_room else exactly)(x1, x2, admission)

    return run


def with_gradients_of(route: Route, metric: Metric) -> Function:
    """Builds (x1, x2, distances, indices) -> those distances, with the gradients of their P x k pairs."""
    verbs, matrix = route.verbs, measure_of(route, replace(metric, may_use_product=False)).matrix
    dtype = metric.working_dtype
    zero, infinity, nowhere = Tensor(0, dtype), Tensor(math.inf, dtype), Tensor(-1, ms.int64)

    def rows_at(x: Tensor, indices: Tensor) -> Tensor:
        """From x[..., n, M] and indices[..., P, k], whose batch x broadcasts to, the rows as [B P, k, M]."""
        entries, rows, features = ops.shape_mul(x.shape[:-2]), length(x, -2), length(x, -1)
        places = indices + ops.reshape(verbs.counting(entries, ms.int64) * rows, x.shape[:-2] + (1, 1))
        queries, k = ops.shape_mul(places.shape[:-1]), length(places, -1)
        picked = verbs.rows_at(
            ops.reshape(x, (entries * rows, features)), ops.reshape(places, (queries * k,))
        )
        return ops.reshape(ops.cast(picked, dtype), (queries, k, features))

    def run(x1: Tensor, x2: Tensor, y: Tensor, indices: Tensor) -> Tensor:
        # From the indices, since vmap fails at a Gather that has no mapped input.
        first = verbs.taken(indices, verbs.counting(1), -1)
        own = first - first + ops.expand_dims(verbs.row_numbers(x1), -1)
        # An empty place reads row 0, and its gradient of 0 adds nothing there.
        others = indices * ops.cast(indices > nowhere, ms.int64)
        x2 = verbs.for_summing(x2 if is_static(x2) else verbs.padded(x2, -2, 1, 0.0))
        again = ops.reshape(matrix(rows_at(verbs.for_summing(x1), own), rows_at(x2, others)), y.shape)
        # Its last bits may differ, so it lends only its gradient to the distances that were sorted.
        # It is used once, since a graph adds gradients by AddN, a legacy operator on Ascend.
        frozen = ops.stop_gradient(again)
        is_finite = infinity > ops.abs(frozen)
        return ops.select(is_finite, y, zero) + (again - ops.select(is_finite, frozen, zero))

    return run


def nearest(route: Route, metric: Metric, selection: Selection) -> Function:
    verbs, dtype, out_dtype = route.verbs, metric.working_dtype, metric.out_dtype
    k, largest, is_filtered = selection.k, selection.largest, selection.is_filtered
    is_ball, pads_with_first = selection.is_ball, selection.pads_with_first
    wide = ms.float64 if route.keeps_float64 else dtype
    prepared, search = measure_of(route, metric).rows, _search(route, metric, selection)
    own, pair_up = own_rows(verbs, selection.exclude_self), rows_pair_up(verbs, selection.exclude_self)
    checks_radius, is_signed = not route.context.has_checked_values, metric.kind.is_signed
    with_gradients = with_gradients_of(route, metric) if route.is_differentiated else None
    zero, nowhere, first_place = Tensor(0, dtype), Tensor(-1, ms.int64), Tensor([0], ms.int64)
    empty, nan = Tensor(-math.inf if largest else math.inf, dtype), Tensor(math.nan, dtype)

    def as_radius(radius: Any) -> Tensor | None:
        """A float64 one stays so, since rounding it up would admit too much."""
        if radius is None:
            return None
        radii = as_float_scalar(
            radius, wide if isinstance(radius, Tensor) and radius.dtype == ms.float64 else dtype
        )
        return radii if is_static(radii) and radii.ndim == 0 else verbs.with_axis(radii, -1)

    def is_allowed(radii: Tensor) -> Tensor:
        return radii == radii if is_signed else ops.abs(radii) == radii

    def by_kind(x2_mask: Mask, mask: Mask) -> tuple[Mask, Mask, Mask]:
        """Masks of x2's rows, of the queries as [..., P, 1], and of pairs. The first two cost far less."""
        if mask is None or not verbs.knows_sizes(mask):
            return x2_mask, None, mask
        if mask.ndim < 2 or mask.shape[-2] == 1:
            return both(x2_mask, ops.reshape(mask, mask.shape[:-2] + mask.shape[-1:])), None, None
        return (x2_mask, mask, None) if mask.shape[-1] == 1 else (x2_mask, None, mask)

    def of_nothing(queries: tuple[int, ...]) -> Any:
        y, indices = ops.zeros(queries + (k,), dtype) + empty, ops.zeros(queries + (k,), ms.int64) + nowhere
        found = ops.cast(y, out_dtype), indices
        return found + (ops.zeros(queries, ms.int64),) if is_ball else found

    def padded(x: Tensor, is_found: Tensor) -> Tensor:
        return ops.select(is_found, x, verbs.taken(x, first_place, -1))

    def run(x1: Tensor, x2: Tensor, x2_mask: Mask, mask: Mask, radius: Any) -> Any:
        if is_static(x1) and is_static(x2) and 0 in x1.shape[:-1] + x2.shape[:-1]:
            return of_nothing(batch_shape(x1.shape, x2.shape) + x1.shape[-2:-1])
        is_variable = isinstance(radius, Tensor) or not ops.isconstant(radius)
        x1, x2, radius = prepared(x1), prepared(x2), as_radius(radius)
        # A graph cannot refuse these values, so such a query finds nothing, at distances of NaN.
        is_valid = both(pair_up(x1, x2), is_allowed(radius) if checks_radius and is_variable else None)
        x2_mask, query_mask, mask = by_kind(x2_mask, mask)
        if query_mask is not None:
            x1 = ops.select(query_mask, x1, zero)  # NaN would be slow to search for.
        query_mask = both(query_mask, is_valid)
        # The nearest rows can be held to the radius afterwards.
        early, late = (radius, None) if largest or is_ball else (None, radius)
        found = search(x1, x2, (x2_mask, mask, own(x1), early))
        if with_gradients is not None:
            # After a graph with a write in place, MindSpore lets zeros flow past the search's own stops.
            found = [ops.stop_gradient(part) for part in found]
        y, indices, is_kept = found[0], found[1], both(query_mask, within(verbs, found[0], late))
        if is_kept is not None:
            indices = ops.select(is_kept, indices, nowhere)
        if pads_with_first:
            y, indices = padded(y, indices > nowhere), padded(indices, indices > nowhere)
        if with_gradients is not None:
            y = with_gradients(x1, x2, y, indices)
        if is_filtered:
            y = ops.select(
                indices > nowhere, y, empty if is_valid is None else ops.select(is_valid, empty, nan)
            )
        if not is_ball:
            return ops.cast(y, out_dtype), indices
        counts = ops.cast(found[2], ms.int64)
        counts = counts if query_mask is None else counts * ops.cast(query_mask, ms.int64)
        return ops.cast(y, out_dtype), indices, ops.squeeze(counts, -1)

    return route.guard_search(run, measure_of(route, metric)) if is_filtered else run
