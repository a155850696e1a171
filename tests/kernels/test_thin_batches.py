"""Batch entries of a few pairs, whose lanes run across the batch, beside the same rows in one large call."""

from math import inf, nan

import mindspore as ms
import numpy as np
import pytest

from mindspore_cdist import cdist, nearest, pdist
from tests import reference
from tests.support import (
    FLOATS,
    assert_accurate,
    assert_gradients,
    assert_identical,
    call,
    gradients,
    uniform,
)

pytestmark = [pytest.mark.cpu, pytest.mark.kernel]

POWERS = (0, 0.5, 1, 1.5, 1.7, 2, 3, 7, inf)


def awkward(seed, shape, dtype):
    """Far, near and equal pairs, some tiny, huge or not finite, in entries that two such arrays share."""
    x = uniform(seed, shape, np.float64)
    x[1::3] += 30
    x[2::7] = uniform(0, shape[-1], np.float64)
    x[3::11] *= 1e-4 if dtype == np.float16 else 1e-30
    x[4::13] *= 1e3 if dtype == np.float16 else 1e30
    x[5 + seed :: 17, 0, 0], x[6::19, -1, -1] = nan, inf
    return x.astype(dtype)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("rows", "columns", "features"), [(1, 1, 3), (2, 2, 7), (3, 5, 1), (1, 2, 33), (2, 3, 300)]
)
def test_a_pair_has_the_bits_that_it_has_in_a_full_block(rows, columns, features, dtype):
    x1, x2 = awkward(1, (70, rows, features), dtype), awkward(2, (70, columns, features), dtype)
    entries = np.arange(70)
    for p in POWERS:
        whole = call(cdist, x1.reshape(-1, features), x2.reshape(-1, features), p=p)
        thin = call(cdist, x1, x2, p=p)
        assert_identical(thin, whole.reshape(70, rows, 70, columns)[entries, :, entries])
        assert_accurate(thin, reference.cdist(x1, x2, p), note=f"p={p}")


@pytest.mark.parametrize(
    "shapes",
    [
        ((150, 1, 3), (150, 1, 3)),
        ((5, 9, 2, 140), (5, 9, 2, 140)),
        ((7, 1, 2, 4), (1, 30, 3, 4)),
        ((1, 5), (40, 3, 1, 5)),
        ((6, 1, 1, 5), (40, 2, 5)),
    ],
    ids=str,
)
def test_gradients(shapes):
    x1, x2 = uniform(1, shapes[0]), uniform(2, shapes[1])
    x2.reshape(-1)[: x1.shape[-1]] = x1.reshape(-1)[: x1.shape[-1]]
    for p in POWERS:
        distances = call(cdist, x1, x2, p=p)
        assert_accurate(distances, reference.cdist(x1, x2, p))
        weights = uniform(3, distances.shape)
        want = reference.cdist_grad_with_bounds(x1, x2, p, weights=weights)
        assert_gradients(gradients(cdist, x1, x2, weights=weights, p=p), *want, p)


def test_pdist_of_triangles(mode):
    x, weights = uniform(1, (100, 3, 2)), uniform(2, (100, 3))
    assert_accurate(call(pdist, x), reference.pdist(x))
    want, bounds = reference.cdist_grad_with_bounds(x, x, weights=reference.square_form(weights, 3))
    assert_gradients(gradients(pdist, x, weights=weights), want[:1], bounds)


@pytest.mark.parametrize("k", [1, 3])
def test_the_gradient_of_a_few_picks_with_empty_places(k):
    x1, x2, weights = uniform(1, (3, 400, 3)), uniform(2, (3, 9, 3)), uniform(3, (3, 400, k))
    mask = np.arange(9) < np.array([[9], [2], [0]])
    _, indices = reference.nearest(x1, x2, k, x2_mask=mask)
    got = gradients(lambda a, b: nearest(a, b, k, x2_mask=ms.Tensor(mask))[0], x1, x2, weights=weights)
    assert_gradients(
        got, *reference.cdist_grad_with_bounds(x1, x2, weights=reference.scattered(weights, indices, 9))
    )
