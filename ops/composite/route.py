"""What a route supplies. Its `verbs` are a module of small functions of tensors. Every route has these:

==============================  ===========================================================================
knows_sizes(x)                  Whether x.shape is what it will be when the graph runs.
row_count(x), row_numbers(x)    Of x[..., n, m]: n, and 0 to n - 1 in int64.
total(x, axis)                  It keeps the axis.
largest(x), smallest(x)         Along the last axis, which they keep. Of nothing they are -inf and inf.
pieces(x, axis, count)          That many parts of about equal length.
joined(parts, axis)             Their concatenation.
after(x, earlier)               x, once `earlier` is done. A graph would otherwise start all parts at once.
padded(x, axis, count, value)   With that many more at the end of one of the last two axes.
stable_top(scores, k)           The k highest of each row and their int64 places, with ties in order.
taken(x, indices, axis)         The slices at a vector of indices.
along(x, indices)               From each row, the elements at that row's indices.
upper_places(x)                 Where the pairs i < j of its rows stand in their flattened matrix.
flat_matrices(x)                With its last two dimensions as one.
can_multiply(x1, x2)            Whether a matrix product can run here, and pays.
can_expand(x1, x2)              The same for a matrix of Euclidean distances, with its near pairs.
product(a, b), transposed(x)    Of matrices in DTYPE, inside `Route.on_stacks`.
==============================  ===========================================================================

The second half of portable/verbs.py has those for gradients, loops and the product route, which ONNX lacks.

A tensor of rank 0 goes on the left of `>`, never on the right of `<`, where Ascend would read it to the host.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from ..._infer.metric import Metric
from ..framework import Function

Verbs = Any


class Route(NamedTuple):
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
    pull_of_norms: Callable[[Metric], Function | None] = lambda metric: None
    # A pair of softmin takes about as much memory as this many differences.
    softmin_terms: int = 4
    keeps_float64: bool = True  # If an operand comes in it.
    has_loops: bool = True
    needs_exact_squares: bool = True  # Those of whole numbers. softmin turns it off, as it has no ties.
    has_gradients: bool = True  # A search turns them off, for what it only sorts.
    # Wraps a search that may leave places empty, given its Measure.
    guard_search: Callable[[Function, Any], Function] = lambda search, measure: search

    def may_expand(self, metric: Metric) -> bool:
        """Whether |a|^2 + |b|^2 - 2 a.b serves the metric."""
        return metric.is_euclidean and self.has_product(metric)
