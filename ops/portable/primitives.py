"""The few operations that code for several routes cannot spell in one way. Ascend has its own set."""

# ruff: noqa: RUF005 (a graph cannot unpack a dynamic shape)
from __future__ import annotations

import math
from typing import NamedTuple

from mindspore import Tensor, ops

from ..framework import Function
from .common import is_static, length, with_two_zeros

_sum, _max = ops.ReduceSum(), ops.ReduceMax()


class Primitives(NamedTuple):
    total: Function  # Along the last axis.
    largest: Function  # Likewise. It is -inf for an empty axis whose size was not known.
    counting: Function  # From 0 to below a count, in int64.
    with_zero_rows: Function  # So many more, at the end.
    rows_at: Function  # Of [..., n, m], by a vector of indices.


def _total(x: Tensor) -> Tensor:
    return _sum(x if is_static(x) else with_two_zeros(x), -1)


def _largest(x: Tensor) -> Tensor:
    if not is_static(x):
        x = ops.cat((x, ops.zeros(x.shape[:-1] + (1,), x.dtype) - math.inf), -1)
    return _max(x, -1)


def counting(count: int) -> Tensor:
    return ops.range(0, count, 1, maxlen=2**62)


def _with_zero_rows(x: Tensor, count: int) -> Tensor:
    return ops.cat((x, ops.zeros(x.shape[:-2] + (count, length(x, -1)), x.dtype)), -2)


def _rows_at(x: Tensor, indices: Tensor) -> Tensor:
    return ops.gather(x, indices, x.ndim - 2)


PORTABLE = Primitives(_total, _largest, counting, _with_zero_rows, _rows_at)
