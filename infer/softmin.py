"""Inference for softmin."""

from __future__ import annotations

import sys

from .distance import check_pair
from .filter import FilterOptions, ScalarRule, check_broadcasts, check_filter, of_x2_rows
from .metric import Metric, MetricOptions
from .tensor import UNKNOWN_RANK, TensorSpec, check_floats

TEMPERATURE = ScalarRule(
    "Softmin", "temperature", "positive and finite", lambda value: 0 < value <= sys.float_info.max
)


def softmin(
    x1: object,
    x2: object,
    temperature: object,
    bias: object,
    options: MetricOptions,
    filtering: FilterOptions,
) -> tuple[tuple[Metric, bool], TensorSpec]:
    metric, pairs = check_pair("Softmin", x1, x2, options)
    excludes_self = check_filter(filtering, pairs, metric)
    TEMPERATURE.check(temperature)
    metric.check_constant("temperature", temperature)
    if bias is not None:
        check_broadcasts("Softmin", "bias", check_floats("Softmin", "bias", bias).shape, of_x2_rows(pairs))
    shape = pairs if pairs == UNKNOWN_RANK else pairs[:-1]
    return (metric, excludes_self), TensorSpec(shape, metric.out_dtype)
