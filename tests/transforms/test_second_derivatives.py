"""Second derivatives against central differences of the reference gradient."""

from functools import partial
from math import inf

import mindspore as ms
import numpy as np
import pytest
from mindspore import ops

from mindspore_cdist import cdist, nearest, pdist, portable
from mindspore_cdist._ops.framework import pynative
from tests import reference
from tests.support import FLOATS, assert_close, call, to_tensor, uniform

pytestmark = pytest.mark.cpu

STEP = 1e-7
X1, X2 = uniform(1, (2, 1, 4, 3), np.float64), uniform(2, (3, 5, 3), np.float64)
V1, V2 = uniform(3, X1.shape, np.float64), uniform(4, X2.shape, np.float64)


def by_cdist(x1, x2, p, squared):
    return cdist(x1, x2, p, squared=squared)


def by_pdist(x1, x2, p, squared):
    return pdist(x2, p)


def by_nearest(x1, x2, p, squared):
    return nearest(x1, x2, 2, p, squared=squared)[0]


def exact_gradient(distances, x1, x2, p, squared):
    """Of sum(y + y * y / 2), whose weights 1 + y depend on the inputs too."""
    if distances is by_pdist:
        return np.zeros_like(x1), *reference.pdist_grad(x2, p, 1 + reference.pdist(x2, p))
    if distances is by_cdist:
        return reference.cdist_grad(x1, x2, p, squared, 1 + reference.cdist(x1, x2, p, squared))
    y, indices = reference.nearest(x1, x2, 2, p, squared=squared)
    return reference.nearest_grad(x1, x2, indices, p, squared, 1 + y)


def central_difference(distances, x1, x2, v1, v2, p, squared=False):
    x1, x2, v1, v2 = map(reference.widened, (x1, x2, v1, v2))
    ahead, behind = (exact_gradient(distances, x1 + h * v1, x2 + h * v2, p, squared) for h in (STEP, -STEP))
    return [(a - b) / (2 * STEP) for a, b in zip(ahead, behind)]


def gradient_of(distances, p, squared=False, dtype=ms.float64):
    def loss(x1, x2):
        y = ops.cast(distances(x1, x2, p, squared), dtype)
        return (y + y * y / 2).sum()

    return ms.grad(loss, (0, 1))


def hessian_product(distances, p, squared=False, dtype=ms.float64):
    gradient = gradient_of(distances, p, squared, dtype)

    def along(x1, x2, v1, v2):
        g1, g2 = gradient(x1, x2)
        return (ops.cast(g1, dtype) * v1).sum() + (ops.cast(g2, dtype) * v2).sum()

    outer = ms.grad(along, (0, 1))

    def product(x1, x2, v1, v2):
        return outer(x1, x2, v1, v2)

    return product


def assert_matches(got, want, tolerance=1e-7):
    for values, exact in zip(got, want):
        assert_close(values, exact, atol=tolerance * np.abs(exact).max())


def test_in_each_execution(derivative):
    cases = [(by_cdist, 2), (by_pdist, 3), (by_nearest, 1.5)]
    first, second, third = (hessian_product(*case) for case in cases)
    want = [exact for distances, p in cases for exact in central_difference(distances, X1, X2, V1, V2, p)]

    def products(x1, x2, v1, v2):
        return first(x1, x2, v1, v2) + second(x1, x2, v1, v2) + third(x1, x2, v1, v2)

    derivative.check(partial(assert_matches, want=want), products, X1, X2, V1, V2)


@pytest.mark.parametrize("distances", [by_cdist, by_pdist, by_nearest])
@pytest.mark.parametrize("p", [0.5, 1, 1.5, 3, 4.5, inf])
def test_every_p(p, distances):
    got = call(hessian_product(distances, p), X1, X2, V1, V2)
    assert_matches(got, central_difference(distances, X1, X2, V1, V2, p))


@pytest.mark.parametrize(("distances", "p"), [(by_cdist, inf), (by_pdist, 1.5), (by_nearest, 2)])
@pytest.mark.portable
def test_portable(distances, p, mode):
    with portable():
        got = call(hessian_product(distances, p), X1, X2, V1, V2)
    assert_matches(got, central_difference(distances, X1, X2, V1, V2, p))


