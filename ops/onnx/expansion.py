"""The Euclidean expansion in float32 without loops, with near pairs redone: see docs/numerics.md.

Each row is centred and scaled to v, and split as v = h + rest. The high part h is a small whole number of
steps in each feature, so the squared distance of two h is exact in any order of summing, even from bfloat16
operands. The rest adds little, so its error is small. A row is usual if it is zero or its products stay in
range.
"""

from __future__ import annotations

import math
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from ..composite.formulas import Formulas
from ..framework import Binary, Function
from ..framework.onnx_nodes import integers, node
from .array_ops import OnnxOps
from .near_pairs import redo_near_pairs
from .probes import matmul, matmul_is_sound, one_or_nan, zero_from
from .shapes import ANY, arange_to, shape_of, size_of

_SAMPLED_ROWS = 32


def _float(value: float) -> Tensor:
    return Tensor(value, ms.float32)


_ZERO, _HALF, _ONE, _TWO, _INFINITY, _LOG2_E = map(_float, (0, 0.5, 1, 2, math.inf, 1 / math.log(2)))
_GOLDEN_RATIO, _NEARLY_ONE = _float((math.sqrt(5) - 1) / 2), _float(0.99)
# Subtracting a centre below this cannot overflow.
_LARGEST_CENTRE = _float(1e30)
# A usual row's largest value is scaled to about 2^9, by at most 2^120. Any row is 2^9 to 2^10 steps long.
_USUAL_BITS, _FEWEST_BITS = _float(9), _float(-120)
# Outside these squared lengths, products may underflow or overflow.
_SHORTEST, _LONGEST = _float(2.0**-80), _float(2.0**100)
# Veltkamp's splitter, which drops 16 of a float's 24 bits.
_SPLITTER = _float(2.0**16)
# Rounding to 8 bits leaves a rest of 2^-8 of the length, as rounding 16 more features to steps would. A root
# halves the error, so then 4 features cover it.
_MORE_FEATURES, _MORE_FOR_A_ROOT = _float(16), _float(4)
# Times the root of M, the ratio to a query's squared length below which a pair is near.
_RATIO, _NARROW_RATIO = _float(2.0**-11), _float(2.0**-8)
# The probe is a pair of close rows. Its square is off by 3e-4 from TF32 or bfloat16 operands, but by over
# 0.06 if they have fewer bits, or if either row is itself narrowed.
_PROBE_A, _PROBE_B, _PROBE_SQUARE = map(_float, (517.9, 574.3, 56.4**2))
_FLOAT32_ERROR, _MOST_ERROR = _float(2e-5), _float(1e-2)
# A product of more terms than this drifts, so more pairs count as near.
_STEADY_TERMS = _float(8192)
# Terms that make a pair near, and that make its square inf.
_NEAR, _FAR = _float(-(2.0**110)), _float(2.0**100)
_NOWHERE = Tensor(-1, ms.int64)

_sum, _max = ops.ReduceSum(keep_dims=True), ops.ReduceMax(keep_dims=True)


def _sample(x: Tensor) -> Tensor:
    """A few evenly spaced rows, with values that are too large set to 0."""
    rows = size_of(x, -2) * integers((1,))
    step = node("Div", (1,), ms.int64, rows, integers(_SAMPLED_ROWS)) + integers(1)
    sample = node(
        "Slice", x.shape[:-2] + (ANY, x.shape[-1]), x.dtype, x, integers((0,)), rows, integers((-2,)), step
    )
    return ops.select(ops.abs(sample) < _LARGEST_CENTRE, sample, _ZERO)


def _centre_of(rows: Tensor) -> Tensor:
    """In each feature, the value nearest to 0 in the rows' range.

    Subtracting it removes an offset, and leaves equal rows and zero padding exactly 0.
    """
    highest, lowest = _max(rows, -2), -_max(-rows, -2)
    return ops.select(lowest > _ZERO, lowest, ops.select(highest < _ZERO, highest, _ZERO))


def _unit_of(xp: OnnxOps, rows: Tensor) -> Tensor:
    """A power of two from the geometric mean of the non-zero row sizes, which an outlier hardly moves."""
    sizes = xp.max(ops.abs(rows))
    counts = ops.cast(sizes > _ZERO, ms.float32)
    logs, count = ops.log(sizes + (_ONE - counts)), _sum(counts, -2)
    bits = ops.floor(_sum(logs, -2) / ops.select(count > _ZERO, count, _ONE) * _LOG2_E + _HALF) - _USUAL_BITS
    return ops.pow(_TWO, ops.select(bits < _FEWEST_BITS, _FEWEST_BITS, bits))


