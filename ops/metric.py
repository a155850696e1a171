"""How a metric reaches the CPU kernels."""

from __future__ import annotations

from .._infer.distance import Metric
from .._infer.tensor import item_size
from .kernel import Attributes


def metric_attributes(metric: Metric) -> Attributes:
    return {
        "p": repr(metric.p),  # A float attribute would arrive as float32.
        "squared": metric.squared,
        # Empty means the inputs' dtype, which mixed precision may yet change.
        "y_dtype": "" if metric.out_dtype == metric.dtype else str(metric.out_dtype),
        "item_size": item_size(metric.out_dtype),  # C++ shape inference sees no dtypes.
    }