@pytest.mark.kernel
@pytest.mark.parametrize("distances", [by_cdist, by_pdist, by_nearest])
@pytest.mark.parametrize("p", [2, 3, 2.5])
def test_many_tiles(p, distances):
    x1, x2, v1, v2 = (uniform(seed, (rows, 37), np.float64) for seed, rows in enumerate((29, 75, 29, 75)))
    got = call(hessian_product(distances, p), x1, x2, v1, v2)
    assert_matches(got, central_difference(distances, x1, x2, v1, v2, p), 1e-6)


@pytest.mark.parametrize(("dtype", "tolerance"), list(zip(FLOATS[:3], (4e-2, 4e-3, 1e-5))))
def test_narrow_dtypes(dtype, tolerance):
    x1, x2 = X1.astype(dtype), X2.astype(dtype)
    v1, v2 = (v.astype(dtype).astype(np.float32) for v in (V1, V2))
    got = call(hessian_product(by_cdist, 2, dtype=ms.float32), x1, x2, v1, v2)
    assert [values.dtype for values in got] == [dtype, dtype]
    assert_matches(got, central_difference(by_cdist, x1, x2, v1, v2, 2), tolerance)


@pytest.mark.parametrize("dynamic", ["shape", "rank"])
def test_dynamic_shapes(dynamic, mode):
    """Of the plain sum: MindSpore has no second derivative of its own operators under dynamic shapes."""

    def distances(x1, x2):
        return cdist(x1, x2)

    def along(x1, x2, v1):
        return ms.grad(distances)(x1, x2) * v1

    def product(x1, x2, v1):
        return ms.grad(along, (0, 1))(x1, x2, v1)

    ahead, behind = (reference.cdist_grad(reference.widened(X1) + h * V1, X2) for h in (STEP, -STEP))
    want = [(a - b) / (2 * STEP) for a, b in zip(ahead, behind)]
    assert_matches(call(product, X1, X2, V1, dynamic=dynamic), want)


@pytest.mark.parametrize("p", [0.5, 1, 2, 3, inf])
def test_zero_at_zero_distance(p, route):
    x = X2[0, :1]
    for values in call(hessian_product(by_cdist, p), x, x, V2[0, :1], V2[1, :1]):
        assert not values.any()


def test_squared_is_smooth_at_zero_distance(route):
    x1, x2, v1, v2 = X2[0], X2[0], V2[0], V2[1]
    got = call(hessian_product(by_cdist, 2, squared=True), x1, x2, v1, v2)
    assert_matches(got, central_difference(by_cdist, x1, x2, v1, v2, 2, squared=True))


def test_a_radius_keeps_its_digits(route):
    def loss(x):
        return nearest(x, to_tensor(np.array([[60.1]])), radius=60.1)[0] ** 2

    assert ms.grad(ms.grad(loss))(to_tensor(np.zeros((1, 1)))).item() == pytest.approx(2, 1e-12)


def test_forward_over_reverse():
    gradient = gradient_of(by_cdist, 2)

    def product(x1, x2, v1, v2):
        return ms.jvp(gradient, (x1, x2), (v1, v2))[1]

    assert_matches(call(product, X1, X2, V1, V2), central_difference(by_cdist, X1, X2, V1, V2, 2))


@pytest.mark.every_version
def test_only_a_recorded_backward_pass_waits_for_its_record(monkeypatch):
    """The crash that this prevents is too rare for a test to meet."""
    waits, wait = [], pynative.wait_for_queue
    monkeypatch.setattr(pynative, "wait_for_queue", lambda: waits.append(wait()))
    first = ms.grad(lambda x: cdist(x + x, to_tensor(X2)).sum())
    first(to_tensor(X1))
    assert not waits
    ms.grad(lambda x: first(x).square().sum())(to_tensor(X1))
    assert len(waits) == 1


def test_third_derivative_is_refused():
    product = hessian_product(by_cdist, 2)

    def summed(x1, x2, v1, v2):
        return product(x1, x2, v1, v2)[0].sum()

    with pytest.raises(RuntimeError, match=r"(?i)third"):
        call(ms.grad(summed), X1, X2, V1, V2)
    assert_close(call(cdist, X1, X2), reference.cdist(X1, X2), 1e-12)
