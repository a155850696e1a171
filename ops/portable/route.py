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
from ..composite.matrix import vjp_of_differences, vjp_with_expansion, with_expansion
from ..composite.route import Route
from ..composite.sizes import count_pairs
from ..framework import Binary, Pair, Unary
from ..framework.compiler import parsed_if_called
from ..framework.custom_vjp import CustomVjp
from .array_ops import PortableOps

_sum = ops.ReduceSum()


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
        expanded = self.batched(
            matrix.distances(xp, squared, of_all_pairs, of_pairs, self.has_gradients, can_loop)
        )

        def distances(x1: Tensor, x2: Tensor) -> Tensor:
            if not _expands(xp, x1, x2):
                return by_differences(x1, x2)
            return ops.cast(expanded(ops.cast(x1, ms.float64), ops.cast(x2, ms.float64)), ms.float32)

        return distances

    def _in_loops(self, metric: Metric) -> Binary:
        xp, dtype, squared = self.xp, metric.working_dtype, metric.squared

        def widened_difference(a: Tensor, b: Tensor) -> Tensor:
            return ops.cast(a, ms.float64) - ops.cast(b, ms.float64)

        def euclidean(difference: Tensor) -> Tensor:
            squares = _sum(difference * difference, -1)
            return squares if squared else ops.sqrt(squares)

        detached = replace(self, has_gradients=False)
        of_block = differences.norms(detached, metric)
        if metric.is_euclidean and dtype != xp.widest_dtype(dtype):  # No square leaves float64's range.
            of_block = differences.pairwise(detached, widened_difference, euclidean, dtype)
        forward = in_blocks(xp, of_block, dtype)
        if self.may_expand(metric):
            forward = with_expansion(xp, squared, forward, _of_pairs(xp, squared))
        forward = at_rank_3(xp, forward)
        return (
            CustomVjp(self.context, forward, lambda _: self._vjp_in_loops(metric))
            if self.has_gradients
            else forward
        )

    def _vjp_in_loops(self, metric: Metric) -> Vjp:
        xp, squared, both = self.xp, metric.squared, (True, True)
        vjp = vjp_in_blocks(xp, vjp_of_differences(xp, metric.p, squared, metric.working_dtype, both))
        return vjp_at_rank_3(
            xp, vjp_with_expansion(xp, squared, both, vjp) if self.may_expand(metric) else vjp
        )

    def vjp_of_norms(self, metric: Metric) -> Vjp:
        xp, in_loops = self.xp, parsed_if_called(self._vjp_in_loops(metric))
        whole = vjp_by_autodiff(self._whole(metric), self.context.is_eager)

        def vjp(x1: Tensor, x2: Tensor, y: Tensor, dy: Tensor) -> Pair:
            return (in_loops if xp.cuts_at_run_time(x1, x2) else whole)(x1, x2, y, dy)

        return vjp

    def condensed_norms(self, metric: Metric) -> Unary:
        xp, by_differences = self.xp, differences.condensed_norms(self, metric)
        norms, may_expand = self.norms(metric), self.may_expand(metric)
        from_matrix = self.upper_triangle(norms)

        def above_diagonal(y: Tensor, x: Tensor) -> Tensor:
            return xp.take(xp.flatten_matrices(y), xp.triu_flat_indices(x), -1)

        # This VJP also serves an empty result, for which MindSpore's own raises.
        taken: Binary = CustomVjp(
            self.context, above_diagonal, lambda _: vjp_by_autodiff(above_diagonal, is_eager=False)
        )

        def condensed(x: Tensor) -> Tensor:
            if xp.cuts_at_run_time(x, x):
                return taken(norms(x, x), x)
            return from_matrix(x) if may_expand and _expands(xp, x, x) else by_differences(x)

        return condensed


def _of_pairs(xp: PortableOps, squared: bool) -> Binary:
    def of_pairs(a: Tensor, b: Tensor) -> Tensor:
        squares = xp.sum((a - b) * (a - b), 2)
        return squares if squared else xp.sqrt(squares)

    return of_pairs


def _expands(xp: PortableOps, x1: Tensor, x2: Tensor) -> bool:
    return xp.can_expand(x1, x2) and count_pairs(x1.shape, x2.shape) < 2**31  # Pairs are counted in int32.
