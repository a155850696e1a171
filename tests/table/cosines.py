"""metric="cosine"."""

from functools import partial
from math import inf, nan

import mindspore as ms
import numpy as np

from mindspore_cdist import cdist, nearest, pdist
from tests import reference
from tests.support import assert_close, assert_identical, bfloat16, last_place, uniform, with_named_tensors
from tests.table.hard_rows import assert_sorted
from tests.table.routes import as_if_large


def assert_cosines(got, want):
    """Exact at 0, and beside zero rows."""
    bound = (
        1e-12 * want + 1e-14 * np.sqrt(want)
        if got.dtype == np.float64
        else 1e-5 * want + 1e-6 * np.sqrt(want)
    )
    with np.errstate(invalid="ignore"):
        assert_close(got, want, atol=bound + last_place(want, got.dtype) * (got.itemsize == 2))
        assert not (got > 2).any()


def directions(rows, features, dtype=np.float32, largest_exponent=100):
    """Two sets at many scales, with copies, small angles, opposites and zero rows."""
    random = np.random.default_rng(rows)
    x = random.normal(size=(2 * rows, features))
    x[rows + 2 : rows + 5] = x[2] + np.array([[1e-2], [1e-4], [1e-6]]) * x[3:6]
    x[rows + 5] = -x[5]
    x *= np.exp2(random.integers(-largest_exponent, largest_exponent, (2 * rows, 1)))
    x[rows + 1], x[0], x[rows], x[-1] = x[1], 0, 0, 0
    return x[:rows].astype(dtype), x[rows:].astype(dtype)


def cosines(x1, x2):
    return cdist(x1, x2, metric="cosine"), pdist(x2, metric="cosine"), *nearest(x1, x2, 3, metric="cosine")


def assert_all_cosines(got, x1, x2):
    matrix, pairs, distances, indices = got
    exact = reference.cosine(x1, x2)
    assert_cosines(matrix, exact)
    assert_cosines(pairs, reference.cosine(x2, x2)[(..., *np.triu_indices(x2.shape[-2], 1))])
    assert_cosines(distances, np.sort(exact)[..., :3])
    assert_cosines(distances, np.take_along_axis(exact, indices, -1))
    assert (matrix[..., 0, np.isfinite(x2).all(-1)] == 1).all()
    assert indices[0].tolist() == [0, 1, 2]
    if distances.itemsize > 2:  # A half type makes ties of its own.
        assert_sorted(distances, indices)


def check_cosines(route, rows=9, features=5, **scales):
    x1, x2 = directions(rows, features, **scales)
    x1[6, 1], x2[7, 0] = inf, nan
    assert_all_cosines(route.call(cosines, x1, x2), x1, x2)


def check_cosine_gradients(route, rows=9, features=5):
    """A row of NaN with weight 0 adds nothing. An error is relative to the weights over the row's length."""
    x1, x2 = directions(rows, features, largest_exponent=40)
    above = np.triu_indices(rows, 1)
    weights, mask = uniform(1, (rows, rows)), np.arange(rows) != 7
    weights[7], weights[:, 7] = 0, 0
    picks = np.argsort(reference.cosine(x1, x2).astype(np.float32), kind="stable")
    picks = picks[picks != 7].reshape(rows, -1)[:, :3]
    of_picks = np.take_along_axis(weights, picks, -1)
    wanted = [
        reference.cosine_grad(x1, x2, weights),
        [sum(reference.cosine_grad(x2, x2, np.triu(weights, 1)))],
        reference.cosine_grad(x1, x2, reference.scattered(of_picks, picks, rows)),
    ]
    lengths = [np.linalg.norm(x.astype(np.float64), axis=-1, keepdims=True) for x in (x1, x2)]
    bounds = [
        np.divide(2e-6 * rows, length, out=np.zeros_like(length), where=length > 0) for length in lengths
    ]
    x2[7] = nan
    found = with_named_tensors(nearest, ["x2_mask"], k=3, metric="cosine")
    got = [
        route.gradients(cdist, x1, x2, weights=weights, metric="cosine"),
        route.gradients(pdist, x2, weights=weights[above], metric="cosine"),
        route.gradients(found, x1, x2, mask, weights=of_picks),
    ]
    for gradients, want in zip(got, wanted):
        for values, exact, bound in zip(gradients, want, bounds[-len(want) :]):
            assert_close(values, exact, atol=bound)


def check_order_and_radius(route, rows=12):
    """Multiples of the axes: every distance is 0, 1 or 2, and most are tied."""
    random = np.random.default_rng(0)
    x = (np.eye(4)[random.integers(4, size=rows)] * random.integers(-3, 4, (rows, 1))).astype(np.float32)
    exact = reference.cosine(x, x)
    for options in ({"radius": 1, "exclude_self": True}, {"largest": True}):
        got = route.call(nearest, x, x, k=5, metric="cosine", **options)
        for values, want in zip(got, reference.best(exact.astype(np.float32), 5, **options)):
            assert_identical(values, want)


def check_float64_result(route):
    x1, x2 = directions(9, 5)
    assert_cosines(route.call(cdist, x1, x2, metric="cosine", out_dtype=ms.float64), reference.cosine(x1, x2))


CASES = {
    "float32": check_cosines,
    "bfloat16": partial(check_cosines, dtype=bfloat16),
    "float16": partial(check_cosines, dtype=np.float16, largest_exponent=12),
    "float64": partial(check_cosines, dtype=np.float64),
    "float32-to-float64": check_float64_result,
    "large": as_if_large(check_cosines, 40, 9),
    "order": check_order_and_radius,
    "order-large": as_if_large(check_order_and_radius, 40),
    "gradients": check_cosine_gradients,
    "gradients-large": as_if_large(check_cosine_gradients, 40, 9),
}
