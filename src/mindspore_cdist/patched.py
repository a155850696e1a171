"""What patch() installs for diagflat and floor_divide: our operators, with MindSpore's wider signatures.

Pickles hold the names in this module.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from ._infer import floor_divide as infer
from ._infer.constants import Rounded
from ._infer.tensor import MAX_RANK, TensorSpec
from ._ops import diagflat as our_diagflat
from ._ops import floor_divide as ours
from ._ops.dispatch.operator import Operator, OperatorObject
from ._ops.framework.compiler import entry_point
from ._ops.framework.primitives import stock_floor_divide

__all__ = ["FloorDiv", "diagflat", "floor_div", "floor_divide"]
_Divide = Callable[[Any, Any], Tensor]


@entry_point
def diagflat(input: Tensor, offset: int = 0) -> Tensor:
    """MindSpore's diagflat also takes any rank, and a bool as the offset."""
    if isinstance(input, Tensor) and ops.isconstant(input.ndim) and input.ndim > MAX_RANK:
        input = ops.reshape(input, (-1,))
    return our_diagflat.diagflat(input, int(offset) if isinstance(offset, bool) else offset)


def _choose(input: object, other: object) -> tuple[tuple[bool], TensorSpec]:
    nothing = TensorSpec((), ms.bool_)
    # A rounded constant goes to our operator, which refuses it. MindSpore's would divide by it.
    input, other = (float(x) if isinstance(x, Rounded) else x for x in (input, other))
    try:
        infer.floor_divide(input, other, None)
    except (TypeError, ValueError):
        return (False,), nothing
    return (True,), nothing


def _chosen(is_ours: bool) -> _Divide:
    def divide(input: Tensor | complex, other: Tensor | complex) -> Tensor:
        return ours.floor_divide(input, other) if is_ours else stock_floor_divide(input, other)

    return divide


_plan: Operator[_Divide] = Operator("FloorDiv", _choose, cpu=_chosen, composite=lambda _, flag: _chosen(flag))


@entry_point
def floor_divide(input: Tensor | complex, other: Tensor | complex) -> Tensor:
    """Arguments that ours refuses, such as rank 9 or a scalar that overflows the dtype, go to MindSpore's."""
    return _plan(input, other)(input, other)


@entry_point
def floor_div(x: Tensor | complex, y: Tensor | complex) -> Tensor:
    return floor_divide(x, y)


class FloorDiv(OperatorObject):
    def __init__(self) -> None:
        super().__init__(floor_divide)
