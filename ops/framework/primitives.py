"""Primitives that MindSpore has but does not publish."""

from mindspore.ops import auto_generate
from mindspore.ops.operations._inner_ops import DynamicBroadcastGradientArgs

# For two shapes that may be dynamic, the axes along which each was broadcast. It reads only shapes.
broadcast_axes = DynamicBroadcastGradientArgs().set_device("CPU")
contiguous = auto_generate.Contiguous()
# aclnnInplaceFloorDivide. Unlike a Custom, it tells autodiff and graphs that it writes to its input.
inplace_floor_divide = auto_generate.InplaceFloorDivide()
split_into_copies = (
    auto_generate.SplitTensor()
)  # mint.split makes views, which break nested gradients in a graph.
stock_floor_divide = auto_generate.FloorDiv()  # patch() may rebind ops.FloorDiv.
