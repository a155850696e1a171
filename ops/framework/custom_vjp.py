"""A gradient rule of our own for a function of many primitives.

In a graph, a Custom copies the function's result, and takes the operands only for its rule's sake. The public
ways, a Cell's ``bprop`` and ``ops.Morph``, free functions that a later ``vmap`` or derivative still needs.
"""

from __future__ import annotations

from functools import cache
from itertools import count
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops
from mindspore.common._grad_function import _Function

from . import Function, pynative
from .compiler import InlinedCall
from .copies import copier
from .custom import Aclnn, LibraryCall, Signature
from .device import device_target

# Two floats, a mask or indices, a mask, and two floats. Any may be None.
_OPERANDS = ("x1", "x2", "picks", "mask", "scalar", "side")
_FLOAT, _FLAG = Tensor([0], ms.float32), Tensor([True])
_UNUSED = (_FLOAT, _FLOAT, _FLAG, _FLAG, _FLOAT, _FLOAT)
_NEGATE = Signature("aclnnNeg", ("y", *_OPERANDS))  # infer/aclnn.cc passes CANN only y.
_DTYPES = [(*[ms.float32] * 3, picks, ms.bool_, *[ms.float32] * 3) for picks in (ms.bool_, ms.int64)]
_numbers = count()  # MindSpore tells primitives apart by their attributes.


class _Eager(_Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, function: Function, rule: Function, *operands: Tensor | None) -> Tensor:
        y = function(*operands)
        context.rule = rule
        context.save_for_backward(*operands, copier(device_target())(y))  # The caller may write to y.
        return y

    @staticmethod
    def backward(context: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        with pynative.dispatching, pynative.without_mixed_precision():
            return None, None, *context.rule(*context.saved_tensors, dy)


def _first(x: Tensor, axis: int | None, size: int) -> Tensor:
    """With its mapped axis first."""
    if axis is None:
        return ops.broadcast_to(x, (size,) + x.shape)  # noqa: RUF005
    return ops.movedim(x, axis, 0)


def _carrier(gradients: Function, on_ascend: bool) -> Any:
    """The primitive (y, *operands) -> y or -y, whose gradients are ``gradients(*operands, y, dy)``.

    On Ascend it negates, since CANN has no plain copy with one input and one output.
    """

    def bprop(given: Tensor, a: Any, b: Any, c: Any, d: Any, e: Any, f: Any, y: Tensor, dy: Tensor) -> Any:
        # Cell.recompute() builds a cycle unless an operand's first user in the rule waits only for dy.
        a, b = ops.depend(a, dy), ops.depend(b, dy)
        e = e if on_ascend else ops.depend(e, dy)  # In Ascend's order of nodes, this one would close a cycle.
        return (ops.zeros_like(given),) + gradients(a, b, c, d, e, f, y, dy)  # noqa: RUF005

    def vmap_rule() -> Function:
        mapped = _carrier(ms.vmap(gradients), on_ascend)

        def rule(*inputs: tuple[Tensor, int | None]) -> Any:
            sizes = [x.shape[axis] for x, axis in inputs if axis is not None]
            if not sizes:
                return primitive(*[x for x, _ in inputs]), None
            return mapped(*[_first(x, axis, sizes[0]) for x, axis in inputs]), 0

        return rule

    if on_ascend:
        primitive = Aclnn(_NEGATE, _DTYPES, bprop, number=next(_numbers))
    else:
        primitive = LibraryCall("Carry", 1, number=next(_numbers))
        primitive.get_bprop = lambda: bprop
    primitive.get_vmap_rule = vmap_rule
    return primitive


class WithRule(InlinedCall):
    """``function(*operands) -> y``, whose gradients are ``rule(*operands, y, dy)``, each or None."""

    def __init__(self, function: Function, rule: Function, device: str) -> None:
        on_ascend = device == "Ascend"

        @ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
        @cache
        def carrier_for(is_given: tuple[bool, ...]) -> Any:
            def gradients(*tensors: Tensor) -> tuple[Tensor, ...]:
                found = rule(*[tensors[i] if is_given[i] else None for i in range(6)], *tensors[6:])
                return tuple([ops.zeros_like(tensors[i]) if found[i] is None else found[i] for i in range(6)])

            return _carrier(gradients, on_ascend)

        def in_a_graph(*operands: Tensor | None) -> Tensor:
            carry, y = carrier_for(tuple([x is not None for x in operands])), function(*operands)
            tensors = [_UNUSED[i] if operands[i] is None else operands[i] for i in range(6)]
            return carry(ops.stop_gradient(-y if on_ascend else y), *tensors)

        super().__init__("WithRule", in_a_graph)
        self.add_prim_attr("number", next(_numbers))
        self._eager, self._rule = function, rule

    def __call__(self, *operands: Tensor | None) -> Tensor:
        if not pynative.is_differentiated(*operands):
            return self._eager(*operands)
        return _Eager.apply(self._eager, self._rule, *operands)
