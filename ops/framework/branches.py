"""Lets the data steer a graph, which ``vmap`` would otherwise refuse."""

from __future__ import annotations

from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from . import Function

_NONE = Tensor([0], ms.int32)
_switch = ops.Primitive("Switch")


def branch(condition: Tensor, usual: Function, general: Function, *operands: Any) -> Any:
    """``usual(*operands)`` if the bool [1] holds, else ``general(*operands)``, as always under ``vmap``."""
    if ops.isconstant(condition):
        return (usual if condition.item() else general)(*operands)
    flag = ops.stop_gradient(ops.cast(condition, ms.int32))  # Or vmap of a gradient crashes.
    return _switch(_either(flag, flag), usual, general)(*operands)


def loop_bounds(count: Tensor, most: int | None = None) -> tuple[Any, Any]:
    """0 and the int32 [1] ``count``, for a ``while`` loop. Under ``vmap`` it runs to ``most``."""
    if ops.isconstant(count):
        return 0, count.item()
    if most is None:
        return _NONE, count
    return _NONE, branch(count >= _NONE, _first, _second, count, _NONE + most)


def _first(one: Tensor, other: Tensor) -> Tensor:
    return one


def _second(one: Tensor, other: Tensor) -> Tensor:
    return other


class _BitwiseOr(ops.Primitive):  # type: ignore[misc]
    """MindSpore's own, so any MindIR reader knows it. Unlike newer primitives, it accepts other rules."""

    def __init__(self) -> None:
        super().__init__("BitwiseOr")
        self.set_device("CPU")  # The host reads it anyway.

    def get_vmap_rule(self) -> Function:
        def rule(one: tuple[Tensor, int | None], other: tuple[Tensor, int | None]) -> tuple[bool, None]:
            return False, None

        return rule

    def get_bprop(self) -> Function:
        def bprop(one: Tensor, other: Tensor, either: Tensor, gradient: Tensor) -> tuple[Tensor, Tensor]:
            return ops.zeros_like(one), ops.zeros_like(other)

        return bprop


_either = _BitwiseOr()
