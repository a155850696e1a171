"""What the table leaves out of portable(): dynamic shapes, its own errors, and when it is chosen."""

from contextvars import ContextVar
from importlib import import_module
from math import inf

import mindspore as ms
import numpy as np
import pytest

from mindspore_cdist import cdist, diagflat, floor_divide, nearest, pdist, portable
from tests import reference
from tests.support import (
    Call,
    assert_accurate,
    assert_close,
    assert_identical,
    call,
    gradients,
    make_dynamic,
    ms_dtype,
    run,
    uniform,
)

pytestmark = [pytest.mark.cpu, pytest.mark.portable]


@pytest.fixture(autouse=True)
def portable_route():
    with portable():
        yield


in_graph_mode = pytest.mark.parametrize("mode", ["graph"], indirect=True)


def test_p_beyond_float32():
    x1, x2 = np.float32([[3, 4]]), np.float32([[0, 0]])
    assert_accurate(call(cdist, x1, x2, p=1e40), np.float32([[4]]))
    assert_close(gradients(cdist, x1, x2, p=1e40)[0], np.float32([[0, 1]]), 1e-6)


@pytest.mark.parametrize("p", [0, 1, 2, inf])
@pytest.mark.parametrize(
    "shapes", [((0, 3), (4, 3)), ((2, 3), (0, 3)), ((2, 0), (4, 0)), ((0, 2, 3), (4, 3))]
)
def test_empty_distances(shapes, p):
    x1, x2 = uniform(1, shapes[0]), uniform(2, shapes[1])
    assert_accurate(call(cdist, x1, x2, p=p), reference.cdist(x1, x2, p))
    assert_accurate(call(pdist, x1, p=p), reference.pdist(x1, p))
    assert not any(got.any() for got in gradients(cdist, x1, x2, p=p))


def every_operator(x1, x2, mask):
    distances, indices = nearest(x1, x2, 3, x2_mask=mask)
    return (
        cdist(x1, x2),
        cdist(x1, x2, inf),
        pdist(x2, 1.5),
        distances,
        indices,
        diagflat(x1, -1),
        floor_divide(x1, x1 * x1),
    )


@pytest.mark.parametrize("dynamic", [None, "shape", "rank"])
@in_graph_mode
def test_one_graph_serves_every_shape(dynamic, mode):
    cell = Call(every_operator)
    shapes = [((4, 3), (2, 5, 3)), ((2, 300), (3, 4, 300)), ((2, 1, 2, 0), (3, 4, 0))]
    for shape1, shape2 in shapes[: {None: 1, "shape": 2, "rank": 3}[dynamic]]:
        x1, x2, mask = uniform(1, shape1), uniform(2, shape2), uniform(3, shape2[:-1]) > 0
        if dynamic and shape1 == shapes[0][0]:
            make_dynamic(cell, (x1, x2, mask), dynamic)
        got = run(cell, x1, x2, mask)
        distances, indices = reference.nearest(x1, x2, 3, x2_mask=mask)
        assert_accurate(got[0], reference.cdist(x1, x2))
        assert_accurate(got[1], reference.cdist(x1, x2, inf))
        assert_accurate(got[2], reference.pdist(x2, 1.5))
        assert_accurate(got[3], distances)
        assert_identical(got[4], indices)
        assert_identical(got[5], reference.diagflat(x1, -1))
        assert_identical(got[6], reference.floor_divide(x1, x1 * x1))


def every_gradient(x1, x2):
    return cdist(x1, x2).sum() + pdist(x2, 1.5).sum() + nearest(x1, x2, 2)[0].sum() + diagflat(x1, 1).sum()


@pytest.mark.parametrize("dynamic", ["shape", "rank"])
@in_graph_mode
def test_gradients_in_a_graph(dynamic, mode):
    x1, x2 = uniform(1, (4, 3), np.float64), uniform(2, (2, 5, 3), np.float64)
    by_cdist = reference.cdist_grad(x1, x2)
    by_nearest = reference.nearest_grad(x1, x2, reference.nearest(x1, x2, 2)[1], weights=np.ones((2, 4, 2)))
    (by_pdist,) = reference.pdist_grad(x2, 1.5, np.ones((2, 10)))
    got = gradients(every_gradient, x1, x2, weights=np.ones(1), dynamic=dynamic)
    assert_close(got[0], by_cdist[0] + by_nearest[0] + 1, atol=1e-12)
    assert_close(got[1], by_cdist[1] + by_nearest[1] + by_pdist, atol=1e-12)


def test_floor_divide_converts_after_wrapping(mode):
    a, b = np.array([-128, 7], np.int8), np.array([-1, -2], np.int8)
    assert_identical(call(floor_divide, a, b, out_dtype=ms_dtype(np.float32)), np.float32([-128, -4]))


def test_integer_zero_divisor_is_an_error(mode):
    with pytest.raises(ZeroDivisionError if mode == "pynative" else RuntimeError):
        call(floor_divide, np.int32([6, 1]), np.int32([2, 0]))
    assert_identical(call(floor_divide, np.int32([6, 1]), np.int32([2, -2])), np.int32([3, -1]))


@pytest.mark.parametrize(
    ("device", "backend", "route"),
    [
        ("GPU", "ms_backend", "portable"),
        ("Ascend", "GE", "portable"),
        ("Ascend", "ms_backend", "ascend"),
        ("CPU", "GE", "cpu"),
    ],
)
def test_route_where_there_is_no_kernel(device, backend, route, monkeypatch):
    """Only the package is told of another device. The graph itself compiles for the CPU."""
    routes, chosen = import_module("mindspore_cdist._ops.framework.context"), []
    monkeypatch.setattr(routes, "device_target", lambda: device)
    monkeypatch.setattr(routes, "_portable", ContextVar("portable", default=False))

    @ms.ops.constexpr(reuse_result=False)
    def note_route():
        chosen.append(routes.of_graph().route)

    def function(x):
        note_route()
        return x

    ms.jit(function, backend=backend)(ms.Tensor(1.0))
    assert set(chosen) == {route}
