"""Which pairs count, on the routes that are built from primitives. None stands for a mask that admits all."""

# ruff: noqa: RUF005 (a graph cannot unpack a dynamic shape)
from __future__ import annotations

import math
from typing import Any, Optional

import mindspore as ms
import numpy as np
from mindspore import Tensor, mint, ops

from ..._infer.distance import Metric
from ..._infer.nearest import Selection
from ..._infer.tensor import numpy_float
from ..framework import Function
from ..framework.scalar import as_float_scalar
from . import cosine
from .common import is_static, length, widest_dtype, with_axis
from .primitives import Primitives

Mask = Optional[Tensor]


def both(one: Mask, other: Mask) -> Mask:
    if one is None:
        return other
    return one if other is None else ops.logical_and(one, other)


def admitted(x2_mask: Mask, mask: Mask, own: Tensor | None, columns: Tensor | None) -> Mask:
    """For [..., P, R]. ``own`` [..., P, 1] is each query's own row of x2, among the numbers ``columns``."""
    if x2_mask is not None and not (is_static(x2_mask) and x2_mask.ndim == 0):
        x2_mask = with_axis(x2_mask, -2)
    return both(both(x2_mask, mask), None if own is None else ops.not_equal(own, columns))


def radius_for(dtype: Any) -> Function:
    """Builds radius -> a tensor. A float64 one stays so, since rounding it up would admit too much."""
    wide = widest_dtype(dtype)

    def run(radius: Any) -> Tensor | None:
        if radius is None:
            return None
        is_wide = isinstance(radius, Tensor) and radius.dtype == ms.float64
        return as_float_scalar(radius, wide if is_wide else dtype)

    return run


def within(distances: Tensor, radius: Tensor | None) -> Mask:
    """Not by `<=`, which ONNX export writes as `not >`."""
    if radius is None:
        return None
    distances = ops.cast(distances, radius.dtype)
    return ops.logical_or(distances < radius, distances == radius)


def scores_for(dtype: Any, largest: bool) -> Function:
    """Builds (distances, admitted) -> numbers that fall from the best distance to NaN; -inf if left out.

    Every float is a distance, so room must be made. A product with the float below 1 takes each normal
    number to its neighbour towards 0, and so merges none. Two leave places for the worst infinity and NaN.
    """
    info = np.finfo(numpy_float(dtype))
    step, signed_step = (
        Tensor(1 - info.epsneg, dtype),
        Tensor((1 - info.epsneg) * (1 if largest else -1), dtype),
    )
    lowest, left_out = Tensor(info.min), Tensor(-math.inf, dtype)

    def run(distances: Tensor, is_admitted: Mask) -> Tensor:
        scores = distances * signed_step
        scores = ops.select(scores == left_out, lowest, scores) * step
        scores = ops.select(distances == distances, scores, lowest)
        # Not on the inputs: vmap miscompiles a graph that stops the gradient of an unmapped tensor.
        return ops.stop_gradient(scores if is_admitted is None else ops.select(is_admitted, scores, left_out))

    return run


def by_kind(x2_mask: Mask, mask: Mask) -> tuple[Mask, Mask, Mask]:
    """Masks of x2's rows, of the queries as [..., P, 1], and of pairs. The first two cost far less."""
    if mask is None or not is_static(mask):
        return x2_mask, None, mask
    if mask.ndim < 2 or mask.shape[-2] == 1:
        return both(x2_mask, ops.reshape(mask, mask.shape[:-2] + mask.shape[-1:])), None, None
    return (x2_mask, mask, None) if mask.shape[-1] == 1 else (x2_mask, None, mask)


def _with_false(mask: Tensor, count: int) -> Tensor:
    return mint.cat((mask, mint.zeros(mask.shape[:-1] + (count,), dtype=ms.bool_)), -1)


def filtered(search: Function, primitives: Primitives, metric: Metric, selection: Selection) -> Function:
    """A route's nearest, from its ``search(x1, x2, x2_mask, mask, own, radius)``.

    That gets at least k rows, in the working dtype and for the cosine of unit length. It needs to heed
    the radius only for the farthest rows.
    """
    dtype, out_dtype, is_cosine = metric.working_dtype, metric.out_dtype, metric.is_cosine
    k, is_filtered, exclude_self, largest = (
        selection.k,
        selection.is_filtered,
        selection.exclude_self,
        selection.largest,
    )
    normalised, as_radius = cosine.unit_rows(primitives, metric.working_dtype), radius_for(dtype)
    counting, with_zero_rows = primitives.counting, primitives.with_zero_rows
    zero, empty = Tensor(0, dtype), Tensor(-math.inf if largest else math.inf, dtype)
    nowhere = Tensor(-1, ms.int64)

    def run(x1: Tensor, x2: Tensor, x2_mask: Mask, mask: Mask, radius: Any) -> tuple[Tensor, Tensor]:
        x1, x2 = ops.cast(x1, dtype), ops.cast(x2, dtype)
        if is_cosine:
            x1, x2 = normalised(x1), normalised(x2)
        radius = as_radius(radius)
        x2_mask, query_mask, mask = by_kind(x2_mask, mask)
        if query_mask is not None:
            x1 = ops.select(query_mask, x1, zero)  # NaN would be slow to search for.
        if is_filtered and not (is_static(x2) and x2.shape[-2] >= k):
            every_row = mint.ones((length(x2, -2),), dtype=ms.bool_)
            x2, x2_mask = with_zero_rows(x2, k), _with_false(both(every_row, x2_mask), k)
            mask = None if mask is None else _with_false(both(every_row, mask), k)
        own = with_axis(counting(length(x1, -2)), -1) if exclude_self else None
        y, indices = search(x1, x2, x2_mask, mask, own, radius if largest else None)
        is_kept = both(query_mask, within(y, radius))
        if is_kept is not None:
            indices = ops.select(is_kept, indices, nowhere)
        if is_filtered:
            y = ops.select(indices > nowhere, y, empty)
        return ops.cast(y, out_dtype), indices

    return run
