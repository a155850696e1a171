"""metric="cosine", on cdist, pdist and nearest."""

from functools import partial

import mindspore as ms
import numpy as np
import pytest
from scipy.spatial import distance

from mindspore_cdist import cdist, nearest, pdist
from tests import reference
from tests.support import (
    assert_close,
    assert_identical,
    assert_second_derivatives,
    bfloat16,
    call,
    check_property,
    row_sets,
    to_numpy,
    to_tensor,
    uniform,
)
from tests.table.cosines import assert_cosines, check_cosine_gradients, check_cosines, directions
from tests.table.routes import Route


def test_the_reference_is_scipys():
    x1, x2 = uniform(1, (5, 7), np.float64), uniform(2, (6, 7), np.float64)
    assert_close(distance.cdist(x1, x2, "cosine"), reference.cosine(x1, x2), atol=1e-14)


def test_dynamic_shapes(route):
    ms.set_context(mode=ms.GRAPH_MODE)
    try:
        check_cosines(Route("shape"))
        check_cosine_gradients(Route("shape"))
    finally:
        ms.set_context(mode=ms.PYNATIVE_MODE)


@pytest.mark.kernel
@pytest.mark.parametrize(
    ("dtype", "exponent"), [(bfloat16, 120), (np.float16, 12), (np.float32, 125), (np.float64, 1020)]
)
@pytest.mark.parametrize("features", [2, 33, 1000])
def test_every_dtype_at_every_scale(dtype, exponent, features):
    check_cosines(Route(), 40, features, dtype=dtype, largest_exponent=exponent)


@pytest.mark.kernel
@pytest.mark.parametrize(("dtype", "scale"), [(np.float32, 2.0**-149), (np.float64, 2.0**-1074)])
def test_denormal_rows(dtype, scale):
    x = np.array([[3, 4], [4, -3], [-6, -8]], dtype)
    assert_cosines(call(cdist, x * dtype(scale), x, metric="cosine"), reference.cosine(x, x))


@pytest.mark.kernel
def test_any_shapes(mode):
    def check(sets):
        assert_cosines(call(cdist, *sets, metric="cosine"), reference.cosine(*sets))

    check_property(mode, check, row_sets(2))


def test_rows_of_no_features_are_zero_rows(route):
    x = np.zeros((3, 0), np.float32)
    assert call(cdist, x, x, metric="cosine").tolist() == [[1] * 3] * 3
    assert call(pdist, x, metric="cosine").tolist() == [1] * 3
    assert call(nearest, x, x, metric="cosine")[0].tolist() == [[1]] * 3


@pytest.mark.cpu
@pytest.mark.kernel
@pytest.mark.parametrize("features", [3, 70])
def test_the_bits_depend_on_the_two_rows_alone(features):
    _, x = directions(300, features)
    matrix = call(cdist, x, x, metric="cosine")
    assert_identical(matrix, matrix.T)
    assert_identical(call(pdist, x, metric="cosine"), matrix[np.triu_indices(300, 1)])
    assert_identical(
        call(cdist, x[:, None], x[::-1, None], metric="cosine").ravel(), matrix[:, ::-1].diagonal()
    )
    for queries in (2, 300):
        assert_identical(
            call(nearest, x[:queries], x, k=5, metric="cosine")[0], np.sort(matrix[:queries])[:, :5]
        )


def of_all_three(x1, x2):
    parts = cdist(x1, x2, metric="cosine"), pdist(x1, metric="cosine"), nearest(x1, x2, 2, metric="cosine")[0]
    return (parts[0] ** 2).sum() + (parts[1] ** 2).sum() + (parts[2] ** 2).sum()


def test_second_derivatives_match_finite_differences(route):
    inputs, tangents = ([uniform(seed + i, (4 + i, 3), np.float64) for i in range(2)] for seed in (1, 3))
    assert_second_derivatives(of_all_three, inputs, tangents)


def test_vmap(route):
    x1, x2 = uniform(1, (3, 4, 5), np.float64), uniform(2, (6, 5), np.float64)

    def distances(a, b):
        return cdist(a, b, metric="cosine")

    mapped = partial(ms.vmap, in_axes=(0, None))
    got = to_numpy([mapped(f)(to_tensor(x1), to_tensor(x2)) for f in (distances, ms.grad(distances))])
    assert_cosines(got[0], reference.cosine(x1, x2))
    assert_close(got[1], reference.cosine_grad(x1, x2, np.ones((3, 4, 6)))[0], atol=1e-12)
