"""The first derivatives of cdist, pdist and nearest."""

from math import comb, inf, nan

import mindspore as ms
import ml_dtypes
import numpy as np
import pytest
from hypothesis import strategies as st

from mindspore_cdist import cdist, nearest, pdist
from tests import reference
from tests.support import (
    FLOATS,
    POWERS,
    Call,
    Gradients,
    assert_close,
    assert_gradients,
    assert_identical,
    bfloat16,
    check_property,
    gradients,
    make_dynamic,
    row_sets,
    run,
    to_numpy,
    to_tensor,
    transposed_view,
    uniform,
)

each_dtype = pytest.mark.parametrize("dtype", FLOATS)


def masked_nearest(x1, x2, mask=None, **settings):
    return nearest(x1, x2, x2_mask=mask, **settings)


def assert_cdist_gradients(got, x1, x2, weights, p=2, squared=False):
    """All three operators have the gradients of cdist, for some matrix of weights."""
    assert {gradient.dtype for gradient in got} == {x1.dtype}
    want, bounds = reference.cdist_grad_with_bounds(x1, x2, p, squared, weights)
    assert_gradients(got, want[: len(got)], bounds, p)


def check_cdist(x1, x2, p=2, squared=False, **options):
    shape = (*np.broadcast_shapes(x1.shape[:-2], x2.shape[:-2]), x1.shape[-2], x2.shape[-2])
    weights = uniform(7, shape, np.float32 if "out_dtype" in options else x1.dtype)
    got = gradients(cdist, x1, x2, weights=weights, p=p, squared=squared, **options)
    assert_cdist_gradients(got, x1, x2, weights, p, squared)


def check_pdist(x, p=2, **options):
    weights = uniform(7, (*x.shape[:-2], comb(x.shape[-2], 2)), x.dtype)
    got = gradients(pdist, x, weights=weights, p=p, **options)
    assert_cdist_gradients(got, x, x, reference.square_form(weights, x.shape[-2]), p)


def check_nearest(x1, x2, p=2, squared=False, mask=None, dynamic=None, **options):
    settings = {"k": min(3, x2.shape[-2]), "p": p, "squared": squared, **options}
    distances, indices = to_numpy(nearest(to_tensor(x1), to_tensor(x2), x2_mask=to_tensor(mask), **settings))
    weights = uniform(7, distances.shape, distances.dtype)
    inputs = (x1, x2) if mask is None else (x1, x2, mask)
    got = gradients(masked_nearest, *inputs, weights=weights, dynamic=dynamic, **settings)
    assert_cdist_gradients(got[:2], x1, x2, reference.scattered(weights, indices, x2.shape[-2]), p, squared)


def check_pdist_of_first(x1, x2, p=2, **options):
    check_pdist(x1, p, **options)


each_operator = pytest.mark.parametrize(
    "check", [check_cdist, check_pdist_of_first, check_nearest], ids=["cdist", "pdist", "nearest"]
)
cdist_and_nearest = pytest.mark.parametrize("check", [check_cdist, check_nearest], ids=["cdist", "nearest"])


@pytest.mark.parametrize("p", [0.5, 1, 1.5, 2, 3, inf])
def test_against_finite_differences(p):
    """Unlike the tests below, this one relies on no formula for the derivative."""
    x1, x2 = uniform(1, (2, 3, 4), np.float64), uniform(2, (5, 4), np.float64)
    weights, step = uniform(3, (2, 3, 5), np.float64), np.longdouble(1e-8)
    for which, got in enumerate(gradients(cdist, x1, x2, weights=weights, p=p)):
        want = np.zeros(got.shape)
        for index in np.ndindex(got.shape):
            for sign in (1, -1):
                moved = [reference.widened(x1), reference.widened(x2)]
                moved[which][index] += sign * step
                want[index] += sign * (weights * reference.cdist(*moved, p)).sum() / (2 * step)
        assert_close(got, want, rtol=1e-7, atol=1e-7)


