"""Data-dependent branches and loops that also work under ``vmap``."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import mindspore as ms
from mindspore import Tensor, ops

from . import Function

_NONE = Tensor([0], ms.int32)
_T = TypeVar("_T")
_switch: Callable[[Tensor, _T, _T], _T] = ops.Primitive("Switch")


def branch(condition: Tensor, usual: Callable[..., _T], general: Callable[..., _T], *operands: Any) -> _T:
    """Calls ``usual`` if the bool [1] holds, and otherwise ``general``. ``vmap`` always takes ``general``."""
    if ops.isconstant(condition):
        return (usual if condition.item() else general)(*operands)
    flag = ops.stop_gradient(ops.cast(condition, ms.int32))  # Otherwise vmap of a gradient crashes.
    return _switch(_either(flag, flag), usual, general)(*operands)


def truth(flag: bool) -> bool | Tensor:
    """For a VJP's branch on a dynamic size: the backward pass of ``ms.jit`` can test only a tensor."""
    return flag if ops.isconstant(flag) else ops.scalar_to_tensor(flag, ms.bool_)


def loop_bounds(count: Tensor, most: int | None = None) -> tuple[Any, Any]:
    """The bounds of a ``while`` loop to the int32 [1] ``count``. Under ``vmap`` it ends at ``most``."""
    if ops.isconstant(count):
        return 0, count.item()
    if most is None:
        return _NONE, count
    return _NONE, branch(count >= _NONE, _first, _second, count, _NONE + most)


def _first(one: Tensor, other: Tensor) -> Tensor:
    return one


def _second(one: Tensor, other: Tensor) -> Tensor:
    return other


class _BitwiseOr(ops.Primitive):
    """Passes a flag on, but gives False under ``vmap``.

    Every MindIR reader knows BitwiseOr, and unlike newer primitives it accepts our vmap rule and bprop.
    """

    def __init__(self) -> None:
        super().__init__("BitwiseOr")
        self.set_device("CPU")  # The host reads the flag anyway.

    def get_vmap_rule(self) -> Function:
        def rule(one: tuple[Tensor, int | None], other: tuple[Tensor, int | None]) -> tuple[bool, None]:
            return False, None

        return rule

    def get_bprop(self) -> Function:
        def bprop(one: Tensor, other: Tensor, either: Tensor, gradient: Tensor) -> tuple[Tensor, Tensor]:
            return ops.zeros_like(one), ops.zeros_like(other)

        return bprop


_either = _BitwiseOr()
