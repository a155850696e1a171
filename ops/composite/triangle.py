"""The pairs i < j of a square matrix."""

from __future__ import annotations

from mindspore import Tensor

from ..framework import Function
from .route import Verbs


def upper_places(verbs: Verbs) -> Function:
    """Builds x -> where the pairs of its rows stand in their flattened matrix."""

    def run(x: Tensor) -> Tensor:
        first, second = verbs.upper_pairs(x)
        return first * verbs.row_count(x) + second

    return run


def above_diagonal(verbs: Verbs, matrix: Function) -> Function:
    """Builds pdist from cdist."""
    places = upper_places(verbs)

    def run(x: Tensor) -> Tensor:
        return verbs.taken(verbs.flat_matrices(matrix(x, x)), places(x), -1)

    return run