def _dither(x: Tensor) -> Tensor:
    """An offset in (-0.5, 0.5) for each feature. Equal values then round both ways, so errors cancel."""
    phases = ops.cast(arange_to(size_of(x, -1), x.shape[-1]), ms.float32) * _GOLDEN_RATIO
    return (phases - ops.floor(phases) - _HALF) * _NEARLY_ONE


def _leading_bits(x: Tensor) -> Tensor:
    """Rounds to bfloat16's 8 bits. The product is exact, so a runtime may fuse it with the sums."""
    shifted = x * _SPLITTER
    return (shifted + x) - shifted


def _in_terms(x: Tensor) -> Tensor:
    """Splits [..., 1] into three terms of 8 bits each."""
    first = _leading_bits(x)
    second = _leading_bits(x - first)
    return ops.cat((first, second, x - first - second), -1)


def _with_probe(x: Tensor, value: Tensor) -> Tensor:
    """Appends a row that is `value` in its first feature and 0 in the others."""
    is_first = ops.cast(arange_to(size_of(x, -1), x.shape[-1]) == integers(0), ms.float32)
    batch = shape_of(x) * integers((1,) * (x.ndim - 2) + (0, 0)) + integers((0,) * (x.ndim - 2) + (1, 1))
    row = node("Expand", x.shape[:-2] + (1, x.shape[-1]), x.dtype, is_first * value, batch)
    return ops.cat((x, row), -2)


def _split(xp: OnnxOps, moved: Tensor, unit: Tensor) -> tuple[Tensor, ...]:
    """Returns v, h, v - h, then |h|^2 and |v|^2 - |h|^2 in terms, then flags for usual and infinite rows.

    A row that is not usual becomes zeros, and its |v|^2 - |h|^2 makes its pairs near, or NaN.
    """
    size, v = xp.max(ops.abs(moved)), moved * (_ONE / unit)
    square = _sum(v * v, -1)
    has_steps = ops.logical_and(square < _LONGEST, _SHORTEST < square)  # noqa: SIM300
    is_usual = ops.logical_or(has_steps, ops.logical_and(size == _ZERO, square == _ZERO))
    v = ops.select(is_usual, v, _ZERO)
    # Each row has its own step, so that the rest is the same fraction of a short row as of a long one.
    bits = ops.floor(ops.log(ops.select(has_steps, square, _ONE)) * (_HALF * _LOG2_E))
    step = ops.pow(_TWO, bits - _USUAL_BITS)
    high = _leading_bits(node("Round", v.shape, v.dtype, v * (_ONE / step) + _dither(v))) * step
    low = v - high
    rest = ops.select(
        is_usual, xp.sum_features(low * (v + high)), ops.select(square == square, _NEAR, square)
    )
    flags = ops.cast(is_usual, ms.float32), ops.cast(size == _INFINITY, ms.float32)
    return (v, high, low, _in_terms(xp.sum_features(high * high)), _in_terms(rest)) + flags


