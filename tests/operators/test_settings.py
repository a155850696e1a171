"""Settings that change on every call, and settings that are almost equal."""

import itertools
from functools import partial

import numpy as np
import pytest

from mindspore_cdist import Cdist, Pdist, cdist, diagflat, floor_divide, nearest, pdist, softmin
from tests import reference
from tests.support import (
    assert_accurate,
    assert_close,
    assert_identical,
    call,
    gradients,
    uniform,
    with_named_tensors,
)
from tests.table.searches import want_neighbours
from tests.table.soft_minima import Exact

pytestmark = pytest.mark.cpu

X1, X2 = uniform(1, (4, 3), np.float64), uniform(2, (40, 3), np.float64)


def test_more_settings_than_are_compiled():
    for step in range(1, 41):
        p, offset = 1 + step / 7, step - 20
        assert_accurate(call(cdist, X1, X2, p=p), reference.cdist(X1, X2, p))
        assert_identical(call(nearest, X1, X2, k=step, p=p)[1], reference.nearest(X1, X2, step, p)[1])
        assert_close(gradients(pdist, X1, p=p)[0], reference.pdist_grad(X1, p, np.ones(6))[0], atol=1e-12)
        weights = uniform(3, (12 + abs(offset),) * 2, np.float64)
        assert_identical(call(diagflat, X1, offset=offset), reference.diagflat(X1, offset))
        assert_identical(
            gradients(diagflat, X1, weights=weights, offset=offset)[0].ravel(), np.diag(weights, offset)
        )


def test_objects_keep_every_digit_of_p(mode):
    powers = (2, 2 + 1e-8, 1000.1, 1000.10001)
    first, second, third, fourth = *map(Cdist, powers[:2]), *map(Pdist, powers[2:])
    ones = np.array([[0.0, 0.0], [1.0, 1.0]])

    def distances(a, b, c):
        return first(a, b), second(a, b), third(c), fourth(c)

    want = [reference.cdist(X1, X2, p) for p in powers[:2]] + [reference.pdist(ones, p) for p in powers[2:]]
    for got, exact in zip(call(distances, X1, X2, ones), want):
        assert_accurate(got, exact)


def test_calls_whose_floats_are_almost_equal(mode):
    def results(x):
        return pdist(x, 0.0), pdist(x, 2.0**-30), floor_divide(x, 2.0**-30), floor_divide(x, 2.0**-29)

    got = call(results, np.array([[0.0, 0.0], [0.0, 4.0]]))
    assert [values.max() for values in got] == [1, 4, 2**32, 2**31]


def flagged_calls():
    """Every choice of the flags that a kernel takes, with the right values for an x of any rows."""
    for cosine, exclude_self, other in itertools.product([False, True], repeat=3):
        norm = {"metric": "cosine"} if cosine else {"squared": True}
        yield partial(check_softmin, exclude_self=exclude_self, has_bias=other, **norm)
        for radius in (None, 1.5):
            yield partial(check_nearest, exclude_self=exclude_self, largest=other, radius=radius, **norm)


def check_softmin(x, has_bias, **options):
    bias = {"bias": x[:, 0].copy()} if has_bias else {}
    exact = Exact(x, x, **bias, **options)
    exact.assert_values(call(with_named_tensors(softmin, bias, **options), x, x, *bias.values()))
    by_x1, by_x2 = gradients(with_named_tensors(softmin, bias, **options), x, x, *bias.values())[:2]
    exact.assert_gradients({"x1": by_x1, "x2": by_x2}, np.ones(len(x)))


def check_nearest(x, **options):
    assert_identical(call(nearest, x, x, k=2, **options)[1], want_neighbours(x, x, 2, **options)[1])


@pytest.mark.every_version
@pytest.mark.parametrize("compiled_shapes", [0, 64], ids=["shared launches", "compiled launches"])
def test_no_two_settings_share_a_launch(compiled_shapes, monkeypatch):
    """MindSpore's key for a launch has the attributes' values, but not their names."""
    monkeypatch.setattr("mindspore_cdist._ops.cpu.kernel._MOST_COMPILED_SHAPES", compiled_shapes)
    for check in flagged_calls():
        check(uniform(1, (7 + compiled_shapes, 3), np.float64))
