"""What the table leaves out on the device: dynamic shapes, views, mixed precision and refusals."""

import math
from concurrent.futures import ThreadPoolExecutor

import mindspore as ms
import numpy as np
import pytest

import mindspore_cdist as api
from mindspore_cdist._ops.framework.version import tracing
from tests import reference
from tests.support import (
    Call,
    assert_accurate,
    assert_gradients,
    assert_identical,
    bfloat16,
    call,
    flags,
    gradients,
    run,
    to_numpy,
    to_tensor,
    uniform,
    with_named_tensors,
)
from tests.table.elementwise import check_diagflat
from tests.table.routes import Route
from tests.table.searches import check_option, check_padding
from tests.table.soft_minima import check_setting


def check_cdist(shape1, shape2, dtype=np.float32, dynamic=None, **settings):
    x1, x2 = uniform(1, shape1, dtype), uniform(2, shape2, dtype)
    exact = reference.cdist(x1, x2, **settings)
    weights = uniform(3, exact.shape, dtype)
    y, got = Route(dynamic).differentiate(api.cdist, x1, x2, weights=weights, **settings)
    assert y.dtype == got[0].dtype == got[1].dtype == dtype
    assert_accurate(y, exact)
    assert_gradients(got, *reference.cdist_grad_with_bounds(x1, x2, weights=weights, **settings))


def check_pdist(shape, dtype=np.float32, dynamic=None, p=3):
    x = uniform(1, shape, dtype)
    exact = reference.pdist(x, p)
    weights = uniform(2, exact.shape, dtype)
    y, got = Route(dynamic).differentiate(api.pdist, x, weights=weights, p=p)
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

    exact, indices = reference.smallest(np.round(reference.cdist(x1, x2, 1)), k, mask)
    (y, found), got = Route(dynamic).differentiate(search, x1, x2, weights=weights)
    assert_identical(found, indices)
    assert_identical(y, reference.rounded(exact, dtype))
    spread = reference.scattered(weights, indices, shape2[-2])
    assert_gradients(got, *reference.cdist_grad_with_bounds(x1, x2, 1, weights=spread))


RANK_8 = (2, 1, 2, 1, 2, 1, 2, 3), (2, 1, 2, 1, 2, 4, 3)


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


@pytest.mark.parametrize(
    ("mode", "dynamic"), [("pynative", None), ("graph", None), ("graph", "shape")], indirect=["mode"]
)
def test_long_rows(dynamic, mode):
    """On the 950, CANN 9.0's kernel is wrong past 256 features."""

    def distances(x1, x2):
        return api.cdist(x1, x2, 1), api.cdist(x1, x2), api.pdist(x2, 3), api.nearest(x1, x2, 2, math.inf)[0]

    x1, x2 = uniform(1, (3, 257)), uniform(2, (5, 257))
    wanted = reference.cdist(x1, x2, 1), reference.cdist(x1, x2), reference.pdist(x2, 3)
    for got, want in zip(
        call(distances, x1, x2, dynamic=dynamic), (*wanted, reference.nearest(x1, x2, 2, math.inf)[0])
    ):
        assert_accurate(got, want)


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


# MindSpore waits three seconds when a graph fails, so each graph serves a different path.
@pytest.mark.parametrize(
    ("mode", "dtype"),
    [
        *(("pynative", each) for each in (bool, np.uint8, np.int8, np.int16, np.int32, np.int64)),
        ("graph", bool),
    ],
    indirect=["mode"],
)
def test_a_zero_divisor_raises_and_leaves_the_input_as_it_was(dtype, mode):
    want = np.array([7, 9], dtype)
    x = to_tensor(want).move_to("Ascend")
    with pytest.raises(ZeroDivisionError if mode == "pynative" else RuntimeError, match="division by zero"):
        call(api.floor_divide_, x, np.array([2, 0], dtype))
    assert_identical(to_numpy(x), want)


def quotient(a, b):
    return api.floor_divide(a, b)


@pytest.mark.parametrize("transform", [ms.jit(capture_mode="trace"), ms.vmap], ids=["trace", "vmap"])
def test_a_compiled_function_checks_each_divisor(transform, request):
    request.addfinalizer(lambda: tracing.set_jit_context(None))  # A trace that has failed stays open.
    function, a, b = transform(quotient), np.int32([2**31 - 1, -7]), np.int32([3, 2])
    with ThreadPoolExecutor(1) as thread:  # A trace reads every caller's source, which `python -m` lacks.
        assert_identical(thread.submit(call, function, a, b).result(), a // b)
        with pytest.raises(RuntimeError, match="division by zero"):
            thread.submit(call, function, a, b - 2).result()


def test_a_constant_zero_divisor_is_refused_at_the_call(mode):
    with pytest.raises(ZeroDivisionError, match="division by zero"):
        call(api.floor_divide, np.int32([7, 9]), other=to_tensor(np.int32([2, 0])))


@pytest.mark.parametrize("shape", [(), (0, 2)])
def test_integers_of_no_rank_or_no_size(shape, mode):
    for a in np.full(shape, 2**62 + 1), np.full(shape, 2**14 + 1, np.int16):
        assert_identical(call(api.floor_divide, a, np.full_like(a, -3)), np.asarray(a // -3, a.dtype))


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
        check_diagflat(Route(dynamic), (2, 3), -1)
        assert_identical(
            call(api.diagflat, uniform(1, (0,)), offset=2, dynamic=dynamic), np.zeros((2, 2), "f")
        )

    def test_floor_divide(self, dynamic, mode):
        a, b = np.int32([[7], [-7]]), np.int8([2, -3, 5])
        assert_identical(call(api.floor_divide, a, b, dynamic=dynamic), a // b)


def test_options_with_dynamic_shapes(mode):
    check_option(Route("shape"), "everything")
    check_padding(Route("shape"), 2)
    check_setting(Route("shape"), "everything")


@pytest.mark.parametrize("mode", ["graph"], indirect=True)
def test_error_at_run_time(mode):
    with pytest.raises(RuntimeError, match="last dimensions of 'x1' and 'x2' must be equal, but got 3 and 7"):
        call(api.cdist, uniform(1, (2, 3)), uniform(2, (2, 7)), dynamic="rank")
    with pytest.raises(RuntimeError, match="division by zero"):
        call(api.floor_divide, np.int64([7, 9]), np.int64([2, 0]), dynamic="rank")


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


def test_half_types_divide_in_float32():
    a, b = np.float16([2047, 1000]), np.float16([1.001, 0.334])
    assert_identical(call(api.floor_divide, a, b), reference.floor_divide(a, b))


@pytest.mark.parametrize("mode", ["graph"], indirect=True)
def test_static_rows_with_a_dynamic_mask(mode, as_if_large):
    x1, x2 = uniform(1, (40, 2)), uniform(2, (70, 2))
    cell = Call(with_named_tensors(api.nearest, ["mask"], p=1))
    cell.set_inputs(to_tensor(x1), to_tensor(x2), ms.Tensor(shape=[None, None], dtype=ms.bool_))
    for mask in flags(3, (40, 70)), flags(4, (1, 70)):
        assert_identical(
            run(cell, x1, x2, mask)[1], reference.best(reference.cdist(x1, x2, 1), 1, mask=mask)[1]
        )
