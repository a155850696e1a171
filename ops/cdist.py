"""Distances between all pairs of rows of two tensors."""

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
from .framework import Binary
from .framework.amp import mixed_precision
from .framework.compiler import entry_point, public
from .framework.scalar import unrounded
from .routes import on_each_route

_KERNEL = Kernel("Cdist", lambda forward: bprop.cdist(gradient_kernel(forward, "all")), broadcasts=range(2))


def _cpu(metric: Metric) -> Binary:
    return _KERNEL.bind(**metric_attributes(metric))


_plan: Operator[Binary] = Operator(
    "Cdist",
    infer.cdist,
    cpu=_cpu,
    composite=on_each_route(composite.cdist),
    records=[MetricOptions],
    needs_one_dtype=True,
    saves_operands=True,
)


@entry_point
@public
def cdist(
    x1: Tensor,
    x2: Tensor,
    p: float = 2.0,
    compute_mode: str = "use_mm_for_euclid_dist_if_necessary",
    *,
    metric: str = "minkowski",
    squared: bool = False,
    out_dtype: ms.Type | None = None,
) -> Tensor:
    """The distance between each row of ``x1`` and each row of ``x2``.

    Args:
        x1: ``[..., P, M]``, of rank 2 to 8, in bfloat16, float16, float32 or float64.
        x2: ``[..., R, M]``, in the same dtype. The batch dimensions broadcast.
        p: In [0, inf]. 0 counts the positions that differ, and inf takes the largest difference.
        compute_mode: One of PyTorch's three strings. All give the same, accurate result.
        metric: "minkowski" for the p-norm, "cosine" for ``1 - a.b / (|a| |b|)``, or "dot" for ``-a.b``.
        squared: Skips the root. It needs ``p=2``.
        out_dtype: The result's float dtype, if not the inputs'.

    Returns:
        ``[..., P, R]``.

    Example:
        >>> x = ms.Tensor([[0.0, 0.0], [3.0, 4.0], [3.0, 0.0]])
        >>> print(mc.cdist(x[:1], x))
        [[0. 5. 3.]]
    """
    x1, x2 = mixed_precision(x1, x2)
    return _plan(x1, x2, compute_mode, (metric, p, squared, out_dtype))(x1, x2)


class Cdist(OperatorObject):
    """`cdist` as an operator object: ``Cdist(p)(x1, x2)``.

    Example:
        >>> print(mc.Cdist(p=1)(ms.Tensor([[0.0, 0.0]]), ms.Tensor([[3.0, 4.0]])))
        [[7.]]
    """

    __module__ = "mindspore_cdist"  # Pickles hold this name.

    def __init__(self, p: float = 2.0) -> None:
        order = check_p("Cdist", p)
        exact: Any = unrounded(order)

        def with_p(x1: Tensor, x2: Tensor) -> Tensor:
            return cdist(x1, x2, exact)

        super().__init__(with_p, p=order)
