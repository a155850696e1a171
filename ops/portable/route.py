"""The p-norms: by the expansion in float64 where that pays, and otherwise by differences."""

from __future__ import annotations

from dataclasses import replace

import mindspore as ms
from mindspore import Tensor, ops

from ..._infer.metric import Metric
from ..composite import differences
from ..composite.batches import at_rank_3, vjp_at_rank_3
from ..composite.blocks import in_blocks, vjp_in_blocks
from ..composite.expansion import matrix
from ..composite.formulas import Vjp, vjp_by_autodiff
from ..composite.matrix import vjp_with_expansion, with_expansion
from ..composite.route import Route
from ..composite.sizes import count_pairs
from ..framework import Binary, Unary
from ..framework.custom_vjp import CustomVjp
from .array_ops import PortableOps


class PortableRoute(Route):
    xp: PortableOps

    def pairwise(self, combine: Binary, reduce: Unary, dtype: ms.Type) -> Binary:
        xp, whole = self.xp, differences.pairwise(self, combine, reduce, dtype)
        blocked = at_rank_3(xp, in_blocks(xp, whole, dtype))

        def of_all_pairs(x1: Tensor, x2: Tensor) -> Tensor:
            return (blocked if xp.cuts_at_run_time(x1, x2) else whole)(x1, x2)

        return of_all_pairs

    def batched(self, function: Binary) -> Binary:
        return at_rank_3(self.xp, function)

    def norms(self, metric: Metric) -> Binary:
        xp, whole, in_loops = self.xp, self._whole(metric), self._in_loops(metric)

        def distances(x1: Tensor, x2: Tensor) -> Tensor:
            return (in_loops if xp.cuts_at_run_time(x1, x2) else whole)(x1, x2)

        return distances

    def _whole(self, metric: Metric) -> Binary:
        """Autodiff gives the gradient, so that it has derivatives of every order."""
        xp, by_differences, squared = self.xp, differences.norms(self, metric), metric.squared
        if not self.may_expand(metric):
            return by_differences

        def of_all_pairs(x1: Tensor, x2: Tensor) -> Tensor:
            return ops.cast(by_differences(ops.cast(x1, ms.float32), ops.cast(x2, ms.float32)), ms.float64)

        of_pairs, can_loop = _of_pairs(xp, squared), self.context.is_eager
        expanded = self.batched(matrix.distances(xp, squared, of_all_pairs, of_pairs, self.has_gradients, can_loop))

        def distances(x1: Tensor, x2: Tensor) -> Tensor:
            if not _expands(xp, x1, x2):
                return by_differences(x1, x2)
            return ops.cast(expanded(ops.cast(x1, ms.float64), ops.cast(x2, ms.float64)), ms.float32)

        return distances

    def _in_loops(self, metric: Metric) -> Binary:
        xp, squared, may_expand = self.xp, metric.squared, self.may_expand(metric)
        forward = in_blocks(xp, differences.norms(replace(self, has_gradients=False), metric), metric.working_dtype)
        forward = at_rank_3(xp, with_expansion(xp, squared, forward, _of_pairs(xp, squared)) if may_expand else forward)
        if not self.has_gradients:
            return forward
        return CustomVjp(self.context, forward, lambda _: self._vjp_in_loops(metric))

    def _vjp_in_loops(self, metric: Metric) -> Vjp:
        xp = self.xp
        vjp = vjp_in_blocks(xp, vjp_by_autodiff(differences.norms(self, metric), is_eager=False))
        if self.may_expand(metric):
            vjp = vjp_with_expansion(xp, metric.squared, (True, True), vjp)
        return vjp_at_rank_3(xp, vjp)

    def condensed_norms(self, metric: Metric) -> Unary:
        xp, by_differences = self.xp, differences.condensed_norms(self, metric)
        from_matrix, may_expand = self.upper_triangle(self.norms(metric)), self.may_expand(metric)

        def condensed(x: Tensor) -> Tensor:
            if xp.cuts_at_run_time(x, x) or (may_expand and _expands(xp, x, x)):
                return from_matrix(x)
            return by_differences(x)

        return condensed


def _of_pairs(xp: PortableOps, squared: bool) -> Binary:
    def of_pairs(a: Tensor, b: Tensor) -> Tensor:
        squares = xp.sum((a - b) * (a - b), 2)
        return squares if squared else xp.sqrt(squares)

    return of_pairs


def _expands(xp: PortableOps, x1: Tensor, x2: Tensor) -> bool:
    return xp.can_expand(x1, x2) and count_pairs(x1.shape, x2.shape) < 2**31  # Pairs are counted in int32.
