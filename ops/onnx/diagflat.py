"""diagflat, as the portable one with the number of values read when the file runs."""

from __future__ import annotations

from typing import Any

from mindspore import Tensor, ops

from ..composite.diagflat import placed
from ..composite.route import Route
from ..framework import Function
from ..framework.onnx_nodes import integers
from .shapes import counting_to, declared_as, flattened, size_of


def diagflat(route: Route, offset: int, dtype: Any) -> Function:
    place = placed(route.verbs, offset, dtype)

    def run(x: Tensor) -> Tensor:
        values = flattened(x)
        positions = counting_to(size_of(values, 0) + integers(abs(offset)))
        return declared_as(place(values, positions), (ops.size(x) + abs(offset),) * 2)

    return run
