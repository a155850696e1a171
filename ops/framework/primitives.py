"""Primitives that MindSpore has but does not publish."""

from mindspore import Tensor
from mindspore.ops import auto_generate

from .compiler import InlinedCall

# aclnnInplaceFloorDivide. Unlike a Custom, it tells autodiff and graphs that it writes to its input.
inplace_floor_divide = auto_generate.InplaceFloorDivide()
# mint.split makes views, which break nested gradients in a graph.
split_into_copies = auto_generate.SplitTensor()
stock_floor_divide = auto_generate.FloorDiv()  # patch() may rebind ops.FloorDiv.


class _Contiguous(InlinedCall):
    """In PyNative mode a Custom on Ascend would copy a view itself, and wait for the device."""

    def __call__(self, x: Tensor) -> Tensor:
        # MindSpore's primitive cuts a tensor that needs no copy off from the gradients of its earlier uses.
        return x.contiguous()


def _itself(x: Tensor) -> Tensor:
    return x


contiguous = _Contiguous("ContiguousIfEager", _itself)
