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
    lambda attributes: bprop.of_grad(_JVP.bind(**attributes), _HVP.bind(**attributes)),
    outputs=2,
    broadcasts=(0, 1),
    gradients_of=(0, 1),
)
# pdist passes one set of rows twice, and both must keep one shape.
_GRAD_OF_ONE_SET = replace(_GRAD, broadcasts=())
_JVP: Kernel = Kernel(
    "DistanceTangent",
    lambda attributes: bprop.of_jvp(_grad(attributes), _HVP.bind(**attributes)),
)
_HVP: Kernel = Kernel(
    "DistanceCurvature",
    lambda attributes: bprop.of_hvp(_JVP.bind(**attributes), _HVP.bind(**attributes), THIRD_ORDER.bind()),
    outputs=2,
)
# Stands for a third derivative, and raises if it runs.
THIRD_ORDER: Kernel = Kernel("DistanceThirdOrder", lambda _: bprop.of_refusal(THIRD_ORDER.bind()))

# Attributes that the derivative kernels do not take.
_FORWARD_ONLY = ("y_dtype", "item_size", "k", "largest", "exclude_self", "has_radius", "pad_with_first")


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
    """The flags that are True. A kernel reads a missing flag as False, so older files still load."""
    return {name: True for name, is_set in settings.items() if is_set}


def gradient_kernel(forward: Attributes, pairs: str) -> Function:
    """The VJP kernel. ``pairs`` says which the result holds: "all", "above" the diagonal, or "picked"."""
    shared: Attributes = {name: value for name, value in forward.items() if name not in _FORWARD_ONLY}
    return _grad({**shared, "pairs": pairs})


def _grad(attributes: Attributes) -> Function:
    return (_GRAD_OF_ONE_SET if attributes["pairs"] == "above" else _GRAD).bind(**attributes)
