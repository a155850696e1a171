"""The operators built from MindSpore's own primitives give the specified values and gradients."""

from contextvars import ContextVar
from importlib import import_module
from math import inf, nan

import mindspore as ms
import ml_dtypes
import numpy as np
import pytest

import mindspore_cdist
from mindspore_cdist import cdist, diagflat, floor_divide, nearest, pdist, portable
from tests import reference
from tests.cases import CASES
from tests.support import (
    FLOATS,
    Call,
    assert_accurate,
    assert_close,
    assert_identical,
    bfloat16,
    call,
    gradients,
    make_dynamic,
    ms_dtype,
    run,
    to_tensor,
    uniform,
)

pytestmark = pytest.mark.cpu

EXPONENTS = (0, 0.5, 1, 1.5, 2, 3, inf)
INTEGERS = (np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64)


@pytest.fixture(autouse=True)
def portable_route():
    with portable():
        yield


@pytest.fixture
def graph():
    ms.set_context(mode=ms.GRAPH_MODE)
    yield
    ms.set_context(mode=ms.PYNATIVE_MODE)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(import_module("mindspore_cdist._ops.portable.nearest"), "BLOCK_TERMS", 1)


def masked_nearest(x1, x2, mask, k, p=2.0):
    return nearest(x1, x2, k, p, x2_mask=mask)


def hard_search():
    """Many ties, rows at distance inf and NaN, and a mask that leaves one batch too few rows."""
    random = np.random.RandomState(0)
    x1, x2 = (random.randint(0, 2, shape).astype(np.float32) for shape in ((5, 2), (3, 50, 2)))
    x2[:, 1, 0], x2[:, 4, 0], x2[:, 7, 0] = nan, inf, np.finfo(np.float32).max
    mask = random.rand(3, 50) < 0.9
    mask[1, 9:], mask[1, :9] = False, True
    return x1, x2, mask


def hard_floats(dtype):
    """Pairs of special values, and quotients around integers of every size. MindSpore flushes denormals."""
    info = ml_dtypes.finfo(dtype)
    sizes = np.array([0, info.tiny, 0.1, 1, 3, info.max, inf, nan], np.float64)
    special = np.concatenate([sizes, -sizes])
    random = np.random.RandomState(0)
    with np.errstate(all="ignore"):
        b = random.choice([-1, 1], 3000) * 2.0 ** random.uniform(info.minexp, info.maxexp, 3000)
        a = b.astype(dtype) * np.round(2.0 ** random.uniform(0, 2 * info.nmant + 8, 3000))
        a = np.concatenate([a, np.repeat(special, special.size)])
        return a.astype(dtype), np.concatenate([b, np.tile(special, special.size)]).astype(dtype)


