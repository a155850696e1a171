"""diagflat as one gather, which copies values where a product or a scatter would compute them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from .common import with_axis


def diagflat(offset: int, dtype: Any) -> Callable[[Tensor], Tensor]:
    # The CPU cannot gather bfloat16, all of whose values float32 holds.
    carrier = ms.float32 if dtype == ms.bfloat16 else dtype
    zero, nowhere = Tensor([0], carrier), Tensor(0, ms.int64)
    first_row, first_column = max(-offset, 0), max(offset, 0)

    def run(x: Tensor) -> Tensor:
        count = ops.size(x)
        values = ops.cat((zero, ops.reshape(ops.cast(x, carrier), (count,))))
        side = count + first_row + first_column
        rows = with_axis(ops.range(1 - first_row, 1 - first_row + side, 1), -1)
        columns = ops.range(1 - first_column, 1 - first_column + side, 1)
        return ops.cast(ops.gather(values, ops.select(rows == columns, columns, nowhere), 0), dtype)

    return run
