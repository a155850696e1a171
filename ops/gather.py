"""Reads rows at indices, and sums rows by index. Index -1 is an empty place in both."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from .._bprop import gather as bprop
from .._infer import gather as infer
from .._infer.tensor import item_size
from .ascend import gather as ascend
from .composite import gather as composite
from .cpu.kernel import Attributes, Kernel, waited_for
from .dispatch.operator import Builder, Operator
from .framework import Binary, Function, pynative
from .framework.compiler import InlinedCall, entry_point, is_tracing, public
from .framework.copies import copier
from .framework.linear import apply_linear
from .onnx import gather as onnx
from .portable import gather as portable
from .routes import on_each_route


def _batch_rank(attributes: Attributes) -> int:
    return int(attributes["mapped"] + attributes["batch_dims"])


def _without_copies_of_x(attributes: Attributes, general: Function) -> Function:
    """A vmap rule. Over indices alone, the map is just another axis of places."""
    kernel, rank = _GATHER.bind(**attributes), _batch_rank(attributes)

    def rule(x: tuple[Tensor, int | None], indices: tuple[Tensor, int | None]) -> Any:
        if x[1] is not None or indices[1] is None:
            return general(x, indices)
        return kernel(x[0], ops.movedim(indices[0], indices[1], rank)), rank

    return rule


_GATHER: Kernel = Kernel(
    "Gather",
    lambda attributes: bprop.of_gather(_SUM.bind(**attributes), _batch_rank(attributes)),
    vmap=_without_copies_of_x,
)
_SUM: Kernel = Kernel(
    "SegmentSum", lambda attributes: bprop.of_segment_sum(_GATHER.bind(**attributes)), broadcasts=(2,)
)
_CHECK = Kernel("CheckIndices", lambda _: bprop.of_check, broadcasts=(1,))


def _as_scalar(y: Tensor) -> Tensor:
    """A graph takes a Custom's output of rank 0 for a Python scalar, and cannot reshape bfloat16."""
    return ops.cast(ops.reshape(ops.cast(y, ms.float32 if y.dtype == ms.bfloat16 else y.dtype), ()), y.dtype)


def _is_scalar(x: Tensor) -> bool:
    return ops.isconstant(x.ndim) and x.ndim == 0


def _cpu(settings: infer.Indexing) -> tuple[Binary, Function]:
    """Builds both operators. In PyNative mode their gradients save nothing but a copy of the indices."""
    attributes, rank = (
        {"batch_dims": settings.batch_dims, "item_size": item_size(settings.dtype)},
        settings.batch_dims,
    )
    take, add, copy = (
        waited_for(_GATHER.bind(**attributes)),
        waited_for(_SUM.bind(**attributes)),
        copier("CPU"),
    )

    def gathered(x: Tensor, indices: Tensor) -> Any:
        if _is_scalar(indices) and ops.isconstant(x.ndim) and x.ndim == 1:
            return _as_scalar(take(x, ops.reshape(indices, (1,))))
        return take(x, indices)

    def summed(values: Tensor, indices: Tensor, count: int) -> Any:
        if _is_scalar(values):  # Its gradient would have rank 0.
            wide = ops.cast(values, ms.float32 if values.dtype == ms.bfloat16 else values.dtype)
            values, indices = ops.cast(ops.reshape(wide, (1,)), values.dtype), ops.reshape(indices, (1,))
        return add(values, indices, bprop.count_carrier(count))

    def transposes(indices: Tensor, count: int) -> tuple[Function, Function]:
        indices = copy(indices)
        return partial(gathered, indices=indices), partial(summed, indices=indices, count=count)

    def gather_eagerly(x: Tensor, indices: Tensor) -> Any:
        if not pynative.is_differentiated(x) or is_tracing():
            return gathered(x, indices)
        return apply_linear(*transposes(indices, x.shape[rank]), x)

    def sum_eagerly(values: Tensor, indices: Tensor, count: int) -> Any:
        if not pynative.is_differentiated(values) or is_tracing():
            return summed(values, indices, count)
        transpose, function = transposes(indices, count)
        return apply_linear(function, transpose, values)

    return InlinedCall(f"Gather{settings}", gathered, gather_eagerly), InlinedCall(
        f"SegmentSum{settings}", summed, sum_eagerly
    )


def _check_on_host(operator: str) -> Function:
    return _CHECK.bind(op=operator, primitive_target="CPU")


def by_indexer(builder: Builder) -> Builder:
    """An Operator's ``composite``, from a builder that first takes a way to build the route's `Indexer`."""
    return on_each_route(
        partial(builder, partial(composite.indexer, portable.row_ops)),
        ascend=partial(builder, partial(composite.indexer, partial(ascend.row_ops, _check_on_host))),
        onnx=partial(builder, onnx.indexer),
    )


_plan_gather: Operator[Binary] = Operator(
    "Gather",
    infer.gather,
    cpu=lambda settings: _cpu(settings)[0],
    composite=by_indexer(composite.gather),
    needs_graph_for_second_order=False,
    waits_for_kernel=True,
)
_plan_sum: Operator[Callable[[Tensor, Tensor, int], Tensor]] = Operator(
    "SegmentSum",
    infer.segment_sum,
    cpu=lambda settings: _cpu(settings)[1],
    composite=by_indexer(composite.segment_sum),
    needs_graph_for_second_order=False,
    waits_for_kernel=True,
)


def _itself(count: int) -> int:
    return count


_as_int = InlinedCall("CountAsInt", _itself, int)  # A NumPy integer is no size to MindSpore.


@entry_point
@public
def gather(x: Tensor, indices: Tensor, batch_dims: int = 0) -> Tensor:
    """The rows of ``x`` at ``indices``, with zeros for the index -1.

    Args:
        x: ``[*batch, N, *features]``: floats, integers or bools.
        indices: int32 or int64 ``[*batch, *places]``, each -1 or in ``[0, N)``.
        batch_dims: The number of dimensions in ``batch``.

    Returns:
        ``[*batch, *places, *features]``.

    Example:
        >>> print(mc.gather(ms.Tensor([5.0, 6.0]), ms.Tensor([1, -1, 0])))
        [6. 0. 5.]
    """
    return _plan_gather(x, indices, batch_dims)(x, indices)


@entry_point
@public
def segment_sum(values: Tensor, indices: Tensor, count: int, batch_dims: int = 0) -> Tensor:
    """Adds each row of ``values`` to the segment that its index names. The index -1 adds nothing.

    Args:
        values: Floats ``[*batch, *places, *features]``. Those at an index of -1 may be NaN.
        indices: int32 or int64 ``[*batch, *places]``, each -1 or in ``[0, count)``.
        count: The number of segments.
        batch_dims: The number of dimensions in ``batch``.

    Returns:
        ``[*batch, count, *features]``. A segment with no values is 0.

    Example:
        >>> print(mc.segment_sum(ms.Tensor([1.0, 2.0, 4.0]), ms.Tensor([1, -1, 1]), 2))
        [0. 5.]
    """
    return _plan_sum(values, indices, count, batch_dims)(values, indices, _as_int(count))