def hard_integers(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = [low, low + 1, low // 3, -7, -2, -1, 0, 1, 2, 7, high // 3, high // 2 + 2, high - 1, high]
    a = np.array([value for value in values if value >= low], dtype)
    return a[:, None], a[a != 0]


@pytest.mark.parametrize("case", [case for case in CASES if not case.slow and not case.raises], ids=str)
def test_regression(case):
    function = getattr(mindspore_cdist, case.operator.removesuffix("_grad"))
    inputs = case.inputs()
    if case.scalar:
        inputs = (inputs[0], inputs[1].item())
    case.check((gradients if case.is_gradient else call)(function, *inputs, **case.settings))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("p", EXPONENTS)
def test_distances(p, dtype):
    x1, x2 = uniform(1, (2, 1, 5, 7), dtype, shift=10), uniform(2, (3, 4, 7), dtype, shift=10)
    for got, want in [
        (call(cdist, x1, x2, p=p), reference.cdist(x1, x2, p)),
        (call(pdist, x1, p=p), reference.pdist(x1, p)),
    ]:
        assert got.dtype == dtype
        assert_accurate(got, want)


def test_p_beyond_float32():
    x1, x2 = np.float32([[3, 4]]), np.float32([[0, 0]])
    assert_accurate(call(cdist, x1, x2, p=1e40), np.float32([[4]]))
    assert_close(gradients(cdist, x1, x2, p=1e40)[0], np.float32([[0, 1]]), 1e-6)


def test_squared_and_unrounded(mode):
    x1, x2 = uniform(1, (5, 7), bfloat16), uniform(2, (4, 7), bfloat16)
    got = call(cdist, x1, x2, squared=True, out_dtype=ms.float32)
    assert got.dtype == np.float32
    assert_accurate(got, reference.cdist(x1, x2, squared=True))


@pytest.mark.parametrize("p", EXPONENTS)
def test_gradients_with_equal_rows_and_ties(p):
    x1, x2 = uniform(1, (2, 4, 3), np.float64), uniform(2, (5, 3), np.float64)
    x1[0, 0], x1[0, 1], x1[1, 0, 0], x2[1] = x2[0], (2, -2, 1), x2[2, 0], 0
    weights = uniform(3, (2, 4, 5), np.float64)
    got = gradients(cdist, x1, x2, weights=weights, p=p)
    for by_input, want in zip(got, reference.cdist_grad(x1, x2, p, weights=weights)):
        assert_close(by_input, want, 1e-12, 1e-12)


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
def test_one_graph_serves_every_shape(dynamic, graph):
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
def test_gradients_in_a_graph(dynamic, graph):
    x1, x2 = uniform(1, (4, 3), np.float64), uniform(2, (2, 5, 3), np.float64)
    by_cdist = reference.cdist_grad(x1, x2)
    by_nearest = reference.nearest_grad(x1, x2, reference.nearest(x1, x2, 2)[1], weights=np.ones((2, 4, 2)))
    (by_pdist,) = reference.pdist_grad(x2, 1.5, np.ones((2, 10)))
    got = gradients(every_gradient, x1, x2, weights=np.ones(1), dynamic=dynamic)
    assert_close(got[0], by_cdist[0] + by_nearest[0] + 1, atol=1e-12)
    assert_close(got[1], by_cdist[1] + by_nearest[1] + by_pdist, atol=1e-12)


@pytest.mark.parametrize("blocks", ["one", "many"])
@pytest.mark.parametrize("k", [1, 12, 50])
def test_nearest_is_a_stable_sort(k, blocks, request):
    if blocks == "many":
        request.getfixturevalue("small_blocks")
    x1, x2, mask = hard_search()
    distances, indices = call(masked_nearest, x1, x2, mask, k=k, p=1)
    want = reference.smallest(reference.rounded(reference.cdist(x1, x2, 1), np.float32), k, mask)
    assert_identical(distances, want[0])
    assert_identical(indices, want[1])


@pytest.mark.parametrize("mask", [np.array(True), np.array([False]), np.array([[True], [False]])], ids=str)
def test_mask_broadcasts_along_the_rows(mask):
    x1, x2 = uniform(1, (2, 3, 4), np.float16), uniform(2, (5, 4), np.float16)
    distances, indices = call(masked_nearest, x1, x2, mask, k=2)
    want = reference.nearest(x1, x2, 2, x2_mask=mask)
    assert_accurate(distances, want[0])
    assert_identical(indices, want[1])


def test_nearest_gradient_ignores_masked_rows(mode, small_blocks):
    x1, x2 = uniform(1, (2, 4, 3), np.float64), uniform(2, (7, 3), np.float64)
    mask = np.array([0, 1, 0, 0, 1, 0, 0], bool)
    want = reference.nearest_grad(
        x1, x2, reference.nearest(x1, x2, 3, x2_mask=mask)[1], weights=np.ones((2, 4, 3))
    )
    x2[~mask], kept = nan, to_tensor(mask)

    def distances(a, b):
        return nearest(a, b, 3, x2_mask=kept)[0]

    for got, by_input in zip(gradients(distances, x1, x2), want):
        assert_close(got, by_input, atol=1e-12)


@pytest.mark.parametrize("dtype", [bool, *INTEGERS, *FLOATS, np.complex64, np.complex128])
def test_diagflat_copies_every_dtype(dtype):
    x = hard_integers(dtype)[0] if dtype in INTEGERS else np.array([[1, -0.0], [inf, nan]]).astype(dtype)
    if np.dtype(dtype).kind == "c":
        x = np.array([1 + 2j, -3j], dtype)
    assert_identical(call(diagflat, x, offset=2), reference.diagflat(x, 2))


@pytest.mark.parametrize("dtype", [*INTEGERS, *FLOATS])
def test_floor_divide_is_exact(dtype):
    a, b = hard_integers(dtype) if dtype in INTEGERS else hard_floats(dtype)
    assert_identical(call(floor_divide, a, b), reference.floor_divide(a, b))


def test_floor_divide_converts_after_wrapping(mode):
    a, b = np.array([-128, 7], np.int8), np.array([-1, -2], np.int8)
    assert_identical(call(floor_divide, a, b, out_dtype=ms_dtype(np.float32)), np.float32([-128, -4]))


def test_floor_divide_has_a_zero_gradient(mode):
    for got in gradients(floor_divide, uniform(1, (2, 3)), uniform(2, (3,))):
        assert not got.any()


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
    routes, chosen = import_module("mindspore_cdist._ops.dispatch.route"), []
    monkeypatch.setattr(routes, "device_target", lambda: device)
    monkeypatch.setattr(routes, "_portable", ContextVar("portable", default=False))

    @ms.ops.constexpr(reuse_result=False)
    def note_route():
        chosen.append(routes.graph_route())

    def function(x):
        note_route()
        return x

    ms.jit(function, backend=backend)(ms.Tensor(1.0))
    assert set(chosen) == {route}
