"""The error of a gradient does not grow with the number of its terms. Equal terms drift the most."""

import numpy as np
import pytest

from mindspore_cdist import cdist, nearest, pdist
from tests import reference
from tests.support import assert_close, assert_gradients, call, gradients, uniform

pytestmark = [pytest.mark.cpu, pytest.mark.kernel]

WEIGHT, DIRECTION = np.float32(0.1), np.array([0.6, 0.8])


def repeated(row, *shape):
    return np.broadcast_to(np.float32(row), (*shape, 2)).copy()


def assert_sums(got, terms):
    assert_close(got, np.broadcast_to(terms * float(WEIGHT) * DIRECTION, got.shape), 1e-5)


@pytest.mark.parametrize(
    ("function", "shape1", "shape2"),
    [
        (cdist, (1_000_000,), (1,)),
        (cdist, (1,), (1_000_000,)),
        (cdist, (200_000, 1), (1,)),
        (nearest, (1_000_000,), (1,)),
        (nearest, (1,), (200_000, 1)),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_many_rows_meet_one(function, shape1, shape2, mode, route):
    x1, x2 = repeated([3, 4], *shape1), repeated([0, 0], *shape2)
    by_x1, by_x2 = gradients(function, x1, x2, weights=np.array(WEIGHT))
    assert_sums(by_x1, np.prod(shape2))
    assert_sums(-by_x2, np.prod(shape1))


def test_dynamic_shapes(mode, route):
    x1, x2 = repeated([3, 4], 300_000), repeated([0, 0], 1)
    for function in (cdist, nearest):
        assert_sums(
            -gradients(function, x1, x2, weights=np.full((1, 1), WEIGHT), dynamic="shape")[1], len(x1)
        )


def test_every_row_is_a_neighbour():
    x1, x2 = repeated([3, 4], 2), repeated([0, 0], 500_000)
    assert_sums(gradients(nearest, x1, x2, weights=np.array(WEIGHT), k=len(x2))[0], len(x2))


def test_pdist(route):
    x = repeated([0, 0], 5000 if route == "kernels" else 1500)
    x[0] = 3, 4
    assert_sums(gradients(pdist, x, weights=np.array(WEIGHT))[0][0], len(x) - 1)


@pytest.mark.parametrize("ratio", [0.5, 0.55, 0.6008])
def test_the_worst_errors_of_a_distance_and_of_a_sum_together(ratio):
    """Every product, and then every later term, is just too small to change its sum."""
    a = np.zeros(128, np.float32)
    a[1:32] = a[32::32] = 2**-12 * 0.999
    b = a.copy()
    a[0], b[0] = 1.29022, 1.29022 * ratio
    fading = np.float32([[0.53] + [2**-25] * 127])
    for x1, x2, weights in [
        (np.tile(a, (256, 1)), b[None], np.full((256, 1), 1.17, np.float32)),
        (a[None], np.tile(b, (128, 1)), fading),
    ]:
        want = reference.cdist_grad_with_bounds(x1, x2, weights=weights)
        assert_gradients(gradients(cdist, x1, x2, weights=weights), *want)


@pytest.mark.parametrize(("shape1", "shape2"), [((2100, 33), (1900, 33)), ((2, 1300, 40), (2300, 40))])
def test_partitions_that_share_a_copy(shape1, shape2):
    x1, x2, weights = uniform(1, shape1), uniform(2, shape2), uniform(3, (*shape1[:-1], shape2[0]))
    got, flat = (
        gradients(cdist, x1, x2, weights=weights, squared=True),
        np.float64(x1).reshape(-1, shape1[-1]),
    )
    weights = np.float64(weights).reshape(len(flat), -1)
    for each, own, other, w in (got[0], flat, x2, weights), (got[1], x2, flat, weights.T):
        assert_close(each.reshape(own.shape), 2 * (w.sum(1, keepdims=True) * own - w @ other), atol=1e-3)


@pytest.mark.parametrize(
    ("shape1", "rows", "k"), [((3, 40_000, 3), 500, 2), ((2, 700, 12), 9000, 40), ((1, 60, 2), 4000, 300)]
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_many_picks_with_empty_places(shape1, rows, k, dtype):
    """Enough for their terms to be added by the threads that own x2, in several waves."""
    x1, x2 = uniform(1, shape1, dtype), uniform(2, (shape1[0], rows, shape1[2]), dtype)
    radius = float(np.median(call(nearest, x1, x2, k=k, squared=True)[0]))
    weights, settings = uniform(3, (*shape1[:2], k), dtype), {"k": k, "radius": radius, "squared": True}
    picks = call(nearest, x1, x2, **settings)[1]
    terms = (
        2
        * (weights * (picks >= 0))[..., None]
        * (np.float64(x1)[:, :, None] - reference.gather(x2, picks, 1))
    )
    got = gradients(nearest, x1, x2, weights=weights, **settings)
    assert_close(got[0], terms.sum(2), atol=1e-5)
    assert_close(got[1], -reference.segment_sum(terms, picks, rows, 1), atol=1e-5)
