"""The p-norms' cdist and pdist on CANN, for any batch dimensions and with their VJPs."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import mindspore as ms
from mindspore import Tensor, mint, ops

from ..._infer.metric import Metric
from ..composite.batches import at_rank_3, from_rank_3, has_one_entry, to_rank_3
from ..composite.blocks import in_blocks
from ..composite.common import is_static
from ..composite.formulas import Vjp
from ..composite.route import Route
from ..composite.sizes import cut_matmul, is_one_block
from ..framework import Binary, Function, Unary
from ..framework.custom_vjp import CustomVjp, Wanted
from . import matrix, platform
from .array_ops import AscendOps


class AscendRoute(Route):
    xp: AscendOps
    softmin_terms = 1
    keeps_float64 = False

    def check(self, metric: Metric) -> None:
        platform.require_dtype(metric.operator, metric.dtype, matrix.DTYPES)
        platform.require_dtype(metric.operator, metric.out_dtype, matrix.DTYPES, "'out_dtype'")

    def has_matmul(self, metric: Metric) -> bool:
        return matrix.has_matmul(metric)

    def pairwise(self, combine: Binary, reduce: Unary, dtype: ms.Type) -> Binary:
        """Works at rank 3, since A2 and A3 would broadcast operands of rank 8 at rank 9."""
        return at_rank_3(matrix.pairwise(self.xp, combine, reduce))

    def batched(self, function: Binary) -> Binary:
        return at_rank_3(in_blocks(self.xp, function, cut_matmul))

    def vjp_of_norms(self, metric: Metric) -> Vjp:
        return _cdist_vjp(self.xp, metric, (True, True), is_sanitised=metric.is_euclidean)

    def norms(self, metric: Metric) -> Binary:
        xp, may_expand = self.xp, self.may_expand(metric)
        by_blocks = at_rank_3(matrix.distances(xp, metric, self.needs_exact_squares))
        launch = matrix.aclnn_cdist(metric) if platform.has_cdist() and matrix.suits_cann(metric) else None

        def distances(x1: Tensor, x2: Tensor) -> Tensor:
            is_small = is_static(x1) and is_static(x2) and is_one_block(x1.shape, x2.shape)
            if launch is not None and is_small and not (may_expand and xp.can_expand(x1, x2)):
                return launch(x1, x2)  # Saves the copies that a change of rank costs.
            return by_blocks(x1, x2)

        if not self.has_gradients:
            return distances
        return CustomVjp(self.context, distances, lambda wanted: _cdist_vjp(xp, metric, wanted), is_norm=True)

    def condensed_norms(self, metric: Metric) -> Unary:
        """Falls back on cdist where aclnnPdist cannot serve the call, or the expansion is faster."""
        xp, may_expand, p = self.xp, self.may_expand(metric), matrix.exponent(metric)
        from_matrix = self.upper_triangle(replace(self, has_gradients=False).norms(metric))
        kernel = matrix.pdist_kernel() if platform.has_pdist() and matrix.suits_cann(metric) else None

        def condensed(x: Tensor) -> Tensor:
            is_matrix = not ops.is_sequence_shape_unknown(x.shape) and x.ndim == 2
            if kernel is None or not is_matrix or (may_expand and xp.can_expand(x, x)):
                return from_matrix(x)
            return kernel(x, p)

        return CustomVjp(self.context, condensed, lambda _: _pdist_vjp(xp, metric), is_norm=True)


def _cdist_vjp(xp: AscendOps, metric: Metric, wanted: Wanted, is_sanitised: bool = False) -> Vjp:
    of_rank_3 = matrix.vjp(xp, metric, wanted, is_sanitised)

    def vjp(x1: Tensor, x2: Tensor, y: Tensor, dy: Tensor) -> tuple[Any, Any]:
        batch, as_one = y.shape[:-2], has_one_entry(x2)
        dx1, dx2 = of_rank_3(*[to_rank_3(each, batch, as_one) for each in (x1, x2, y, dy)])
        dx1 = None if dx1 is None else from_rank_3(dx1, batch, as_one, x1)
        return dx1, None if dx2 is None else from_rank_3(dx2, batch, as_one, x2)

    return vjp


def _pdist_vjp(xp: AscendOps, metric: Metric) -> Function:
    of_matrix = matrix.vjp(xp, metric, (True, True))

    def square(condensed: Tensor, indices: Tensor, entries: int, side: int) -> Tensor:
        """The upper triangular matrix. Its zeros add nothing to the gradient."""
        zeros, values = (
            mint.zeros((entries, side * side)),
            ops.reshape(condensed, (entries, indices.shape[0])),
        )
        return ops.reshape(mint.index_add(zeros, 1, indices, values), (entries, side, side))

    def vjp(x: Tensor, y: Tensor, dy: Tensor) -> tuple[Tensor]:
        rows = to_rank_3(x, x.shape[:-2], False)
        entries, side, indices = rows.shape[0], rows.shape[1], xp.triu_flat_indices(rows)
        y, dy = square(y, indices, entries, side), square(dy, indices, entries, side)
        as_first, as_second = of_matrix(rows, rows, y, dy)
        return (ops.reshape(mint.add(as_first, as_second), x.shape),)

    return vjp
