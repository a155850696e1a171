"""What the code that all routes share needs, spelled so that each is an aclnn operator."""

from __future__ import annotations

import math

import mindspore as ms
from mindspore import Tensor, mint

from ..portable.common import is_static
from ..portable.primitives import Primitives


def _total(x: Tensor) -> Tensor:
    return mint.sum(x, -1)


def _largest(x: Tensor) -> Tensor:
    return mint.amax(x if is_static(x) else mint.nn.functional.pad(x, (0, 1), value=-math.inf), -1)


def _counting(count: int) -> Tensor:
    return mint.arange(count, dtype=ms.int64)


def _with_zero_rows(x: Tensor, count: int) -> Tensor:
    """With dynamic shapes, the gradient of a concatenation is a legacy operator."""
    return mint.nn.functional.pad(x, (0, 0, 0, count))


def _rows_at(x: Tensor, indices: Tensor) -> Tensor:
    return mint.index_select(x, x.ndim - 2, indices)


ASCEND = Primitives(_total, _largest, _counting, _with_zero_rows, _rows_at)
