"""What patch() installs for diagflat and floor_divide: ours, for the arguments that MindSpore's own take.

Pickles of them hold these names.
"""

from __future__ import annotations

import mindspore as ms
from mindspore import Tensor, ops

from ._infer import floor_divide as infer
from ._infer.constants import Rounded
from ._infer.tensor import MAX_RANK, TensorSpec
from ._ops import diagflat as our_diagflat
from ._ops import floor_divide as ours
from ._ops.dispatch.operator import Operator, OperatorObject
from ._ops.framework import Function
from ._ops.framework.compiler import entry_point
from ._ops.framework.primitives import stock_floor_divide

__all__ = ["FloorDiv", "diagflat", "floor_div", "floor_divide"]


@entry_point
def diagflat(input: Tensor, offset: int = 0) -> Tensor:
    """MindSpore's also takes any rank, and a bool as the offset."""
    if isinstance(input, Tensor) and ops.isconstant(input.ndim) and input.ndim > MAX_RANK:
        input = ops.reshape(input, (-1,))
    return our_diagflat.diagflat(input, int(offset) if isinstance(offset, bool) else offset)


def _choose(input: object, other: object) -> tuple[tuple[bool], TensorSpec]:
    nothing = TensorSpec((), ms.bool_)
    # A rounded constant is ours to refuse: MindSpore's would divide by it.
    input, other = (float(x) if isinstance(x, Rounded) else x for x in (input, other))
    try:
        infer.floor_divide(input, other, None)
    except (TypeError, ValueError):
        return (False,), nothing
    return (True,), nothing


def _chosen(is_ours: bool) -> Function:
    def run(input: Tensor | complex, other: Tensor | complex) -> Tensor:
        return ours.floor_divide(input, other) if is_ours else stock_floor_divide(input, other)

    return run


_plan = Operator("FloorDiv", _choose, cpu=_chosen, composite=lambda _, is_ours: _chosen(is_ours))


@entry_point
def floor_divide(input: Tensor | complex, other: Tensor | complex) -> Tensor:
    """What ours refuses, such as rank 9 or a scalar that overflows the dtype, stays with MindSpore's."""
    return _plan(input, other)(input, other)


@entry_point
def floor_div(x: Tensor | complex, y: Tensor | complex) -> Tensor:
    return floor_divide(x, y)


class FloorDiv(OperatorObject):
    def __init__(self) -> None:
        super().__init__(floor_divide)
