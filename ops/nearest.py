"""The nearest rows of one tensor to each row of another, without the matrix of all distances."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import mindspore as ms
from mindspore import Tensor

from .._bprop import distance as bprop
from .._infer import nearest as infer
from .._infer.filter import FilterOptions, radius_rule
from .._infer.metric import KINDS, Metric, MetricOptions
from .composite import nearest as composite
from .composite.filter import Mask
from .cpu.distance import flags, gradient_kernel, metric_attributes
from .cpu.kernel import Kernel
from .dispatch.operator import Operator, checked
from .framework import Function, Tensors
from .framework.amp import mixed_precision
from .framework.compiler import entry_point, public
from .framework.scalar import as_kernel_scalar
from .routes import on_each_route

Search = Callable[[Tensor, Tensor, Mask, Mask, Any], Tensors]  # (x1, x2, x2_mask, mask, radius)

_KERNEL = Kernel(
    "Nearest",
    lambda forward: bprop.nearest(gradient_kernel(forward, "picked")),
    outputs=2,
    broadcasts=range(3),
)
_FILTERED = Kernel(
    "NearestAmong",
    lambda forward: bprop.nearest_among(gradient_kernel(forward, "picked")),
    outputs=2,
    broadcasts=range(5),
)


def _cpu(metric: Metric, selection: infer.Selection) -> Function:
    options = flags(
        largest=selection.largest, exclude_self=selection.exclude_self, has_radius=selection.has_radius
    )
    kernel = _FILTERED if selection.is_filtered else _KERNEL
    search = kernel.bind(**metric_attributes(metric), k=selection.k, **options)
    every = Tensor(True)

    def plain(x1: Tensor, x2: Tensor, x2_mask: None, mask: None, radius: None) -> tuple[Tensor, Tensor]:
        distances, indices = search(x1, x2, every)
        return distances, indices

    return with_placeholders(search) if selection.is_filtered else plain


def with_placeholders(kernel: Function) -> Search:
    """Passes a placeholder for each optional operand that the caller left out."""
    every, no_radius = Tensor(True), Tensor(0, ms.int64)

    def search(x1: Tensor, x2: Tensor, x2_mask: Mask, mask: Mask, radius: Tensor | float | None) -> Any:
        x2_mask, mask = every if x2_mask is None else x2_mask, every if mask is None else mask
        return kernel(x1, x2, x2_mask, mask, no_radius if radius is None else as_kernel_scalar(radius))

    return search


def _check_radii(radii: Any, detail: tuple[str, str]) -> None:
    operator, metric = detail
    radius_rule(operator, KINDS[metric]).check_value(float(radii.astype(float).min()))


_plan: Operator[Search] = Operator(
    "Nearest",
    infer.nearest,
    cpu=_cpu,
    composite=on_each_route(composite.nearest),
    needs_infinities=True,
    records=[MetricOptions, FilterOptions],
    needs_one_dtype=True,
    searches_x2=True,
    saves_operands=True,
)
checked_radius = checked("Radius", _check_radii)


@entry_point
@public
def nearest(
    x1: Tensor,
    x2: Tensor,
    k: int = 1,
    p: float = 2.0,
    *,
    metric: str = "minkowski",
    x2_mask: Tensor | None = None,
    mask: Tensor | None = None,
    exclude_self: bool = False,
    radius: float | Tensor | None = None,
    largest: bool = False,
    squared: bool = False,
    out_dtype: ms.Type | None = None,
) -> tuple[Tensor, Tensor]:
    """For each row of ``x1``, the ``k`` nearest rows of ``x2``: a stable sort of `cdist`, with NaN last.

    Args:
        x1: ``[..., P, M]``, as for `cdist`.
        x2: ``[..., R, M]``, as for `cdist`.
        k: From 1 to ``R``. With a mask, ``exclude_self`` or ``radius`` it may be larger.
        p: In [0, inf], as for `cdist`.
        metric: As for `cdist`.
        x2_mask: Bools that broadcast to ``[..., R]``. Rows marked False are left out.
        mask: Bools that broadcast to ``[..., P, R]``. Pairs marked False are left out.
        exclude_self: Leaves out row ``i`` of ``x2`` for row ``i`` of ``x1``. It needs ``P == R``.
        radius: A number, or a tensor that broadcasts to ``[..., P]``. Only pairs within it count.
        largest: Finds the ``k`` farthest rows, in descending order.
        squared: Skips the root. It needs ``p=2``.
        out_dtype: The distances' float dtype, if not the inputs'.

    Returns:
        Sorted distances and int64 indices, both ``[..., P, k]``. Places that stay empty hold -1 and inf, or
        with ``largest`` -inf.

    Example:
        >>> x = ms.Tensor([[0.0, 0.0], [3.0, 4.0], [3.0, 0.0]])
        >>> print(*mc.nearest(x[:1], x, k=2))
        [[0. 3.]] [[0 2]]
    """
    x1, x2 = mixed_precision(x1, x2)
    search = _plan(x1, x2, k, largest, (metric, p, squared, out_dtype), (x2_mask, mask, exclude_self, radius))
    distances, indices = search(x1, x2, x2_mask, mask, checked_radius(radius, ("Nearest", metric)))
    return distances, indices
