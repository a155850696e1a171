"""floor_divide and FloorDiv: exact values, promotion, scalars, broadcasting, derivatives and errors."""

import itertools
import math
import re
from fractions import Fraction

import mindspore as ms
import ml_dtypes
import numpy as np
import pytest
from mindspore import mint, ops

from mindspore_cdist import FloorDiv, floor_divide, patch, unpatch
from mindspore_cdist._infer.floor_divide import Division
from mindspore_cdist._ops.floor_divide import _cpu as cpu_route
from tests import reference
from tests.support import (
    FLOATS,
    Call,
    assert_identical,
    bfloat16,
    call,
    gradients,
    ms_dtype,
    to_numpy,
    to_tensor,
    uniform,
)

pytestmark = pytest.mark.cpu

DTYPES = {"bf": np.dtype(bfloat16)} | {
    code: np.dtype(code)
    for code in ("b1", "u1", "i1", "i2", "i4", "i8", "f2", "f4", "f8", "c8", "c16", "u2", "u4", "u8")
}

# torch.promote_types. The dtypes that are missing combine only with themselves.
PROMOTION = """
    b1  u1  i1  i2  i4  i8  bf  f2  f4  f8  c8  c16
    u1  u1  i2  i2  i4  i8  bf  f2  f4  f8  c8  c16
    i1  i2  i1  i2  i4  i8  bf  f2  f4  f8  c8  c16
    i2  i2  i2  i2  i4  i8  bf  f2  f4  f8  c8  c16
    i4  i4  i4  i4  i4  i8  bf  f2  f4  f8  c8  c16
    i8  i8  i8  i8  i8  i8  bf  f2  f4  f8  c8  c16
    bf  bf  bf  bf  bf  bf  bf  f4  f4  f8  c8  c16
    f2  f2  f2  f2  f2  f2  f4  f2  f4  f8  c8  c16
    f4  f4  f4  f4  f4  f4  f4  f4  f4  f8  c8  c16
    f8  f8  f8  f8  f8  f8  f8  f8  f8  f8  c16 c16
    c8  c8  c8  c8  c8  c8  c8  c8  c8  c16 c8  c16
    c16 c16 c16 c16 c16 c16 c16 c16 c16 c16 c16 c16
"""
ROWS = [line.split() for line in PROMOTION.strip().splitlines()]
PROMOTED = {(row[0], other): result for row in ROWS for other, result in zip(ROWS[0], row)} | {
    (code, code): code for code in DTYPES
}


def divide_pairs(*operands):
    return [floor_divide(operands[i], operands[i + 1]) for i in range(0, len(operands), 2)]


def assert_exact(a, b, dtype=None):
    assert_identical(call(floor_divide, a, b), reference.floor_divide(a, b, dtype))


def any_bits(seed, count, dtype):
    return np.frombuffer(np.random.RandomState(seed).bytes(count * np.dtype(dtype).itemsize), dtype)


def nonzero(seed, count, dtype):
    """Values of every size up to the largest integer of the dtype, or for floats up to 2^15."""
    if dtype.kind == "b":
        return np.ones(count, bool)
    if dtype.kind in "iu":
        shifts = np.random.RandomState(seed).randint(0, 8 * dtype.itemsize, count).astype(dtype)
        values = any_bits(seed, count, dtype) >> shifts
        return np.where(values == 0, dtype.type(3), values)
    real, imaginary = uniform(seed, (2, count), float) * 2 ** uniform(seed + 9, count, float, 10, 5)
    return (real + 1j * imaginary if dtype.kind == "c" else real).astype(dtype)


