"""The p-norms: by the expansion in float64 where that pays, and otherwise by differences."""

from __future__ import annotations

import mindspore as ms
from mindspore import Tensor, ops

from ..._infer.metric import Metric
from ..composite import batches, differences
from ..composite.expansion import matrix
from ..composite.route import Route
from ..composite.sizes import count_pairs
from ..framework import Binary, Unary
from .array_ops import PortableOps


class PortableRoute(Route):
    xp: PortableOps

    pairwise = differences.pairwise

    def batched(self, function: Binary) -> Binary:
        return batches.at_rank_3(function)

    def norms(self, metric: Metric) -> Binary:
        xp, by_differences, squared = self.xp, differences.norms(self, metric), metric.squared
        if not self.may_expand(metric):
            return by_differences

        def of_all_pairs(x1: Tensor, x2: Tensor) -> Tensor:
            return ops.cast(by_differences(ops.cast(x1, ms.float32), ops.cast(x2, ms.float32)), ms.float64)

        def of_pairs(a: Tensor, b: Tensor) -> Tensor:
            squares = xp.sum((a - b) * (a - b), 2)
            return squares if squared else xp.sqrt(squares)

        expanded = self.batched(matrix.distances(xp, squared, of_all_pairs, of_pairs, self.has_gradients))

        def distances(x1: Tensor, x2: Tensor) -> Tensor:
            if not _expands(xp, x1, x2):
                return by_differences(x1, x2)
            return ops.cast(expanded(ops.cast(x1, ms.float64), ops.cast(x2, ms.float64)), ms.float32)

        return distances

    def condensed_norms(self, metric: Metric) -> Unary:
        xp, by_differences = self.xp, differences.condensed_norms(self, metric)
        from_matrix, may_expand = self.upper_triangle(self.norms(metric)), self.may_expand(metric)

        def condensed(x: Tensor) -> Tensor:
            return from_matrix(x) if may_expand and _expands(xp, x, x) else by_differences(x)

        return condensed


def _expands(xp: PortableOps, x1: Tensor, x2: Tensor) -> bool:
    return xp.can_expand(x1, x2) and count_pairs(x1.shape, x2.shape) < 2**31  # Pairs are counted in int32.
