"""What a route supplies to the composite algorithms."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from ..._infer.metric import Metric
from ..framework import Function
from ..framework.context import Context

Verbs = Any  # portable/verbs.py describes them.


class Route(NamedTuple):
    context: Context
    verbs: Verbs
    # Builders of the p-norms' cdist and pdist, from and to the working dtype.
    norms: Callable[[Route, Metric], Function]
    condensed_norms: Callable[[Route, Metric], Function]
    # (route, combine, reduce, dtype) builds (a, b) -> reduce(combine(row of a, row of b)) for every pair.
    pairwise: Callable[[Route, Function, Function, Any], Function]
    # Whether its matrix product is accurate enough for the metric's working dtype.
    has_product: Callable[[Metric], bool]
    # Extends a function of two stacks of matrices, as its product takes them, to any batches.
    on_stacks: Callable[[Function], Function]
    # Raises if it cannot serve the metric.
    check: Callable[[Metric], None] = lambda metric: None
    # Builds the p-norms' Measure.pull.
    pull_of_norms: Callable[[Route, Metric], Function | None] = lambda route, metric: None
    # A pair of softmin takes about as much memory as this many differences.
    softmin_terms: int = 4
    keeps_float64: bool = True  # If an operand comes in it.
    has_loops: bool = True
    needs_exact_squares: bool = True  # Those of whole numbers. softmin turns it off, as it has no ties.
    has_gradients: bool = True  # A search turns them off, for what it only sorts.
    # Wraps a search that may leave places empty, given its Measure.
    guard_search: Callable[[Function, Any], Function] = lambda search, measure: search

    @property
    def is_differentiated(self) -> bool:
        return self.has_gradients and self.context.may_be_differentiated

    def may_expand(self, metric: Metric) -> bool:
        """Whether |a|^2 + |b|^2 - 2 a.b serves the metric."""
        return metric.is_euclidean and self.has_product(metric)