def _without_probe(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    shape = x.shape[:-2] + (x.shape[-2] - 1, x.shape[-1] - (len(axes) - 1))
    return node(
        "Slice", shape, x.dtype, x, integers((0,) * len(axes)), integers((-1,) * len(axes)), integers(axes)
    )


def _expanded(xp: OnnxOps, moved1: Tensor, moved2: Tensor, unit: Tensor) -> tuple[Tensor, ...]:
    """The squared distances and each input's squared lengths in that unit, and the probe's relative error.

    The probe is the last pair of the same products, since a runtime may choose their precision by their size.
    """
    _, a_high, a_low, a_exact, a_rest, a_is_usual, a_is_infinite = _split(
        xp, _with_probe(moved1, _PROBE_A * unit), unit
    )
    b, b_high, b_low, b_exact, b_rest, b_is_usual, b_is_infinite = _split(
        xp, _with_probe(moved2, _PROBE_B * unit), unit
    )
    # Per-row terms enter the products as extra features, which saves passes over the result.
    a_ones = ops.cat((a_is_usual * _ZERO + _ONE,) * 3, -1)
    b_ones = ops.cat((b_is_usual * _ZERO + _ONE,) * 3, -1)
    a_high, a_low = a_high * -_TWO, a_low * -_TWO
    exact = matmul(
        ops.cat((a_high, a_exact, a_ones), -1), xp.matrix_transpose(ops.cat((b_high, b_ones, b_exact), -1))
    )
    left = ops.cat((a_high, a_low, a_rest, a_ones, a_is_infinite * _FAR, a_is_usual * _FAR), -1)
    right = ops.cat((b_low, b, b_ones, b_rest, b_is_usual * _FAR, b_is_infinite * _FAR), -1)
    squares = exact + matmul(left, xp.matrix_transpose(right))

    corner, ends, axes = integers((-1, -1)), integers((2**62, 2**62)), integers((-2, -1))
    probe = node("Slice", squares.shape[:-2] + (1, 1), ms.float32, squares, corner, ends, axes)
    # Summed from the terms, since OpenVINO narrows any value that reaches a result only through a MatMul.
    a_squares, b_squares = _sum(a_exact + a_rest, -1) * a_is_usual, _sum(b_exact + b_rest, -1)
    error = ops.abs(probe / _PROBE_SQUARE - _ONE)
    return _without_probe(squares, (-2, -1)), _without_probe(a_squares, (-2,)), b_squares, error


def _near_ratio(features: Tensor, more: Tensor, error: Tensor) -> Tensor:
    """The rest is about r = sqrt(M + 16) / 1024 of a row, so a square has 8 r |v|^2 of inexact terms.

    In float32 the ratio is r / 2, which limits their cancellation to four bits. Operands with a rounding
    error u put the square off by up to 6 u r |v|^2, so a narrowed product gets the ratio 4 r.
    """
    drift = ops.select(features > _STEADY_TERMS, features / _STEADY_TERMS, _ONE)
    return ops.sqrt(features + more) * drift * ops.select(error < _FLOAT32_ERROR, _RATIO, _NARROW_RATIO)


def euclidean(xp: OnnxOps, squared: bool) -> Binary:
    """Builds cdist for float32 operands. The result is all NaN if the probe fails."""
    with_near_pairs, more = redo_near_pairs(xp, squared), _MORE_FEATURES if squared else _MORE_FOR_A_ROOT

    def distances(x1: Tensor, x2: Tensor) -> Tensor:
        sample = _sample(x2)
        centre = _centre_of(sample)
        unit = _unit_of(xp, sample - centre)
        squares, a_squares, b_squares, error = _expanded(xp, x1 - centre, x2 - centre, unit)
        limits = a_squares * _near_ratio(ops.cast(size_of(x1, -1), ms.float32), more, error)
        # ONNX does not say what a minimum makes of NaN.
        has_nan = _sum(ops.cast(b_squares != b_squares, ms.float32), -2) > _ZERO
        is_sound = error < _MOST_ERROR
        is_suspect = ops.logical_and(ops.logical_or(xp.min(squares) < limits, has_nan), is_sound)
        unit = unit * one_or_nan(is_sound)
        y = squares * unit * unit if squared else ops.sqrt(squares) * unit
        return with_near_pairs(x1, x2, y, squares, limits, is_suspect)

    return distances


def _expansion_is_sound(xp: OnnxOps, zero: Tensor) -> Tensor:
    """Uses the lengths as `euclidean` does, so that OpenVINO gives both the same precision."""
    _, a_squares, b_squares, error = _expanded(xp, zero, zero, _ONE)
    return error + a_squares + _without_probe(b_squares, (-2,)) < _MOST_ERROR


def guard_search(xp: OnnxOps, search: Function, formulas: Formulas) -> Function:
    """Gives NaN and -1 if the probe fails. No NaN is within a radius, so the balls would just look empty."""
    uses_matmul, is_euclidean = formulas.uses_matmul, formulas.embedding is not None

    def guarded(x1: Tensor, x2: Tensor, x2_mask: Any, mask: Any, radius: Any) -> Any:
        found = search(x1, x2, x2_mask, mask, radius)
        if not uses_matmul(x1, x2):
            return found
        zero = zero_from(ops.cast(found[0], ms.float32))
        is_sound = _expansion_is_sound(xp, zero) if is_euclidean else matmul_is_sound(zero)
        is_sound = node("Reshape", (1,), ms.bool_, is_sound, integers((1,)))
        distances = found[0] * ops.cast(one_or_nan(is_sound), found[0].dtype)
        return (distances,) + tuple([ops.select(is_sound, x, _NOWHERE) for x in found[1:]])

    return guarded
