"""What the operators ask of a metric."""

from __future__ import annotations

import math
from typing import NamedTuple

from ...framework import Function


class Embedding(NamedTuple):
    """The metric grows with the rows' Euclidean distance, so product/search.py can serve it."""

    from_squares: Function
    has_place: Function | None = None  # Rows [B, n, M] -> [B, n, 1]: those of which that is true, unless all.
    reach: float = math.inf  # The others are at least as far as this square.


class Measure(NamedTuple):
    rows: Function  # Readies an input for the rest, in the working dtype.
    matrix: Function  # ([..., P, M], [..., R, M]) -> [..., P, R], with gradients if the route has them.
    multiplies: Function  # (x1, x2) -> whether that matrix is a product, and needs no array of P x R x M.
    embedding: Embedding | None = None
    condensed: Function | None = None  # pdist, if not the matrix's upper triangle.
    # (x1, x2, matrix, weights) -> both gradients, if sooner than by autodiff. The weights are moderate, and
    # are 0 wherever the matrix is not finite. At p=2, values whose differences could overflow come as 0.
    pull: Function | None = None
