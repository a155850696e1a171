"""The k best rows by a stable sort of all distances."""

from __future__ import annotations

import math
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..._infer.nearest import Selection
from ..._infer.tensor import numpy_float
from ..framework import Function
from .admission import Mask
from .metrics.measure import Measure
from .parts import in_parts
from .route import Verbs


def _scores(verbs: Verbs, dtype: Any, largest: bool) -> Function:
    """Builds (distances, admitted) -> numbers that fall from the best distance to NaN; -inf if left out.

    Every float is a distance, so room must be made. A product with the float below 1 takes each normal
    number to its neighbour towards 0, which merges only the very smallest. Two such steps leave places for
    the worst infinity and NaN.
    """
    info = np.finfo(numpy_float(dtype))
    step = Tensor(1 - info.epsneg, dtype)
    signed_step = Tensor((1 - info.epsneg) * (1 if largest else -1), dtype)
    lowest, left_out = Tensor(info.min), Tensor(-math.inf, dtype)

    def run(distances: Tensor, is_admitted: Mask) -> Tensor:
        scores = distances * signed_step
        scores = verbs.filled(scores, scores == left_out, lowest) * step
        scores = verbs.kept(scores, distances == distances, lowest)
        # Not on the inputs: vmap miscompiles a graph that stops the gradient of an unmapped tensor.
        return ops.stop_gradient(
            scores if is_admitted is None else verbs.masked(scores, is_admitted, left_out)
        )

    return run


def by_sorting(verbs: Verbs, measure: Measure, selection: Selection, dtype: Any) -> Function:
    """Builds (x1, x2, admission) -> (distances, indices). An empty place has the index -1.

    In a ball all rows tie, so they stay in order, and their counts [..., P, 1] come third.
    """
    k, is_filtered, scores_of = selection.k, selection.is_filtered, _scores(verbs, dtype, selection.largest)
    left_out, nowhere = Tensor(-math.inf, dtype), Tensor(-1, ms.int64)
    is_ball = selection.is_ball

    def in_order(is_admitted: Tensor) -> Tensor:
        return verbs.kept(ops.cast(is_admitted, dtype), is_admitted, left_out)

    def best(y: Tensor, is_admitted: Mask) -> Any:
        y = ops.stop_gradient(y)
        scores = in_order(is_admitted) if is_ball else scores_of(y, is_admitted)
        if is_admitted is not None and verbs.may_be_mapped:
            # vmap cannot gather from y if only the mask is mapped.
            y = ops.select(scores > left_out, y, scores)
        if is_filtered and not (verbs.knows_sizes(y) and y.shape[-1] >= k):
            y, scores = verbs.padded(y, -1, k, 0.0), verbs.padded(scores, -1, k, -math.inf)
        scores, places = verbs.stable_top(scores, k)
        y, places = verbs.along(y, places), ops.select(scores > left_out, places, nowhere)
        return (y, places, verbs.total(ops.cast(is_admitted, ms.int32), -1)) if is_ball else (y, places)

    return in_parts(verbs, measure, best)
