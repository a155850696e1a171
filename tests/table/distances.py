"""cdist and pdist."""

from functools import partial
from math import inf, nan

import mindspore as ms
import numpy as np

from mindspore_cdist import cdist, diagflat, nearest, pdist, softmin
from tests import reference
from tests.support import (
    FLOATS,
    POWERS,
    assert_accurate,
    assert_close,
    assert_gradients,
    assert_identical,
    bfloat16,
    for_each_p,
    ms_dtype,
    uniform,
)
from tests.table.hard_rows import assert_distances
from tests.table.routes import as_if_large

LARGEST = float(np.finfo(np.float32).max)
PADDINGS = (nan, inf, -inf, LARGEST, -LARGEST, 1e20)
NORMS = {**{f"p={p}": {"p": p} for p in POWERS}, "squared": {"squared": True}}


def matrix_and_pairs(x1, x2, p=2, squared=False, out_dtype=None):
    return cdist(x1, x2, p, squared=squared, out_dtype=out_dtype), pdist(
        x1, p, squared=squared, out_dtype=out_dtype
    )


def above_diagonal(matrix):
    return matrix[(..., *np.triu_indices(matrix.shape[-1], 1))]


def check_values(route, x1, x2, result=None, **norm):
    """`result` is the dtype that is asked for."""
    got = route.call(matrix_and_pairs, x1, x2, out_dtype=result and ms_dtype(result), **norm)
    for values, want in zip(
        got, (reference.cdist(x1, x2, **norm), above_diagonal(reference.cdist(x1, x1, **norm)))
    ):
        assert values.dtype == (result or x1.dtype)
        assert_distances(values, want)


def check_norm(route, dtype=np.float32, shapes=((2, 1, 5, 7), (3, 4, 7)), **norm):
    """With an offset, equal rows, equal coordinates and a tie for the largest difference."""
    x1, x2 = (uniform(seed, shape, dtype, shift=10) for seed, shape in enumerate(shapes))
    if min(x1.size, x2.size) >= 28:
        x1[..., :3, :], x2[..., 0, :] = 10, 10
        x1[..., 1, :3] = 12, 8, 11
    if not route.has_gradients:
        check_values(route, x1, x2, **norm)
        return
    matrix, pairs = reference.cdist(x1, x2, **norm), above_diagonal(reference.cdist(x1, x1, **norm))
    for function, inputs, exact in (cdist, (x1, x2), matrix), (pdist, (x1,), pairs):
        weights = uniform(2 + len(inputs), exact.shape, dtype)
        y, got = route.differentiate(function, *inputs, weights=weights, **norm)
        assert {each.dtype for each in (y, *got)} == {x1.dtype}
        assert_distances(y, exact)
        weights = weights if function is cdist else reference.square_form(weights, x1.shape[-2])
        want, bounds = reference.cdist_grad_with_bounds(x1, inputs[-1], weights=weights, **norm)
        assert_gradients(got, want[: len(got)], bounds)


def check_out_dtype(route, dtype, result, rows=5, **norm):
    check_values(route, uniform(1, (rows, 7), dtype), uniform(2, (rows + 1, 7), dtype), result, **norm)


def check_gradient_through_out_dtype(route):
    x, weights = uniform(1, (6, 5), np.float16), uniform(2, (15,))
    got = route.gradients(pdist, x, weights=weights, squared=True, out_dtype=ms.float32)
    want, bounds = reference.cdist_grad_with_bounds(x, x, 2, True, reference.square_form(weights, 6))
    assert_gradients(got, want[:1], bounds[:1])


def check_beyond_the_inputs_range(route):
    x = np.float32([[1, 1], [3e30, 4e30], [-3e38, 3e38], [1e-30, 0], [0, 0]])
    for norm in ({}, {"squared": True}, {"p": 1}):
        check_values(route, x, -x, np.float64, **norm)


