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
from ..framework import Tensors
from .array_ops import ArrayOps
from .blocks import reduce_rows
from .filter import Mask, Search
from .formulas import Formulas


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


def by_sorting(xp: ArrayOps, formulas: Formulas, selection: Selection, dtype: ms.Type) -> Search:
    """In a ball query all rows in the ball tie, so they stay in index order."""
    k, is_filtered, scores_of = selection.k, selection.is_filtered, _scores(xp, dtype, selection.largest)
    left_out, nowhere = Tensor(-math.inf, dtype), Tensor(-1, ms.int64)
    is_ball = selection.is_ball

    def in_order(is_kept: Tensor) -> Tensor:
        return xp.keep_where(ops.cast(is_kept, dtype), is_kept, left_out)

    def best(y: Tensor, is_kept: Any) -> Tensors:
        y = ops.stop_gradient(y)
        scores = in_order(is_kept) if is_ball else scores_of(y, is_kept)
        if is_kept is not None and xp.may_be_mapped:
            # vmap cannot gather from y if only the mask is mapped.
            y = ops.select(scores > left_out, y, scores)
        if is_filtered and not (xp.has_static_shape(y) and y.shape[-1] >= k):
            y, scores = xp.pad(y, -1, k, 0.0), xp.pad(scores, -1, k, -math.inf)
        scores, indices = xp.stable_topk(scores, k)
        y, indices = xp.take_along_axis(y, indices), ops.select(scores > left_out, indices, nowhere)
        return (y, indices, xp.sum(ops.cast(is_kept, ms.int32), -1)) if is_ball else (y, indices)

    return reduce_rows(xp, formulas, best)
