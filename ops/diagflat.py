"""A matrix with given values on one diagonal."""

from __future__ import annotations

import mindspore as ms
from mindspore import Tensor

from .._bprop import diagflat as bprop
from .._infer import diagflat as infer
from .._infer.tensor import item_size
from .ascend import diagflat as ascend
from .composite import diagflat as composite
from .cpu.kernel import Kernel
from .dispatch.operator import Operator, OperatorObject
from .framework import Unary
from .framework.compiler import entry_point, public
from .onnx import diagflat as onnx
from .routes import on_each_route

_PLACE: Kernel = Kernel("DiagFlat", lambda attributes: bprop.of_place(_TAKE.bind(**attributes)))
_TAKE: Kernel = Kernel("DiagFlatGrad", lambda attributes: bprop.of_take(_PLACE.bind(**attributes)))


def _cpu(offset: int, dtype: ms.Type) -> Unary:
    return _PLACE.bind(offset=offset, item_size=item_size(dtype))


_plan: Operator[Unary] = Operator(
    "DiagFlat",
    infer.diagflat,
    cpu=_cpu,
    composite=on_each_route(composite.diagflat, ascend=ascend.diagflat, onnx=onnx.diagflat),
)


@entry_point
@public
def diagflat(input: Tensor, offset: int = 0) -> Tensor:
    """A square matrix with the flattened ``input`` on one diagonal, and zeros elsewhere.

    Args:
        input: Of rank 0 to 8, in any dtype. Its values are copied bit for bit.
        offset: Which diagonal: 0 is the main one, and positive ones are above it.

    Returns:
        A matrix of side ``input.size + abs(offset)``.

    Example:
        >>> print(mc.diagflat(ms.Tensor([7]), offset=1))
        [[0 7]
         [0 0]]
    """
    return _plan(input, offset)(input)


class DiagFlat(OperatorObject):
    """`diagflat` as an operator object: ``DiagFlat(diagonal)(input)``.

    Example:
        >>> print(mc.DiagFlat()(ms.Tensor([1, 2])))
        [[1 0]
         [0 2]]
    """

    __module__ = "mindspore_cdist"  # Pickles hold this name.

    def __init__(self, diagonal: int = 0) -> None:
        offset = infer.check_offset("diagonal", diagonal)

        def with_offset(input: Tensor) -> Tensor:
            return diagflat(input, offset)

        super().__init__(with_offset, diagonal=offset)
