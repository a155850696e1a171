"""Replaces AddN where a device lacks it. A graph uses AddN for the gradients of a tensor with two uses."""

from __future__ import annotations

from functools import cache

import mindspore as ms
from mindspore import Tensor, mint, ops
from mindspore.ops.composite.multitype_ops.add_impl import _add_backward

from .device import ASCEND_950, ascend_chip, device_target


def register_bfloat16_sum() -> None:
    """The CPU's AddN lacks bfloat16."""
    _add_backward.register("Tensor[BFloat16]", "Tensor[BFloat16]")(_add_gradients)


@cache
def register_ascend_sums() -> None:
    """The 950 has no AddN at all. Other chips keep MindSpore's own rule."""
    if _is_on_950():
        for tensor in "Tensor[Float16]", "Tensor[Float32]":
            _add_backward.register(tensor, tensor)(_add_gradients)


def _add_gradients(one: Tensor, other: Tensor) -> Tensor:
    """The registration outlives a change of device, so each graph asks for the device again."""
    if _is_on_cpu() and one.dtype == ms.bfloat16:
        return ops.cast(ops.cast(one, ms.float32) + ops.cast(other, ms.float32), ms.bfloat16)
    return mint.add(one, other) if _is_on_950() else ops.addn((one, other))


@ops.constexpr(reuse_result=False)
def _is_on_cpu() -> bool:
    return device_target() == "CPU"


@ops.constexpr(reuse_result=False)
def _is_on_950() -> bool:
    return device_target() == "Ascend" and ascend_chip() == ASCEND_950
