"""The few operations that code for several routes cannot spell in one way. Ascend has its own set."""

from __future__ import annotations

from typing import NamedTuple

from mindspore import Tensor, ops

from ..framework import Function
from .common import is_static, length, with_two_zeros

_sum, _max = ops.ReduceSum(), ops.ReduceMax()


class Primitives(NamedTuple):
    total: Function  # Along the last axis.
    largest: Function  # Likewise, of values that are not negative.
    counting: Function  # From 0 to below a count, in int64.
    with_zero_rows: Function  # So many more, at the end.


def _total(x: Tensor) -> Tensor:
    return _sum(x if is_static(x) else with_two_zeros(x), -1)


def _largest(x: Tensor) -> Tensor:
    return _max(x if is_static(x) else with_two_zeros(x), -1)


def counting(count: int) -> Tensor:
    return ops.range(0, count, 1, maxlen=2**62)


def _with_zero_rows(x: Tensor, count: int) -> Tensor:
    return ops.cat((x, ops.zeros(x.shape[:-2] + (count, length(x, -1)), x.dtype)), -2)  # noqa: RUF005


PORTABLE = Primitives(_total, _largest, counting, _with_zero_rows)