def check_what_is_not_finite(route, dtype, features):
    x1, x2 = uniform(1, (6, features), dtype, shift=100), uniform(2, (4, features), dtype, shift=100)
    x1[0], x1[1, 2], x1[2, 2], x1[3] = x2[0], nan, inf, np.finfo(dtype).max / 1000
    for p, got in zip(POWERS, route.call(for_each_p(cdist), x1, x2)):
        assert_accurate(got, reference.cdist(x1, x2, p), f"p={p}")


def with_large_powers(x1, x2):
    return cdist(x1, x2, 3), pdist(x2, 8), *nearest(x1, x2, 2, 20)


def check_range_of_powers(route):
    """|d|^p would overflow on pixel values, and underflow on small ones."""
    for scale in (255, 1e-5, 1e35, 1e-30):
        x1, x2 = uniform(1, (6, 5), scale=scale), uniform(2, (9, 5), scale=scale)
        x1[0], x2[7, 2], x2[8, 2] = x2[0], inf, nan
        wanted = reference.cdist(x1, x2, 3), reference.pdist(x2, 8), *reference.nearest(x1, x2, 2, 20)
        results = route.call(with_large_powers, x1, x2)
        for got, want in zip(results[:3], wanted):
            assert_accurate(got, want, f"scale={scale}")
        assert_identical(results[3], wanted[3])


def check_small_p(route, dtype, p):
    """Where a single coordinate differs, that is the distance. With two it is huge, and with more inf."""
    x1, x2 = np.array([[0, 0, 0], [3, 0, 0], [0, 1e-3, 0]], dtype), np.array([[0, 0, 7], [3, 0.1, 5]], dtype)
    check_values(route, x1, x2, p=p)
    if route.has_gradients:
        dx1, dx2 = route.gradients(cdist, x1[:1], x1[1:], p=p)
        assert_close(np.concatenate([dx1, dx2]), np.array([[-1, -1, 0], [1, 0, 0], [0, 1, 0]]), rtol=1e-5)


def check_whole_numbers(route, **norm):
    """Sums of whole numbers are exact, and a square root is rounded once."""
    x1, x2 = (np.round(uniform(seed, (30, 3), scale=8)) for seed in (1, 2))
    for got, other in zip(route.call(matrix_and_pairs, x1, x2, **norm), (x2, x1)):
        want = reference.rounded(reference.cdist(x1, other, **norm), np.float32)
        assert_identical(got, want if other is x2 else above_diagonal(want))


@np.errstate(over="ignore")
def padded(x):
    """With a row of each padding after the real ones, and one that mixes them."""
    rows = [np.full(x.shape[-1], value) for value in PADDINGS] + [np.resize(PADDINGS, x.shape[-1])]
    return np.concatenate([x, np.array(rows).astype(x.dtype)])


def check_padding_is_ignored(route, x1, x2, **norm):
    p, squared = norm.get("p", 2), norm.get("squared", False)
    rows, columns, spare = len(x1), len(x2), len(PADDINGS) + 1

    def check(got, x1, x2, weights):
        want, bounds = reference.cdist_grad_with_bounds(x1, x2, p, squared, weights)
        assert_gradients([values[:-spare] for values in got], want[: len(got)], bounds, p)
        assert not any(values[-spare:].any() for values in got)

    weights = uniform(3, (rows, columns), x1.dtype)
    check(
        route.gradients(cdist, padded(x1), padded(x2), weights=np.pad(weights, (0, spare)), **norm),
        x1,
        x2,
        weights,
    )

    weights = uniform(3, (rows, 2), x1.dtype)
    got = route.gradients(
        nearest, padded(x1), padded(x2), weights=np.pad(weights, ((0, spare), (0, 0))), k=2, **norm
    )
    if p != 0:
        check(got, x1, x2, reference.scattered(weights, reference.nearest(x1, x2, 2, p)[1], columns))

    if not squared:
        weights = np.triu(uniform(3, (rows, rows), x1.dtype), 1)
        pairs = np.pad(weights, (0, spare))[np.triu_indices(rows + spare, 1)]
        check(route.gradients(pdist, padded(x1), weights=pairs, p=p), x1, x1, weights + weights.T)


