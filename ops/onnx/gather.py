"""gather and segment_sum in standard ONNX nodes, with every size but `count` read when the file runs."""

from __future__ import annotations

import math
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from ..._infer.gather import Indexing
from ..composite.gather import Indexer
from ..composite.route import Route
from ..framework import Pair
from ..framework.onnx_nodes import integers, node
from .shapes import ANY, arange_to, declared_as, flattened, nonzero, shape_of, size_of

# Each level adds runs of up to this many rows of a segment. A segment that reaches a level began with more
# rows than the product of the earlier widths, so padding it to this width at most doubles it.
_WIDTHS = 4, 4, 16, 256, 65536
# Half types add in float32, and runtimes pad few integer types.
_WIDENED = {
    ms.float16: ms.float32,
    **dict.fromkeys((ms.bool_, ms.int8, ms.int16, ms.uint8, ms.uint16), ms.int32),
    **dict.fromkeys((ms.uint32, ms.uint64), ms.int64),
}
_RADIX = 16
_sum = ops.ReduceSum()


def _sizes(x: Tensor, start: int, end: int) -> Tensor:
    return node("Slice", (end - start,), ms.int64, shape_of(x), integers((start,)), integers((end,)))


def _where(flags: Tensor) -> Tensor:
    return flattened(nonzero(flags))


def _take(x: Tensor, indices: Tensor) -> Tensor:
    return ops.gather(x, indices, 0)


def _zero_or_raise(is_bad: Tensor) -> Tensor:
    """The runtime raises unless both ranges have two values. OpenVINO would not refuse an index."""
    longer = arange_to(size_of(_where(is_bad), 0) + integers(2))
    return _take(longer - integers((0, 1)), integers(1))


def _column(x: Tensor) -> Tensor:
    return node("Reshape", (ANY, 1), x.dtype, x, integers((-1, 1)))


def _appended(x: Tensor, value: Tensor) -> Tensor:
    """With one more row, of that value."""
    widths = integers((0,) * x.ndim + (1,) + (0,) * (x.ndim - 1))
    return node("Pad", (ANY,) + x.shape[1:], x.dtype, x, widths, value)


def _merged(x: Tensor, axes: int) -> Tensor:
    """Merges that many leading axes into one."""
    if axes == 1:
        return x
    shape = integers((-1,)) if axes == x.ndim else ops.cat((integers((-1,)), _sizes(x, axes, x.ndim)), 0)
    return node("Reshape", (ANY,) + x.shape[axes:], x.dtype, x, shape)


def _stable_order(keys: Tensor, units: tuple[int, ...]) -> Tensor:
    """A radix sort by the digits with these units, since MindSpore exports TopK only with a constant k."""
    order = arange_to(size_of(keys, 0))
    for unit in units:
        ordered = _take(keys, order)
        lower = node("Mod", (ANY,), ms.int64, ordered, integers(unit))
        digits = node("Mod", (ANY,), ms.int64, ordered, integers(unit * _RADIX)) - lower
        is_digit = _column(integers(tuple(range(0, unit * _RADIX, unit)))) == digits
        order = _take(order, _take(nonzero(is_digit), integers(1)))
    return order


def _level(values: Tensor, segments: Tensor, most: int, zero: Tensor) -> Pair:
    """Sums each sorted segment's rows in runs of at most that many. Gives the sums and their segments."""
    count, padded = size_of(segments, 0), _appended(segments, integers(-1))
    places, width = arange_to(count), ops.select(count < integers(most), count, integers(most))
    is_start = segments != _take(padded, places - integers(1))
    starts = _take(
        _where(is_start),
        node("CumSum", (ANY,), ms.int64, ops.cast(is_start, ms.int64), integers(0)) - integers(1),
    )
    heads = _where(node("Mod", (ANY,), ms.int64, places - starts, width) == integers(0))
    members, owners = _column(heads) + arange_to(width), _take(segments, heads)
    members = ops.select(members < count, members, count)
    members = ops.select(_take(padded, members) == _column(owners), members, count)
    return _sum(_take(_appended(values, zero), members), 1), owners


