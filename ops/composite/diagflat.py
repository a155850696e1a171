"""diagflat as one gather, which copies values where a product or a scatter would compute them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from .route import Route, Verbs


def _carrier(dtype: Any) -> Any:
    """The CPU cannot gather bfloat16, nor in a graph reshape it. float32 holds all its values."""
    return ms.float32 if dtype == ms.bfloat16 else dtype


def placed(verbs: Verbs, offset: int, dtype: Any) -> Callable[[Tensor, Tensor], Tensor]:
    """Builds the matrix from a vector of values, and the positions 0, 1, ... along its side."""
    carrier = _carrier(dtype)
    zero, nowhere = Tensor([0], carrier), Tensor(0, ms.int64)
    row_shift, column_shift = (Tensor(1 - max(side, 0), ms.int64) for side in (-offset, offset))

    def run(values: Tensor, positions: Tensor) -> Tensor:
        rows, columns = verbs.with_axis(positions + row_shift, -1), positions + column_shift
        places = ops.select(rows == columns, columns, nowhere)
        return ops.cast(ops.gather(ops.cat((zero, ops.cast(values, carrier))), places, 0), dtype)

    return run


def diagflat(route: Route, offset: int, dtype: Any) -> Callable[[Tensor], Tensor]:
    place, margin, carrier = placed(route.verbs, offset, dtype), abs(offset), _carrier(dtype)

    def run(x: Tensor) -> Tensor:
        count = ops.size(x)
        return place(ops.reshape(ops.cast(x, carrier), (count,)), ops.range(0, count + margin, 1))

    return run
