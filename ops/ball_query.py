"""The first rows of one tensor within a radius of each row of another."""

from __future__ import annotations

import mindspore as ms
from mindspore import Tensor

from .._bprop import distance as bprop
from .._infer import nearest as infer
from .._infer.filter import FilterOptions
from .._infer.metric import Metric, MetricOptions
from .composite import nearest as composite
from .cpu.distance import flags, gradient_kernel, metric_attributes
from .cpu.kernel import Kernel
from .dispatch.operator import Operator
from .framework import Function
from .framework.amp import mixed_precision
from .framework.compiler import entry_point, public
from .nearest import Search, checked_radius, with_placeholders
from .routes import on_each_route

_KERNEL = Kernel(
    "BallQuery",
    lambda forward: bprop.nearest_among(gradient_kernel(forward, "picked")),
    outputs=3,
    broadcasts=range(5),
)


def _cpu(metric: Metric, selection: infer.Selection) -> Function:
    options = flags(
        exclude_self=selection.exclude_self, has_radius=True, pad_with_first=selection.pads_with_first
    )
    return with_placeholders(_KERNEL.bind(**metric_attributes(metric), k=selection.k, **options))


_plan: Operator[Search] = Operator(
    "BallQuery",
    infer.ball_query,
    cpu=_cpu,
    composite=on_each_route(composite.nearest),
    needs_infinities=True,
    records=[MetricOptions, FilterOptions],
    needs_one_dtype=True,
    saves_operands=True,
)


@entry_point
@public
def ball_query(
    x1: Tensor,
    x2: Tensor,
    radius: float | Tensor,
    k: int,
    p: float = 2.0,
    *,
    pad_with_first: bool = False,
    metric: str = "minkowski",
    x2_mask: Tensor | None = None,
    mask: Tensor | None = None,
    exclude_self: bool = False,
    squared: bool = False,
    out_dtype: ms.Type | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """For each row of ``x1``, the first ``k`` rows of ``x2`` within ``radius``, in index order.

    Args:
        x1: ``[..., P, M]``, as for `cdist`.
        x2: ``[..., R, M]``, as for `cdist`.
        radius: A number, or a tensor that broadcasts to ``[..., P]``. The test is ``<=``.
        k: At least 1. It may exceed ``R``.
        p: In [0, inf], as for `cdist`.
        pad_with_first: Fills a ball's empty places with its first row, ready for a gather and a maximum.
        metric: As for `cdist`.
        x2_mask: As for `nearest`.
        mask: As for `nearest`.
        exclude_self: As for `nearest`.
        squared: Skips the root, so the radius is a square too. It needs ``p=2``.
        out_dtype: The distances' float dtype, if not the inputs'.

    Returns:
        Distances and int64 indices, both ``[..., P, k]``, and the int64 number of rows in each whole ball,
        ``[..., P]``. Places that stay empty hold inf and -1.

    Example:
        >>> x = ms.Tensor([[0.0, 0.0], [3.0, 4.0], [3.0, 0.0]])
        >>> print(*mc.ball_query(x[:1], x, radius=4, k=3))
        [[ 0. 3. inf]] [[ 0 2 -1]] [2]
    """
    x1, x2 = mixed_precision(x1, x2)
    search = _plan(
        x1, x2, k, pad_with_first, (metric, p, squared, out_dtype), (x2_mask, mask, exclude_self, radius)
    )
    distances, indices, counts = search(x1, x2, x2_mask, mask, checked_radius(radius, ("BallQuery", metric)))
    return distances, indices, counts
