"""Regression cases: inputs of our own, each modelled on a public bug report against some library.

The report may show the same kind of fault with another operator, dtype or trigger.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from math import inf, nan

import mindspore as ms
import numpy as np
from numpy import float16, float32, float64, int8, int32, int64, uint8

import mindspore_cdist
from tests import reference
from tests.support import (
    assert_close,
    assert_identical,
    bfloat16,
    last_place,
    to_numpy,
    to_tensor,
    transposed_view,
    uniform,
)

RTOL = {"float32": 1e-5, "float64": 1e-12}  # Half types get one unit in the last place instead.


@dataclass(frozen=True)
class Case:
    name: str
    fault: str
    source: str
    operator: str  # A function of `reference`. The `_grad` ones give the gradients of the output's sum.
    inputs: Callable[[], tuple[np.ndarray, ...]]
    settings: dict[str, float] = field(default_factory=dict)
    raises: type[Exception] | None = None
    rtol: float | None = None  # By default RTOL for distances, and 0 for the rest.
    atol: float | None = None  # By default rtol for gradients, whose terms may cancel, and 0 for the rest.
    symmetric: bool = False  # The result equals its transpose bit for bit.
    transposed: bool = False  # The inputs are passed as transposed views.
    scalar: bool = False  # The second input is passed as a Python scalar.
    inplace: bool = False  # The result must appear in the first input.
    slow: bool = False  # It has millions of pairs, and tests the indices of the CPU kernels.

    def __str__(self):
        return self.name

    @property
    def is_gradient(self):
        return self.operator.endswith("_grad")

    @cached_property
    def exact(self):
        """A tuple of unrounded arrays: the result alone, or the gradient of each input."""
        result = getattr(reference, self.operator)(*self.inputs(), **self.settings)
        return result if self.is_gradient else (result,)

    @cached_property
    def expected(self):
        if "dist" not in self.operator:
            return self.exact
        return tuple(reference.rounded(values, self.inputs()[0].dtype) for values in self.exact)

    def result_on(self, route):
        inputs = list(map(transposed_view if self.transposed else to_tensor, self.inputs()))
        if self.inplace:
            # On Ascend, a graph writes only to a tensor that is already there.
            if ms.get_context("device_target") == "Ascend":
                inputs[0] = inputs[0].move_to("Ascend")
            route.call(mindspore_cdist.floor_divide_, *inputs)
            return to_numpy(inputs[0])
        function = getattr(mindspore_cdist, self.operator.removesuffix("_grad"))
        if self.scalar:
            return route.call(function, inputs[0], other=self.inputs()[1].item())
        return (route.gradients if self.is_gradient else route.call)(function, *inputs, **self.settings)

    def run(self, route):
        self.check(self.result_on(route))

    def check(self, result):
        """Asserts that an array, or for a gradient a tuple of arrays, is right."""
        results, expected = result if self.is_gradient else (result,), self.expected
        assert len(results) == len(expected)
        for got, want, exact in zip(results, expected, self.exact):
            assert got.dtype == want.dtype
            if "dist" not in self.operator or self.rtol == 0:
                assert_identical(got, want)
                continue
            rtol = self.rtol or RTOL.get(want.dtype.name, 0)
            atol = self.atol or ((rtol or RTOL["float32"]) if self.is_gradient else 0)
            assert_close(got, exact, rtol, atol if rtol else atol + last_place(exact, want.dtype))
            if self.symmetric:
                assert_identical(got, got.T)


@dataclass(frozen=True)
class LargeCase:
    """An output too large for a reference, with the values at a few of its indices."""

    name: str
    source: str
    operator: str
    inputs: Callable[[], tuple[np.ndarray, ...]]
    settings: dict[str, float]
    shape: tuple[int, ...]
    spots: dict[tuple[int, ...], float]

    def __str__(self):
        return self.name


def _pair(shape1, shape2, dtype=float32, scale=1.0, shift=0.0):
    return lambda: (uniform(1, shape1, dtype, scale, shift), uniform(2, shape2, dtype, scale, shift))


def _twice(shape, dtype=float32, scale=1.0, shift=0.0):
    return lambda: (uniform(3, shape, dtype, scale, shift), uniform(3, shape, dtype, scale, shift))


def _one(shape, dtype=float32):
    return lambda: (uniform(4, shape, dtype),)


def _arrays(dtype, *values):
    return lambda: tuple(np.array(value, dtype) for value in values)


def _repeated(dtype, a, b):
    """Long enough to land in both the vector body and the tail of a kernel."""
    return _arrays(dtype, a * 23, b * 23)


def _counting(rows):
    return lambda: (np.arange(rows, dtype=float32)[:, None],)


def _first_rows(count):
    return lambda: (uniform(1, (26, 3), float32, 0.1, 500)[:count], uniform(2, (2, 3), float32, 0.1, 500))


def _long_rows():
    return np.full((1, 2**20), 0.3, float32), np.zeros((1, 2**20), float32)


def _nan_in_each_column():
    x = uniform(5, (19, 19))
    np.fill_diagonal(x, nan)
    return x, np.zeros((1, 19), float32)


def _steps(dtype, dividends, divisor):
    return _arrays(dtype, [float(value) for value in dividends], [float(divisor)] * len(dividends))


def _case(operator, name, fault, report, inputs, p=None, offset=None, **options):
    settings = {"p": float(p)} if p is not None else {"offset": offset} if offset is not None else {}
    return Case(name, fault, f"https://github.com/{report}", operator, inputs, settings, **options)


_cdist, _cdist_grad = partial(_case, "cdist"), partial(_case, "cdist_grad")
_pdist, _pdist_grad = partial(_case, "pdist"), partial(_case, "pdist_grad")
_diagflat, _floor_divide = partial(_case, "diagflat"), partial(_case, "floor_divide")

_TORCH, _NUMPY, _SCIPY = "pytorch/pytorch", "numpy/numpy", "scipy/scipy"
_SKLEARN, _MINDSPORE = "scikit-learn/scikit-learn", "mindspore-ai/mindspore"
_HALVES = {"float16": float16, "bfloat16": bfloat16}

# Each row: name, fault, report; then the inputs and settings.
# fmt: off
REPORTS = [
    # cdist: the matrix-product expansion.
    _cdist("self_distance", "non-zero self distance", f"{_TORCH}/issues/57690",
           _twice((40, 16), float32, 3, 5), p=2, symmetric=True),
    _cdist("self_distance_f64", "non-zero self distance", f"{_SKLEARN}/issues/29439",
           _twice((30, 7), float64, 150), p=2, symmetric=True),
    _cdist("gps", "cancellation at a large offset", f"{_TORCH}/issues/42479",
           _pair((30, 2), (30, 2), float32, 1e-3, np.array([47.3, 122.6])), p=2),
    _cdist("timestamps", "cancellation at a large offset", f"{_SKLEARN}/issues/9354",
           _pair((30, 1), (30, 1), float64, 5, 1.7e9), p=2),
    _cdist("two_far_clusters", "cancellation even after centring", "facebookresearch/faiss/issues/297",
           _pair((32, 4), (32, 4), float32, 1, np.repeat([3e3, -3e3], 16)[:, None]), p=2),
    *(_cdist(f"rows_{count}", "result depends on the row count", f"{_TORCH}/issues/37734",
             _first_rows(count), p=2) for count in (25, 26)),

    # cdist: range and accumulation.
    *(_cdist(f"long_rows_p{p}", "accumulator drift", f"{_TORCH}/issues/68326",
             _long_rows, p=p) for p in (1, 2)),
    _cdist("p100_overflow", "overflow of |d|^p", f"{_TORCH}/issues/184036",
           _arrays(float32, [[7, 6.9, 1]], [[0, 0, 0]]), p=100),
    _cdist("p16_overflow", "overflow of |d|^p", f"{_SCIPY}/issues/9890",
           _arrays(float32, [[600, 450]], [[0, 0]]), p=16),
    _cdist("p30_underflow", "underflow of |d|^p", f"{_SCIPY}/issues/21114",
           _arrays(float32, [[0.01, 0.02]], [[0, 0]]), p=30),
    *(_cdist(f"squares_underflow_{name}", "underflow of squares", "ashvardanian/NumKong/issues/384",
             _arrays(name, [[3 * unit, 4 * unit]], [[0, 0]]), p=2)
      for name, unit in (("float16", 1e-4), ("float32", 1e-25), ("float64", 1e-170))),
    _cdist("small_p", "p below 1", f"{_TORCH}/issues/70040",
           _pair((3, 4), (2, 4)), p=0.05),
    _cdist("p_not_a_float32", "float64 computed with float32 parts", f"{_TORCH}/issues/22353",
           _pair((3, 5), (4, 5), float64), p=1.7),
    _cdist("f64_precision", "float64 computed with float32 parts", f"{_TORCH}/issues/22353",
           _pair((3, 5), (4, 5), float64), p=2),
    _cdist("f16_pixels", "float16 overflow of squares", "qdrant/qdrant/pull/10359",
           _pair((26, 33), (2, 33), float16, 127, 128), p=2),
    *(_cdist(f"wide_rows_{name}", "half-precision accumulation", f"{_TORCH}/issues/136748",
             _pair((2, 3000), (27, 3000), dtype, 1, 3), p=2) for name, dtype in _HALVES.items()),
    *(_cdist(f"small_{name}", "half precision refused", f"{_TORCH}/issues/29528",
             _pair((3, 5), (4, 5), dtype), p=1) for name, dtype in _HALVES.items()),

    # cdist: p=0, p=inf, NaN and inf.
    _cdist("p0_counts", "p=0 miscounts", f"{_TORCH}/issues/13559",
           _arrays(float32, [[1, 1e-30, 0.2, 7, -0.0]], [[1, 0, 0, 0, 0]]), p=0),
    _cdist("nan_p_inf", "NaN dropped at p=inf", "JuliaStats/Distances.jl/pull/17",
           _nan_in_each_column, p=inf),
    _cdist("nan_p2", "NaN clamped to 0", "JuliaStats/Distance.jl/issues/5",
           _nan_in_each_column, p=2),
    *(_cdist(f"inf_minus_inf_p{p}", "inf - inf", "intel/torch-xpu-ops/pull/3251",
             _arrays(float32, [[inf, 1]], [[inf, 3]]), p=p) for p in (0, 2, inf)),

    # cdist: shapes.
    _cdist("broadcast", "batch broadcast", f"{_MINDSPORE}/issues/361",
           _pair((3, 4, 6), (1, 5, 6)), p=2),
    _cdist("broadcast_first", "batch broadcast", f"{_MINDSPORE}/issues/361",
           _pair((1, 4, 6), (3, 5, 6)), p=2),
    _cdist("rank4", "several batch dimensions", f"{_TORCH}/issues/37363",
           _pair((2, 3, 4, 2), (2, 3, 5, 2)), p=2),
    _cdist("rank8", "several batch dimensions", f"{_TORCH}/issues/37363",
           _pair((2, 1, 2, 1, 2, 1, 2, 3), (1, 2, 1, 2, 1, 2, 3, 3)), p=1),
    _cdist("thread_split", "wrong indices once work is split", f"{_TORCH}/pull/16168",
           _pair((3, 67, 5), (3, 131, 5)), p=1),
    _cdist("transposed", "non-contiguous input", f"{_TORCH}/issues/69997",
           _pair((5, 3), (4, 3)), p=2, transposed=True),
    _cdist("nan_p", "p not validated", f"{_TORCH}/pull/10782",
           _pair((2, 3), (2, 3)), p=nan, raises=ValueError),
    _cdist("bad_batch", "internal error instead of a message", f"{_MINDSPORE}/issues/361",
           _pair((2, 4, 3), (3, 4, 3)), p=2, raises=ValueError),

    # cdist: gradients.
    _cdist_grad("grad_p0", "p=0 gradient", "flagos-ai/FlagGems/pull/6032",
                _pair((3, 5), (4, 5)), p=0),
    _cdist_grad("grad_zero_distance_many_rows", "gradient at zero distance", f"{_TORCH}/issues/37237",
                _twice((30, 8), float32, 1, 3), p=2, atol=1e-4),
    _cdist_grad("grad_shared_coordinate", "NaN gradient for p < 1", f"{_TORCH}/issues/36493",
                _arrays(float32, [[2, 5, 1]], [[2, 1, 0]]), p=0.5),
    _cdist_grad("grad_tiny_coordinate", "NaN gradient for p < 1", f"{_TORCH}/issues/36493",
                _arrays(float32, [[1e-30, 1e20]], [[0, 0]]), p=0.5),
    _cdist_grad("grad_tie3", "tie at p=inf", f"{_TORCH}/issues/41779",
                _arrays(float32, [[2, -2, 2, 1]], [[0, 0, 0, 0]]), p=inf),
    *(_cdist_grad(f"grad_p_inf_{name}", "the saved maximum is rounded", "tenstorrent/tt-metal/issues/56248",
                  _arrays(dtype, [[100, 1]], [[0.01, 0]]), p=inf) for name, dtype in _HALVES.items()),
    _cdist_grad("grad_single_row", "garbage gradient for one row", f"{_TORCH}/issues/26076",
                _arrays(float32, [[2]], [[3], [-1], [7]]), p=2),
    _cdist_grad("grad_transposed", "non-contiguous input", f"{_TORCH}/issues/69997",
                _pair((5, 3), (4, 3)), p=2, transposed=True),
    _cdist_grad("grad_rank4", "several batch dimensions", f"{_TORCH}/issues/55370",
                _pair((2, 3, 4, 2), (2, 3, 5, 2)), p=2),
    _cdist_grad("grad_broadcast_both", "broadcast gradient", f"{_TORCH}/pull/56605",
                _pair((2, 1, 3, 2), (1, 3, 4, 2)), p=3),
    _cdist_grad("grad_large_p", "overflow of |d|^p", f"{_TORCH}/issues/184036",
                _arrays(float32, [[7, 6.9, 1]], [[0, 0, 0]]), p=100, rtol=1e-4),
    _cdist_grad("grad_squares_overflow", "overflow makes the gradient 0", f"{_TORCH}/pull/194326",
                _arrays(float32, [[3e20, 4e20]], [[0, 0]]), p=2),

    # pdist.
    _pdist("pdist_f64_precision", "float64 computed with float32 parts", f"{_TORCH}/issues/22353",
           _one((5, 3), float64), p=2),
    _pdist("pdist_large_p", "overflow of |d|^p", f"{_SCIPY}/issues/21114",
           _arrays(float64, [[5, 9, 9], [0, 0, 0]]), p=1000),
    _pdist("pdist_pair_index", "pair index decoded in float32", "intel/torch-xpu-ops/pull/2181",
           _counting(5000), p=1, rtol=0, slow=True),
    _pdist("pdist_pair_count", "pair count inexact past 2^24", f"{_TORCH}/issues/30583",
           _counting(5794), p=1, rtol=0, slow=True),
    *(_pdist(f"pdist_nan_p{p}", "NaN dropped", f"{_TORCH}/pull/173826",
             _arrays(float32, [[1, nan, 2], [0, 0, 0], [nan, 5, 5]]), p=p) for p in (0, inf)),
    _pdist("pdist_inf_minus_inf_p0", "inf - inf", "intel/torch-xpu-ops/pull/3251",
           _arrays(float32, [[inf, 1], [inf, 3]]), p=0),
    *(_pdist_grad(f"pdist_grad_duplicates_p{p}", "NaN gradient at zero difference", f"{_TORCH}/issues/36493",
                  _arrays(float32, [[1, 2, 4], [1, 2, 4], [1, 7, 3], [-2, 0, 12]]), p=p)
      for p in (0.5, 1, 1.5, 2, 3, inf)),
    _pdist_grad("pdist_grad_p0", "p=0 gradient", "flagos-ai/FlagGems/pull/6032",
                _one((4, 3)), p=0),
    _pdist_grad("pdist_grad_f64_precision", "float64 gradient inexact", f"{_TORCH}/issues/22353",
                _one((5, 3), float64), p=2),
    _pdist_grad("pdist_grad_many_rows", "backward fails past 1448 rows", f"{_TORCH}/issues/25045",
                _one((1500, 2)), p=2, atol=1e-2, slow=True),

    # diagflat.
    _diagflat("diagflat_nonfinite", "NaN and -0 leak off the diagonal", f"{_MINDSPORE}/issues/383",
              _arrays(float32, [inf, -3, nan, -0.0]), offset=1),
    _diagflat("diagflat_scalar", "0-d input", f"{_NUMPY}/issues/16477",
              _arrays(float64, 6), offset=-2),
    _diagflat("diagflat_empty_offset0", "empty input", f"{_NUMPY}/issues/5195",
              _one((0,)), offset=0),
    _diagflat("diagflat_transposed", "flattened in memory order", "numba/numba/issues/2298",
              _arrays(int32, [[1, 2, 3], [4, 5, 6]]), offset=-1, transposed=True),

    # floor_divide: floats.
    *(_floor_divide(f"signs_{name}", "truncates instead of flooring",
                    "PaddlePaddle/Paddle/issues/46379" if name == "int64" else f"{_TORCH}/issues/43874",
                    _repeated(name, [7, -7, 7, -7, -6], [2, 2, -2, -2, 3]))
      for name in ("int8", "int32", "int64", "float32")),
    _floor_divide("tenths_f64", "floor of the rounded quotient", f"{_NUMPY}/issues/6127",
                  _repeated(float64, [1, 6, -1], [0.1, 0.2, -0.1])),
    _floor_divide("f16_just_below", "quotient rounded before the floor", "apache/mxnet/pull/21096",
                  _repeated(float16, [3, 0.9], [0.3, 0.1])),
    _floor_divide("half_steps_float16", "half-precision intermediate steps", f"{_TORCH}/issues/193754",
                  _steps(float16, range(2050, 4096, 2), 3)),
    _floor_divide("half_steps_bfloat16", "half-precision intermediate steps", f"{_TORCH}/issues/193754",
                  _steps(bfloat16, range(260, 768, 4), 7)),
    _floor_divide("f32_large_quotient", "off by one below 2^24", "microsoft/onnxscript/issues/989",
                  lambda: (uniform(1, 2000, float32, 2**24), uniform(2, 2000, float32, 1.5, 2.5))),
    _floor_divide("f64_python_scalar", "Python scalar narrowed to float32", "cupy/cupy/issues/7737",
                  _arrays(float64, [1e9 + 0.05, 1], 0.1), scalar=True),
    _floor_divide("quotient_overflows", "overflowing quotient", f"{_NUMPY}/issues/23860",
                  _repeated(float32, [1e30, -1e30], [1e-30, 1e-30])),
    _floor_divide("by_zero_bfloat16", "x // 0.0 gives NaN", "jax-ml/ml_dtypes/pull/172",
                  _repeated(bfloat16, [3, -3, 3, 0], [0, 0, -0.0, 0])),
    _floor_divide("by_zero_float32", "x // 0.0 gives NaN", "jax-ml/jax/issues/37752",
                  _repeated(float32, [3, -3, 3, 0], [0, 0, -0.0, 0])),
    _floor_divide("by_inf", "finite // inf", f"{_NUMPY}/issues/7709",
                  _repeated(float64, [5, -5, 5, -5], [inf, inf, -inf, -inf])),
    _floor_divide("inf_dividend", "inf // finite", f"{_NUMPY}/issues/23860",
                  _repeated(float64, [inf, -inf, inf], [2, 2, inf])),

    # floor_divide: integers, bool and complex.
    *(_floor_divide(f"int_by_zero_{name}", "integer division by zero",
                    "jax-ml/jax/issues/11990" if name == "int32" else f"{_TORCH}/issues/135330",
                    _arrays(name, [6, 0, 9], [0, 0, 3]), raises=ZeroDivisionError)
      for name in ("int32", "uint8", "int64")),
    _floor_divide("int64_exact", "int64 through float", "microsoft/onnxscript/issues/2589",
                  _repeated(int64, [2**53 + 1, 17 * 10**17 - 1, -(2**62 + 1)], [1, 10**9, 2])),
    _floor_divide("int32_exact", "int32 through float32", "tenstorrent/tt-metal/pull/51453",
                  _repeated(int32, [2**24 + 1, 2**31 - 1, -(2**31)], [1, 2, 3])),
    _floor_divide("int64_extremes", "overflow in the floor correction", "pyston/pyston_v1/issues/850",
                  _repeated(int64, [2**63 - 1, 1 - 2**63, -(2**63), 1], [-3, 3, 2**63 - 1, -(2**63)])),
    _floor_divide("uint8_all_pairs", "wrong magic multiplier", f"{_NUMPY}/pull/20153",
                  _arrays(uint8, np.arange(256), np.arange(1, 256)[:, None])),
    _floor_divide("uint8_scalar", "wrong magic multiplier", f"{_NUMPY}/issues/19045",
                  _arrays(uint8, np.repeat(np.arange(256), 2), 13), scalar=True),
    _floor_divide("unsigned_by_signed", "negative divisor wraps", "IntelPython/dpctl/issues/1711",
                  lambda: (np.array([200, 9], uint8), np.array([-3, -2], int8))),
    _floor_divide("complex", "complex operands", f"{_NUMPY}/issues/13236",
                  _arrays(np.complex64, [7 + 9j, -7 + 1j, 4j], [2, 2, 1 + 1j])),
    _floor_divide("bool_by_int", "bool operand", "tensorflow/tensorflow/pull/84491",
                  lambda: (np.array([True, True, False]), np.array([1, -2, 5], int32))),
    _floor_divide("inplace", "//= rebinds instead of writing", f"{_TORCH}/pull/38695",
                  _arrays(int32, [9, -9], [2, 2]), inplace=True),
]
# fmt: on

CASES = {
    f"{case.operator}-{case.name}-{case.inputs()[0].dtype}": case.run
    for case in REPORTS
    if not case.raises and not case.slow
}

_ROWS = 46400  # Its square is past 2^31.
_LAST = _ROWS - 1

LARGE_CASES = [
    LargeCase(
        name="pdist_past_int32",
        source=f"https://github.com/{_TORCH}/issues/30583",
        operator="pdist",
        inputs=_counting(_ROWS),
        settings={"p": 1.0},
        shape=(_ROWS * _LAST // 2,),
        spots={
            (i * _ROWS - i * (i + 1) // 2 + j - i - 1,): j - i
            for i, j in ((0, 1), (0, _LAST), (30000, _LAST), (46000, 46123), (_LAST - 1, _LAST))
        },
    ),
    LargeCase(
        name="diagflat_past_int32",
        source=f"https://github.com/{_NUMPY}/issues/18449",
        operator="diagflat",
        inputs=lambda: ((1 + np.arange(_ROWS) % 100).astype(int8),),
        settings={"offset": 0},
        shape=(_ROWS, _ROWS),
        spots={(_LAST, 0): 0, **{(i, i): 1 + i % 100 for i in (0, 46281, 46341, _LAST)}},
    ),
]
