"""Ways to run a function that returns a tuple of tensors, from and to arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import mindspore as ms

from ..reference import Array

Run = Callable[..., list[Array]]


class _Call(ms.nn.Cell):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def construct(self, *inputs: ms.Tensor) -> Any:
        return self.function(*inputs)


def eagerly(function: Callable[..., Any], *inputs: Array) -> list[Array]:
    return [result.asnumpy() for result in function(*map(ms.Tensor, inputs))]


def in_dynamic_graph(function: Callable[..., Any], *inputs: Array) -> list[Array]:
    mode, cell = ms.get_context("mode"), _Call(function)
    placeholder: Any = ms.Tensor
    ms.set_context(mode=ms.GRAPH_MODE)
    try:
        cell.set_inputs(*(placeholder(shape=[None] * x.ndim, dtype=ms.Tensor(x).dtype) for x in inputs))
        return eagerly(cell, *inputs)
    finally:
        ms.set_context(mode=mode)
