"""nearest on CANN: the portable search, over this route's cdist."""

from __future__ import annotations

from typing import Any

from mindspore import Tensor, mint, ops

from ..._bprop.ascend import stacked
from ..._infer.distance import Metric
from ..._infer.tensor import MAX_RANK
from ..framework import Function
from ..portable import blocked_nearest
from . import platform
from .cdist import DTYPES, cdist


def _stable_sort(scores: Tensor) -> Any:
    """CANN's TopK does not promise the order of ties."""
    return mint.sort(scores, dim=-1, descending=True, stable=True)


def nearest(metric: Metric, k: int) -> Function:
    platform.require("Nearest", platform.DISTANCE_RELEASES, metric.dtype, DTYPES)
    search = blocked_nearest(cdist, metric, k, _stable_sort)

    def run(x1: Tensor, x2: Tensor, mask: Tensor | None) -> Any:
        if ops.is_sequence_shape_unknown(x1.shape + x2.shape) or max(x1.ndim, x2.ndim) < MAX_RANK:
            return search(x1, x2, mask)
        # The search adds a dimension, for which CANN has no room.
        batch = mint.add(mint.zeros(x1.shape[:-2]), mint.zeros(x2.shape[:-2])).shape
        if mask is not None:
            rows = x2.shape[-2:-1]
            mask = ops.reshape(ops.broadcast_to(mask, batch + rows), (ops.shape_mul(batch),) + rows)  # noqa: RUF005
        distances, indices = search(stacked(x1, batch), stacked(x2, batch), mask)
        shape = batch + indices.shape[1:]
        return ops.reshape(distances, shape), ops.reshape(indices, shape)

    return run
