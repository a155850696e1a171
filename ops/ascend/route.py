"""The p-norms' cdist and pdist on CANN, for any batch dimensions and with their VJPs."""

from __future__ import annotations

from dataclasses import replace

import mindspore as ms
from mindspore import Tensor, mint, ops

from ..._infer.metric import Metric
from ..composite.batches import at_rank_3, vjp_at_rank_3
from ..composite.common import is_static, length
from ..composite.formulas import Vjp
from ..composite.route import Route
from ..composite.sizes import is_one_block
from ..framework import Binary, Function, Unary
from ..framework.custom_vjp import CustomVjp, Wanted
from . import matrix, platform
from .array_ops import AscendOps


class AscendRoute(Route):
    xp: AscendOps
    softmin_terms = 1
    keeps_float64 = False
    can_map_search_vjp = needs_sanitised_rows = True

    def check(self, metric: Metric) -> None:
        platform.require_dtype(metric.operator, metric.dtype, matrix.DTYPES)
        platform.require_dtype(metric.operator, metric.out_dtype, matrix.DTYPES, "'out_dtype'")

    def has_matmul(self, metric: Metric) -> bool:
        return matrix.has_matmul(metric)

    def pairwise(self, combine: Binary, reduce: Unary, dtype: ms.Type) -> Binary:
        """Works at rank 3, since A2 and A3 would broadcast operands of rank 8 at rank 9."""
        return at_rank_3(self.xp, matrix.pairwise(self.xp, combine, reduce))

    def batched(self, function: Binary) -> Binary:
        return at_rank_3(self.xp, function)

    def row_distances(self) -> Binary:
        return matrix.aclnn_cdist(self.xp, 2.0) if platform.has_cdist() else super().row_distances()

    def vjp_of_norms(self, metric: Metric) -> Vjp:
        return _cdist_vjp(self.xp, metric, (True, True), is_sanitised=metric.is_euclidean)

    def norms(self, metric: Metric) -> Binary:
        xp, may_expand = self.xp, self.may_expand(metric)
        by_blocks = at_rank_3(xp, matrix.distances(xp, metric, self.needs_exact_squares))
        launch, is_served = matrix.aclnn_cdist(xp, matrix.exponent(metric)), matrix.suits_cann(metric)
        longest = platform.longest_cdist_row() if is_served and platform.has_cdist() else -1

        def distances(x1: Tensor, x2: Tensor) -> Tensor:
            is_small = is_static(x1) and is_static(x2) and is_one_block(x1.shape, x2.shape)
            if is_small and x1.shape[-1] <= longest and not (may_expand and xp.can_expand(x1, x2)):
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
            if kernel is None or not is_matrix:
                return from_matrix(x)
            if may_expand and (xp.cuts_at_run_time(x, x) or xp.can_expand(x, x)):
                return from_matrix(x)
            return kernel(x, p)

        return CustomVjp(self.context, condensed, lambda _: _pdist_vjp(xp, metric), is_norm=True)


def _cdist_vjp(xp: AscendOps, metric: Metric, wanted: Wanted, is_sanitised: bool = False) -> Vjp:
    return vjp_at_rank_3(xp, matrix.vjp(xp, metric, wanted, is_sanitised))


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
        rows = ops.reshape(x, (ops.shape_mul(x.shape[:-2]), length(x, -2), length(x, -1)))
        entries, side, indices = rows.shape[0], rows.shape[1], xp.triu_flat_indices(rows)
        y, dy = square(y, indices, entries, side), square(dy, indices, entries, side)
        as_first, as_second = of_matrix(rows, rows, y, dy)
        return (ops.reshape(mint.add(as_first, as_second), x.shape),)

    return vjp
