"""p=2 by float32 matrix products, and then the near pairs by their differences: see docs/numerics.md.

A row is centred and scaled to v, and split into whole numbers h and the rest. The whole numbers' squared
distance is exact in any order of summing, and what the rest adds is small, so its error is too.
"""

# ruff: noqa: RUF005 (a graph cannot unpack a shape)
from __future__ import annotations

import math

import mindspore as ms
from mindspore import Tensor, ops

from ..framework import Function
from ..framework.onnx_nodes import integers, node
from .near_pairs import mended
from .shapes import ANY, counting_to, size_of
from .verbs import OnnxVerbs

_SAMPLED_ROWS = 32


def _float(value: float) -> Tensor:
    return Tensor(value, ms.float32)


_ZERO, _HALF, _ONE, _TWO, _INFINITY, _LOG2_E = map(_float, (0, 0.5, 1, 2, math.inf, 1 / math.log(2)))
_GOLDEN_RATIO, _NEARLY_ONE = _float((math.sqrt(5) - 1) / 2), _float(0.99)
# No value overflows when a centre below this is taken off.
_LARGEST_CENTRE = _float(1e30)
# A usual row is scaled to a length of about 2^9, by at most 2^120.
_USUAL_BITS, _FEWEST_BITS = _float(9), _float(-120)
# Squared lengths. A sum of whole numbers is exact below 2^24, and a pair whose distance is below the query's
# length reaches nine times the query's square. Outside the other two, products may underflow or overflow.
_MOST_EXACT, _SHORTEST, _LONGEST = map(_float, (2.0**24 / 9, 2.0**-90, 2.0**100))
# A product of more terms than this drifts, so more pairs count as near.
_STEADY_TERMS = _float(8192)
# The first makes a pair near. The second's square is inf.
_NEAR, _FAR = _float(-(2.0**110)), _float(2.0**100)

_sum, _max = ops.ReduceSum(keep_dims=True), ops.ReduceMax(keep_dims=True)


def _sample(x: Tensor) -> Tensor:
    """A few rows, evenly spaced, and without their values that are too large."""
    rows = size_of(x, -2) * integers((1,))
    step = node("Div", (1,), ms.int64, rows, integers(_SAMPLED_ROWS)) + integers(1)
    sample = node(
        "Slice", x.shape[:-2] + (ANY, x.shape[-1]), x.dtype, x, integers((0,)), rows, integers((-2,)), step
    )
    return ops.select(ops.abs(sample) < _LARGEST_CENTRE, sample, _ZERO)


def _centre_of(rows: Tensor) -> Tensor:
    """In each feature, the value nearest to 0 that the rows' range holds.

    That takes away an offset, but leaves rows that are all equal, or padded with zeros, exactly 0.
    """
    highest, lowest = _max(rows, -2), -_max(-rows, -2)
    return ops.select(lowest > _ZERO, lowest, ops.select(highest < _ZERO, highest, _ZERO))


def _unit_of(verbs: OnnxVerbs, rows: Tensor) -> Tensor:
    """A power of two, from the geometric mean of the lengths other than 0, which an outlier hardly moves."""
    sizes = verbs.largest(ops.abs(rows))
    counts = ops.cast(sizes > _ZERO, ms.float32)
    sizes = sizes + (_ONE - counts)
    ratios = rows / sizes
    logs = ops.log(sizes) + _HALF * ops.log(_sum(ratios * ratios, -1) + (_ONE - counts))
    count = _sum(counts, -2)
    bits = ops.floor(_sum(logs, -2) / ops.select(count > _ZERO, count, _ONE) * _LOG2_E + _HALF) - _USUAL_BITS
    return ops.pow(_TWO, ops.select(bits < _FEWEST_BITS, _FEWEST_BITS, bits))


