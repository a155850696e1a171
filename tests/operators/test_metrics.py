"""What the table leaves out of metric="cosine" and metric="dot"."""

import mindspore as ms
import numpy as np
import pytest
from mindspore import ops
from scipy.spatial import distance

from mindspore_cdist import cdist, nearest, pdist, softmin
from tests import reference
from tests.support import (
    assert_close,
    assert_identical,
    assert_second_derivatives,
    bfloat16,
    call,
    check_property,
    gradients,
    row_sets,
    to_numpy,
    to_tensor,
    uniform,
)
from tests.table.cosines import assert_cosines, check_cosines, directions
from tests.table.dots import assert_dot_gradients, assert_dots
from tests.table.routes import Route


def test_the_reference_is_scipys():
    x1, x2 = uniform(1, (5, 7), np.float64), uniform(2, (6, 7), np.float64)
    assert_close(distance.cdist(x1, x2, "cosine"), reference.cosine(x1, x2), atol=1e-14)


@pytest.mark.kernel
@pytest.mark.parametrize(
    ("dtype", "exponent"), [(bfloat16, 120), (np.float16, 12), (np.float32, 125), (np.float64, 1020)]
)
@pytest.mark.parametrize("features", [2, 33, 1000])
def test_cosines_at_every_scale(dtype, exponent, features):
    check_cosines(Route(), 40, features, dtype=dtype, largest_exponent=exponent)


@pytest.mark.kernel
@pytest.mark.parametrize(("dtype", "scale"), [(np.float32, 2.0**-149), (np.float64, 2.0**-1074)])
def test_cosines_of_denormal_rows(dtype, scale):
    x = np.array([[3, 4], [4, -3], [-6, -8]], dtype)
    assert_cosines(call(cdist, x * dtype(scale), x, metric="cosine"), reference.cosine(x, x))


@pytest.mark.kernel
def test_cosines_of_any_shapes(mode):
    def check(sets):
        assert_cosines(call(cdist, *sets, metric="cosine"), reference.cosine(*sets))

    check_property(mode, check, row_sets(2))


def test_rows_of_no_features_are_zero_rows(route):
    x = np.zeros((3, 0), np.float32)
    assert call(cdist, x, x, metric="cosine").tolist() == [[1] * 3] * 3
    assert call(pdist, x, metric="cosine").tolist() == [1] * 3
    assert call(nearest, x, x, metric="cosine")[0].tolist() == [[1]] * 3


@pytest.mark.kernel
def test_dots_of_any_shapes(mode):
    def check(sets):
        y = call(
            cdist, *sets, metric="dot", out_dtype=ms.float64 if sets[0].dtype == np.float64 else ms.float32
        )
        assert_dots(y, *sets)
        # Float16 holds these exactly, and their gradients do not overflow it.
        weights = (np.round(4 * uniform(3, y.shape)) / 4096).astype(sets[0].dtype)
        assert_dot_gradients(gradients(cdist, *sets, weights=weights, metric="dot"), *sets, weights)

    check_property(mode, check, row_sets(2))


def dots(a, b):
    return cdist(a, b, metric="dot")


def test_info_nce_is_a_cross_entropy(mode):
    def loss(queries, keys):
        return (-(queries * keys).sum(-1) - softmin(queries, keys, 0.25, metric="dot")).mean() / 0.25

    def with_logits(queries, keys):
        return ops.cross_entropy(ops.matmul(queries, keys.T) / 0.25, ops.arange(9).astype(ms.int32))

    inputs = uniform(1, (9, 8)), uniform(2, (9, 8))
    for got, want in zip(call(ms.grad(loss, (0, 1)), *inputs), call(ms.grad(with_logits, (0, 1)), *inputs)):
        assert_close(got, want, atol=1e-6)


def test_jvp_of_dots(route):
    x1, x2, t1, t2 = (uniform(seed, shape, np.float64) for seed, shape in enumerate([(3, 4, 5), (6, 5)] * 2))
    change = ms.jvp(dots, (to_tensor(x1), to_tensor(x2)), (to_tensor(t1), to_tensor(t2)))[1]
    assert_close(to_numpy(change), reference.dot(t1, x2) + reference.dot(x1, t2), atol=1e-12)


@pytest.mark.cpu
@pytest.mark.kernel
@pytest.mark.parametrize("metric", ["cosine", "dot"])
@pytest.mark.parametrize("features", [3, 70, 1100])
def test_the_bits_depend_on_the_two_rows_alone(metric, features):
    x = directions(300, features)[1] if metric == "cosine" else uniform(1, (300, features))
    x[5] *= 1e30 if metric == "dot" else 1
    matrix = call(cdist, x, x, metric=metric)
    assert_identical(matrix, matrix.T)
    assert_identical(call(pdist, x, metric=metric), matrix[np.triu_indices(300, 1)])
    assert_identical(
        call(cdist, x[:, None], x[::-1, None], metric=metric).ravel(), matrix[:, ::-1].diagonal()
    )
    for queries in (2, 300):
        assert_identical(
            call(nearest, x[:queries], x, k=5, metric=metric)[0], np.sort(matrix[:queries])[:, :5]
        )


@pytest.mark.kernel
@pytest.mark.parametrize(("metric", "batch"), [("cosine", ()), ("dot", ()), ("dot", (40,))], ids=str)
def test_second_derivatives_match_finite_differences(metric, batch, route):
    def loss(x1, x2):
        parts = cdist(x1, x2, metric=metric), pdist(x1, metric=metric), nearest(x1, x2, 2, metric=metric)[0]
        return (parts[0] ** 3).sum() + (parts[1] ** 3).sum() + (parts[2] ** 3).sum()

    inputs, tangents = (
        [uniform(seed + i, (*batch, 3 + i, 3), np.float64) for i in range(2)] for seed in (1, 3)
    )
    assert_second_derivatives(loss, inputs, tangents)