@pytest.mark.kernel
class TestValues:
    @pytest.mark.parametrize(("left", "right"), list(itertools.product(["int8", "uint8"], repeat=2)))
    def test_every_pair_of_bytes(self, left, right):
        a, b = np.arange(256).astype(left)[:, None], np.arange(1, 256).astype(right)
        assert_identical(call(floor_divide, a, b), (a.astype(int) // b).astype(np.result_type(a, b)))

    @pytest.mark.parametrize("dtype", ["int16", "uint16", "int32", "uint32", "int64", "uint64"])
    def test_integers(self, dtype):
        dtype, info = np.dtype(dtype), np.iinfo(dtype)
        edges = np.array([info.min, info.min + 1, info.max - 1, info.max, 1, 2, 3], dtype)
        edges = np.concatenate([edges, -edges])
        assert_exact(edges[:, None], edges[edges != 0])
        b = nonzero(1, 1001, dtype)
        multiples = any_bits(2, 1001, dtype) // b * b
        assert_exact(np.stack([multiples - 1, multiples, multiples + 1, nonzero(3, 1001, dtype)]), b)

    @pytest.mark.parametrize("dtype", FLOATS)
    @np.errstate(all="ignore")
    def test_floats_of_any_bits(self, dtype):
        assert_exact(any_bits(1, 3001, dtype), any_bits(2, 3001, dtype))

    @pytest.mark.parametrize("dtype", FLOATS)
    @np.errstate(all="ignore")
    def test_floats_near_multiples(self, dtype):
        """The quotients pass the sizes at which floats stop holding halves, and then odd integers."""
        digits = ml_dtypes.finfo(dtype).nmant + 1
        powers = np.concatenate([uniform(1, 2000, float, digits, digits), uniform(2, 4001, float, 3, digits)])
        b = (uniform(3, powers.size, float) / 64).astype(dtype)
        a = np.round(2**powers * np.sign(uniform(4, powers.size))) * b.astype(float)
        assert_exact(a.astype(dtype), b)

    @pytest.mark.parametrize("dtype", FLOATS)
    def test_special_floats_in_the_body_and_the_tail(self, dtype):
        info = ml_dtypes.finfo(dtype)
        limits = [info.smallest_subnormal, info.tiny, info.max, 2 / float(info.eps)]
        sizes = np.array([0, 0.1, 0.5, 1, 3, math.inf, math.nan, *map(float, limits)])
        values = np.concatenate([sizes, -sizes]).astype(dtype)
        assert_exact(values[:, None], values)
        for a in values:
            assert_exact(np.array([a]), values[:15])

    @pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
    def test_complex(self, dtype):
        b = nonzero(1, 500, np.dtype(dtype))
        whole = np.round(uniform(2, 500, float, 50))
        # Multiples, exact or rounded, and then with imaginary parts so large that the real part cancels.
        for divisor, imaginary in itertools.product((b, np.round(b) + 0.5j), (0, 7, 2.0**40)):
            assert_exact((divisor * (whole + 1j * imaginary)).astype(dtype), divisor.astype(dtype))
        assert_exact(nonzero(3, 500, np.dtype(dtype)), b)

    def test_complex_of_extreme_sizes(self):
        a = np.array([7e300 + 9e300j, 7e-320 + 9e-320j, -1e-300 + 0j, 1e300 - 1e-300j])
        assert_exact(a, np.array([2e300 - 1e300j, 2e-320 + 1e-320j, 1e300 + 1e300j, 1e300 + 1e-300j]))

    def test_complex_zeros_and_infinities(self):
        a, b = np.array([3 + 1j, -3 + 1j, 0j, 1 + 1j]), np.array([0, 0, 0, complex(math.inf, 1)])
        got = call(floor_divide, a, b)
        assert_identical(got.real, np.array([math.inf, -math.inf, math.nan, 0]))
        assert not got.imag.any()

    def test_bools(self):
        assert_exact(np.array([True, False] * 40), np.array([True]))

    def test_any_nonzero_byte_is_true(self):
        assert_identical(call(floor_divide, *np.uint8([[2], [255]]).view(bool)), np.array([True]))


class TestDtypes:
    @pytest.mark.kernel
    @pytest.mark.parametrize("left", DTYPES)
    def test_promotion(self, left, mode):
        rights = [right for right in DTYPES if (left, right) in PROMOTED]
        pairs = [(nonzero(1, 67, DTYPES[left]), nonzero(2, 67, DTYPES[right])) for right in rights]
        for got, (a, b), right in zip(call(divide_pairs, *itertools.chain(*pairs)), pairs, rights):
            assert_identical(got, reference.floor_divide(a, b, DTYPES[PROMOTED[left, right]]))

    def test_wide_unsigned_dtypes_do_not_mix(self):
        for pair in set(itertools.product(DTYPES, DTYPES)) - set(PROMOTED):
            with pytest.raises(TypeError, match="combine only with themselves"):
                call(floor_divide, *(np.ones(1, DTYPES[code]) for code in pair))

    def test_rank_plays_no_part(self, mode):
        assert_exact(np.float16([7, -7]), np.array(2, np.float64), np.float64)

    @pytest.mark.kernel
    @pytest.mark.parametrize("dtype", DTYPES.values(), ids=str)
    def test_out_dtype(self, dtype):
        a = np.arange(100).astype(dtype)
        floors = np.arange(100) != 0 if dtype.kind == "b" else np.arange(100) // 3
        for out_dtype in DTYPES.values():
            got = call(floor_divide, a, np.array(3).astype(dtype), out_dtype=ms_dtype(out_dtype))
            assert_identical(got, floors.astype(out_dtype))

    @pytest.mark.kernel
    @pytest.mark.parametrize(
        ("a", "b", "want"),
        [
            (np.int8([-128]), np.int8([-1]), np.float32([-128])),
            (np.int32([-(2**31)]), np.int32([-1]), np.int64([-(2**31)])),
            (np.float16([4100]), np.float16([1.5]), np.float32([2732])),
            (np.float16([6e4]), np.float16([0.5]), np.float64([math.inf])),
            (np.int32([300, -1]), np.int32([1]), np.uint8([44, 255])),
            (np.float32([2**31 - 128, -7]), np.float32([1]), np.int32([2**31 - 128, -7])),
            (np.float64([2**63, 2**64 - 2048]), np.float64([1]), np.uint64([2**63, 2**64 - 2048])),
            (np.float64([-(2**63), -7]), np.float64([1]), np.int64([-(2**63), -7])),
        ],
    )
    def test_out_dtype_converts_the_finished_result(self, a, b, want):
        assert_identical(call(floor_divide, a, b, out_dtype=ms_dtype(want.dtype)), want)


class TestScalars:
    @pytest.mark.parametrize(
        ("code", "results"),
        [
            ("b1", "b1 i8 f4 c8"),
            ("i1", "i1 i1 f4 c8"),
            ("u4", "u4 u4 f4 c8"),
            ("bf", "bf bf bf c8"),
            ("f4", "f4 f4 f4 c8"),
            ("f8", "f8 f8 f8 c16"),
            ("c8", "c8 c8 c8 c8"),
        ],
    )
    def test_promotion_on_either_side(self, code, results, mode):
        scalars = (True, 3, 0.1, 2 - 1j)

        def both_sides(x):
            return [(floor_divide(x, scalar), floor_divide(scalar, x)) for scalar in scalars]

        x = nonzero(1, 40, DTYPES[code])
        for got, scalar, result in zip(call(both_sides, x), map(np.array, scalars), results.split()):
            assert_identical(got[0], reference.floor_divide(x, scalar, DTYPES[result]))
            assert_identical(got[1], reference.floor_divide(scalar, x, DTYPES[result]))

    def test_two_scalars_give_a_tensor(self, mode):
        def constants():
            return floor_divide(-7, 2), FloorDiv()(1, 0.1), floor_divide(True, True)

        for got, want in zip(call(constants), (np.int64(-4), np.float32(9), np.True_)):
            assert_identical(got, np.array(want))

    @pytest.mark.parametrize("dtype", FLOATS)
    def test_full_precision(self, dtype):
        x = nonzero(1, 50, np.dtype(dtype))
        for scalar in (0.0, -0.0, 0.75, 1000.1, 2**24 + 1, 1e-60, 1e60, 10**30, math.inf, np.float32(0.1)):
            want = reference.floor_divide(x, np.array(float(scalar)), dtype)
            assert_identical(call(floor_divide, x, other=scalar), want)

    def test_bfloat16_is_rounded_once(self):
        """Each floor is so near a midpoint of bfloat16 that float32 would round most to the midpoint."""
        for odd in range(257, 512, 2):
            divisor = float(np.float32(2.0**-40 / odd))
            side = 1 if 1 // Fraction(divisor) > odd * 2**40 else -1
            want = np.array([(odd + side) * 2.0**40], bfloat16)
            assert_identical(call(floor_divide, np.ones(1, bfloat16), other=divisor), want)

    def test_whole_range_of_64_bits(self):
        assert_identical(call(floor_divide, np.uint64([2**64 - 1, 5]), other=2**64 - 1), np.uint64([1, 0]))
        assert_identical(call(floor_divide, np.int64([2**62]), other=2**62 + 1), np.int64([0]))

    def test_variables_of_a_graph(self):
        @ms.jit
        def divide(x, scalar):
            return floor_divide(x, scalar), floor_divide(scalar, x)

        x = np.int8([7, -7, 1])
        for scalar, dtype in [(2, "i1"), (-3, "i1"), (2.5, "f4"), (True, "i1")]:
            got = to_numpy(divide(to_tensor(x), ms.mutable(scalar)))
            assert_identical(got[0], reference.floor_divide(x, np.array(scalar), dtype))
            assert_identical(got[1], reference.floor_divide(np.array(scalar), x, dtype))
        with pytest.raises(RuntimeError, match="'input' must fit in Int8, but got 128"):
            to_numpy(ms.jit(floor_divide)(ms.mutable(128), to_tensor(x)))


SHAPES = [
    ((), ()),
    ((), (5,)),
    ((0, 3), (1, 3)),
    ((1,), (2, 0)),
    ((513,), (513,)),
    ((700, 3), (3,)),
    ((700, 3), (700, 1)),
    ((3, 1, 600), (2, 1)),
    ((5, 1, 257), (1, 3, 257)),
    ((3, 1, 170, 1), (2, 1, 4)),
    ((3, 1, 3, 1, 3, 1, 3, 1), (2, 1, 2, 1, 2, 1, 3)),
    ((300, 1), (1, 400)),
]


class TestShapes:
    @pytest.mark.kernel
    @pytest.mark.parametrize("dtype", ["int16", "int64", "float32"])
    def test_broadcasting(self, dtype):
        for shapes in SHAPES + [pair[::-1] for pair in SHAPES]:
            a, b = (nonzero(i, math.prod(s), np.dtype("i2")).reshape(s) for i, s in enumerate(shapes))
            want = np.asarray(a.astype(int) // b).astype(dtype)
            assert_identical(call(floor_divide, a.astype(dtype), b.astype(dtype)), want)

    @pytest.mark.parametrize("dynamic", ["shape", "rank"])
    def test_integers_of_dynamic_shape(self, dynamic, mode):
        a, b = uniform(1, (4, 1), "i4", 99), uniform(2, (5,), "i4", 4, 6)
        assert_identical(call(floor_divide, a, b, dynamic=dynamic), a // b)

    def test_zeros_between_a_strided_divisors_values_are_not_read(self, mode):
        a, b = uniform(1, (3, 2), "i4", 99), np.int32([[0, 2, 0, -3]] * 3)
        assert_identical(call(floor_divide, a, to_tensor(b)[:, 1::2]), a // b[:, 1::2])

    @pytest.mark.parametrize(
        ("left", "right", "axes"), [((3,), (3,), 0), ((2, 3), (3, 4, 1), (1, 0)), ((3,), (2, 4), (0, None))]
    )
    def test_vmap(self, left, right, axes):
        a, b = uniform(1, left, scale=50), uniform(2, right)
        entries = [
            [x] * 3 if axis is None else np.moveaxis(x, axis, 0) for x, axis in zip((a, b), axes or (0, 0))
        ]
        want = np.stack(list(map(reference.floor_divide, *entries)))
        assert_identical(call(ms.vmap(Call(floor_divide), axes), a, b), want)

    def test_nested_vmap_with_a_scalar(self):
        x = uniform(1, (2, 3, 4), "i1", 99)
        assert_identical(call(ms.vmap(ms.vmap(Call(floor_divide, other=7))), x), x // 7)


@pytest.mark.parametrize(
    ("shape", "dtype", "dynamic"), [((2, 3), bfloat16, None), ((), "f8", None), ((2, 3), "f4", "rank")]
)
def test_gradient_is_zero(shape, dtype, dynamic, mode):
    inputs = uniform(1, shape, dtype), uniform(2, shape[1:], dtype)
    for got, x in zip(gradients(floor_divide, *inputs, dynamic=dynamic), inputs):
        assert_identical(got, np.zeros_like(x))


def test_patch_keeps_what_mindspore_accepts(mode):
    def unusual(deep, small):
        return (
            ops.floor_divide(deep, deep),
            ops.floor_div(x=small, y=300),
            ops.FloorDiv()(7, small),
            mint.floor_divide(input=small, other=small),
            ops.remainder(small, small),
        )

    inputs = np.full((1,) * 9, 7, np.float32), np.int8([5, -100])
    stock = call(unusual, *inputs)
    patch("floor_divide")
    try:
        for got, want in zip(call(unusual, *inputs), stock):
            assert_identical(got, want)
    finally:
        unpatch()


# The shapes, and what inference in Python and in C++ must both say.
SHAPE_ERRORS = [
    ((1,) * 9, (), r"the rank of 'input' must be in \[0, 8\], but got 9\."),
    ((), (1,) * 9, r"the rank of 'other' must be in \[0, 8\], but got 9\."),
    ((2, 3), (2,), r"'input' and 'other' must broadcast, but got \(2, 3\) and \(2,\)\."),
    ((0,), (2,), r"'input' and 'other' must broadcast, but got \(0,\) and \(2,\)\."),
    ((2**20, 1), (2**20,), r"the output must fit in .* shape \(1048576, 1048576\), which needs 4096\.0 GiB"),
]


class TestErrors:
    @pytest.mark.parametrize(("left", "right", "text"), SHAPE_ERRORS)
    def test_shape_in_python(self, left, right, text, mode):
        with pytest.raises(ValueError, match=f"^For 'FloorDiv', {text}"):
            call(floor_divide, np.ones(left, "f4"), np.ones(right, "f4"))

    @pytest.mark.parametrize(("left", "right", "text"), SHAPE_ERRORS)
    def test_shape_in_cpp(self, left, right, text):
        kernel = cpu_route(Division(ms.float32, ms.float32, ms.float32))
        with pytest.raises(RuntimeError, match=f"For 'FloorDiv', {text}"):
            ms.jit(kernel)(ops.ones(left, ms.float32), ops.ones(right, ms.float32))

    @pytest.mark.parametrize(
        ("dtype", "settings", "error", "text"),
        [
            ("i1", {"other": 128}, ValueError, "'other' must fit in Int8, but got 128."),
            ("u8", {"other": -1}, ValueError, "'other' must fit in UInt64, but got -1."),
            ("f4", {"other": "2"}, TypeError, "'other' must be a Tensor or a number, but got str."),
            ("f4", {"other": [2]}, TypeError, "'other' must be a Tensor or a number, but got list."),
            ("f4", {"other": 2, "out_dtype": "int8"}, TypeError, "'out_dtype' must be a bool, integer, "),
        ],
    )
    def test_arguments(self, dtype, settings, error, text, mode):
        with pytest.raises(error, match=re.escape(f"For 'FloorDiv', {text}")):
            call(floor_divide, np.ones(2, dtype), **settings)

    def test_scalar_beyond_every_float(self):
        with pytest.raises(ValueError, match="'other' must fit in Float64, but got 1025 bits"):
            call(floor_divide, np.ones(2), other=2**1024)

    @pytest.mark.kernel
    @pytest.mark.parametrize("code", [code for code, dtype in DTYPES.items() if dtype.kind in "biu"])
    def test_zero_divisor_anywhere(self, code):
        ones = np.ones(600_003, code)
        for place in (0, 300_001, -1):
            b = ones.copy()
            b[place] = 0
            with pytest.raises(ZeroDivisionError, match="division by zero"):
                floor_divide(to_tensor(ones), to_tensor(b))
        assert_identical(call(floor_divide, ones, ones), ones)

    @pytest.mark.parametrize("zero", [0, False])
    def test_zero_scalar(self, zero, mode):
        with pytest.raises(ZeroDivisionError, match="division by zero"):
            call(floor_divide, np.int32([1]), other=zero)

    def test_nothing_is_divided_in_an_empty_result(self, mode):
        assert call(floor_divide, np.ones((0, 1), "i4"), np.zeros(2, "i4")).shape == (0, 2)
