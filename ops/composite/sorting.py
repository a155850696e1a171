"""The k best rows by a stable sort of all distances."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..._infer.nearest import Selection
from ..._infer.tensor import numpy_float
from ..framework import Pair, Tensors
from .array_ops import ArrayOps
from .blocks import reduce_rows
from .common import is_static, length
from .filter import Mask, Search
from .formulas import Formulas
from .route import Route
from .sizes import MOST_IN_FLOAT32


def _scores(xp: ArrayOps, dtype: ms.Type, largest: bool) -> Callable[[Tensor, Mask], Tensor]:
    """Builds (distances, mask) -> sort keys: highest for the best distance, then NaN, and -inf if masked.

    Every float is a possible distance, so two keys must be freed. Multiplying by the float below 1 moves each
    normal number one step towards 0, and merges only the very smallest. Doing that twice frees the two lowest
    finite keys, for the worst infinity and for NaN.
    """
    info = np.finfo(numpy_float(dtype))
    step = Tensor(1 - info.epsneg, dtype)
    signed_step = Tensor((1 - info.epsneg) * (1 if largest else -1), dtype)
    lowest, left_out = Tensor(info.min), Tensor(-math.inf, dtype)

    def scores_of(distances: Tensor, is_kept: Mask) -> Tensor:
        scores = distances * signed_step
        scores = xp.masked_fill(scores, scores == left_out, lowest) * step
        scores = xp.keep_where(scores, distances == distances, lowest)
        if is_kept is not None:
            scores = xp.keep_where(scores, xp.broadcast_operand(is_kept, scores.shape), left_out)
        return ops.stop_gradient(scores)  # Here, since vmap miscompiles stop_gradient of an unmapped input.

    return scores_of


def by_sorting(route: Route, formulas: Formulas, selection: Selection, dtype: ms.Type) -> Search:
    """A ball query ranks the rows in the ball by their indices."""
    xp, k, is_filtered, is_ball = route.xp, selection.k, selection.is_filtered, selection.is_ball
    scores_of, is_numbered = _scores(xp, dtype, selection.largest), is_ball and route.loop_xp is not None
    left_out, nowhere = Tensor(-math.inf, dtype), Tensor(-1, ms.int64)
    half_left_out = Tensor(-math.inf, ms.float16)

    def by_index(is_kept: Tensor) -> Pair:
        """Distinct keys need no stable sort. ONNX's `stable_topk` is no sort, so there all keys tie."""
        if not is_numbered:
            return xp.keep_where(ops.cast(is_kept, dtype), is_kept, left_out), left_out
        columns = length(is_kept, -1)
        floor = half_left_out if ops.isconstant(columns) and columns <= xp.MOST_HALF_KEYS else left_out
        keys = xp.broadcast_operand(ops.cast(-xp.arange(columns), floor.dtype), is_kept.shape)
        return xp.keep_where(keys, is_kept, floor), floor

    def highest(scores: Tensor) -> Pair:
        columns = length(scores, -1)  # An exported file must not branch on it.
        if is_numbered and (ops.isconstant(columns) or xp.has_run_time_cuts) and columns <= MOST_IN_FLOAT32:
            scores, indices = xp.topk(scores, k)
            return scores, ops.cast(indices, ms.int64)
        return xp.stable_topk(scores, k)

    def taken(y: Tensor, indices: Tensor) -> Tensor:
        """`take_along_axis`, which vmap refuses if only the indices are mapped, as through a mask."""
        starts = ops.reshape(
            xp.arange(ops.shape_mul(y.shape) // y.shape[-1], ms.int64) * y.shape[-1], y.shape[:-1] + (1,)
        )
        return ops.reshape(
            xp.take(ops.reshape(y, (-1,)), ops.reshape(indices + starts, (-1,)), 0), indices.shape
        )

    def best(y: Tensor, is_kept: Any) -> Tensors:
        y = ops.stop_gradient(y)
        scores, floor = by_index(is_kept) if is_ball else (scores_of(y, is_kept), left_out)
        if is_filtered and not (xp.has_static_shape(y) and y.shape[-1] >= k):
            y, scores = xp.pad(y, -1, k, 0.0), xp.pad(scores, -1, k, -math.inf)
        scores, indices = highest(scores)
        may_be_mapped = is_kept is not None and xp.may_be_mapped and is_static(y)
        y = taken(y, indices) if may_be_mapped else xp.take_along_axis(y, indices)
        indices = ops.select(scores > floor, indices, nowhere)
        if not is_ball:
            return y, indices
        return y, indices, ops.cast(xp.count_in_rows(is_kept), ms.int64)

    return reduce_rows(xp, formulas, best, [(dtype, k), (ms.int64, k)] + [(ms.int64, 1)] * is_ball)
