"""Replaces autodiff of a function of many primitives with a VJP of our own, as ``jax.custom_vjp`` does.

PyNative mode has `_Function` for that. A graph passes the function's result through an identity primitive,
which also takes the operands, and whose bprop is the VJP. The public ways, a Cell's ``bprop`` and
``ops.Morph``, free functions that a later ``vmap`` or derivative still needs.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from itertools import count
from typing import Any

import mindspore as ms
from mindspore import Tensor, mint, ops
from mindspore.common._grad_function import _Function

from ..._infer.tensor import FLOATS
from . import Function, pynative
from .compiler import InlinedCall
from .context import Context
from .copies import copier
from .custom import Aclnn, LibraryCall, Signature
from .primitives import contiguous, mapped_axis_first

Wanted = tuple[bool, ...]  # For each operand, whether its gradient is needed.

# A bprop has a fixed number of arguments, so an identity has fixed slots. These fill the unused ones.
_FLOAT, _FLAG, _INDEX = Tensor([0], ms.float32), Tensor([True]), Tensor([0], ms.int64)
_SLOTS = (_FLOAT, _FLOAT, _FLAG, _FLAG, _FLOAT, _FLOAT)
# CANN has no plain copy with one input and one output, so Neg and Abs stand in. Each is passed only y.
_NEG = Signature("aclnnNeg", ("y", *"abcdef"))
_NEG_DTYPES = [(*[ms.float32] * 3, c, ms.bool_, *[ms.float32] * 3) for c in (ms.bool_, ms.int64)]
_ABS = Signature("aclnnAbs", ("x1", "x2", "picks", "y"), (("p", "float"),))
_ABS_DTYPES = [(ms.float32, ms.float32, ms.int64, ms.float32, ms.float32)]
_numbers = count()  # MindSpore tells primitives apart by their attributes.


class CustomVjp(InlinedCall):
    """``function(*operands) -> y``, whose gradients are ``build_vjp(wanted)(*operands, y, dy)``.

    Any operand or gradient may be None. In a graph, the operands must fit the identity's slots: up to four
    floats and two masks, and the first mask may be indices instead.

    ``is_norm`` is for Ascend, and promises ``y >= 0`` and at most two operands. It saves a launch, and is the
    only form that can be traced or exported. For any other, check `Context.can_use_custom_vjp`.
    """

    def __init__(
        self,
        context: Context,
        function: Callable[..., Tensor],
        build_vjp: Callable[[Wanted], Function],
        is_norm: bool = False,
    ) -> None:
        build_vjp, on_ascend = cache(build_vjp), context.device == "Ascend"
        fillers, negates = _SLOTS[:2] if is_norm else _SLOTS, on_ascend and not is_norm

        @ops.constexpr(reuse_result=False)
        @cache
        def identity_for(dtypes: tuple[Any, ...]) -> tuple[Callable[..., Tensor], tuple[int | None, ...]]:
            """The identity, and the operand that goes in each of its slots."""
            vjp = build_vjp((True,) * len(dtypes))  # A graph drops unused gradients by itself.
            slots, size = _assign_slots(dtypes, fillers), len(fillers)
            sources = tuple(slots.index(slot) if slot in slots else None for slot in range(size))

            def gradients(*inputs: Tensor) -> tuple[Tensor, ...]:
                found = vjp(*[None if slot is None else inputs[slot] for slot in slots], *inputs[size:])
                found = [None if source is None else found[source] for source in sources]
                return tuple([ops.zeros_like(x) if dx is None else dx for x, dx in zip(inputs[:size], found)])

            return _by_abs(gradients) if is_norm else _by_copy_or_neg(gradients, on_ascend), sources

        def in_graph(*operands: Tensor | None) -> Tensor:
            identity, sources = identity_for(tuple([None if x is None else x.dtype for x in operands]))
            y = function(*operands)
            inputs = [filler if i is None else operands[i] for i, filler in zip(sources, fillers)]
            return identity(ops.stop_gradient(-y if negates else y), *inputs)

        def eagerly(*operands: Tensor | None) -> Any:
            wanted = tuple(map(pynative.is_differentiated, operands))
            if not any(wanted):
                return function(*operands)
            if context.is_tracing:  # A trace records only primitives.
                return in_graph(*operands)
            return _Eager.apply(function, build_vjp(wanted), copier(context.device), *operands)

        super().__init__("CustomVjp", in_graph, eagerly)
        self.add_prim_attr("number", next(_numbers))


class _Eager(_Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, function: Function, vjp: Function, copy: Function, *operands: Any) -> Any:
        y = function(*operands)
        context.vjp = vjp
        context.save_for_backward(*operands, y)
        return copy(y)  # The caller may write to the result.

    @staticmethod
    def backward(context: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        with pynative.dispatching, pynative.without_mixed_precision():
            return None, None, None, *context.vjp(*context.saved_tensors, dy)


def _assign_slots(dtypes: tuple[Any, ...], fillers: tuple[Tensor, ...]) -> tuple[int | None, ...]:
    """Gives each operand that is not None the first free slot of its sort, float or not."""
    free = {is_float: [i for i, x in enumerate(fillers) if (x is _FLOAT) == is_float] for is_float in (0, 1)}
    return tuple(None if dtype is None else free[dtype in FLOATS].pop(0) for dtype in dtypes)


def _by_abs(gradients: Function) -> Callable[..., Tensor]:
    """An identity for y >= 0. Exported files fix its arguments, of which ``picks`` and ``p`` are unused."""

    def bprop(x1: Tensor, x2: Tensor, picks: Tensor, given: Tensor, p: float, y: Tensor, dy: Tensor) -> Any:
        dx1, dx2 = gradients(x1, x2, y, dy)
        return dx1, dx2, picks, mint.zeros_like(y), 0.0

    kernel = Aclnn(_ABS, _ABS_DTYPES, bprop, rule_of=str(next(_numbers)))

    def identity(y: Tensor, x1: Tensor, x2: Tensor) -> Tensor:
        return kernel(contiguous(x1), contiguous(x2), _INDEX, contiguous(y), 0.0)

    return identity


def _by_copy_or_neg(gradients: Function, on_ascend: bool) -> Callable[..., Tensor]:
    """An identity with all six slots. On Ascend it negates, and so is given -y."""

    def bprop(given: Tensor, a: Any, b: Any, c: Any, d: Any, e: Any, f: Any, y: Tensor, dy: Tensor) -> Any:
        # Cell.recompute() builds a cycle unless an operand's first user in the bprop waits only for dy.
        a, b = ops.depend(a, dy), ops.depend(b, dy)
        e = e if on_ascend else ops.depend(e, dy)  # In Ascend's order of nodes, this wait closes a cycle.
        return (ops.zeros_like(given),) + gradients(a, b, c, d, e, f, y, dy)

    def vmap_rule() -> Function:
        mapped = _by_copy_or_neg(ms.vmap(gradients), on_ascend)

        def rule(*inputs: tuple[Tensor, int | None]) -> Any:
            sizes = [x.shape[axis] for x, axis in inputs if axis is not None]
            if not sizes:
                return primitive(*[x for x, _ in inputs]), None
            return mapped(*[mapped_axis_first(x, axis, sizes[0]) for x, axis in inputs]), 0

        return rule

    if on_ascend:
        primitive: Any = Aclnn(_NEG, _NEG_DTYPES, bprop, number=next(_numbers))
    else:
        primitive = LibraryCall("Carry", 1, number=next(_numbers))
        primitive.get_bprop = lambda: bprop
    primitive.get_vmap_rule = vmap_rule
    return primitive  # type: ignore[no-any-return]
