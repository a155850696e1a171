"""What the distance operators share on the CPU: a metric's attributes, and the kernels of its derivatives."""

from __future__ import annotations

from dataclasses import replace

from ..._bprop import distance as bprop
from ..._infer.metric import MINKOWSKI, Metric
from ..._infer.tensor import item_size
from ..framework import Function
from .kernel import Attributes, Kernel

_GRAD: Kernel = Kernel(
    "DistanceGrad",
    lambda attributes: bprop.of_grad(_TANGENT.bind(**attributes), _CURVATURE.bind(**attributes)),
    outputs=2,
    stretches=(0, 1),
    gradients_of=(0, 1),
)
# pdist passes one set of rows twice, and both must keep one shape.
_GRAD_OF_ONE_SET = replace(_GRAD, stretches=())
_TANGENT: Kernel = Kernel(
    "DistanceTangent",
    lambda attributes: bprop.of_tangent(_grad(attributes), _CURVATURE.bind(**attributes)),
)
_CURVATURE: Kernel = Kernel(
    "DistanceCurvature",
    lambda attributes: bprop.of_curvature(
        _TANGENT.bind(**attributes), _CURVATURE.bind(**attributes), THIRD_ORDER.bind()
    ),
    outputs=2,
)
# It raises when it runs.
THIRD_ORDER: Kernel = Kernel("DistanceThirdOrder", lambda _: bprop.of_refusal(THIRD_ORDER.bind()))

# The attributes that a derivative has no use for.
_OF_THE_RESULT = ("y_dtype", "item_size", "k", "largest", "exclude_self", "has_radius", "pad_with_first")


def metric_attributes(metric: Metric) -> Attributes:
    return {
        "p": repr(metric.p),  # A float attribute would arrive as float32.
        "squared": metric.squared,
        # Empty means the inputs' dtype, which mixed precision may yet change.
        "y_dtype": "" if metric.out_dtype == metric.dtype else str(metric.out_dtype),
        "item_size": item_size(metric.out_dtype),  # C++ shape inference sees no dtypes.
        **flags(**{metric.kind.name: metric.kind != MINKOWSKI}),
    }


def flags(**settings: bool) -> Attributes:
    """Those that are set. A missing one is False, as in files from before it existed."""
    return {name: True for name, is_set in settings.items() if is_set}


def gradient_kernel(forward: Attributes, pairs: str) -> Function:
    """``pairs`` is what the result holds: "all", those "above" the diagonal, or those "picked"."""
    shared: Attributes = {name: value for name, value in forward.items() if name not in _OF_THE_RESULT}
    return _grad({**shared, "pairs": pairs})


def _grad(attributes: Attributes) -> Function:
    return (_GRAD_OF_ONE_SET if attributes["pairs"] == "above" else _GRAD).bind(**attributes)