def check_shared_inputs(route):
    """Each input is also used before the operators, in a second call of them, and after them."""

    def operators(a, b):
        distances = cdist(a, b) + cdist(a, b, 1) + cdist(a, b, metric="cosine")
        reduced = nearest(a, b, 2)[0].sum() + softmin(a, b).sum()
        return distances.sum() + (pdist(a) + pdist(b)).sum() + reduced + (diagflat(a) + diagflat(b)).sum()

    def exact(a, b):
        matrix = reference.cdist(a, b)
        distances = matrix + reference.cdist(a, b, 1) + reference.cosine(a, b)
        reduced = np.sort(matrix)[:, :2].sum() + reference.softmin(matrix, 1)[0].sum()
        return distances.sum() + (reference.pdist(a) + reference.pdist(b)).sum() + reduced + (a + b).sum()

    def among_others(a, b):
        return (2 * a + 3 * b).sum() + operators(a, b) + operators(a, b) + (a + b).sum()

    x1, x2 = uniform(1, (5, 3)), uniform(2, (5, 3))
    alone = reference.by_differences(exact, [reference.widened(x1), reference.widened(x2)])
    for got, once, others in zip(
        route.gradients(among_others, x1, x2, weights=np.ones((), np.float32)), alone, (3, 4)
    ):
        assert_close(got, 2 * once + others, atol=1e-5)


SHAPES = {
    "mixed_ranks": ((3, 4), (2, 3, 5, 4)),
    "rank_8": ((2, 1, 2, 1, 2, 1, 4, 3), (2, 1, 2, 1, 2, 4, 3)),
    "one_row": ((1, 3), (4, 3)),
    "no_queries": ((0, 3), (4, 3)),
    "no_rows": ((3, 4), (0, 4)),
    "no_batch": ((0, 3, 4), (2, 4)),
    "no_features": ((3, 0), (2, 0)),
}
OUT_DTYPES = [
    (bfloat16, np.float32),
    (np.float16, np.float32),
    (np.float32, np.float16),
    (np.float16, np.float64),
    (np.float32, np.float64),
    (np.float64, np.float32),
]


def name_of(dtype):
    return np.dtype(dtype).name


CASES = {
    **{
        f"{name}-{name_of(dtype)}": partial(check_norm, dtype=dtype, **norm)
        for name, norm in NORMS.items()
        for dtype in (FLOATS if name in ("p=2", "p=inf") else FLOATS[2:])
    },
    **{name: partial(check_norm, shapes=shapes, p=3) for name, shapes in SHAPES.items()},
    **{
        f"{name_of(dtype)}-to-{name_of(result)}": partial(check_out_dtype, dtype=dtype, result=result)
        for dtype, result in OUT_DTYPES
    },
    "squares-float16-to-float32": partial(check_out_dtype, dtype=np.float16, result=np.float32, squared=True),
    "large-float32-to-float64": as_if_large(check_out_dtype, np.float32, np.float64, rows=30),
    **{
        f"not_finite-{name_of(dtype)}": partial(check_what_is_not_finite, dtype=dtype, features=features)
        for dtype, features in [(np.float16, 5), (np.float32, 5), (np.float64, 300)]
    },
    "range_of_powers": check_range_of_powers,
    "range-float32-to-float64": check_beyond_the_inputs_range,
    **{
        f"p={p}-{name_of(dtype)}": partial(check_small_p, dtype=dtype, p=p)
        for dtype, p in [(np.float32, 1e-5), (np.float32, 0.02), (np.float32, 2.0**-120), (np.float64, 1e-5)]
    },
    **{f"whole-{name}": partial(check_whole_numbers, **NORMS[name]) for name in ("p=1", "p=2", "squared")},
    **{
        f"gradient-padded-{name}": partial(
            check_padding_is_ignored, x1=uniform(1, (4, 3)), x2=uniform(2, (5, 3)), **NORMS[name]
        )
        for name in ("p=1", "p=2", "p=3", "p=inf", "squared")
    },
    "gradient-float16-to-float32": check_gradient_through_out_dtype,
    "gradient-shared_inputs": check_shared_inputs,
    "gradient-shared_inputs-large": as_if_large(check_shared_inputs),
}
