"""Masks, exclude_self, radius, largest and padding."""

import re
from math import inf, nan

import mindspore as ms
import ml_dtypes
import numpy as np
import pytest
from hypothesis import strategies as st
from mindspore import nn, ops
from scipy.spatial import cKDTree

from mindspore_cdist import cdist, nearest
from tests import reference
from tests.support import (
    FLOATS,
    Call,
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
from tests.table.routes import Route
from tests.table.searches import check_option, check_padding, lattice, want_neighbours
from tests.test_search import KINDS, SIZES
from tests.transforms.test_training import resident_mib


@pytest.mark.parametrize("dynamic", ["shape", "rank"])
def test_dynamic_shapes(dynamic, route, mode):
    check_option(Route(dynamic), "everything")
    check_padding(Route(dynamic), 2)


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
@pytest.mark.parametrize("way", SIZES)
def test_options_where_pairs_are_skipped(way, kind):
    rows, columns, features, k = SIZES[way]
    random = np.random.default_rng([list(SIZES).index(way), list(KINDS).index(kind), 1])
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


@pytest.mark.slow
def test_a_changing_radius_does_not_grow_the_process():
    x = to_tensor(uniform(1, (20, 3)))

    def run_all(radii):
        for radius in radii.tolist():
            to_numpy(ms.grad(lambda a, radius=radius: nearest(a, x, 3, radius=radius)[0])(x))
        return resident_mib()

    before = run_all(np.linspace(0.1, 1, 50))
    assert run_all(np.linspace(1.1, 2, 500)) - before < 8


@pytest.mark.parametrize(
    "axes", [(0, None, None, None), (None, None, 0, None), (None, None, None, 0), (0, 0, 0, 0)], ids=str
)
def test_vmap(axes):
    x1, _ = lattice(7)
    inputs = x1, x1[::-1].copy(), flags(1, (2, 7, 7)), np.float32([2, 3])
    given = [x if axis == 0 else x[0] for x, axis in zip(inputs, axes)]
    search = with_named_tensors(nearest, ["mask", "radius"], k=3, exclude_self=True)

    def found(*inputs):
        return search(*inputs)[0]

    tensors = [to_tensor(np.asarray(x)) for x in given]
    indices, gradients = to_numpy(
        (ms.vmap(search, axes)(*tensors)[1], ms.vmap(ms.grad(found), axes)(*tensors))
    )
    for entry in range(2):
        a, b, mask, radius = (x[entry if axis == 0 else 0] for x, axis in zip(inputs, axes))
        order = want_neighbours(a, b, 3, mask=mask, radius=radius, exclude_self=True)[1]
        assert_identical(indices[entry], order)
        np.testing.assert_allclose(gradients[entry], reference.nearest_grad(a, b, order)[0], atol=1e-6)


def test_mixed_precision_leaves_the_radius_whole(mode):
    class Ball(nn.Cell):
        def construct(self, x1, x2):
            return nearest(x1, x2, 1, radius=0.9999)[1]

    x = ms.Tensor([[1.0]])
    assert Ball().to_float(ms.float16)(x, x * 0).item() == -1


@pytest.mark.parametrize(
    ("options", "error", "text"),
    [
        ({"mask": ops.ones((3, 4))}, TypeError, "the dtype of 'mask' must be Bool, but got Float32."),
        ({"mask": np.ones((3, 4), bool)}, TypeError, "'mask' must be a Tensor, but got numpy.ndarray."),
        ({"mask": ops.ones((3,), ms.bool_)}, ValueError, "'mask' must broadcast to (3, 4), but got (3,)."),
        (
            {"exclude_self": True},
            ValueError,
            "'exclude_self' needs as many rows in 'x1' as in 'x2', but got 3 and 4.",
        ),
        ({"exclude_self": 1}, TypeError, "'exclude_self' must be a bool, but got int."),
        ({"largest": None}, TypeError, "'largest' must be a bool, but got NoneType."),
        ({"radius": -1}, ValueError, "'radius' must be in [0, inf], but got -1."),
        ({"radius": nan}, ValueError, "'radius' must be in [0, inf], but got nan."),
        ({"radius": ms.Tensor(-1.0)}, ValueError, "'radius' must be in [0, inf], but got -1.0."),
        ({"radius": ms.Tensor([1.0, 2.0])}, ValueError, "'radius' must broadcast to (3,), but got (2,)."),
        ({"radius": ms.Tensor(1)}, TypeError, "the dtype of 'radius' must be a float, but got Int64."),
        ({"radius": "1"}, TypeError, "'radius' must be a number or a Tensor, but got str."),
        (
            {"metric": "l3"},
            ValueError,
            "'metric' must be in ('minkowski', 'cosine', 'dot'), but got 'l3'.",
        ),
        ({"metric": "cosine", "p": 1}, ValueError, "'p' must be 2 when 'metric' is 'cosine', but got 1."),
        (
            {"metric": "cosine", "squared": True},
            ValueError,
            "'squared' must be False when 'metric' is 'cosine', but got True.",
        ),
        ({"k": 5, "largest": True}, ValueError, "but got 5. Pass radius=inf to have empty places padded."),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors(options, error, text):
    with pytest.raises(error, match=f"^For 'Nearest', .*{re.escape(text)}$"):
        nearest(ops.ones((3, 2)), ops.ones((4, 2)), **options)


@pytest.mark.cpu
def test_a_graph_refuses_a_negative_radius_when_it_runs():
    search = ms.jit(Call(with_named_tensors(nearest, ["radius"])))
    with pytest.raises(RuntimeError, match=re.escape("'radius' must be in [0, inf], but got -2.")):
        to_numpy(search(ops.ones((3, 2)), ops.ones((4, 2)), ms.Tensor(-2.0)))
