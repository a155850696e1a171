"""Primitives that MindSpore does not publish, and helpers for the operands of our own."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import mindspore as ms
from mindspore import Tensor, ops
from mindspore.ops import auto_generate
from mindspore.ops.auto_generate import pyboost_inner_prim

from . import Unary
from .compiler import InlinedCall, folded
from .version import VERSION

# aclnnInplaceFloorDivide. Unlike a Custom, it tells autodiff and graphs that it writes to its input.
inplace_floor_divide = auto_generate.InplaceFloorDivide()
# mint.split makes views, which break nested gradients in a graph.
split_into_copies: Callable[[Tensor, int, int], Sequence[Tensor]] = auto_generate.SplitTensor()
# MindSpore's own FloorDiv, since patch() may rebind ops.FloorDiv.
stock_floor_divide: Callable[[Tensor | complex, Tensor | complex], Tensor] = auto_generate.FloorDiv()
# From 2.10, MindSpore's own launch of aclnnCdist, with compute_mode=2 at p=2. It takes rank 2 or 3.
stock_cdist: Callable[[Tensor, Tensor, float], Tensor] | None = (
    pyboost_inner_prim.cdist_impl if VERSION >= (2, 10) else None
)
_scalar_max, _scalar_min = ops.Primitive("ScalarMax"), ops.Primitive("ScalarMin")


@folded
def larger(a: int, b: int) -> int:
    """``max``, also of sizes that are known only at run time, for which a graph would call Python."""
    return max(a, b) if ops.isconstant(a) and ops.isconstant(b) else _scalar_max(a, b)


@folded
def smaller(a: int, b: int) -> int:
    return min(a, b) if ops.isconstant(a) and ops.isconstant(b) else _scalar_min(a, b)


def as_dtype(x: Tensor | None, dtype: ms.Type) -> Tensor | None:
    """Launches nothing for None, or for a tensor that has the dtype."""
    return x if x is None or x.dtype == dtype else ops.cast(x, dtype)


def mapped_axis_first(x: Tensor, axis: int | None, size: int) -> Tensor:
    """For a vmap rule. A tensor that is not mapped is broadcast along a new first axis."""
    return ops.broadcast_to(x, (size,) + x.shape) if axis is None else ops.movedim(x, axis, 0)


def _itself(x: Tensor) -> Tensor:
    return x


# In PyNative mode, a Custom on Ascend would copy a view itself and wait for the device. This calls the
# method, since the primitive Contiguous cuts a tensor that needs no copy off from its earlier uses'
# gradients.
contiguous: Unary = InlinedCall("ContiguousIfEager", _itself, lambda x: x.contiguous())
