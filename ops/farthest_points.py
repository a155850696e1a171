"""Farthest-point sampling."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from .._bprop import zeros as bprop
from .._infer import farthest_points as infer
from .._infer.metric import Metric, MetricOptions
from .composite import farthest_points as composite
from .cpu.distance import metric_attributes
from .cpu.kernel import Kernel
from .dispatch.operator import Operator, checked
from .framework import Function
from .framework.compiler import entry_point, public
from .framework.scalar import as_tensor
from .routes import on_each_route

_KERNEL = Kernel("FarthestPoints", lambda _: bprop.farthest_points, broadcasts=range(3))


def _cpu(metric: Metric, k: int) -> Function:
    attributes = metric_attributes(metric)
    plain, masked = _KERNEL.bind(**attributes, k=k), _KERNEL.bind(**attributes, k=k, has_mask=True)
    every = Tensor(True)

    def sample(x: Tensor, mask: Tensor | None, start: Tensor) -> Any:
        return plain(x, every, start) if mask is None else masked(x, mask, start)

    return sample


def _check_starts(starts: Any, x: Tensor) -> None:
    for start in starts.min(), starts.max():
        infer.check_start(int(start), x.shape[-2])


_plan: Operator[Callable[[Tensor, Tensor | None, Tensor], Tensor]] = Operator(
    "FarthestPoints",
    infer.farthest_points,
    cpu=_cpu,
    composite=on_each_route(composite.farthest_points),
    needs_infinities=True,
    records=[MetricOptions],
    needs_graph_for_second_order=False,
)
_checked_start = checked("Start", _check_starts)


@entry_point
@public
def farthest_points(
    x: Tensor,
    k: int,
    p: float = 2.0,
    *,
    start: int | Tensor = 0,
    mask: Tensor | None = None,
    metric: str = "minkowski",
) -> Tensor:
    """Picks ``k`` rows, each as far as possible from those before it. Ties go to the lowest index.

    Args:
        x: ``[..., N, M]``, as for `cdist`.
        k: From 1 to ``N``. With a mask it may be larger.
        p: In [0, inf], as for `cdist`.
        start: The first pick: an int in ``[0, N)``, or an integer tensor that broadcasts to the batch.
        mask: Bools that broadcast to ``[..., N]``. Rows marked False are never picked.
        metric: ``"minkowski"`` or ``"cosine"``.

    Returns:
        int64 indices ``[..., k]``, none twice. Places that stay empty hold -1.

    Example:
        >>> x = ms.Tensor([[0.0, 0.0], [3.0, 4.0], [3.0, 0.0]])
        >>> print(mc.farthest_points(x, 2))
        [0 1]
    """
    sample = _plan(x, k, start, mask, (metric, p, False, None))
    first = as_tensor(_checked_start(start, x))
    return sample(x, mask, first if first.dtype == ms.int64 else ops.cast(first, ms.int64))
