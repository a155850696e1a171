"""The values of cdist."""

import itertools
from math import inf, nan

import mindspore as ms
import ml_dtypes
import numpy as np
import pytest
from hypothesis import strategies as st
from scipy.spatial import distance

from mindspore_cdist import cdist, nearest, pdist
from tests import reference
from tests.support import (
    EXTREME_POWERS,
    FEATURE_COUNTS,
    FLOATS,
    POWERS,
    ROW_COUNTS,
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


def check(x1, x2, powers=POWERS):
    for p, got in zip(powers, call(for_each_p(cdist, powers), x1, x2)):
        assert got.dtype == x1.dtype
        assert_accurate(got, reference.cdist(x1, x2, p), f"p={p}")


@pytest.mark.kernel
class TestAccuracy:
    @each_dtype
    def test_each_norm(self, dtype, mode):
        check(uniform(1, (2, 7, 19), dtype), uniform(2, (67, 19), dtype))

    def test_random_problems(self, mode):
        def check_one(inputs, p):
            check(*inputs, powers=(p,))

        check_property(mode, check_one, row_sets(2), st.sampled_from(POWERS) | st.floats(0.2, 50))

    @each_dtype
    @pytest.mark.parametrize("features", [1, 2, 20])
    def test_extreme_p(self, dtype, features):
        # A small scale keeps the huge norms of a small p inside the dtype's range.
        for scale in (1, float(ml_dtypes.finfo(dtype).tiny) * 1024):
            x1, x2 = uniform(1, (5, features), dtype, scale), uniform(2, (18, features), dtype, scale)
            check(x1, x2, EXTREME_POWERS)

    def test_every_pair_of_row_counts(self):
        x1, x2 = uniform(1, (max(ROW_COUNTS), 5)), uniform(2, (max(ROW_COUNTS), 5))
        want = distance.cdist(x1, x2)
        sizes = list(itertools.product(ROW_COUNTS, repeat=2))
        results = [cdist(to_tensor(x1[:rows]), to_tensor(x2[:columns])) for rows, columns in sizes]
        for (rows, columns), got in zip(sizes, to_numpy(results)):
            np.testing.assert_allclose(got, want[:rows, :columns], rtol=1e-5)

    @each_dtype
    def test_every_feature_count(self, dtype):
        for features in FEATURE_COUNTS:
            check(uniform(1, (2, features), dtype), uniform(2, (3, features), dtype), (1.5, 2, inf))

    @pytest.mark.parametrize(("dtype", "shift"), [(np.float16, 1e3), (np.float32, 1e6), (np.float64, 1e14)])
    def test_large_offset(self, dtype, shift):
        check(uniform(1, (30, 9), dtype, 4, shift), uniform(2, (30, 9), dtype, 4, shift))

    @pytest.mark.parametrize("dtype", [bfloat16, np.float32, np.float64])
    def test_long_rows(self, dtype):
        """Equal terms make rounding errors add up, and small ones after a large one get lost."""
        x = np.full((2, 2**17), 0.3)
        x[1] = 2e-4
        x[1, 0] = 1
        check(x.astype(dtype), np.zeros((1, 2**17), dtype), (0, 1, 1.5, 2, 3))

    def test_very_long_far_rows_in_float64(self):
        x1, x2 = np.full((1, 2**22), 0.1), np.full((1, 2**22), 0.053)
        np.testing.assert_allclose(call(cdist, x1, x2), [[2**11 * (0.1 - 0.053)]], rtol=1e-12)

    def test_smallest_p_whose_root_fits_float64(self):
        row = 2.0**-1000 * np.where(np.arange(128), 0.39171471203572183, 1)
        check(row[None], np.zeros((1, 128)), (0.0036,))

    @each_dtype
    def test_every_magnitude(self, dtype):
        """From denormals to the largest numbers, side by side in the same tiles."""
        info = ml_dtypes.finfo(dtype)
        scales = np.exp2(np.linspace(info.minexp - info.nmant + 1, info.maxexp - 1, 41))[:, None]
        x1, x2 = uniform(1, (41, 3), dtype, scales), uniform(2, (41, 3), dtype, scales)
        check(x1, x2, (*POWERS, 0.1, 7, 33.3, 1e6))

    @each_dtype
    def test_magnitudes_mixed_within_a_row(self, dtype):
        info = ml_dtypes.finfo(dtype)
        sizes = [0, float(info.smallest_subnormal), float(info.tiny), 1, float(info.max) / 4, float(info.max)]
        x = np.array(list(itertools.product(sizes, repeat=2))).astype(dtype)
        check(x, np.concatenate([x[:1], -x[:12]]), (*POWERS, 1e-3, 0.01, 0.1, 100))

    @each_dtype
    @pytest.mark.parametrize("features", [2, 300])
    def test_nan_and_inf(self, dtype, features):
        x = np.ones((36, features), dtype)
        x[:, [0, -1]] = list(itertools.product([0.0, -0.0, 3, inf, -inf, nan], repeat=2))
        check(x, x if features == 2 else x[::5], (*POWERS, 100))

    @each_dtype
    def test_squared(self, dtype, mode):
        x1, x2 = uniform(1, (2, 7, 19), dtype), uniform(2, (67, 19), dtype)
        assert_accurate(call(cdist, x1, x2, squared=True), reference.cdist(x1, x2, squared=True))

    @pytest.mark.parametrize("dtype", [np.float32, np.float64])
    def test_squared_at_every_magnitude(self, dtype):
        info = np.finfo(dtype)
        scales = np.exp2(np.linspace(info.minexp - info.nmant, info.maxexp + 8, 200) / 2)[:, None]
        x1, x2 = uniform(1, (200, 300), dtype, scales), np.zeros((1, 300), dtype)
        assert_accurate(call(cdist, x1, x2, squared=True), reference.cdist(x1, x2, squared=True))

    @pytest.mark.parametrize("dtype", [bfloat16, np.float16])
    def test_half_types_round_once(self, dtype, mode):
        x1, x2 = uniform(1, (7, 70), dtype, 200), uniform(2, (67, 70), dtype, 200)
        wide = call(for_each_p(cdist), x1, x2, out_dtype=ms.float32)
        for p, unrounded, got in zip(POWERS, wide, call(for_each_p(cdist), x1, x2)):
            assert unrounded.dtype == np.float32
            assert_accurate(unrounded, reference.cdist(x1, x2, p), f"p={p}")
            assert_identical(got, reference.rounded(unrounded, dtype))


@pytest.mark.cpu
@pytest.mark.kernel
@each_dtype
class TestSameBits:
    @pytest.mark.parametrize("features", [3, 300])
    def test_symmetric_with_exact_zeros(self, dtype, features):
        x = uniform(1, (70, features), dtype, 3, 5)
        x[69] = x[1]
        for y in call(for_each_p(cdist), x, x):
            assert_identical(y, y.T)
            assert_identical(y[[*range(70), 1], [*range(70), 69]], np.zeros(71, dtype))

    @pytest.mark.parametrize("features", [3, 260])
    def test_any_rows_and_batches(self, dtype, features):
        """Shapes choose the tile, the blocks and which input fills the lanes. None of that may show."""
        x1, x2 = uniform(1, (66, features), dtype), uniform(2, (200, features), dtype)
        whole = np.stack(call(for_each_p(cdist), x1, x2))
        for rows, columns in itertools.product([np.s_[:1], np.s_[5:12], np.s_[1:]], repeat=2):
            part = call(for_each_p(cdist), x1[rows], x2[columns])
            assert_identical(np.stack(part), whole[:, rows, columns])
        batched = call(for_each_p(cdist), x1.reshape(33, 1, 2, -1), x2.reshape(40, 5, -1))
        assert_identical(np.stack(batched).swapaxes(2, 3).reshape(whole.shape), whole)

    def test_extreme_neighbours_change_nothing(self, dtype):
        """A tile that overflows is computed again, but its ordinary pairs keep their bits."""
        info = ml_dtypes.finfo(dtype)
        x1, x2 = uniform(1, (6, 9), dtype), uniform(2, (20, 9), dtype)
        extremes = np.repeat([[float(info.max)], [float(info.tiny)], [0], [inf], [nan]], 9, 1).astype(dtype)
        crowded = call(for_each_p(cdist), np.concatenate([extremes, x1]), np.concatenate([extremes, x2]))
        assert_identical(np.stack(crowded)[:, 5:, 5:], np.stack(call(for_each_p(cdist), x1, x2)))


INDEX = np.arange(264)[:, None]
LENGTHS = np.geomspace(0.1, 0.9, len(INDEX))[:, None]

# Rows whose squared distances lie on both sides of a product's limit, about a tenth of their squared lengths.
LAYOUTS = {
    "offset sweep": lambda noise, _: noise + 6 * INDEX / len(INDEX),
    "on the threshold": lambda noise, _: noise + 3,
    "many clusters": lambda noise, _: noise[INDEX[:, 0] % 23] + 1e-3 * noise,
    "few clusters": lambda noise, _: noise[INDEX[:, 0] % 3] + 1e-3 * noise,
    "alternating blocks": lambda noise, _: noise + 50 * (INDEX // 66 % 2),
    "constant rows": lambda noise, _: LENGTHS * np.ones_like(noise),
    "one large feature": lambda noise, _: LENGTHS * np.where(np.arange(noise.shape[1]), 2.4e-4, 1),
    "lengths overflow": lambda noise, info: (noise + 2) * LENGTHS * (float(info.max) / noise.shape[1]) ** 0.5,
    "products underflow": lambda noise, info: (noise + 2) * LENGTHS**8 * float(info.tiny) ** 0.5 * 100,
}


@pytest.mark.cpu
@pytest.mark.kernel
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("features", "dtype"),
    [
        (32, np.float32),
        (33, np.float64),
        (64, bfloat16),
        (128, np.float32),
        (300, np.float32),
        (161, bfloat16),
    ],
)
def test_near_and_far_pairs(layout, features, dtype):
    """At p=2 a far pair is measured by a dot product, and a near one by differences. Blocks mix the two."""
    noise = np.random.RandomState(features).normal(size=(len(INDEX), features))
    x = LAYOUTS[layout](noise, ml_dtypes.finfo(dtype)).astype(dtype)
    whole = call(cdist, x, x)
    assert_accurate(whole[::13], reference.cdist(x[::13], x))
    assert_identical(whole, whole.T)
    assert not whole.diagonal().any()

    order = np.random.RandomState(0).permutation(len(x))
    for rows, columns in [(order, order), (order[:1], order), (order, order[:3]), (order[:9], order[:9])]:
        assert_identical(call(cdist, x[rows], x[columns]), whole[rows][:, columns])
    assert_identical(call(pdist, x), whole[np.triu_indices(len(x), 1)])
    for k in (1, 40):
        distances, _ = call(nearest, x[::2], x[1::2], k=k)
        assert_identical(distances, np.sort(whole[::2, 1::2].astype(np.float64))[:, :k].astype(dtype))


@pytest.mark.kernel
@pytest.mark.parametrize(
    ("features", "large"), [(32, 0), (32, 16), (128, 0), (128, 120), (300, 0), (1024, 20), (1100, 0)]
)
@pytest.mark.parametrize("squared", [False, True])
def test_worst_case_of_the_dot_product(features, large, squared):
    """Pairs that are only just far, with products just under half a unit in a large one's last place."""
    row = np.where(np.arange(features) == large, 1, 2.4e-4)
    lengths = uniform(1, (500, 1), np.float64, 0.5, 1.5)
    x1, x2 = (lengths * row).astype(np.float32), (0.53 * lengths * row).astype(np.float32)
    want = distance.cdist(x1, x2, "sqeuclidean" if squared else "euclidean")
    np.testing.assert_allclose(call(cdist, x1, x2, squared=squared), want, rtol=1e-5)


def test_compute_mode_changes_nothing(mode):
    def each_compute_mode(x1, x2):
        return (
            cdist(x1, x2, 2.0, "use_mm_for_euclid_dist_if_necessary"),
            cdist(x1, x2, 2.0, "use_mm_for_euclid_dist"),
            cdist(x1, x2, compute_mode="donot_use_mm_for_euclid_dist"),
        )

    x1, x2 = uniform(1, (30, 3), shift=1e4), uniform(2, (30, 3), shift=1e4)
    for got in call(each_compute_mode, x1, x2):
        assert_accurate(got, reference.cdist(x1, x2))
