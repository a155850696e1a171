"""The unit of length in which radius_graph searches."""

from __future__ import annotations

from collections.abc import Callable

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ...._infer.tensor import numpy_float
from ..array_ops import LoopOps


def unit_of_length(xp: LoopOps, dtype: ms.Type) -> Callable[[Tensor, Tensor | None], Tensor]:
    """Builds (x, cells) -> a power of two [1] that keeps every square in range.

    In that unit the largest coordinate is as large as can be, with room for an edge 2^28 times as long.
    """
    info = np.finfo(numpy_float(dtype))
    room = info.maxexp // 2 - 30
    powers = 2.0 ** np.arange(info.minexp, info.maxexp - room)
    units, extents = Tensor(powers, dtype), Tensor(powers[:-1] * 2.0**room, dtype)

    def unit_of(x: Tensor, cells: Tensor | None) -> Tensor:
        values = [ops.reshape(each, (-1,)) for each in ((x,) if cells is None else (x, cells))]
        return xp.take(units, xp.count_nonzero(xp.max(ops.abs(xp.concat(values, 0))) > extents), 0)

    return unit_of
