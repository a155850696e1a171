"""Primitives that MindSpore has but does not publish."""

from mindspore import Tensor, ops
from mindspore.ops import auto_generate

_contiguous = auto_generate.Contiguous()
# aclnnInplaceFloorDivide. Unlike a Custom, it tells autodiff and graphs that it writes to its input.
inplace_floor_divide = auto_generate.InplaceFloorDivide()
# mint.split makes views, which break nested gradients in a graph.
split_into_copies = auto_generate.SplitTensor()
stock_floor_divide = auto_generate.FloorDiv()  # patch() may rebind ops.FloorDiv.


def contiguous(x: Tensor) -> Tensor:
    """In PyNative mode a Custom on Ascend would copy a view itself, and wait for the device."""
    return _contiguous(x) if ops.isconstant(x) else x
