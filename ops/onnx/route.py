"""The p-norms: by the expansion at p=2, and otherwise by differences."""

from __future__ import annotations

from mindspore import Tensor

from ..._infer.metric import Metric
from ..composite import differences
from ..composite.formulas import Formulas
from ..composite.route import Route
from ..framework import Binary, Function, Unary
from . import expansion
from .array_ops import OnnxOps


class OnnxRoute(Route):
    xp: OnnxOps

    pairwise = differences.pairwise

    def batched(self, function: Binary) -> Binary:
        return function  # MatMul broadcasts batch dimensions itself.

    def guard_search(self, search: Function, formulas: Formulas) -> Function:
        return expansion.guard_search(self.xp, search, formulas)

    def norms(self, metric: Metric) -> Binary:
        xp, may_expand = self.xp, self.may_expand(metric)
        by_differences, expanded = differences.norms(self, metric), expansion.euclidean(xp, metric.squared)

        def distances(x1: Tensor, x2: Tensor) -> Tensor:
            return (expanded if may_expand and xp.can_expand(x1, x2) else by_differences)(x1, x2)

        return distances

    def condensed_norms(self, metric: Metric) -> Unary:
        if self.may_expand(metric):
            return self.upper_triangle(self.norms(metric))
        return differences.condensed_norms(self, metric)