def _dither(x: Tensor) -> Tensor:
    """For each feature, within a half of 0. Equal values then round both ways, so no errors add up."""
    turns = ops.cast(counting_to(size_of(x, -1), x.shape[-1]), ms.float32) * _GOLDEN_RATIO
    return (turns - ops.floor(turns) - _HALF) * _NEARLY_ONE


def _split(verbs: OnnxVerbs, x: Tensor, centre: Tensor, unit: Tensor) -> tuple[Tensor, ...]:
    """v, h and v - h; then |v|^2, |h|^2 and their difference; and flags for a usual and an infinite row.

    Any other row than a usual one becomes zeros, and its difference makes its pairs near, or NaN.
    """
    moved = x - centre
    size, v = verbs.largest(ops.abs(moved)), moved * (_ONE / unit)
    square = _sum(v * v, -1)
    is_usual = ops.logical_and(square < _LONGEST, ops.logical_or(square > _SHORTEST, size == _ZERO))
    v = ops.select(is_usual, v, _ZERO)
    high = node("Round", v.shape, v.dtype, v + _dither(v))
    low = v - high
    rest = ops.select(
        is_usual, verbs.total_of_features(low * (v + high)), ops.select(square == square, _NEAR, square)
    )
    flags = ops.cast(is_usual, ms.float32), ops.cast(size == _INFINITY, ms.float32)
    return (
        v,
        high,
        low,
        ops.select(is_usual, square, _ZERO),
        verbs.total_of_features(high * high),
        rest,
    ) + flags


def _near_limits(squares: Tensor, features: Tensor) -> Tensor:
    """For queries of these squared lengths: an eighth of the terms that a near pair's square rounds.

    They come to 4 |v| |v - h|, or to 4 |v|^2 where the whole numbers round too.
    """
    lengths, rests = ops.sqrt(squares), _HALF * ops.sqrt(features)
    is_exact = ops.logical_and(squares < _MOST_EXACT, rests < lengths)
    share = _HALF * ops.select(features > _STEADY_TERMS, features / _STEADY_TERMS, _ONE)
    return share * lengths * ops.select(is_exact, rests, lengths)


def euclidean(verbs: OnnxVerbs, squared: bool) -> Function:
    """From two float32 tensors to their distances."""
    with_near_pairs = mended(verbs, squared)

    def run(x1: Tensor, x2: Tensor) -> Tensor:
        sample = _sample(x2)
        centre = _centre_of(sample)
        unit = _unit_of(verbs, sample - centre)
        _, a_high, a_low, a_square, a_exact, a_rest, a_is_usual, a_is_infinite = _split(
            verbs, x1, centre, unit
        )
        b, b_high, b_low, _, b_exact, b_rest, b_is_usual, b_is_infinite = _split(verbs, x2, centre, unit)
        # What belongs to one row rides in the products as more features, which saves passes over the result.
        a_ones, b_ones = a_is_usual * _ZERO + _ONE, b_is_usual * _ZERO + _ONE
        a_high, a_low = a_high * -_TWO, a_low * -_TWO
        exact = verbs.product(
            ops.cat((a_high, a_exact, a_ones), -1), verbs.transposed(ops.cat((b_high, b_ones, b_exact), -1))
        )
        left = ops.cat((a_high, a_low, a_rest, a_ones, a_is_infinite * _FAR, a_is_usual * _FAR), -1)
        right = ops.cat((b_low, b, b_ones, b_rest, b_is_usual * _FAR, b_is_infinite * _FAR), -1)
        squares = exact + verbs.product(left, verbs.transposed(right))

        limits = _near_limits(a_square, ops.cast(size_of(x1, -1), ms.float32))
        # ONNX does not say what a minimum makes of NaN.
        has_nan = _sum(ops.cast(b_rest != b_rest, ms.float32), -2) > _ZERO
        is_suspect = ops.logical_or(verbs.smallest(squares) < limits, has_nan)
        y = squares * unit * unit if squared else ops.sqrt(squares) * unit
        return with_near_pairs(x1, x2, y, squares, limits, is_suspect)

    return run
