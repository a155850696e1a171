"""metric="dot": what the table leaves out."""

import re

import mindspore as ms
import numpy as np
import pytest
from mindspore import ops

from mindspore_cdist import cdist, nearest, pdist, softmin
from tests import reference
from tests.support import (
    assert_close,
    assert_identical,
    assert_second_derivatives,
    call,
    check_property,
    gradients,
    row_sets,
    to_numpy,
    to_tensor,
    uniform,
)
from tests.table.dots import assert_dot_gradients, assert_dots, check_dots, check_options
from tests.table.routes import Route


@pytest.mark.kernel
def test_any_shapes(mode):
    def check(sets):
        y = call(
            cdist, *sets, metric="dot", out_dtype=ms.float64 if sets[0].dtype == np.float64 else ms.float32
        )
        assert_dots(y, *sets)
        # Float16 holds these exactly, and their gradients do not overflow it.
        weights = (np.round(4 * uniform(3, y.shape)) / 4096).astype(sets[0].dtype)
        assert_dot_gradients(gradients(cdist, *sets, weights=weights, metric="dot"), *sets, weights)

    check_property(mode, check, row_sets(2))


@pytest.mark.cpu
@pytest.mark.kernel
@pytest.mark.parametrize("features", [3, 70, 1100])
def test_the_bits_depend_on_the_two_rows_alone(features):
    x = uniform(1, (300, features))
    x[5] *= 1e30
    matrix = call(cdist, x, x, metric="dot")
    assert_identical(matrix, matrix.T)
    assert_identical(call(pdist, x, metric="dot"), matrix[np.triu_indices(300, 1)])
    assert_identical(call(cdist, x[:, None], x[::-1, None], metric="dot").ravel(), matrix[:, ::-1].diagonal())
    for queries in (2, 300):
        assert_identical(
            call(nearest, x[:queries], x, k=5, metric="dot")[0], np.sort(matrix[:queries])[:, :5]
        )


def test_dynamic_shapes(route, mode):
    check_dots(Route("shape"))
    check_options(Route("shape"))


def of_all_three(x1, x2):
    parts = cdist(x1, x2, metric="dot"), pdist(x1, metric="dot"), nearest(x1, x2, 2, metric="dot")[0]
    return (parts[0] ** 3).sum() + (parts[1] ** 3).sum() + (parts[2] ** 3).sum()


@pytest.mark.kernel
@pytest.mark.parametrize("batch", [(), (40,)], ids=["blocks", "lists"])
def test_second_derivatives_match_finite_differences(batch, route):
    inputs, tangents = (
        [uniform(seed + i, (*batch, 3 + i, 3), np.float64) for i in range(2)] for seed in (1, 3)
    )
    assert_second_derivatives(of_all_three, inputs, tangents)


def dots(a, b):
    return cdist(a, b, metric="dot")


def test_jvp_and_vmap(route):
    x1, x2, t1, t2 = (uniform(seed, shape, np.float64) for seed, shape in enumerate([(3, 4, 5), (6, 5)] * 2))
    a, b = to_tensor(x1), to_tensor(x2)
    change = to_numpy(ms.jvp(dots, (a, b), (to_tensor(t1), to_tensor(t2)))[1])
    assert_close(change, reference.dot(t1, x2) + reference.dot(x1, t2), atol=1e-12)
    assert_dots(to_numpy(ms.vmap(dots, (0, None))(a, b)), x1, x2)
    got = to_numpy(ms.vmap(ms.grad(dots), (0, None))(a, b))
    assert_close(got, reference.dot_grad(x1, x2, np.ones((3, 4, 6)))[0], atol=1e-12)


def test_info_nce_is_a_cross_entropy(mode):
    def loss(queries, keys):
        return (-(queries * keys).sum(-1) - softmin(queries, keys, 0.25, metric="dot")).mean() / 0.25

    def with_logits(queries, keys):
        return ops.cross_entropy(ops.matmul(queries, keys.T) / 0.25, ops.arange(9).astype(ms.int32))

    inputs = uniform(1, (9, 8)), uniform(2, (9, 8))
    for got, want in zip(call(ms.grad(loss, (0, 1)), *inputs), call(ms.grad(with_logits, (0, 1)), *inputs)):
        assert_close(got, want, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"p": 1}, "'p' must be 2 when 'metric' is 'dot', but got 1."),
        ({"squared": True}, "'squared' must be False when 'metric' is 'dot', but got True."),
        ({"radius": float("nan")}, "'radius' must be in [-inf, inf], but got nan."),
        ({"radius": ms.Tensor(float("nan"))}, "'radius' must be in [-inf, inf], but got nan."),
    ],
)
def test_errors(options, text):
    with pytest.raises(ValueError, match=re.escape(f"For 'Nearest', {text}")):
        nearest(ops.ones((3, 2)), ops.ones((4, 2)), metric="dot", **options)
