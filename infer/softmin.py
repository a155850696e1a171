"""Shape and type rule of softmin. It returns its routes' settings, and its output."""

from __future__ import annotations

import sys

from .admission import Admission, Scalar, check_admission, check_broadcasts, of_x2_rows
from .distance import all_pairs, check_pair
from .metric import Metric, MetricOptions, check_metric
from .tensor import UNKNOWN_RANK, TensorSpec, check_floats

TEMPERATURE = Scalar(
    "Softmin", "temperature", "positive and finite", lambda value: 0 < value <= sys.float_info.max
)


def softmin(
    x1: object, x2: object, temperature: object, bias: object, options: MetricOptions, admission: Admission
) -> tuple[tuple[Metric, bool], TensorSpec]:
    left, right = check_pair("Softmin", x1, x2)
    metric = check_metric("Softmin", options, left.dtype)
    pairs = all_pairs("Softmin", left.shape, right.shape)
    excludes_self = check_admission(admission, pairs, metric)
    TEMPERATURE.check(temperature)
    metric.check_constant("temperature", temperature)
    if bias is not None:
        check_broadcasts("Softmin", "bias", check_floats("Softmin", "bias", bias).shape, of_x2_rows(pairs))
    return (metric, excludes_self), TensorSpec(
        pairs if pairs == UNKNOWN_RANK else pairs[:-1], metric.out_dtype
    )
