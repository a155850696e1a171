"""nearest and ball_query: search without gradients, then recompute the pairs found, with gradients."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import mindspore as ms
from mindspore import Tensor, ops

from ..._infer.metric import Metric
from ..._infer.nearest import Selection
from ..._infer.tensor import Shape
from ..framework import Binary, Function, Pair, Tensors
from ..framework.branches import truth
from ..framework.custom_vjp import CustomVjp
from ..framework.scalar import as_float_scalar
from .array_ops import LoopOps
from .batches import search_at_rank_3
from .common import batch_shape, is_static, length
from .expansion.search import rerank_search
from .filter import Filter, Mask, Search, both, has_equal_rows, own_rows, within
from .formulas import Vjp
from .metrics import formulas_of
from .route import Route
from .sizes import SPARE
from .sorting import by_sorting


def _search(route: Route, metric: Metric, selection: Selection) -> Search:
    route = replace(route, has_gradients=False)
    xp, k, dtype, formulas = route.loop_xp, selection.k, metric.working_dtype, formulas_of(route, metric)
    if xp is None or formulas.embedding is None or not route.has_matmul(metric):
        return by_sorting(route, formulas, selection, dtype)
    exactly = by_sorting(route, formulas_of(route, replace(metric, may_use_matmul=False)), selection, dtype)
    if selection.largest or selection.is_ball:
        return exactly
    reranked, wide = rerank_search(xp, k, formulas.embedding, exactly), xp.MATMUL_DTYPE

    def has_room(x1: Tensor, x2: Tensor) -> bool:
        return xp.can_matmul(x1, x2) and x2.shape[-2] > 2 * (k + SPARE)

    def of_rank_3(x1: Tensor, x2: Tensor, pair_filter: Filter) -> Tensors:
        if xp.cuts_at_run_time(x1, x2) and not has_room(x1, x2):
            return exactly(x1, x2, pair_filter)
        return reranked(ops.cast(x1, wide), ops.cast(x2, wide), pair_filter)

    batched, can_nest_loops = search_at_rank_3(xp, of_rank_3, k), route.context.can_nest_loops

    def by_either(x1: Tensor, x2: Tensor, pair_filter: Filter) -> Tensors:
        is_batched = can_nest_loops if xp.cuts_at_run_time(x1, x2) else has_room(x1, x2)
        return (batched if is_batched else exactly)(x1, x2, pair_filter)

    return by_either


def attach_gradients(route: Route, metric: Metric) -> Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]:
    """Builds (x1, x2, distances, indices) -> those distances, with the gradients of their P x k pairs."""
    xp, formulas = cast(LoopOps, route.xp), formulas_of(route.uncut(), replace(metric, may_use_matmul=False))
    dtype, matrix, of_pairs = metric.working_dtype, formulas.matrix, cast(Vjp, formulas.block_vjp)
    zero, infinity, nowhere = Tensor(0, dtype), Tensor(math.inf, dtype), Tensor(-1, ms.int64)

    def flattened(x: Tensor, indices: Tensor) -> Pair:
        """x[..., n, M] as a matrix, and indices[..., P, k] of its rows as [B P, k]."""
        entries, rows = ops.shape_mul(x.shape[:-2]), length(x, -2)
        flat = indices + ops.reshape(xp.arange(entries, ms.int64) * rows, x.shape[:-2] + (1, 1))
        flat = ops.reshape(flat, (ops.shape_mul(flat.shape[:-1]), length(flat, -1)))
        return ops.reshape(x, (entries * rows, length(x, -1))), flat

    def both_sides(x1: Tensor, x2: Tensor, indices: Tensor) -> tuple[Pair, Pair]:
        # Each query's own index is derived from `indices`, since vmap fails on a Gather with no mapped input.
        first = xp.take(indices, xp.arange(1), -1)
        own = first - first + ops.expand_dims(xp.row_indices(x1), -1)
        # An empty place reads row 0, and its gradient of 0 adds nothing there.
        return flattened(x1, own), flattened(x2, indices * ops.cast(indices > nowhere, ms.int64))

    def picked(take: Binary, x: Tensor, flat: Tensor) -> Tensor:
        rows = take(x, ops.reshape(flat, (flat.shape[0] * flat.shape[1],)))
        return ops.reshape(ops.cast(rows, dtype), flat.shape + (x.shape[1],))

    def by_autodiff(x1: Tensor, x2: Tensor, y: Tensor, indices: Tensor) -> Tensor:
        x2 = xp.widen_for_sum(x2 if is_static(x2) else xp.pad(x2, -2, 1, 0.0))
        left, right = both_sides(xp.widen_for_sum(x1), x2, indices)
        recomputed = ops.reshape(matrix(picked(xp.take_rows, *left), picked(xp.take_rows, *right)), y.shape)
        # The recomputed distances give only the gradient, since their last bits may differ from the sorted
        # ones. They are used once, since a graph adds gradients by AddN, a legacy operator on Ascend.
        frozen = ops.stop_gradient(recomputed)
        is_finite = infinity > ops.abs(frozen)
        return ops.select(is_finite, y, zero) + (recomputed - ops.select(is_finite, frozen, zero))

    def found(x1: Tensor, x2: Tensor, y: Tensor, indices: Tensor) -> Tensor:
        return y

    def take(x: Tensor, indices: Tensor) -> Tensor:
        return xp.take(x, indices, 0)

    def scattered(rows: Tensor, x: Tensor, flat: Tensor, shape: Shape) -> Tensor:
        rows = xp.widen_for_sum(ops.reshape(rows, (-1, x.shape[1])))
        sums = xp.index_add(ops.zeros(x.shape, rows.dtype), ops.reshape(flat, (-1,)), rows)
        return ops.cast(ops.reshape(sums, shape), dtype)

    def vjp(x1: Tensor, x2: Tensor, given: Tensor, indices: Tensor, y: Tensor, dy: Tensor) -> Any:
        if truth(ops.shape_mul(y.shape) * ops.shape_mul(x2.shape) == 0):
            return ops.zeros(x1.shape, dtype), ops.zeros(x2.shape, dtype), None, None
        left, right = both_sides(x1, x2, indices)
        # An empty place reads a row that may be NaN. At an infinite distance, a gradient of 0 adds nothing.
        shape, y = (right[1].shape[0], 1, right[1].shape[1]), ops.select(indices > nowhere, y, infinity)
        a, b = of_pairs(
            picked(take, *left), picked(take, *right), ops.reshape(y, shape), ops.reshape(dy, shape)
        )
        return (
            scattered(a, left[0], left[1], x1.shape),
            scattered(b, right[0], right[1], x2.shape),
            None,
            None,
        )

    # A graph may never be differentiated, so there it is the backward pass that visits the pairs again.
    if route.context.is_eager or not route.context.can_use_custom_vjp or formulas.block_vjp is None:
        return by_autodiff
    by_vjp, is_mappable = CustomVjp(route.context, found, lambda _: vjp), route.can_map_search_vjp

    def by_either(x1: Tensor, x2: Tensor, y: Tensor, indices: Tensor) -> Any:
        return (by_vjp if is_mappable or xp.cuts_at_run_time(x1, x2) else by_autodiff)(x1, x2, y, indices)

    return by_either


def nearest(route: Route, metric: Metric, selection: Selection) -> Function:
    xp, dtype, out_dtype = route.xp, metric.working_dtype, metric.out_dtype
    k, largest, is_filtered = selection.k, selection.largest, selection.is_filtered
    is_ball, pads_with_first, exclude_self = (
        selection.is_ball,
        selection.pads_with_first,
        selection.exclude_self,
    )
    wide, formulas = ms.float64 if route.keeps_float64 else dtype, formulas_of(route, metric)
    prepare, search = formulas.prepare, _search(route, metric, selection)

    checks_radius, is_signed = not route.context.has_checked_values, metric.kind.is_signed
    with_gradients = attach_gradients(route, metric) if route.is_differentiated else None
    zero, nowhere, first_place = Tensor(0, dtype), Tensor(-1, ms.int64), Tensor([0], ms.int64)
    empty, nan = Tensor(-math.inf if largest else math.inf, dtype), Tensor(math.nan, dtype)

    def as_radius(radius: Any) -> Tensor | None:
        """A float64 radius stays float64, since rounding it up would let too many pairs pass."""
        if radius is None:
            return None
        is_wide = isinstance(radius, Tensor) and radius.dtype == ms.float64
        radii = as_float_scalar(radius, wide if is_wide else dtype)
        return radii if is_static(radii) and radii.ndim == 0 else xp.expand_dims(radii, -1)

    def is_allowed(radii: Tensor) -> Tensor:
        return radii == radii if is_signed else ops.abs(radii) == radii

    def split_mask(x2_mask: Mask, mask: Mask) -> tuple[Mask, Mask, Mask]:
        """Classifies `mask` by its shape: of x2's rows, of queries [..., P, 1], or of pairs (the dearest)."""
        if mask is None or not xp.has_static_shape(mask):
            return x2_mask, None, mask
        if mask.ndim < 2 or mask.shape[-2] == 1:
            return both(x2_mask, ops.reshape(mask, mask.shape[:-2] + mask.shape[-1:])), None, None
        return (x2_mask, mask, None) if mask.shape[-1] == 1 else (x2_mask, None, mask)

    def empty_result(queries: tuple[int, ...]) -> Any:
        y, indices = ops.zeros(queries + (k,), dtype) + empty, ops.zeros(queries + (k,), ms.int64) + nowhere
        found = ops.cast(y, out_dtype), indices
        return found + (ops.zeros(queries, ms.int64),) if is_ball else found

    def pad_with_first(x: Tensor, is_found: Tensor) -> Tensor:
        return ops.select(is_found, x, xp.take(x, first_place, -1))

    def neighbours(x1: Tensor, x2: Tensor, x2_mask: Mask, mask: Mask, radius: Any) -> Any:
        if is_static(x1) and is_static(x2) and 0 in x1.shape[:-1] + x2.shape[:-1]:
            return empty_result(batch_shape(x1.shape, x2.shape) + x1.shape[-2:-1])
        is_variable = isinstance(radius, Tensor) or not ops.isconstant(radius)
        x1, x2, radius = prepare(x1), prepare(x2), as_radius(radius)
        # A graph cannot raise, so a query with bad values finds nothing, at distances of NaN.
        is_valid = has_equal_rows(xp, x1, x2) if exclude_self else None
        is_valid = both(is_valid, is_allowed(radius)) if checks_radius and is_variable else is_valid
        x2_mask, query_mask, mask = split_mask(x2_mask, mask)
        if query_mask is not None:
            x1 = ops.select(query_mask, x1, zero)  # NaN would be slow to search for.
        query_mask = both(query_mask, is_valid)
        # For the nearest rows, the radius is cheaper to apply after the search.
        early, late = (radius, None) if largest or is_ball else (None, radius)
        found = search(x1, x2, (x2_mask, mask, own_rows(xp, x1) if exclude_self else None, early))
        if with_gradients is not None:
            # After a graph with a write in place, MindSpore ignores the stop_gradient inside the search.
            found = (*map(ops.stop_gradient, found),)
        y, indices, is_kept = found[0], found[1], both(query_mask, within(xp, found[0], late))
        if is_kept is not None:
            indices = ops.select(is_kept, indices, nowhere)
        if pads_with_first:
            y, indices = pad_with_first(y, indices > nowhere), pad_with_first(indices, indices > nowhere)
        if with_gradients is not None:
            y = with_gradients(x1, x2, y, indices)
        if is_filtered:
            filler = empty if is_valid is None else ops.select(is_valid, empty, nan)
            y = ops.select(indices > nowhere, y, filler)
        if not is_ball:
            return ops.cast(y, out_dtype), indices
        counts = found[2] if query_mask is None else found[2] * ops.cast(query_mask, ms.int64)
        return ops.cast(y, out_dtype), indices, ops.squeeze(counts, -1)

    return route.guard_search(neighbours, formulas) if is_filtered else neighbours
