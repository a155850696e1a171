"""Inference for farthest_points."""

from __future__ import annotations

import sys

import mindspore as ms

from .filter import check_broadcasts, check_mask
from .metric import Metric, MetricOptions, check_metric
from .nearest import check_k
from .tensor import UNKNOWN_RANK, UNKNOWN_SIZE, Opaque, TensorSpec, check_floats, check_int, check_integers

_NAME = "FarthestPoints"


def farthest_points(
    x: object, k: object, start: object, mask: object, options: MetricOptions
) -> tuple[tuple[Metric, int], TensorSpec]:
    shape, dtype = check_floats(_NAME, "x", x, min_rank=2)
    metric = check_metric(_NAME, options, dtype)
    if metric.kind.is_signed:
        raise ValueError(f"For '{_NAME}', 'metric' must be a distance, but got {metric.kind.name!r}.")
    is_ranked = shape != UNKNOWN_RANK
    rows = shape[-2] if is_ranked else UNKNOWN_SIZE
    hint = "Pass a mask to have empty places padded."
    count = check_k(_NAME, k, rows if mask is None else UNKNOWN_SIZE, "x", hint)
    if mask is not None:
        check_mask(_NAME, "mask", mask, shape[:-1] if is_ranked else shape)
    if isinstance(start, TensorSpec):
        check_broadcasts(
            _NAME, "start", check_integers(_NAME, "start", start).shape, shape[:-2] if is_ranked else shape
        )
    elif start != Opaque(f"a variable {ms.int64}"):
        check_start(check_int(_NAME, "start", start), rows)
    return (metric, count), TensorSpec((*shape[:-2], count) if is_ranked else shape, ms.int64)


def check_start(start: int, rows: int) -> None:
    """With no rows, or an unknown number, any start that is not negative passes."""
    if not 0 <= start < (rows if rows > 0 else sys.maxsize):
        raise ValueError(
            f"For '{_NAME}', 'start' must be in [0, {rows if rows > 0 else 'N'}), but got {start}."
        )
