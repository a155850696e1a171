"""What the portable builders share."""

from __future__ import annotations

from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops


def working_dtype(dtype: Any) -> Any:
    """The float type to compute in."""
    return ms.float64 if dtype == ms.float64 else ms.float32


def with_axis(x: Tensor, axis: int) -> Tensor:
    # In ONNX, expand_dims becomes a Reshape to fixed sizes, which would rule out `dynamic_axes`.
    return ops.stack((x,), axis)


def is_static(x: Tensor) -> bool:
    return not ops.is_sequence_value_unknown(x.shape)


@ops.constexpr
def batch_shape(shape1: tuple[int, ...], shape2: tuple[int, ...]) -> tuple[int, ...]:
    return np.broadcast_shapes(shape1[:-2], shape2[:-2])
