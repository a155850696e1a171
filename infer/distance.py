"""Inference for cdist and pdist."""

from __future__ import annotations

import sys
from dataclasses import replace

from .metric import Metric, MetricOptions, check_metric
from .tensor import (
    UNKNOWN_RANK,
    UNKNOWN_SIZE,
    Shape,
    TensorSpec,
    broadcast,
    check_floats,
    may_equal,
    type_name,
)

COMPUTE_MODES = (
    "use_mm_for_euclid_dist_if_necessary",
    "use_mm_for_euclid_dist",
    "donot_use_mm_for_euclid_dist",
)


def cdist(
    x1: object, x2: object, compute_mode: object, options: MetricOptions
) -> tuple[tuple[Metric], TensorSpec]:
    if not isinstance(compute_mode, str):
        raise TypeError(f"For 'Cdist', 'compute_mode' must be a str, but got {type_name(compute_mode)}.")
    if compute_mode not in COMPUTE_MODES:
        raise ValueError(f"For 'Cdist', 'compute_mode' must be in {COMPUTE_MODES}, but got {compute_mode!r}.")
    metric, pairs = check_pair("Cdist", x1, x2, options)
    metric = replace(metric, may_use_matmul=compute_mode != "donot_use_mm_for_euclid_dist")
    return (metric,), TensorSpec(pairs, metric.out_dtype)


def pdist(input: object, options: MetricOptions) -> tuple[tuple[Metric], TensorSpec]:
    shape, dtype = check_floats("Pdist", "input", input, min_rank=2)
    if shape != UNKNOWN_RANK:
        rows = shape[-2]
        shape = (*shape[:-2], UNKNOWN_SIZE if rows == UNKNOWN_SIZE else rows * (rows - 1) // 2)
        if shape[-1] > sys.maxsize:
            raise ValueError(f"For 'Pdist', the number of pairs must fit in int64, but got {rows} rows.")
    metric = check_metric("Pdist", options, dtype)
    return (metric,), TensorSpec(shape, metric.out_dtype)


def check_pair(operator: str, x1: object, x2: object, options: MetricOptions) -> tuple[Metric, Shape]:
    """Checks two sets of rows. Returns the metric, and the shape ``[..., P, R]`` of their pairs."""
    left, right = check_floats(operator, "x1", x1, min_rank=2), check_floats(operator, "x2", x2, min_rank=2)
    if left.dtype != right.dtype:
        raise TypeError(
            f"For '{operator}', the dtypes of 'x1' and 'x2' must be equal, "
            f"but got {left.dtype} and {right.dtype}."
        )
    return check_metric(operator, options, left.dtype), _all_pairs(operator, left.shape, right.shape)


def _all_pairs(operator: str, x1: Shape, x2: Shape) -> Shape:
    if UNKNOWN_RANK in (x1, x2):
        return UNKNOWN_RANK
    if not may_equal(x1[-1], x2[-1]):
        raise ValueError(
            f"For '{operator}', the last dimensions of 'x1' and 'x2' must be equal, "
            f"but got {x1[-1]} and {x2[-1]}."
        )
    return (*broadcast(operator, "the batch dimensions of 'x1' and 'x2'", x1[:-2], x2[:-2]), x1[-2], x2[-2])
