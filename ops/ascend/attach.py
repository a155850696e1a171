"""Gives distances that were computed by many operators one gradient rule of our own.

A Cell's ``bprop`` cannot: a graph frees the functions that it shares with the forward pass.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

import mindspore as ms
from mindspore import Tensor, mint, ops

from ..._infer.metric import Metric
from ..framework import Function, pynative
from ..framework.compiler import InlinedCall
from ..framework.context import Context
from ..framework.custom import Aclnn, Signature
from ..framework.primitives import contiguous
from .verbs import AscendVerbs

# It copies y, which is never negative. infer/aclnn.cc passes CANN none of the other arguments.
CARRY = Signature("aclnnAbs", ("x1", "x2", "picks", "y"), (("p", "float"),))
_DTYPES = [(ms.float32, ms.float32, ms.int64, ms.float32, ms.float32)]
_UNUSED = Tensor([0], ms.int64)  # Exported files fix the number of its arguments.

# Whether x1, and x2, needs its gradient.
Wanted = tuple[bool, bool]


class Attach(InlinedCall):
    """``(x1, x2, y) -> y``, whose gradients are ``builder(verbs, metric, wanted)(x1, x2, y, dy)``."""

    def __init__(self, builder: Function, context: Context, metric: Metric) -> None:
        kernel, p = _kernel(builder, context, replace(metric, p=0), (True, True)), metric.p

        def in_a_graph(x1: Tensor, x2: Tensor, y: Tensor) -> Tensor:
            return kernel(x1, x2, _UNUSED, ops.stop_gradient(y), p)

        super().__init__("Attach", in_a_graph)
        self.add_prim_attr(
            "settings", repr((builder, context, metric))
        )  # MindSpore tells primitives apart by attributes.
        self._builder, self._context, self._metric = builder, context, metric

    def __call__(self, x1: Tensor, x2: Tensor, y: Tensor) -> Tensor:
        """A graph drops an unused gradient by itself, but PyNative mode must be told."""
        wanted, metric = (pynative.is_differentiated(x1), pynative.is_differentiated(x2)), self._metric
        if not any(wanted):
            return y
        kernel = _kernel(self._builder, self._context, replace(metric, p=0), wanted)
        return kernel(*map(contiguous, (x1, x2, _UNUSED, ops.stop_gradient(y))), metric.p)


@cache
def _kernel(builder: Function, context: Context, metric: Metric, wanted: Wanted) -> Aclnn:
    """One for every p, since MindSpore keeps what it compiles for each primitive."""

    @ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
    @lru_cache(16)
    def gradients_for(p: float) -> Any:
        return builder(AscendVerbs(context), replace(metric, p=p), wanted)

    def rule(x1: Tensor, x2: Tensor, unused: Tensor, given: Tensor, p: float, y: Tensor, dy: Tensor) -> Any:
        dx1, dx2 = gradients_for(p)(x1, x2, y, dy)
        # A compiled function loses its stop_gradient before PyNative mode takes a second derivative.
        return (
            _or_zeros(dx1, x1),
            _or_zeros(dx2, x2),
            unused,
            y if ops.isconstant(y) else mint.zeros_like(y),
            0.0,
        )

    return Aclnn(CARRY, _DTYPES, rule, rule_of=repr((builder.__qualname__, context, metric, wanted)))


def _or_zeros(gradient: Tensor | None, x: Tensor) -> Tensor:
    return mint.zeros_like(x) if gradient is None else gradient
