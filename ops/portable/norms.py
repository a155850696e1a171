"""cdist and the search of nearest by the product route, for the calls where it pays."""

# ruff: noqa: RUF005 (a graph cannot unpack a shape)
from __future__ import annotations

import math

import mindspore as ms
from mindspore import Tensor, ops

from ..._infer.distance import Metric
from ..._infer.tensor import Shape
from ..framework import Function, callers, pynative
from ..framework.device import device_target
from ..product import matrix
from ..product.search import search
from ..product.sizes import SPARE, product_may_serve
from . import steps
from .common import batch_shape


def suits_a_product(metric: Metric) -> bool:
    """The product needs twice the digits of the result."""
    return metric.p == 2 and metric.may_use_product and ms.float64 not in (metric.dtype, metric.out_dtype)


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
def _can_run(shape1: Shape, shape2: Shape, is_eager: bool) -> bool:
    """Ascend has no float64 product, and the CPU's BroadcastTo stops at rank 7."""
    if not is_eager and pynative.is_recording():
        return False  # PyNative mode may want a second derivative, which it cannot take of a compiled branch.
    export = callers.export()
    has_float64 = device_target() != "Ascend" and (export is None or export.file_format == "mindir")
    return has_float64 and max(len(shape1), len(shape2)) < 8


def takes_product(x1: Tensor, x2: Tensor) -> bool:
    is_eager = ops.isconstant(x1) and ops.isconstant(x2)
    return product_may_serve(x1, x2) and _can_run(x1.shape, x2.shape, is_eager)


def takes_matrix_product(x1: Tensor, x2: Tensor) -> bool:
    return takes_product(x1, x2) and _count_pairs(x1.shape, x2.shape) < 2**31  # They are counted in int32.


def takes_product_search(x1: Tensor, x2: Tensor, k: int) -> bool:
    return takes_product(x1, x2) and x2.shape[-2] > 2 * (k + SPARE)


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
def _count_pairs(shape1: Shape, shape2: Shape) -> int:
    return math.prod(batch_shape(shape1, shape2)) * shape1[-2] * shape2[-2]


def _stacked(x: Tensor, batch: Shape, is_one_entry: bool) -> Tensor:
    """At rank 3, in float64. Against one x2, a batch of x1 is just more rows."""
    x = ops.cast(x, ms.float64)
    if is_one_entry:
        return ops.reshape(x, (1, -1, x.shape[-1]))
    return ops.reshape(ops.broadcast_to(x, batch + x.shape[-2:]), (-1,) + x.shape[-2:])


def by_product(metric: Metric, by_differences: Function) -> Function:
    """Builds (x1, x2) -> float32 distances, from another function of that kind."""

    def directly(x1: Tensor, x2: Tensor) -> Tensor:
        return ops.cast(by_differences(x1, x2), ms.float64)

    distances = matrix.distances(steps, metric.squared, directly)

    def run(x1: Tensor, x2: Tensor) -> Tensor:
        batch, is_one_entry = batch_shape(x1.shape, x2.shape), ops.shape_mul(x2.shape[:-2]) == 1
        y = distances(_stacked(x1, batch, is_one_entry), _stacked(x2, batch, is_one_entry))
        return ops.reshape(ops.cast(y, ms.float32), batch + (x1.shape[-2], x2.shape[-2]))

    return run


def _stacked_by_query(x: Tensor | None, queries: Shape, entries: int) -> Tensor | None:
    """Of what broadcasts to ``queries + (n,)``."""
    if x is None:
        return None
    return ops.reshape(ops.broadcast_to(x, queries + x.shape[-1:]), (entries, -1, x.shape[-1]))


def search_by_product(metric: Metric, k: int, exactly: Function) -> Function:
    """Builds (x1, x2, x2_mask, mask, own) -> (distances, indices), from another function of that kind."""

    def in_float32(
        x1: Tensor, x2: Tensor, x2_mask: Tensor, mask: Tensor | None, own: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        return exactly(ops.cast(x1, ms.float32), ops.cast(x2, ms.float32), x2_mask, mask, own)  # type: ignore[no-any-return]

    find = search(steps, k, metric, in_float32)
    every_row = Tensor(True)

    def run(
        x1: Tensor, x2: Tensor, x2_mask: Tensor | None, mask: Tensor | None, own: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        batch, rows = batch_shape(x1.shape, x2.shape), x2.shape[-2:-1]
        admitted = ops.logical_and(ops.ones(rows, ms.bool_), every_row if x2_mask is None else x2_mask)
        is_one_entry = ops.shape_mul(x2.shape[:-2] + admitted.shape[:-1]) == 1
        admitted = ops.reshape(
            admitted if is_one_entry else ops.broadcast_to(admitted, batch + rows), (-1,) + rows
        )
        queries, entries = batch + x1.shape[-2:-1], admitted.shape[0]
        y, indices = find(
            _stacked(x1, batch, is_one_entry),
            _stacked(x2, batch, is_one_entry),
            admitted,
            _stacked_by_query(mask, queries, entries),
            _stacked_by_query(own, queries, entries),
        )
        return ops.reshape(y, queries + (k,)), ops.reshape(indices, queries + (k,))

    return run