@pytest.mark.kernel
class TestValues:
    @each_operator
    @each_dtype
    def test_each_norm(self, check, dtype):
        for p in (*POWERS, 0.1, 1.001, 7, 100):
            check(uniform(1, (2, 7, 19), dtype), uniform(2, (9, 19), dtype), p)

    @each_operator
    def test_random_problems(self, check, mode):
        def check_one(inputs, p):
            check(*inputs, p)

        count = 1 if check is check_pdist_of_first else 2
        inputs = row_sets(count, 15_000).map(lambda arrays: (arrays[0], arrays[-1]))
        check_property(mode, check_one, inputs, st.sampled_from(POWERS))

    @each_operator
    @pytest.mark.parametrize("shape", [(241, 193, 3), (65, 13, 257), (1, 3000, 17), (3000, 2, 17)], ids=str)
    def test_many_tiles(self, check, shape):
        rows, columns, features = shape
        x1 = uniform(1, (min(rows, 241) if check is check_pdist_of_first else rows, features))
        for p in (1, 2):
            check(x1, uniform(2, (columns, features)), p)

    @each_operator
    @pytest.mark.parametrize("dtype", [np.float32, np.float64])
    def test_zero_distances_zero_differences_and_ties(self, check, dtype):
        x = uniform(1, (20, 3), np.int8, 2).astype(dtype)
        for p in POWERS:
            check(x, x, p)

    @each_operator
    @pytest.mark.parametrize(("dtype", "shift"), [(np.float32, 1e6), (np.float64, 1e14)])
    def test_large_offset(self, check, dtype, shift):
        check(uniform(1, (30, 40), dtype, 4, shift), uniform(2, (30, 40), dtype, 4, shift))

    @each_operator
    @each_dtype
    def test_every_magnitude(self, check, dtype):
        """A norm's derivatives do not depend on the scale, so they survive where its powers do not."""
        info = ml_dtypes.finfo(dtype)
        scales = np.exp2(np.linspace(info.minexp - info.nmant + 3, info.maxexp - 6, 23))[:, None, None]
        for p in (*POWERS, 33.3):
            check(uniform(1, (23, 4, 3), dtype, scales), uniform(2, (23, 5, 3), dtype, scales), p)

    @cdist_and_nearest
    @each_dtype
    def test_squared(self, check, dtype):
        x = uniform(1, (2, 13, 19), dtype)
        check(x, x[0], squared=True)

    @pytest.mark.parametrize("dtype", [bfloat16, np.float16])
    def test_half_types_sum_over_batches_in_float32(self, dtype):
        """A sum of ones stops growing at 256 in bfloat16, and at 2048 in float16."""
        got = gradients(cdist, np.ones((4096, 1, 1), dtype), np.zeros((1, 1), dtype))
        assert_identical(got[1], np.full((1, 1), -4096, dtype))

    @pytest.mark.parametrize(("p", "outlier"), [(4, 1e13), (3, 1e20), (2, 1e30)])
    @pytest.mark.parametrize("row", [5, 150, 290])
    def test_pdist_with_an_outlier(self, p, outlier, row):
        x = uniform(1, (300, 4))
        x[row, 0] = outlier
        check_pdist(x, p)

    @pytest.mark.parametrize("p", [1, 1.5, 2, 2.5, 4, inf])
    def test_extreme_weights(self, p):
        for scale, size in [(1e6, 1e-28), (1e15, 1e-30), (1e-6, 1e22), (1e-18, 1e22), (1, 1e-36), (1, 1e35)]:
            x1, x2, weights = (
                uniform(1, (5, 3), scale=scale),
                uniform(2, (4, 3), scale=scale),
                uniform(3, (5, 4)),
            )
            got = gradients(cdist, x1, x2, weights=weights * np.float32(size), p=p)
            assert_cdist_gradients([gradient / np.float32(size) for gradient in got], x1, x2, weights, p)

    @pytest.mark.parametrize("p", [0.5, 1, 1.5, 2, 3, 4, inf])
    @pytest.mark.parametrize("scale", [1e-15, 1e-6, 1, 1e6, 1e15])
    def test_each_row_has_weights_of_its_own_size(self, p, scale):
        x1, x2 = uniform(1, (4, 3), scale=scale), uniform(2, (5, 3), scale=scale)
        for sizes in ([1e30, 1e-20, 1, 1e-28], [1e34, 1, 1, 1], [1, 1e-10, 1e-20, 1e-28]):
            weights = uniform(3, (4, 5), scale=np.array(sizes)[:, None])
            assert_cdist_gradients(gradients(cdist, x1, x2, weights=weights, p=p), x1, x2, weights, p)

    @pytest.mark.parametrize("squared", [False, True])
    def test_gaussian_weights_down_to_the_denormals(self, squared):
        x1, x2 = uniform(1, (40, 20)), uniform(2, (30, 20))
        weights = np.exp(-np.linspace(0, 110, 40 * 30)).astype(np.float32).reshape(40, 30)
        got = gradients(cdist, x1, x2, weights=weights, squared=squared)
        assert_cdist_gradients(got, x1, x2, weights, 2, squared)

    @pytest.mark.parametrize("squared", [False, True])
    def test_infinite_weight_at_zero_distance(self, squared):
        x, ones = uniform(1, (5, 3)), np.ones((5, 5), np.float32)
        got = gradients(cdist, x, x, weights=ones + np.diag(np.float32([inf] * 5)), squared=squared)
        assert_cdist_gradients(got, x, x, ones, 2, squared)

    @pytest.mark.parametrize("p", POWERS)
    def test_rows_that_nearest_leaves_out_cannot_spoil_it(self, p):
        x1, x2, mask = uniform(1, (4, 3)), uniform(2, (6, 3)), np.array([0, 1, 0, 0, 1, 0], bool)
        check_nearest(x1, x2, p, mask=mask)
        spoilt = np.where(mask[:, None], x2, np.float32([nan, inf, 0]))
        got, want = (gradients(masked_nearest, x1, rows, mask, k=3, p=p) for rows in (spoilt, x2))
        assert_identical(got[0], want[0])
        assert_identical(got[1], want[1])