def _segment_sums(
    values: Tensor, segments: Tensor, spare: Tensor, widths: tuple[int, ...], zero: Tensor
) -> Tensor:
    """Opset 11 has no scatter that adds, and a difference of running sums would cancel.

    Each segment's rows are adjacent. The last segment, `spare`, has a row at every level,
    so no tensor is empty.
    """
    shape = (spare + integers((1,)),) + ((_sizes(values, 1, values.ndim),) if values.ndim > 1 else ())
    sums = node(
        "Expand",
        (ANY,) + values.shape[1:],
        values.dtype,
        zero,
        ops.cat(shape, 0) if values.ndim > 1 else shape[0],
    )
    for i in range(len(widths)):
        if i > 0:  # Only the segments that still have several rows go on, and are written again.
            padded, places = _appended(segments, integers(-1)), arange_to(size_of(segments, 0))
            is_left = ops.logical_or(
                segments == _take(padded, places - integers(1)),
                segments == _take(padded, places + integers(1)),
            )
            left = _where(ops.logical_or(is_left, segments == spare))
            values, segments = _take(values, left), _take(segments, left)
        values, segments = _level(values, segments, widths[i], zero)
        sums = node("ScatterND", sums.shape, sums.dtype, sums, _column(segments), values)
    return sums


@ops.constexpr
def _units_for(largest: int) -> tuple[int, ...]:
    return tuple(_RADIX**digit for digit in range(16) if _RADIX**digit <= largest)


@ops.constexpr
def _widths_for(places: int) -> tuple[int, ...]:
    return tuple(width for i, width in enumerate(_WIDTHS) if i == 0 or math.prod(_WIDTHS[:i]) < places)


def indexer(route: Route, name: str, settings: Indexing) -> Indexer:
    (dtype, rank), has_dynamic_axes = settings, route.context.has_dynamic_axes
    inner = _WIDENED.get(dtype, dtype)
    zero = Tensor(0, inner)

    def checked(indices: Tensor, rows: Any) -> Tensor:
        size, indices = (
            size_of(rows, rank) if isinstance(rows, Tensor) else integers(rows),
            ops.cast(indices, ms.int64),
        )
        is_bad = ops.logical_or(indices < integers(-1), size - integers(1) < indices)
        return ops.select(is_bad, integers(-1), indices) + _zero_or_raise(flattened(is_bad))

    def matched(indices: Tensor, x: Tensor, axes: int) -> Tensor:
        if not has_dynamic_axes or axes == 0:
            return indices
        return indices + _zero_or_raise(_sizes(indices, 0, axes) != _sizes(x, 0, axes))

    def across_batch(indices: Tensor, size: Tensor) -> Pair:
        """Indices into the rows of the whole batch, and the number of those, which an empty place gets."""
        entries, rows = integers(1), indices
        if rank:
            for axis in range(rank):
                entries = entries * size_of(indices, axis)
            ones = (1,) * (indices.ndim - rank)
            shape = ops.cat((_sizes(indices, 0, rank), integers(ones)), 0) if ones else shape_of(indices)
            rows = rows + node(
                "Reshape", indices.shape[:rank] + ones, ms.int64, arange_to(entries) * size, shape
            )
        return ops.select(indices < integers(0), entries * size, rows), entries * size

    def gather(x: Tensor, indices: Tensor) -> Tensor:
        if 0 in x.shape[rank + 1 :]:
            return ops.zeros(indices.shape + x.shape[rank + 1 :], dtype)
        table = _appended(_merged(ops.cast(x, inner), rank + 1), zero)
        return ops.cast(_take(table, across_batch(matched(indices, x, rank), size_of(x, rank))[0]), dtype)

    def segment_sum(values: Tensor, indices: Tensor, count: int) -> Tensor:
        features = values.shape[indices.ndim :]
        declared = indices.shape[:rank] + (count,) + features
        if 0 in declared:
            return ops.zeros(declared, dtype)
        segments, spare = across_batch(matched(indices, values, indices.ndim), integers(count))
        # A stable sort by index alone keeps each entry's rows together too.
        keys = flattened(ops.select(indices < integers(0), integers(count), indices))
        order = _stable_order(_appended(keys, integers(count)), _units_for(count))
        values = _take(_appended(_merged(ops.cast(values, inner), indices.ndim), zero), order)
        segments = _take(_appended(flattened(segments), spare), order)
        widths = _WIDTHS if has_dynamic_axes else _widths_for(ops.size(indices))
        sums = _take(_segment_sums(values, segments, spare, widths, zero), arange_to(spare))
        if rank:
            shape = (_sizes(indices, 0, rank), integers((count,))) + (
                (_sizes(sums, 1, sums.ndim),) if features else ()
            )
            sums = node("Reshape", declared, inner, sums, ops.cat(shape, 0))
        return ops.cast(declared_as(sums, declared), dtype)

    return Indexer(checked, gather, segment_sum)
