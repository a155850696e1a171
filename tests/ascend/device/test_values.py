"""Values and gradients on the device."""

import math

import mindspore as ms
import numpy as np
import pytest

import mindspore_cdist as api
from tests import reference
from tests.cases import CASES
from tests.support import (
    POWERS,
    Call,
    assert_accurate,
    assert_gradients,
    assert_identical,
    bfloat16,
    call,
    gradients,
    run,
    to_numpy,
    to_tensor,
    uniform,
)
from tests.test_cases import result_of
from tests.test_padding import check_padding_is_ignored

# What CANN's kernels do not promise. docs/ascend.md lists the same.
NOT_PROMISED = {
    "a compensated sum": ("long_rows_p1", "long_rows_p2"),
    "scaling of |d|^p": (
        *("p100_overflow", "p16_overflow", "p30_underflow", "squares_underflow_float32"),
        *("grad_large_p", "grad_squares_overflow"),
    ),
    "p=0 of NaN and inf": ("inf_minus_inf_p0", "pdist_nan_p0", "pdist_inf_minus_inf_p0"),
    "the floor of the exact quotient": (
        "tenths_f64",
        "f32_large_quotient",
        "f64_python_scalar",
        "by_inf",
        "inf_dividend",
    ),
}


def is_promised(case):
    missing = "float64" if "dist" in case.operator else "complex64"
    return case.inputs()[0].dtype != missing and not any(
        case.name in names for names in NOT_PROMISED.values()
    )


# The slow cases would take the mock's loops a minute each.
PROMISED = [case for case in CASES if is_promised(case) and not (case.raises or case.slow)]


# Both modes launch the same operators, and a graph takes seconds to compile.
@pytest.mark.parametrize(
    ("mode", "case"),
    [("pynative", case) for case in PROMISED] + [("graph", case) for case in PROMISED[::4]],
    ids=str,
    indirect=["mode"],
)
def test_case(case, mode):
    if case.inplace:  # A graph writes only to a tensor that is already on the device.
        a, b = (to_tensor(x).move_to("Ascend") for x in case.inputs())
        call(api.floor_divide_, a, b)
        case.check(to_numpy(a))
    else:
        case.check(result_of(case))


def check_cdist(shape1, shape2, dtype=np.float32, dynamic=None, **settings):
    x1, x2 = uniform(1, shape1, dtype), uniform(2, shape2, dtype)
    exact = reference.cdist(x1, x2, **settings)
    weights = uniform(3, exact.shape, dtype)
    y = call(api.cdist, x1, x2, dynamic=dynamic, **settings)
    got = gradients(api.cdist, x1, x2, weights=weights, dynamic=dynamic, **settings)
    assert y.dtype == got[0].dtype == got[1].dtype == dtype
    assert_accurate(y, exact)
    assert_gradients(got, *reference.cdist_grad_with_bounds(x1, x2, weights=weights, **settings))


def check_pdist(shape, dtype=np.float32, dynamic=None, p=3):
    x = uniform(1, shape, dtype)
    exact = reference.pdist(x, p)
    weights = uniform(2, exact.shape, dtype)
    y = call(api.pdist, x, p=p, dynamic=dynamic)
    got = gradients(api.pdist, x, weights=weights, p=p, dynamic=dynamic)
    want, bounds = reference.cdist_grad_with_bounds(
        x, x, p, weights=reference.square_form(weights, shape[-2])
    )
    assert y.dtype == got[0].dtype == dtype
    assert_accurate(y, exact)
    assert_gradients(got, want[:1], bounds[:1])


def check_nearest(shape1, shape2, dtype=np.float32, dynamic=None, k=3):
    # Small integers make ties, and sums without rounding.
    x1, x2 = (
        np.round(uniform(seed, shape, scale=2)).astype(dtype) for seed, shape in enumerate((shape1, shape2))
    )
    mask = uniform(2, shape2[:-1]) > -0.3
    weights = uniform(3, (*np.broadcast_shapes(shape1[:-2], shape2[:-2]), shape1[-2], k), dtype)
    x2_mask = to_tensor(mask)

    def search(x1, x2):
        return api.nearest(x1, x2, k, 1, x2_mask=x2_mask)

    def distances(x1, x2):
        return search(x1, x2)[0]

    exact, indices = reference.smallest(np.round(reference.cdist(x1, x2, 1)), k, mask)
    y, found = call(search, x1, x2, dynamic=dynamic)
    assert_identical(found, indices)
    assert_identical(y, reference.rounded(exact, dtype))
    spread = reference.scattered(weights, indices, shape2[-2])
    got = gradients(distances, x1, x2, weights=weights, dynamic=dynamic)
    assert_gradients(got, *reference.cdist_grad_with_bounds(x1, x2, 1, weights=spread))


