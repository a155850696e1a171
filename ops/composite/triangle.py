"""The pairs i < j of a square matrix."""

from __future__ import annotations

from mindspore import Tensor

from ..framework import Function
from .route import Verbs


def above_diagonal(verbs: Verbs, matrix: Function) -> Function:
    """Builds pdist from cdist."""

    def run(x: Tensor) -> Tensor:
        return verbs.taken(verbs.flat_matrices(matrix(x, x)), verbs.upper_places(x), -1)

    return run
