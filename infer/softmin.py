"""Shape and type rule of softmin. It returns its routes' settings, and its output."""

from __future__ import annotations

import sys

from .distance import Metric, all_pairs, check_metric, check_pair
from .filter import Scalar, check_broadcasts, check_filter, of_x2_rows
from .tensor import UNKNOWN_RANK, TensorSpec, check_floats

TEMPERATURE = Scalar(
    "Softmin", "temperature", "positive and finite", lambda value: 0 < value <= sys.float_info.max
)


def softmin(
    x1: object,
    x2: object,
    temperature: object,
    p: object,
    bias: object,
    name: object,
    squared: object,
    x2_mask: object,
    mask: object,
    exclude_self: object,
    out_dtype: object,
) -> tuple[tuple[Metric, bool], TensorSpec]:
    left, right = check_pair("Softmin", x1, x2)
    metric = check_metric("Softmin", name, p, squared, left.dtype, out_dtype)
    pairs = all_pairs("Softmin", left.shape, right.shape)
    excludes_self = check_filter("Softmin", pairs, x2_mask, mask, exclude_self)
    TEMPERATURE.check(temperature)
    if bias is not None:
        check_broadcasts("Softmin", "bias", check_floats("Softmin", "bias", bias).shape, of_x2_rows(pairs))
    return (metric, excludes_self), TensorSpec(
        pairs if pairs == UNKNOWN_RANK else pairs[:-1], metric.out_dtype
    )
