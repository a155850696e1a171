"""A smooth minimum of each row's distances, without the matrix of all distances."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import mindspore as ms
from mindspore import Tensor

from .._bprop import softmin as bprop
from .._infer import softmin as infer
from .._infer.filter import FilterOptions
from .._infer.metric import Metric, MetricOptions
from .composite import softmin as composite
from .composite.filter import Mask
from .cpu.distance import THIRD_ORDER, flags, metric_attributes
from .cpu.kernel import Kernel
from .dispatch.operator import Operator, checked
from .framework import Function
from .framework.amp import mixed_precision
from .framework.compiler import entry_point, public
from .framework.scalar import as_kernel_scalar
from .routes import on_each_route

_KERNEL = Kernel(
    "Softmin", lambda attributes: bprop.softmin(_GRAD.bind(**attributes)), outputs=2, broadcasts=range(6)
)
_GRAD: Kernel = Kernel(
    "SoftminGrad",
    lambda attributes: bprop.of_grad(_JVP.bind(**attributes), _HVP.bind(**attributes)),
    outputs=4,
    broadcasts=(0, 1, 2, 3, 5),
    gradients_of=(0, 1, 4, 5),
)
_JVP: Kernel = Kernel(
    "SoftminTangent",
    lambda attributes: bprop.of_jvp(_GRAD.bind(**attributes), _HVP.bind(**attributes)),
)
_HVP: Kernel = Kernel(
    "SoftminCurvature",
    lambda attributes: bprop.of_hvp(_JVP.bind(**attributes), _HVP.bind(**attributes), THIRD_ORDER.bind()),
    outputs=4,
)


def _cpu(metric: Metric, exclude_self: bool) -> Function:
    attributes = {**metric_attributes(metric), **flags(exclude_self=exclude_self)}
    plain, biased = _KERNEL.bind(**attributes), _KERNEL.bind(**attributes, has_bias=True)
    every, no_bias = Tensor(True), Tensor([0], ms.float32)

    def reduce(x1: Tensor, x2: Tensor, x2_mask: Mask, mask: Mask, temperature: Any, bias: Any) -> Any:
        x2_mask, mask = every if x2_mask is None else x2_mask, every if mask is None else mask
        kernel, bias = (plain, no_bias) if bias is None else (biased, bias)
        return kernel(x1, x2, x2_mask, mask, as_kernel_scalar(temperature), bias)[0]

    return reduce


_plan: Operator[Callable[[Tensor, Tensor, Mask, Mask, Any, Tensor | None], Tensor]] = Operator(
    "Softmin",
    infer.softmin,
    cpu=_cpu,
    composite=on_each_route(composite.softmin),
    needs_infinities=True,
    records=[MetricOptions, FilterOptions],
    needs_one_dtype=True,
    saves_operands=True,
)
_checked_temperature = checked("Temperature", lambda value, _: infer.TEMPERATURE.check_value(float(value)))


@entry_point
@public
def softmin(
    x1: Tensor,
    x2: Tensor,
    temperature: float | Tensor = 1.0,
    p: float = 2.0,
    *,
    bias: Tensor | None = None,
    metric: str = "minkowski",
    squared: bool = False,
    x2_mask: Tensor | None = None,
    mask: Tensor | None = None,
    exclude_self: bool = False,
    out_dtype: ms.Type | None = None,
) -> Tensor:
    """For each row of ``x1``, ``-T log(sum_j exp(bias[j] - d[j] / T))`` over its distances ``d`` to ``x2``.

    Args:
        x1: ``[..., P, M]``, as for `cdist`.
        x2: ``[..., R, M]``, as for `cdist`.
        temperature: ``T``, a positive number or a scalar tensor. A tensor has a gradient.
        p: In [0, inf], as for `cdist`.
        bias: Log-weights that broadcast to ``[..., R]``. -inf leaves a row out.
        metric: As for `cdist`.
        squared: Skips the root. It needs ``p=2``.
        x2_mask: As for `nearest`.
        mask: As for `nearest`.
        exclude_self: As for `nearest`.
        out_dtype: The result's float dtype, if not the inputs'.

    Returns:
        ``[..., P]``. It is inf for a row with no pair left.

    Example:
        >>> x = ms.Tensor([[0.0, 0.0], [3.0, 4.0], [3.0, 0.0]])
        >>> print(mc.softmin(x[:1], x[1:], temperature=1.0).asnumpy().round(2))
        [2.87]
    """
    x1, x2 = mixed_precision(x1, x2)
    reduce = _plan(
        x1, x2, temperature, bias, (metric, p, squared, out_dtype), (x2_mask, mask, exclude_self, None)
    )
    return reduce(x1, x2, x2_mask, mask, _checked_temperature(temperature, metric), bias)