@each_operator
@each_dtype
def test_each_dtype_with_broadcasting(check, dtype, mode):
    check(uniform(1, (2, 1, 4, 3), dtype), uniform(2, (3, 5, 3), dtype), 1.5)


@cdist_and_nearest
def test_unrounded_output(check, mode):
    check(uniform(1, (2, 4, 3), bfloat16), uniform(2, (5, 3), bfloat16), squared=True, out_dtype=ms.float32)


@each_operator
@pytest.mark.parametrize("dynamic", ["shape", "rank"])
def test_dynamic(check, dynamic, mode):
    check(uniform(1, (2, 1, 4, 3)), uniform(2, (3, 5, 3)), 3, dynamic=dynamic)


def test_masked_nearest(mode):
    check_nearest(uniform(1, (2, 4, 3)), uniform(2, (5, 3)), mask=uniform(3, (2, 5)) > 0)


def test_one_graph_finds_the_broadcast_dimensions_at_run_time(mode):
    cell = make_dynamic(Gradients(Call(cdist)), [uniform(1, (1, 1))] * 3, "rank")
    for shape1, shape2 in [
        ((2, 3, 4), (2, 5, 4)),
        ((1, 3, 4), (2, 5, 4)),
        ((2, 1, 1, 2, 1, 2, 3, 4), (5, 4)),
    ]:
        x1, x2 = uniform(1, shape1), uniform(2, shape2)
        weights = uniform(7, reference.cdist(x1, x2).shape)
        assert_cdist_gradients(run(cell, weights, x1, x2), x1, x2, weights)


@each_operator
@pytest.mark.parametrize("shapes", [((0, 3), (4, 3)), ((2, 0), (4, 0)), ((0, 2, 3), (4, 3))], ids=str)
def test_empty(check, shapes, mode):
    check(uniform(1, shapes[0]), uniform(2, shapes[1]))


def test_no_pairs(mode):
    check_cdist(uniform(1, (4, 3)), uniform(2, (0, 3)))
    check_pdist(uniform(1, (1, 3)))


def test_bfloat16_feeds_several_operators(mode, route):
    """Its gradients must then be added, which MindSpore's CPU cannot do in a graph."""

    def loss(a, b):
        chamfer = nearest(a, b, out_dtype=ms.float32)[0].sum() + nearest(b, a, out_dtype=ms.float32)[0].sum()
        return chamfer + cdist(a, a, out_dtype=ms.float32).sum() + pdist(b).astype(ms.float32).sum()

    a, b = np.array([[0, 0], [0, 4]], bfloat16), np.array([[-1, 0], [2, 0]], bfloat16)
    got = gradients(loss, a, b)
    assert_close(got[0], np.array([[1, -2], [17**-0.5, 2 + 4 * 17**-0.5]]), 2**-7)
    assert_close(got[1], np.array([[-3 - 17**-0.5, -4 * 17**-0.5], [2, 0]]), 2**-7)


def test_views(mode):
    x1, x2, weights = uniform(1, (2, 4, 3)), uniform(2, (5, 3)), uniform(3, (2, 5, 4))

    def swapped(a, b):
        return cdist(a, b).swapaxes(1, 2)

    got = gradients(swapped, transposed_view(x1), transposed_view(x2), weights=weights)
    assert_cdist_gradients(got, x1, x2, weights.swapaxes(1, 2))


def test_same_tensor_twice(mode):
    def self_distances(a):
        return cdist(a, a)

    x, weights = uniform(1, (6, 3)), uniform(2, (6, 6))
    assert_cdist_gradients(gradients(self_distances, x, weights=weights), x, x, weights + weights.T)


@pytest.mark.parametrize("position", [0, 1])
@pytest.mark.parametrize("wrap", [lambda function: function, ms.jit], ids=["eager", "jit"])
def test_one_input_alone(position, wrap):
    def total(a, b):
        return cdist(a, b).sum()

    x1, x2 = uniform(1, (2, 4, 3)), uniform(2, (5, 3))
    got = ms.grad(wrap(total), position)(to_tensor(x1), to_tensor(x2))
    assert_close(to_numpy(got), reference.cdist_grad(x1, x2)[position], atol=1e-5)
