"""The neighbours that nearest finds."""

from math import inf, nan

import mindspore as ms
import ml_dtypes
import numpy as np
import pytest
from hypothesis import strategies as st

from mindspore_cdist import cdist, nearest
from tests import reference
from tests.support import (
    FLOATS,
    POWERS,
    assert_accurate,
    assert_identical,
    bfloat16,
    call,
    check_property,
    for_each_p,
    row_sets,
    to_numpy,
    to_tensor,
    uniform,
)

each_dtype = pytest.mark.parametrize("dtype", FLOATS)


def masked_nearest(x1, x2, mask, **settings):
    return nearest(x1, x2, x2_mask=mask, **settings)


def assert_sorts_cdist(got, x1, x2, k, mask=None, out_dtype=None, **metric):
    """nearest is defined as a stable sort of cdist's unrounded output."""
    unrounded = ms.float64 if x1.dtype == np.float64 else ms.float32
    matrix = to_numpy(cdist(to_tensor(x1), to_tensor(x2), out_dtype=unrounded, **metric))
    distances, indices = reference.smallest(matrix, k, mask)
    assert_identical(got[1], indices)
    assert_identical(got[0], distances if out_dtype else reference.rounded(distances, x1.dtype))


def check(x1, x2, k, mask=None, **settings):
    function, inputs = (nearest, (x1, x2)) if mask is None else (masked_nearest, (x1, x2, mask))
    assert_sorts_cdist(call(function, *inputs, k=k, **settings), x1, x2, k, mask, **settings)


@pytest.mark.kernel
@pytest.mark.parametrize("k", [1, 2, 7, 16, 31, 40])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rows_that_come_ever_closer_or_tie(k, dtype):
    """These take the shortcuts that skip candidates."""
    x1, approach = uniform(1, (9, 3), dtype), np.linspace(50, 2, 700)[:, None].repeat(3, 1).astype(dtype)
    x1[4] = nan
    padded = np.where(np.arange(700)[:, None] % 50, 0, approach)
    for x2 in (approach, approach.round(), padded, np.where(padded == 0, nan, padded)):
        check(x1, x2.astype(dtype), k)


def test_agrees_with_the_reference(mode):
    x1, x2 = uniform(1, (2, 9, 5)), uniform(2, (70, 5))
    for p, (distances, indices) in zip(POWERS, call(for_each_p(nearest), x1, x2, k=4)):
        want_distances, want_indices = reference.nearest(x1, x2, 4, p)
        assert_accurate(distances, want_distances, f"p={p}")
        assert_identical(indices, want_indices)


@pytest.mark.kernel
class TestSelection:
    def test_random_problems(self, mode):
        def check_one(inputs, p, share, density):
            x1, x2 = inputs
            mask = None if density is None else uniform(3, x2.shape[:-1], scale=0.5, shift=0.5) < density
            check(x1, x2, max(1, round(share * x2.shape[-2])), mask, p=p)

        shares, densities = st.sampled_from([0, 0.05, 0.5, 1]), st.sampled_from([None, 0.1, 0.9])
        check_property(mode, check_one, row_sets(2, 2_000_000), st.sampled_from(POWERS), shares, densities)

    @each_dtype
    @pytest.mark.parametrize("k", [1, 2, 17, 300])
    def test_ties_go_to_the_lowest_index(self, dtype, k):
        x1, x2 = uniform(1, (13, 3), np.int8, 3).astype(dtype), uniform(2, (300, 3), np.int8, 3).astype(dtype)
        for p in POWERS:
            check(x1, x2, k, p=p)

    @each_dtype
    @pytest.mark.parametrize("k", [1, 5])
    def test_ties_made_by_the_root(self, dtype, k):
        """On a sphere the sums differ in their last bits, and the root makes some of them equal."""
        x2 = uniform(2, (40, 100, 3), np.float64)
        for p in (2, 3, 1.5):
            sphere = 1.1 * x2 / np.linalg.norm(x2, p, axis=-1, keepdims=True)
            check(np.zeros((7, 3), dtype), sphere.astype(dtype), k, p=p)

    @each_dtype
    @pytest.mark.parametrize("k", [1, 3, 40, 80])
    def test_inf_then_nan_then_empty_places(self, dtype, k):
        x1, x2 = uniform(1, (8, 3), dtype), uniform(2, (80, 3), dtype)
        x1[1, 0], x1[2, 1], x2[::3, 2], x2[1::3, 1] = nan, inf, nan, inf
        for p in POWERS:
            check(x1, x2, k, p=p)
            check(x1, x2, k, np.arange(80) % 4 > 0, p=p)

    @each_dtype
    @pytest.mark.parametrize("k", [1, 6])
    def test_every_magnitude(self, dtype, k):
        info = ml_dtypes.finfo(dtype)
        scales = np.exp2(np.linspace(info.maxexp - 1, info.minexp - info.nmant + 1, 150))[:, None]
        for p in (*POWERS, 100):
            check(uniform(1, (150, 3), dtype, scales), uniform(2, (150, 3), dtype, scales), k, p=p)

    @pytest.mark.parametrize(("queries", "rows"), [(1, 50_000), (3, 20_000), (20_000, 3), (300, 1000)])
    @pytest.mark.parametrize("k", [1, 3])
    def test_work_split_over_either_input(self, queries, rows, k):
        x1, x2 = np.round(uniform(1, (queries, 4), scale=4)), np.round(uniform(2, (rows, 4), scale=4))
        check(x1, x2, k)
        check(x1, x2, k, uniform(3, rows) > 0)

    @pytest.mark.parametrize("k", [1, 100, 20_000])
    def test_each_row_is_nearer_than_the_last(self, k):
        check(np.zeros((1, 2), np.float32), np.arange(40_000, 0, -1, np.float32).reshape(-1, 2), k)

    @pytest.mark.parametrize("dtype", [bfloat16, np.float16])
    @pytest.mark.parametrize("squared", [False, True])
    def test_unrounded_distances(self, dtype, squared, mode):
        x1, x2 = uniform(1, (9, 40), dtype), uniform(2, (200, 40), dtype)
        check(x1, x2, 20, squared=squared, out_dtype=ms.float32)


@pytest.mark.parametrize("shape", [(), (1,), (6,), (3, 6), (2, 1, 6), (2, 3, 1), (2, 3, 6)], ids=str)
def test_mask_broadcasts(shape, mode):
    check(uniform(1, (2, 1, 4, 5)), uniform(2, (3, 6, 5)), 4, np.asarray(uniform(3, shape) > 0))


def test_nothing_left_by_the_mask(mode):
    distances, indices = call(masked_nearest, uniform(1, (3, 2)), uniform(2, (4, 2)), np.zeros(4, bool), k=2)
    assert_identical(distances, np.full((3, 2), inf, np.float32))
    assert_identical(indices, np.full((3, 2), -1, np.int64))


def test_jit_and_defaults():
    x1, x2 = uniform(1, (2, 3, 4)), uniform(2, (5, 4))
    got = ms.jit(nearest)(to_tensor(x1), to_tensor(x2))
    assert_sorts_cdist(to_numpy(got), x1, x2, k=1, p=2)