def check_diagflat(shape, offset, dynamic=None):
    x = uniform(1, shape)
    want = reference.diagflat(x, offset)
    weights = uniform(2, want.shape)
    assert_identical(call(api.diagflat, x, offset=offset, dynamic=dynamic), want)
    (got,) = gradients(api.diagflat, x, weights=weights, offset=offset, dynamic=dynamic)
    assert_identical(got, np.diagonal(weights, offset).reshape(shape))


RANK_8 = (2, 1, 2, 1, 2, 1, 2, 3), (2, 1, 2, 1, 2, 4, 3)
SHAPES = {
    "mixed_ranks": ((3, 4), (2, 3, 5, 4)),
    "rank_8": RANK_8,
    "no_rows": ((3, 4), (0, 4)),
    "no_batch": ((0, 3, 4), (2, 4)),
    "no_features": ((3, 0), (2, 0)),
}


@pytest.mark.parametrize("shapes", SHAPES.values(), ids=SHAPES)
def test_cdist_shapes(shapes, mode):
    check_cdist(*shapes, p=3)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, bfloat16])
@pytest.mark.parametrize("p", POWERS)
def test_each_norm(dtype, p):
    check_cdist((2, 1, 5, 7), (3, 4, 7), dtype, p=p)
    check_pdist((6, 7), dtype, p=p)


def test_squared(mode):
    check_cdist((2, 5, 7), (4, 7), bfloat16, squared=True)


def test_out_dtype_gives_unrounded_values(mode):
    x1, x2 = uniform(1, (5, 7), bfloat16), uniform(2, (4, 7), bfloat16)
    y = call(api.cdist, x1, x2, out_dtype=ms.float32)
    assert y.dtype == np.float32
    assert_accurate(y, reference.cdist(x1, x2))


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((5, 3), bfloat16),
        ((2, 1, 2, 1, 2, 1, 4, 3), np.float16),
        ((1, 3), np.float32),
        ((0, 3), np.float32),
        ((2, 0, 3), np.float32),
    ],
)
def test_pdist(shape, dtype, mode):
    check_pdist(shape, dtype)


@pytest.mark.parametrize(("shapes", "dtype"), [(((2, 5, 3), (9, 3)), bfloat16), (RANK_8, np.float32)])
def test_nearest(shapes, dtype, mode):
    check_nearest(*shapes, dtype)


@pytest.mark.parametrize(("shape", "offset"), [((2, 3), -1), ((), 2), ((0,), 2)])
def test_diagflat(shape, offset, mode):
    check_diagflat(shape, offset)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint8, np.int64, bfloat16, np.float64, np.complex64])
def test_diagflat_dtypes(dtype):
    x = uniform(1, (2, 3), scale=50, shift=50).astype(dtype)
    assert_identical(call(api.diagflat, x, offset=1), reference.diagflat(x, 1))


def test_floor_divide_promotes_and_has_zero_gradient(mode):
    a, b = np.array([[7], [-7]], np.float16), np.array([2, -3, 0.5], bfloat16)
    assert_identical(call(api.floor_divide, a, b), np.float32([[3, -3, 14], [-4, 2, -14]]))
    assert_identical(call(api.floor_divide, a, b, out_dtype=ms.int32), np.int32([[3, -3, 14], [-4, 2, -14]]))
    for got, x in zip(gradients(api.floor_divide, a, b), (a, b)):
        assert_identical(got, np.zeros_like(x))


@pytest.mark.parametrize("dtype", [np.int32, np.float16])
def test_floor_divide_writes_through_views(dtype):
    want = np.arange(-6, 6).reshape(3, 4).astype(dtype)
    x = to_tensor(want).move_to("Ascend")
    view = x[1:, ::2]
    assert api.floor_divide_(view, 4) is view
    want[1:, ::2] //= 4
    assert_identical(to_numpy(x), want)


