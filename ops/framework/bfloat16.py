"""A graph adds the gradients of a tensor that is used twice by AddN, which the CPU lacks for bfloat16."""

from __future__ import annotations

import mindspore as ms
from mindspore import Tensor, ops
from mindspore.ops.composite.multitype_ops.add_impl import _add_backward

from .device import device_target


def register_gradient_sum() -> None:
    _add_backward.register("Tensor[BFloat16]", "Tensor[BFloat16]")(_add_gradients)


def _add_gradients(one: Tensor, other: Tensor) -> Tensor:
    if _is_on_cpu():
        return ops.cast(ops.cast(one, ms.float32) + ops.cast(other, ms.float32), ms.bfloat16)
    return ops.addn((one, other))


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
def _is_on_cpu() -> bool:
    return device_target() == "CPU"
