"""Distances between the rows of one tensor."""

from __future__ import annotations

from typing import Any

import mindspore as ms
from mindspore import Tensor

from .._bprop import distance as bprop
from .._infer import distance as infer
from .._infer.metric import Metric, MetricOptions, check_p
from .composite import distance as composite
from .cpu.distance import gradient_kernel, metric_attributes
from .cpu.kernel import Kernel
from .dispatch.operator import Operator, OperatorObject
from .framework import Unary
from .framework.amp import mixed_precision
from .framework.compiler import entry_point, public
from .framework.scalar import unrounded
from .routes import on_each_route

_KERNEL = Kernel("Pdist", lambda forward: bprop.pdist(gradient_kernel(forward, "above")))


def _cpu(metric: Metric) -> Unary:
    return _KERNEL.bind(**metric_attributes(metric))


_plan: Operator[Unary] = Operator(
    "Pdist",
    infer.pdist,
    cpu=_cpu,
    composite=on_each_route(composite.pdist),
    records=[MetricOptions],
    saves_operands=True,
)


@entry_point
@public
def pdist(
    input: Tensor,
    p: float = 2.0,
    *,
    metric: str = "minkowski",
    squared: bool = False,
    out_dtype: ms.Type | None = None,
) -> Tensor:
    """The distance between rows ``i < j`` of ``input``, in row-major order.

    Args:
        input: ``[..., N, M]``, of rank 2 to 8, in bfloat16, float16, float32 or float64.
        p: In [0, inf], as for `cdist`.
        metric: As for `cdist`.
        squared: Skips the root. It needs ``p=2``.
        out_dtype: The result's float dtype, if not the input's.

    Returns:
        ``[..., N * (N - 1) / 2]``.

    Example:
        >>> x = ms.Tensor([[0.0, 0.0], [3.0, 4.0], [3.0, 0.0]])
        >>> print(mc.pdist(x))
        [5. 3. 4.]
    """
    input, _ = mixed_precision(input, input)
    return _plan(input, (metric, p, squared, out_dtype))(input)


class Pdist(OperatorObject):
    """`pdist` as an operator object: ``Pdist(p)(input)``.

    Example:
        >>> print(mc.Pdist(p=1)(ms.Tensor([[0.0, 0.0], [3.0, 4.0]])))
        [7.]
    """

    __module__ = "mindspore_cdist"  # Pickles hold this name.

    def __init__(self, p: float = 2.0) -> None:
        order = check_p("Pdist", p)
        exact: Any = unrounded(order)

        def with_p(input: Tensor) -> Tensor:
            return pdist(input, exact)

        super().__init__(with_p, p=order)
