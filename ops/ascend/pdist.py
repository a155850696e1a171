"""pdist on CANN. What aclnnPdist cannot do is the upper triangle of cdist."""

from __future__ import annotations

import math
from functools import cache

import mindspore as ms
from mindspore import Tensor, mint, ops

from ..._bprop import ascend as bprop
from ..._infer.distance import Metric
from ..framework import Function
from ..framework.custom import Aclnn, Signature
from ..framework.device import ascend_chip
from ..portable.common import length
from . import platform
from .blocks import in_square_blocks
from .cdist import DTYPES, exponent, first_gradient, float32_cdist

PDIST = Signature("aclnnPdist", ("self",), (("p", "float"),))


def _upper_triangle(side: int) -> Tensor:
    """The flat positions of the pairs i < j in a square matrix, computed on the device."""
    skipped = mint.arange(1, side + 1, dtype=ms.int64)
    row_ends = mint.cumsum(mint.flip(skipped, (0,)) - 1, 0)
    pairs = mint.arange(side * (side - 1) // 2, dtype=ms.int64)
    rows = mint.searchsorted(row_ends, pairs, right=True)
    return pairs + mint.index_select(mint.cumsum(skipped, 0), 0, rows)


@cache
def _kernel(is_infinite: bool) -> Aclnn:
    rule = bprop.pdist(in_square_blocks(first_gradient(is_infinite)), _upper_triangle)
    return Aclnn(PDIST, (ms.float32, ms.float16), rule, is_infinite=is_infinite)


def pdist(metric: Metric) -> Function:
    platform.require("Pdist", platform.DISTANCE_RELEASES, metric.dtype, DTYPES)
    p, out_dtype = exponent(metric), metric.out_dtype
    distances = float32_cdist(p)

    def from_cdist(x: Tensor) -> Tensor:
        batch, side = x.shape[:-2], length(x, -2)
        matrix = ops.reshape(distances(x, x), batch + (side * side,))  # noqa: RUF005
        places = _upper_triangle(side)
        return mint.gather(matrix, -1, ops.broadcast_to(places, batch + places.shape))

    kernel = _kernel(p == math.inf)
    has_kernel = ascend_chip() != platform.ASCEND_950

    def run(x: Tensor) -> Tensor:
        x = ops.cast(x, ms.float32)
        is_matrix = not ops.is_sequence_shape_unknown(x.shape) and x.ndim == 2
        return ops.cast(kernel(x, p) if has_kernel and is_matrix else from_cdist(x), out_dtype)

    return run