@pytest.mark.parametrize("divisor", [0.5, 0.3])
def test_floor_divide_in_place_cuts_the_gradient(divisor, mode):
    def product(x):
        quotient = x * 1
        api.floor_divide_(quotient, divisor)
        return quotient * x

    x = np.float32([1, 2])
    assert_identical(gradients(product, x)[0], (x // divisor).astype(np.float32))


def test_to_float_does_not_narrow_the_steps(mode):
    x = uniform(1, (4, 3), np.float16, scale=1000)
    y = run(Call(api.cdist).to_float(ms.float16), x.astype(np.float32), -x.astype(np.float32))
    assert_accurate(y, reference.cdist(x, -x))


def test_jit():
    x1, x2 = uniform(1, (3, 4)), uniform(2, (5, 4))
    got = ms.grad(ms.jit(api.cdist), (0, 1))(to_tensor(x1), to_tensor(x2))
    assert_gradients(to_numpy(got), *reference.cdist_grad_with_bounds(x1, x2))


@pytest.mark.parametrize("mode", ["graph"], indirect=True)
@pytest.mark.parametrize("dynamic", ["shape", "rank"])
class TestDynamic:
    def test_cdist(self, dynamic, mode):
        check_cdist((2, 1, 3, 4), (3, 5, 4), bfloat16, dynamic, p=2)
        check_cdist(*RANK_8, dynamic=dynamic, p=math.inf)
        check_cdist((3, 4), (0, 4), dynamic=dynamic, p=1)

    def test_pdist(self, dynamic, mode):
        check_pdist((5, 3) if dynamic == "shape" else (2, 5, 3), dynamic=dynamic)

    def test_nearest(self, dynamic, mode):
        check_nearest((2, 5, 3), (9, 3), dynamic=dynamic)

    def test_diagflat(self, dynamic, mode):
        check_diagflat((2, 3), -1, dynamic)
        assert_identical(
            call(api.diagflat, uniform(1, (0,)), offset=2, dynamic=dynamic), np.zeros((2, 2), "f")
        )

    def test_floor_divide(self, dynamic, mode):
        a, b = np.int32([[7], [-7]]), np.int8([2, -3, 5])
        assert_identical(call(api.floor_divide, a, b, dynamic=dynamic), a // b)


@pytest.mark.parametrize("mode", ["graph"], indirect=True)
def test_error_at_run_time(mode):
    with pytest.raises(RuntimeError, match="last dimensions of 'x1' and 'x2' must be equal, but got 3 and 7"):
        call(api.cdist, uniform(1, (2, 3)), uniform(2, (2, 7)), dynamic="rank")


def test_vmap(mode):
    x1, x2 = uniform(1, (2, 3, 4)), uniform(2, (5, 4))
    assert_accurate(call(ms.vmap(api.cdist, (0, None)), x1, x2), reference.cdist(x1, x2))


@pytest.mark.parametrize(
    ("name", "count", "dtype"),
    [
        ("cdist", 2, np.float64),
        ("pdist", 1, np.float64),
        ("nearest", 2, np.float64),
        ("diagflat", 1, np.complex128),
        ("diagflat", 1, np.uint32),
        ("floor_divide", 2, np.complex64),
        ("floor_divide_", 2, np.uint16),
    ],
)
def test_names_the_dtype_that_cann_lacks(name, count, dtype, mode):
    with pytest.raises(TypeError, match=f"(?i)the dtype on Ascend .* but got {np.dtype(dtype).name}"):
        call(getattr(api, name), *[np.ones((2, 2), dtype)] * count)


@pytest.mark.parametrize("norm", [{"p": 1}, {"p": 2}, {"p": 3}, {"p": math.inf}, {"squared": True}], ids=str)
def test_padding_is_ignored(norm, mode):
    check_padding_is_ignored(uniform(1, (4, 3)), uniform(2, (5, 3)), **norm)


def test_half_types_divide_in_float32():
    a, b = np.float16([2047, 1000]), np.float16([1.001, 0.334])
    assert_identical(call(api.floor_divide, a, b), reference.floor_divide(a, b))
