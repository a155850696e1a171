"""p=2 by one float64 matrix product, and then the near pairs by their differences: see docs/numerics.md."""

# ruff: noqa: RUF005 (a graph cannot unpack a shape)
from __future__ import annotations

import math

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..composite.common import with_axis
from ..framework import Function
from ..framework.onnx_nodes import node
from .shapes import ANY, declared_as, integers, shape_of, size_of, where_true
from .verbs import pieces, product, transposed

# A file has no loop, so near pairs are measured in this many turns, however many they are.
_TURNS = 16
_SAMPLED_ROWS = 32

_INFINITY, _ZERO, _ONE, _MINUS_TWO = (Tensor(value, ms.float64) for value in (math.inf, 0, 1, -2))
# The squared length given to a row that holds inf. Its root is inf in float32.
_HUGE = Tensor(1e200, ms.float64)
# Two such rows may have a NaN difference. This squared, and negated, makes them near.
_HUGER = Tensor(1e120, ms.float64)

_ZERO_32, _INFINITY_32 = Tensor(0, ms.float32), Tensor(math.inf, ms.float32)
_LARGEST_32, _SUMMABLE = Tensor(np.finfo(np.float32).max), Tensor(2.0**-32, ms.float32)
_SPARE_ROUNDINGS, _SHARE_PER_ROUNDING = Tensor(8, ms.float64), Tensor(2.0**-29, ms.float64)

_sum, _max = ops.ReduceSum(keep_dims=True), ops.ReduceMax()


def _sample(x: Tensor) -> Tensor:
    """A few rows, evenly spaced."""
    rows = with_axis(size_of(x, -2), 0)
    step = node("Div", (1,), ms.int64, rows, integers(_SAMPLED_ROWS)) + integers(1)
    shape = x.shape[:-2] + (ANY, x.shape[-1])
    return node("Slice", shape, x.dtype, x, integers((0,)), rows, integers((-2,)), step)


def _centre_of(rows: Tensor) -> Tensor:
    """In each feature, the value nearest to 0 that the rows' range holds.

    That takes away an offset, but leaves rows that are all equal, or padded with zeros, exactly 0.
    """
    finite, axes = ops.select(ops.abs(rows) < _INFINITY_32, rows, _ZERO_32), tuple(range(rows.ndim - 1))
    highest, lowest = _max(finite, axes), -_max(-finite, axes)
    return ops.select(lowest > _ZERO_32, lowest, ops.select(highest < _ZERO_32, highest, _ZERO_32))


def _near_share(features: Tensor) -> Tensor:
    """A pair is near if the product gives less than this share of |a|^2 for its squared distance d^2.

    In any order of summing, the product is off by under 3 (M + 8) 2^-53 (|a|^2 + |b|^2), and |b|^2 is at most
    2 |a|^2 + 2 d^2. So the square of a pair that is not near is off by under 9 parts in 2^24.
    """
    return (features + _SPARE_ROUNDINGS) * _SHARE_PER_ROUNDING


def _centred(x: Tensor, centre: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The rows, with inf made finite, their squared lengths, and 1 for each row that held inf."""
    rows = ops.cast(node("Clip", x.shape, x.dtype, x, -_LARGEST_32, _LARGEST_32), ms.float64) - centre
    # Finite unless the row holds inf or NaN.
    size = ops.cast(_sum(ops.abs(x * _SUMMABLE), -1), ms.float64)
    is_infinite = size == _INFINITY
    lengths = ops.select(is_infinite, _HUGE, _sum(rows * rows, -1) + size * _ZERO)
    return rows, lengths, ops.cast(is_infinite, ms.float64)


def _may_be_below(y: Tensor, limits: Tensor) -> Tensor:
    """For each row. ONNX does not say what a maximum makes of NaN, but a sum keeps it."""
    total = _sum(y, -1)
    return ops.select(total == total, with_axis(-_max(-y, -1), -1), _ZERO_32) <= limits


def _pairs_below(squares: Tensor, limits: Tensor, is_suspect: Tensor) -> Tensor:
    """Their coordinates, [count, rank]. NonZero is slow, so it sees only the suspect rows."""
    rows = ops.transpose(where_true(ops.squeeze(is_suspect, -1)), (1, 0))
    limits = limits + ops.cast(is_suspect, ms.float64) * _ZERO  # Broadcast to the whole batch.
    suspects = node("GatherND", (ANY, ANY), ms.float64, squares, rows)
    found = where_true(suspects < node("GatherND", (ANY, 1), ms.float64, limits, rows))
    columns = with_axis(ops.gather(found, integers(1), 0), -1)
    return ops.cat((ops.gather(rows, ops.gather(found, integers(0), 0), 0), columns), 1)


def _rows_at(x: Tensor, pairs: Tensor, axis: int) -> Tensor:
    """The rows of `x` in the pairs at these coordinates, [count, rank], where its rows are on `axis`."""
    rank = pairs.shape[1]
    own = ops.gather(pairs, integers(tuple(range(rank - x.ndim, rank - 2)) + (rank + axis,)), 1)
    if x.ndim > 2:  # A batch dimension may be broadcast.
        sizes = ops.gather(shape_of(x), integers(tuple(range(x.ndim - 1))), 0)
        own = own * ops.cast(sizes > integers(1), ms.int64)
    return node("GatherND", (ANY, ANY), x.dtype, x, own)


def _squares_of_pairs(x1: Tensor, x2: Tensor, pairs: Tensor) -> Tensor:
    differences = ops.cast(_rows_at(x1, pairs, -2) - _rows_at(x2, pairs, -1), ms.float64)
    return ops.ReduceSum()(differences * differences, -1)


def euclidean(squared: bool) -> Function:
    """From two float32 tensors to their float32 distances."""

    def finished(squares: Tensor) -> Tensor:
        return ops.cast(squares if squared else ops.sqrt(squares), ms.float32)

    def run(x1: Tensor, x2: Tensor) -> Tensor:
        centre = ops.cast(_centre_of(_sample(x2)), ms.float64)
        a, a_lengths, a_is_infinite = _centred(x1, centre)
        b, b_lengths, b_is_infinite = _centred(x2, centre)
        # The lengths ride in the product as more features, which saves two passes over its result.
        left = ops.cat((a * _MINUS_TWO, a_lengths, a_is_infinite * _ZERO + _ONE, a_is_infinite * _HUGER), -1)
        right = ops.cat((b, b_is_infinite * _ZERO + _ONE, b_lengths, b_is_infinite * -_HUGER), -1)
        squares = product(left, transposed(right))

        y, limits = finished(squares), a_lengths * _near_share(ops.cast(size_of(x1, -1), ms.float64))
        pairs = _pairs_below(squares, limits, _may_be_below(y, finished(limits)))
        pairs = declared_as(pairs, (ANY * _TURNS, y.ndim))
        exact = ops.cat([_squares_of_pairs(x1, x2, turn) for turn in pieces(pairs, 0, _TURNS)])
        return node("ScatterND", y.shape, ms.float32, y, pairs, finished(exact))

    return run
