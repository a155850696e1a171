"""Nearest neighbours in a set of rows that is split between the processes of a group."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops
from mindspore.communication import GlobalComm

from ._infer import nearest as infer
from ._infer.filter import FilterOptions
from ._infer.metric import Metric, MetricOptions
from ._infer.tensor import UNKNOWN_SIZE, Opaque, Shape, TensorSpec, check_fits_memory, check_tensor, type_name
from ._ops.composite.route import Route
from ._ops.dispatch.operator import Operator
from ._ops.framework import Function, Pair
from ._ops.framework.compiler import compiled_at_each_call, not_rewritten
from ._ops.framework.scalar import to_float, unrounded
from ._ops.nearest import nearest
from ._ops.routes import on_each_route
from ._sharded import NAME, candidates, gradients, headers
from ._sharded.gradients import guarded

__all__ = ["sharded_nearest"]


@compiled_at_each_call
@not_rewritten  # Not an entry_point: a refusal must reach the other ranks only once.
def sharded_nearest(
    x1: Tensor,
    x2_shard: Tensor,
    k: int = 1,
    p: float = 2.0,
    *,
    metric: str = "minkowski",
    radius: float | None = None,
    largest: bool = False,
    group: str | None = None,
) -> tuple[Tensor, Tensor]:
    """What `nearest` gives on the shards of all ranks, concatenated in rank order.

    Every rank must call it. If one has a bad argument, or if they disagree, all of them raise.
    Where all compute the same loss, each gets `nearest`'s gradient for ``x1`` and for its own rows. Every
    rank must then run the backward pass.

    Args:
        x1: ``[..., P, M]``, the same on every rank.
        x2_shard: ``[..., R, M]``, this rank's rows. ``R`` may differ between ranks, down to 0.
        k: From 1 to the number of rows of all shards. With ``radius`` it may be larger.
        p: In [0, inf], as for `cdist`.
        metric: As for `cdist`.
        radius: A number, as for `nearest`.
        largest: As for `nearest`.
        group: The communication group, if not that of all processes.

    Returns:
        Sorted distances and int64 indices into the concatenation, both ``[..., P, k]``.

    Example:
        >>> shard = ms.Tensor([[10.0 * ms.communication.get_rank()]])  # On each of two ranks or more.
        >>> print(*mc.distributed.sharded_nearest(ms.Tensor([[9.0]]), shard, k=2))
        [[1. 9.]] [[1 0]]
    """
    distances, indices = _plan(x1, x2_shard, k, p, metric, radius, largest, group)(x1, x2_shard)
    return distances, indices


def _infer(
    x1: object,
    x2_shard: object,
    k: object,
    p: object,
    metric_name: object,
    radius: object,
    largest: object,
    group: object,
) -> tuple[tuple[object, ...], TensorSpec]:
    if not GlobalComm.INITED:
        raise RuntimeError(f"For '{NAME}', mindspore.communication.init() must be called first.")
    name = group if isinstance(group, str) else GlobalComm.WORLD_COMM_GROUP
    try:
        if group not in (name, None):
            raise TypeError(f"For '{NAME}', 'group' must be a str or None, but got {type_name(group)}.")
        queries = check_tensor(NAME, "x1", x1, min_rank=2)
        shard = check_tensor(NAME, "x2_shard", x2_shard, min_rank=2)
        if min(*queries.shape, *shard.shape) < 0:
            raise ValueError(f"For '{NAME}', the shapes in a graph must be static, but got dynamic ones.")
        whole = TensorSpec((*shard.shape[:-2], UNKNOWN_SIZE, shard.shape[-1]), shard.dtype)
        if isinstance(radius, (TensorSpec, Opaque)):
            raise TypeError(f"For '{NAME}', 'radius' must be a constant number, but got {type_name(radius)}.")
        (metric, selection), output = infer.nearest(
            queries, whole, k, largest, MetricOptions(metric_name, p), FilterOptions(radius=radius)
        )
        check_fits_memory(NAME, output)
    except (TypeError, ValueError) as error:
        headers.refuse(name, error)
        raise
    return (metric, radius, selection.largest, queries.shape, shard.shape, output.shape, name), output


def _build(
    differentiable: Callable[[Metric, str], Function],
    metric: Metric,
    radius: Any,
    largest: bool,
    x1_shape: Shape,
    shard_shape: Shape,
    shape: Shape,
    group: str,
) -> Function:
    *batch, rows, features = shard_shape
    k, p, dtype = shape[-1], metric.p, metric.dtype
    name = metric.kind.name
    radius = None if radius is None else to_float(radius)
    common = {
        "'k'": k,
        "'p'": p,
        "'metric'": name,
        "'radius'": radius,
        "'largest'": largest,
        "the dtype": str(dtype),
        "the shape of 'x1'": str(x1_shape),
        "the batch dimensions of 'x2_shard'": str(tuple(batch)),
    }
    # Half types are merged unrounded, since rounding would create ties.
    wide = metric.working_dtype
    agree = headers.agreement(group, rows, common, wide)

    def search_nothing(x1: Tensor, x2_shard: Tensor) -> tuple[Tensor, Tensor]:
        agreed = agree(x1, x2_shard)
        return ops.depend(ops.zeros(shape, dtype), agreed), ops.depend(ops.zeros(shape, ms.int64), agreed)

    if math.prod(shape) == 0:
        return search_nothing

    # An empty shard searches one dummy row, which `merge` ignores.
    one_row, local_k = (*batch, 1, features), min(k, max(rows, 1))
    order: Any = unrounded(p)
    limit: Any = None if radius is None else unrounded(radius)
    merge, with_gradients = candidates.merger(group, rows, shape, largest), differentiable(metric, group)

    @compiled_at_each_call
    def search(x1: Tensor, x2_shard: Tensor) -> tuple[Tensor, Tensor]:
        agreed = agree(x1, x2_shard)
        shard = ops.stop_gradient(x2_shard) if rows > 0 else ops.zeros(one_row, dtype)
        distances, indices = nearest(
            ops.stop_gradient(x1),
            shard,
            local_k,
            order,
            metric=name,
            radius=limit,
            largest=largest,
            out_dtype=wide,
        )
        distances, indices, picks = merge(distances, indices, agreed)
        if features > 0:
            distances = with_gradients(distances, guarded(x1, agreed), x2_shard, picks, agreed)
        return ops.cast(distances, dtype), indices

    return search


def _composite(route: Route, *settings: Any) -> Function:
    return _build(partial(gradients.on_route, route), *settings)


_plan: Operator[Callable[[Tensor, Tensor], Pair]] = Operator(
    NAME,
    _infer,
    cpu=partial(_build, gradients.on_cpu),
    composite=on_each_route(_composite),
    saves_operands=True,
    needs_graph_for_second_order=False,
)
