"""metric="dot"."""

from functools import partial
from math import inf, nan

import numpy as np

from mindspore_cdist import cdist, nearest, pdist, softmin
from tests import reference
from tests.support import (
    FLOATS,
    assert_close,
    assert_gradients,
    assert_identical,
    flags,
    last_place,
    ms_dtype,
    uniform,
)
from tests.table.distances import SHAPES, above_diagonal, name_of, padded
from tests.table.routes import as_if_large
from tests.table.searches import check_search, lattice


def assert_dots(got, x1, x2, part=lambda matrix: matrix):
    want, sizes = part(reference.dot(x1, x2)), part(-reference.dot(np.abs(x1), np.abs(x2)))
    share = 1e-12 if got.dtype == np.float64 else 1e-5
    assert_close(got, want, atol=share * np.nan_to_num(sizes, posinf=0) + last_place(want, got.dtype))


def assert_dot_gradients(got, x1, x2, weights):
    assert_gradients(
        got, reference.dot_grad(x1, x2, weights), reference.dot_grad(np.abs(x1), np.abs(x2), -np.abs(weights))
    )


def matrix_and_pairs(x1, x2, out_dtype=None):
    return cdist(x1, x2, metric="dot", out_dtype=out_dtype), pdist(x1, metric="dot", out_dtype=out_dtype)


def check_values(route, x1, x2, result=None):
    matrix, pairs = route.call(matrix_and_pairs, x1, x2, out_dtype=result and ms_dtype(result))
    assert matrix.dtype == pairs.dtype == (result or x1.dtype)
    assert_dots(matrix, x1, x2)
    assert_dots(pairs, x1, x1, above_diagonal)


def check_dots(route, shapes=((2, 1, 5, 7), (3, 4, 7)), dtype=np.float32):
    x1, x2 = (uniform(seed, shape, dtype) for seed, shape in enumerate(shapes))
    if not route.has_gradients:
        check_values(route, x1, x2)
        return
    weights, rows = uniform(3, reference.dot(x1, x2).shape, dtype), x1.shape[-2]
    matrix, got = route.differentiate(cdist, x1, x2, weights=weights, metric="dot")
    assert_dots(matrix, x1, x2)
    assert_dot_gradients(got, x1, x2, weights)
    weights = uniform(4, (*x1.shape[:-2], rows * (rows - 1) // 2), dtype)
    pairs, (got,) = route.differentiate(pdist, x1, weights=weights, metric="dot")
    assert matrix.dtype == pairs.dtype == dtype
    assert_dots(pairs, x1, x1, above_diagonal)
    square = reference.square_form(weights, rows)
    bounds = reference.dot_grad(np.abs(x1), np.abs(x1), -np.abs(square))
    assert_gradients([got], reference.dot_grad(x1, x1, square)[:1], bounds[:1])


def check_what_is_not_finite(route):
    """inf against 0, and against the other inf, is NaN."""
    x1, x2 = (np.round(uniform(seed, (rows, 3), scale=2)) for seed, rows in ((1, 9), (2, 20)))
    x1[0, 0], x1[1, 1], x2[0, 0], x2[1, :2], x2[2, 2] = inf, nan, -inf, (inf, -inf), inf
    check_values(route, x1, x2)
    for largest in (False, True):
        check_search(route, x1, x2, 20, metric="dot", largest=largest)


def check_products_that_overflow(route):
    x1, x2 = (
        np.float32([[2.0**70, 2.0**70, 3]]),
        np.float32([[2.0**70, -(2.0**70), 0], [2.0**60, 0, 0], [0, 0, 5]]),
    )
    assert_identical(route.call(cdist, x1, x2, metric="dot") + 0, np.float32([[0, -inf, -15]]))


def check_padding_is_ignored(route, rows=4):
    x1, x2, weights = uniform(1, (rows, 3)), uniform(2, (rows + 1, 3)), uniform(3, (rows, rows + 1))
    spare = len(padded(x1)) - rows
    got = route.gradients(cdist, padded(x1), padded(x2), weights=np.pad(weights, (0, spare)), metric="dot")
    assert_dot_gradients([values[:-spare] for values in got], x1, x2, weights)
    assert not any(values[-spare:].any() for values in got)


def check_options(route, rows=9, **options):
    """Values of both signs and of zero, with many ties. A masked row holds NaN."""
    (x1, x2), tensors = (
        lattice(rows),
        {"mask": flags(1, (2, rows, rows), 0.8), "x2_mask": np.arange(rows) != 2},
    )
    spoilt = np.where(tensors["x2_mask"][:, None], x2, np.float32(nan))
    if found := check_search(
        route, x1, spoilt, 5, tensors, uniform(4, (2, rows, 5)), metric="dot", **options
    ):
        assert_dot_gradients(found[1], x1, x2, found[0])


def check_radius_of_either_sign(route):
    x1, x2 = lattice(9)
    check_search(route, x1, x2, 9, {"radius": np.array(-2, np.float32)}, metric="dot")
    # The float32 nearest to -0.1 is below it, and that to -0.7 above.
    for radius, found in ((-0.1, 0), (-0.7, -1), (-inf, -1)):
        x = np.float32([[max(radius, -1)]])
        assert route.call(nearest, x, -np.ones_like(x), metric="dot", radius=radius)[1].item() == found


def check_both_zeros_tie(route):
    x2 = np.float32([[0, 0], [-0.0, -0.0], [1, -1], [0, -0.0], [-1, 1]])
    for largest in (False, True):
        indices = route.call(
            nearest, np.float32([[1, 1], [-1, -1]]), x2, k=5, metric="dot", largest=largest, radius=-0.0
        )[1]
        assert indices.tolist() == [[0, 1, 2, 3, 4]] * 2


def check_one_long_row(route):
    x1, x2 = (np.round(uniform(seed, (rows, 16), scale=20)) for seed, rows in ((1, 30), (2, 60)))
    x2[7] *= 1000
    check_search(route, x1, x2, 4, metric="dot")


def check_softmin_of_minus_infinity(route):
    x1, x2 = np.float32([[1], [-1]]), np.float32([[2], [inf]])
    assert_identical(route.call(softmin, x1, x2, metric="dot"), np.float32([nan, 2]))


CASES = {
    **{name_of(dtype): partial(check_dots, dtype=dtype) for dtype in FLOATS},
    **{name: partial(check_dots, shapes=shapes) for name, shapes in SHAPES.items()},
    "large": as_if_large(check_dots, ((2, 30, 9), (2, 40, 9))),
    "float32-to-float64": partial(
        check_values, x1=uniform(1, (4, 9)), x2=uniform(2, (5, 9)), result=np.float64
    ),
    "long_rows": partial(
        check_values, x1=np.full((2, 2**18), 0.3, np.float32), x2=np.ones((1, 2**18), np.float32)
    ),
    "not_finite": check_what_is_not_finite,
    "not_finite-large": as_if_large(check_what_is_not_finite),
    "overflow": check_products_that_overflow,
    "gradient-padded": check_padding_is_ignored,
    "gradient-padded-large": as_if_large(check_padding_is_ignored, 20),
    "nearest": check_options,
    "nearest-largest": partial(check_options, largest=True, radius=1, exclude_self=True),
    "nearest-large": as_if_large(check_options, 60, radius=-1, exclude_self=True),
    "radius": check_radius_of_either_sign,
    "zeros": check_both_zeros_tie,
    "one_long_row": as_if_large(check_one_long_row),
    "softmin": check_softmin_of_minus_infinity,
}
