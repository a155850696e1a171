"""Masks, exclude_self, radius, largest and padding."""

from math import inf

import mindspore as ms
import ml_dtypes
import numpy as np
import pytest
from hypothesis import strategies as st
from mindspore import nn
from scipy.spatial import cKDTree

from mindspore_cdist import cdist, nearest
from tests import reference
from tests.kernels.searches import KINDS, SIZES
from tests.support import (
    FLOATS,
    assert_accurate,
    assert_identical,
    call,
    check_property,
    flags,
    row_sets,
    to_numpy,
    to_tensor,
    uniform,
    with_named_tensors,
)
from tests.table.searches import lattice, want_neighbours


def test_an_empty_set_passes_no_gradient(route, mode):
    def found(x1, x2):
        return nearest(x1, x2, 2, radius=inf)[0]

    dx1, dx2 = call(ms.grad(found, (0, 1)), uniform(1, (3, 2)), uniform(1, (0, 2)))
    assert (dx1.tolist(), dx2.shape) == ([[0, 0]] * 3, (0, 2))


def assert_sorts_cdist(x1, x2, k, metric, tensors, constants, sample=slice(None)):
    unrounded = ms.float64 if x1.dtype == np.float64 else ms.float32
    search = with_named_tensors(nearest, tensors, k=k, out_dtype=unrounded, **metric, **constants)
    got = call(search, x1, x2, *tensors.values())
    matrix = call(cdist, x1[..., sample, :], x2, out_dtype=unrounded, **metric)
    shape = (*matrix.shape[:-2], x1.shape[-2], x2.shape[-2])
    counts = reference.admitted(shape, **tensors, exclude_self=constants.get("exclude_self", False))
    want = reference.best(
        matrix, k, constants.get("radius"), constants.get("largest"), mask=counts[..., sample, :]
    )
    for part, wanted in zip(got, want):
        assert_identical(part[..., sample, :], wanted)


@pytest.mark.kernel
def test_any_options_on_any_shapes(mode):
    def check(sets, seed):
        (x1, x2), random = sets, np.random.default_rng(seed)
        constants = {"exclude_self": bool(random.integers(2)), "largest": bool(random.integers(2))}
        if constants["exclude_self"]:
            x1, x2 = (x[..., : min(x1.shape[-2], x2.shape[-2]), :] for x in (x1, x2))
        metric = random.choice(
            [{"p": 1}, {"p": 2}, {"p": 0}, {"squared": True}, {"metric": "cosine"}, {"metric": "dot"}]
        )
        matrix = call(cdist, x1, x2, out_dtype=ms.float32, **metric)
        constants["radius"] = random.choice([inf, float(random.choice(matrix.ravel()))])

        def mask_within(shape):
            return flags(
                seed,
                [random.choice([size, size, 1]) for size in shape[random.integers(len(shape) + 1) :]],
                0.8,
            )

        tensors = {"mask": mask_within(matrix.shape), "x2_mask": mask_within(matrix[..., 0, :].shape)}
        assert_sorts_cdist(x1, x2, int(random.choice([1, 3, 32, 33, 70])), metric, tensors, constants)

    check_property(mode, check, row_sets(2), st.integers(0, 2**16))


@pytest.mark.cpu
@pytest.mark.kernel
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("algorithm", SIZES)
def test_options_where_pairs_are_skipped(algorithm, kind):
    rows, columns, features, k = SIZES[algorithm]
    random = np.random.default_rng([list(SIZES).index(algorithm), list(KINDS).index(kind), 1])
    for dtype, option in zip(random.permutation(FLOATS), ("mask", "radius", "queries", "largest")):
        x1, x2 = (
            KINDS[kind](
                random.standard_normal((count, features)), are_queries, ml_dtypes.finfo(dtype), random
            ).astype(dtype)
            for count, are_queries in ((rows, True), (columns, False))
        )
        x1[1::2] = x2[: rows // 2]
        metric = random.choice([{}, {"squared": True}, {"metric": "cosine"}, {"metric": "dot"}])
        tensors, constants = {"x2_mask": random.random(columns) < random.choice([0.8, 1])}, {}
        if option == "mask":
            shares = random.choice([0.9, 0.1, k / columns], (rows, 1))
            tensors["mask"] = random.random((rows, columns), np.float32) < shares
        elif option == "queries":
            tensors["mask"] = random.random((rows, 1)) < 0.7
        elif option == "largest":
            constants["largest"] = True
        if option in ("radius", "largest"):
            kth = np.sort(call(cdist, x1[:1], x2, out_dtype=ms.float64, **metric))[0, k]
            constants["radius"] = float(kth) if kth == kth else inf
        assert_sorts_cdist(x1, x2, k, metric, tensors, constants, slice(None, None, 1 + rows // 15))


@pytest.mark.cpu
@pytest.mark.kernel
@pytest.mark.parametrize(("features", "k"), [(2, 1), (2, 32), (40, 3)])
@pytest.mark.parametrize("metric", ["minkowski", "cosine", "dot"])
def test_a_graph_of_neighbours_finds_copies_but_not_the_row_itself(features, k, metric):
    x = uniform(1, (3300, features))
    x[::3], x[1::30] = x[0], x[2::30]
    assert_sorts_cdist(x, x, k, {"metric": metric}, {}, {"exclude_self": True}, slice(None, None, 29))


@pytest.mark.cpu
def test_a_ball_query_finds_what_scipy_finds(mode):
    x1, x2 = uniform(1, (2000, 3), np.float64), uniform(2, (30_000, 3), np.float64)
    distances, indices = call(nearest, x1, x2, k=32, radius=0.125)
    want, order = cKDTree(x2).query(x1, 32, distance_upper_bound=0.125)
    assert_identical(indices, np.where(order == len(x2), -1, order))
    assert_accurate(distances, want)


def test_one_graph_serves_every_radius(route):
    x1, x2 = lattice(9)
    search = ms.jit(with_named_tensors(nearest, ["radius"], k=4))
    for radius in (1.0, 2.5):
        for given in (ms.Tensor(radius), ms.mutable(radius)):
            got = to_numpy(search(to_tensor(x1), to_tensor(x2), given))
            assert_identical(got[1], want_neighbours(x1, x2, 4, radius=radius)[1])


def test_mixed_precision_leaves_the_radius_whole(mode):
    class Ball(nn.Cell):
        def construct(self, x1, x2):
            return nearest(x1, x2, 1, radius=0.9999)[1]

    x = ms.Tensor([[1.0]])
    assert Ball().to_float(ms.float16)(x, x * 0).item() == -1
