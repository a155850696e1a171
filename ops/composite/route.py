"""What a route supplies to the composite algorithms."""

from __future__ import annotations

from abc import ABC, abstractmethod
from copy import copy
from dataclasses import dataclass, replace
from typing import ClassVar, cast

import mindspore as ms
from mindspore import Tensor, ops

from ..._infer.metric import Metric
from ..framework import Binary, Function, Unary
from ..framework.context import Context
from .array_ops import ArrayOps, LoopOps
from .formulas import Formulas, Vjp


@dataclass(frozen=True)
class Route(ABC):
    context: Context
    xp: ArrayOps
    loop_xp: LoopOps | None  # The same object as xp, if it has the optional operations.
    has_gradients: bool = True  # A search turns this off for the distances that it only sorts.
    needs_exact_squares: bool = True  # Of whole numbers, to keep ties. softmin turns this off.

    softmin_terms: ClassVar[int] = 4  # A pair in softmin takes as much memory as this many differences.
    keeps_float64: ClassVar[bool] = True  # Whether an operand may stay in float64.
    can_map_search_vjp: ClassVar[bool] = False  # vmap of a static search may take the hand-written VJP.
    needs_sanitised_rows: ClassVar[bool] = False  # As `Formulas.vjp` says.

    @abstractmethod
    def norms(self, metric: Metric) -> Binary:
        """Builds cdist for a p-norm, from and to the working dtype."""

    @abstractmethod
    def condensed_norms(self, metric: Metric) -> Unary:
        """Builds pdist likewise."""

    @abstractmethod
    def pairwise(self, combine: Binary, reduce: Unary, dtype: ms.Type) -> Binary:
        """Builds (x1, x2) -> ``reduce(combine(row of x1, row of x2))`` for every pair."""

    @abstractmethod
    def batched(self, function: Binary) -> Binary:
        """Extends a function whose operands suit `xp.matmul` to any batch dimensions."""

    def has_matmul(self, metric: Metric) -> bool:
        """Whether the route's matrix product is accurate enough for the metric's working dtype."""
        return metric.may_use_matmul and metric.working_dtype == ms.float32

    def check(self, metric: Metric) -> None:  # noqa: B027 (optional)
        """Raises if the route cannot serve the metric."""

    def vjp_of_norms(self, metric: Metric) -> Vjp | None:
        """Builds `Formulas.vjp` for a p-norm."""
        return None

    def row_distances(self) -> Binary:
        """Builds the Euclidean distances [..., 1, 1] of two stacks of rows [..., 1, M], with no gradient."""
        xp = self.xp

        def distances(a: Tensor, b: Tensor) -> Tensor:
            differences = a - b
            return ops.sqrt(xp.sum(differences * differences, -1))

        return distances

    def guard_search(self, search: Function, formulas: Formulas) -> Function:
        """Wraps a search that may leave places empty."""
        return search

    @property
    def is_differentiated(self) -> bool:
        return self.has_gradients and self.context.may_be_differentiated

    def may_expand(self, metric: Metric) -> bool:
        """Whether the expansion |a|^2 + |b|^2 - 2 a.b serves the metric."""
        return metric.is_euclidean and self.has_matmul(metric)

    def uncut(self) -> Route:
        """The same route without run-time loops, which are slow to compile, for work that is small anyway."""
        xp = copy(self.xp)
        xp.has_run_time_cuts = False
        return replace(self, xp=xp, loop_xp=None if self.loop_xp is None else cast(LoopOps, xp))

    def require_loops(self, operator: str, advice: str) -> LoopOps:
        if self.loop_xp is None:
            problem = "ONNX export is not available, since MindSpore cannot write its loop"
            raise NotImplementedError(f"For '{operator}', {problem}. {advice}")
        return self.loop_xp

    def upper_triangle(self, matrix: Binary) -> Unary:
        """Builds pdist from cdist."""
        xp = self.xp

        def condensed(x: Tensor) -> Tensor:
            return xp.take(xp.flatten_matrices(matrix(x, x)), xp.triu_flat_indices(x), -1)

        return condensed
