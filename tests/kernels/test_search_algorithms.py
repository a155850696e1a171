"""nearest at sizes where it skips pairs, on rows that test each bound."""

import itertools
from math import inf, nan

import mindspore as ms
import ml_dtypes
import numpy as np
import pytest
from scipy.spatial import cKDTree

from mindspore_cdist import cdist, nearest
from tests import reference
from tests.kernels.searches import KINDS, SIZES, shortcut_counts, with_some
from tests.support import FLOATS, assert_accurate, assert_identical, call, to_numpy, to_tensor, uniform

pytestmark = [pytest.mark.cpu, pytest.mark.kernel]


def assert_sorts_cdist(x1, x2, k, mask=None, **metric):
    """On a sample of the queries, since sorting is slow."""
    unrounded, sample = (
        ms.float64 if x1.dtype == np.float64 else ms.float32,
        slice(None, None, 1 + x1.shape[-2] // 30),
    )
    first, second = to_tensor(x1), to_tensor(x2)
    got = to_numpy(nearest(first, second, k, x2_mask=to_tensor(mask), out_dtype=unrounded, **metric))
    matrix = to_numpy(cdist(to_tensor(x1[..., sample, :]), second, out_dtype=unrounded, **metric))
    for part, want in zip(got, reference.smallest(matrix, k, mask)):
        assert_identical(part[..., sample, :], want)


@pytest.mark.parametrize("metric", ["minkowski", "cosine"])
@pytest.mark.parametrize("algorithm", SIZES)
def test_each_size_takes_the_algorithm_that_it_is_named_for(algorithm, metric):
    rows, columns, features, k = SIZES[algorithm]
    before = shortcut_counts()
    assert_sorts_cdist(uniform(1, (rows, features)), uniform(2, (columns, features)), k, metric=metric)
    shares = (shortcut_counts() - before) / [rows, rows, columns]
    assert list(shares > 0.7) == list(map(algorithm.startswith, ["tree", "quantised filter", "lower-bound"]))


@pytest.mark.parametrize("offset", [0, 20])
@pytest.mark.parametrize(("algorithm", "share"), [("quantised filter", 0.9), ("lower-bound scan", 0.7)])
def test_one_long_row_does_not_defeat_a_search_by_inner_products(algorithm, share, offset):
    rows, columns, features, k = SIZES[algorithm]
    x1, x2, before = (
        uniform(1, (rows, features)),
        uniform(2, (columns, features), shift=offset),
        shortcut_counts(),
    )
    x2[77] *= 1000
    assert_sorts_cdist(x1, x2, k, metric="dot")
    assert ((shortcut_counts() - before) / [rows, rows, columns]).max() > share


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("algorithm", SIZES)
@pytest.mark.parametrize("metric", ["minkowski", "dot"])
def test_hard_rows(algorithm, kind, metric):
    rows, columns, features, k = SIZES[algorithm]
    random = np.random.default_rng([list(SIZES).index(algorithm), list(KINDS).index(kind)])
    metrics = [{"p": 2}, {"p": 2, "squared": True}]
    if algorithm.startswith("tree"):
        metrics += [{"p": p} for p in (1, inf, 3, 1.5)]
    metrics = metrics if metric == "minkowski" else [{"metric": metric}]
    masks = [None, random.random(columns) < 0.7]
    for dtype, mask in zip(random.permutation(FLOATS), itertools.cycle(masks)):
        x1, x2 = (
            KINDS[kind](
                random.standard_normal((count, features)), are_queries, ml_dtypes.finfo(dtype), random
            ).astype(dtype)
            for count, are_queries in ((rows, True), (columns, False))
        )
        x1[1::2] = x1[1::2] if kind == "shell" else x2[: rows // 2]
        assert_sorts_cdist(x1, x2, k, mask, **random.choice(metrics))


@pytest.mark.parametrize("algorithm", ["tree", "quantised filter"])
@pytest.mark.parametrize("entries", [2, 9])
def test_batches_whose_masks_leave_many_few_or_no_rows(algorithm, entries):
    rows, columns, features, k = SIZES[algorithm]
    mask = np.arange(columns) < np.resize([columns, k - 1, 0, k, 300], (entries, 1))
    assert_sorts_cdist(uniform(1, (entries, rows, features)), uniform(2, (columns, features)), k, mask)


@pytest.mark.parametrize("far", [1e4, 1e7, 1e9, (1e9, 0, 0), 0])
@pytest.mark.parametrize("metric", [{}, {"p": 1}, {"p": 3}, {"p": 0.5}, {"metric": "cosine"}], ids=str)
def test_queries_that_tie_with_many_rows(far, metric):
    x1, x2 = uniform(1, (300, 3)), uniform(2, (3000, 3))
    x1[::2], x2[::4] = far, 0
    assert_sorts_cdist(x1, x2, 7, **metric)


@pytest.mark.parametrize("algorithm", SIZES)
def test_a_radius_for_each_query(algorithm):
    rows, columns, features, k = SIZES[algorithm]
    x1, x2 = to_tensor(uniform(1, (2, rows, features))), to_tensor(uniform(2, (columns, features)))
    distances, indices = to_numpy(nearest(x1, x2, k))
    kept = np.random.default_rng(0).integers(k, size=(2, rows, 1))
    radii = np.take_along_axis(distances, kept, -1)
    assert_identical(
        to_numpy(nearest(x1, x2, k, radius=to_tensor(radii[..., 0])))[1],
        np.where(distances <= radii, indices, -1),
    )


@pytest.mark.parametrize("queries", [1, 5, 40, 300])
@pytest.mark.parametrize("dtype", FLOATS)
def test_a_cosine_bank_that_is_too_large_to_copy(queries, dtype):
    """A zero row is at distance 1, which is the nearest for the queries that point away from the rest."""
    random = np.random.default_rng(queries)
    x1, x2 = uniform(1, (queries, 130), shift=0.3), uniform(2, (4500, 130), shift=0.3)
    x1[1::3] *= -4
    x2 = with_some(
        x2 * np.exp2(random.integers(-8, 8, (4500, 1))), 0.002 * (queries == 40), [nan, inf], random
    )
    x2[5::400], x1[4::9] = 0, 0
    mask = random.random(4500) < 0.9 if dtype == np.float32 else None
    assert_sorts_cdist(x1.astype(dtype), x2.astype(dtype), 6, mask, metric="cosine")


@pytest.mark.parametrize("metric", ["minkowski", "dot"])
def test_denormal_rows_that_are_measured_in_float64(metric):
    x1, x2 = (
        np.float32(np.float64(uniform(seed, (rows, 64), shift=1)) * 5e-39)
        for seed, rows in ((1, 3), (2, 9000))
    )
    got = nearest(to_tensor(x1), to_tensor(x2), 4, metric=metric, out_dtype=ms.float64)[1]
    assert_identical(to_numpy(got), np.argsort(reference.matrix(x1, x2, metric=metric))[:, :4])


def test_denormal_cosines_in_a_tree():
    x = uniform(1, (2, 2000, 3), scale=2e-18)
    x[..., 0] = 1
    got = to_numpy(nearest(*map(to_tensor, x), metric="cosine")[0])
    assert_identical(got[:, 0], to_numpy(cdist(*map(to_tensor, x), metric="cosine")).min(1))


def test_a_scan_with_a_mask_of_pairs():
    x1, x2 = uniform(1, (9, 70)), uniform(2, (9000, 70))
    mask, before = uniform(3, (9, 9000)) > 0, shortcut_counts()
    got = to_numpy(nearest(to_tensor(x1), to_tensor(x2), 3, mask=to_tensor(mask)))[1]
    assert_identical(got, np.argsort(np.where(mask, reference.cdist(x1, x2), inf))[:, :3])
    assert (shortcut_counts() - before)[2] > 4000


def test_rows_too_close_for_8_bits_are_filtered_in_16():
    """They differ by about what quantising to 8 bits moves them."""
    x2, before = uniform(1, (6, 64)).repeat(1500, 0) + uniform(2, (9000, 64), scale=0.02), shortcut_counts()
    assert_sorts_cdist(x2[::30] + np.float32(0.001), x2, 5)
    assert (shortcut_counts() - before)[1] > 280


@pytest.mark.parametrize("metric", ["minkowski", "cosine", "dot"])
def test_every_shape_between_a_scan_and_a_full_quantised_filter(metric):
    random = np.random.default_rng(0)
    for _ in range(25):
        rows, columns, features, k = np.exp(random.uniform(*np.log([[5, 300, 4, 1], [200, 9000, 400, 40]])))
        x1, x2 = (random.standard_t(3, (int(count), int(features))) for count in (rows, columns))
        assert_sorts_cdist(np.float32(x1), np.float32(x2), int(k), metric=metric)


@pytest.mark.parametrize("metric", ["minkowski", "dot"])
def test_quantisation_errors_that_all_point_one_way(metric):
    """The worst case for quantising: each row's error lies along the query, and hides or feigns its rank."""
    random = np.random.default_rng(1)
    signs = random.choice([-1.0, 1.0], 64)
    steps = random.permuted(np.tile(np.repeat([-9, 9], 32), (3000, 1)), axis=1)
    x2 = (steps + random.choice([-0.499, 0.499], (3000, 1))) * signs
    x2[:, 0] = 127  # So that a step is 1.
    x2 = np.concatenate([x2, -x2, np.zeros((9000, 64))])  # And the centre 0.
    x1 = (random.integers(100, 104, (120, 64)) + 0.499) * signs
    x1[:, 0] = 127
    assert_sorts_cdist(np.float32(x1), np.float32(x2), 10, metric=metric)


def test_more_rows_than_are_quantised_at_a_time():
    x2 = uniform(2, (12_000, 385))
    assert_sorts_cdist(x2[::100] + np.float32(0.01), x2, 3)


def test_more_padded_queries_than_are_listed_at_a_time():
    x1, x2 = uniform(1, (70_000, 2)), uniform(2, (1200, 2))
    x1[100:], x2[:3], x2[5] = inf, inf, nan
    assert_sorts_cdist(x1, x2, 2)


@pytest.mark.parametrize("p", [1, 2, inf])
def test_the_tree_finds_what_scipy_finds(p, mode):
    x1, x2 = uniform(1, (3000, 3), np.float64), uniform(2, (40_000, 3), np.float64)
    distances, indices = call(nearest, x1, x2, k=8, p=p)
    want_distances, want_indices = cKDTree(x2).query(x1, 8, p=p)
    assert_identical(indices, want_indices)
    assert_accurate(distances, want_distances)


def test_the_quantised_filter_finds_what_exact_arithmetic_finds(mode):
    x1, x2 = (np.round(uniform(seed, (count, 48), scale=200)) for seed, count in ((1, 100), (2, 5000)))
    a, b = x1.astype(np.int64), x2.astype(np.int64)
    squares = (a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * a @ b.T
    distances, indices = call(nearest, x1, x2, k=5, squared=True)
    assert_identical(indices, np.argsort(squares, kind="stable")[:, :5])
    assert_identical(distances, np.sort(squares)[:, :5].astype(np.float32))


@pytest.mark.parametrize("features", [2, 40])
def test_a_difference_that_underflows_beside_copies_is_not_zero(features):
    x1 = np.ones((1, features), np.float32)
    x2 = x1.repeat(3, 0)
    x1[0, 0], x2[:, 0] = 2.0**-110, [2.0**-110, 2.0**-109, 2.0**-110]
    assert call(cdist, x1, x2).tolist() == [[0, 2.0**-110, 0]]
