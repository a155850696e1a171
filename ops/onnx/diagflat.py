"""The composite diagflat, with the number of values read when the file runs."""

from __future__ import annotations

import mindspore as ms
from mindspore import Tensor, ops

from ..composite.diagflat import on_diagonal
from ..composite.route import Route
from ..framework import Unary
from ..framework.onnx_nodes import integers
from .shapes import arange_to, declared_as, flattened, size_of


def diagflat(route: Route, offset: int, dtype: ms.Type) -> Unary:
    place = on_diagonal(route.xp, offset, dtype)

    def flat_to_matrix(x: Tensor) -> Tensor:
        values = flattened(x)
        positions = arange_to(size_of(values, 0) + integers(abs(offset)))
        return declared_as(place(values, positions), (ops.size(x) + abs(offset),) * 2)

    return flat_to_matrix
