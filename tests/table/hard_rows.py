"""Rows on which a matrix product would cancel, and checks of the distances on them."""

from math import inf, nan

import numpy as np

from mindspore_cdist import cdist, nearest, pdist
from tests import reference
from tests.support import assert_accurate, assert_close, assert_identical, uniform
from tests.table.routes import as_if_large


def _clusters(rows, random, spread):
    return 50 * np.cos(np.arange(rows.shape[1]) * random.integers(1, 6, (len(rows), 1))) + spread * rows


def _with(rows, step, value, column=slice(None)):
    rows[::step, column] = value
    return rows


HARD = {
    "random": lambda rows, random: rows,
    "offset": lambda rows, random: rows + 1e5,
    "clusters": lambda rows, random: _clusters(rows, random, 1),
    "tight_clusters": lambda rows, random: _clusters(rows, random, 1e-5),
    "duplicates": lambda rows, random: _clusters(rows, random, 0),
    "all_equal": lambda rows, random: np.full_like(rows, 0.1),
    "lattice": lambda rows, random: np.round(rows / 2),
    "zero_padding": lambda rows, random: _with(rows + 10, 3, 0),
    "outliers": lambda rows, random: _with(rows, 17, 1e17, 0),
    "nan": lambda rows, random: _with(rows, 17, nan, 1),
    "inf": lambda rows, random: _with(_with(_with(rows, 7, inf, 0), 11, -inf, 0), 13, inf, 1),
    # CANN's differences are not scaled, so on Ascend these two overflow and underflow.
    "huge": lambda rows, random: rows * 1e30,
    "tiny": lambda rows, random: rows * 1e-30,
}


def hard_rows(kind, rows=45, columns=70, features=9):
    """Two sets, which share a few rows."""
    random = np.random.default_rng(0)
    both = HARD[kind](random.normal(size=(rows + columns, features)), random).astype(np.float32)
    both[rows + 2 : rows + 5] = both[1:4]
    return both[:rows], both[rows:]


def assert_distances(got, want):
    assert_accurate(got, want)
    assert not got[want == 0].any()


def assert_sorted(distances, indices, largest=False):
    """By the distances as they are returned, then by index, with NaN and then the empty places last."""
    order = np.lexsort((indices, -distances if largest else distances, indices < 0))
    assert_identical(np.take_along_axis(indices, order, -1), indices)


def assert_neighbours(got, x1, x2, k, mask=None):
    """Near ties may round either way, so indices are judged by their distances. True ties keep order."""
    (distances, indices), matrix = got, reference.cdist(x1, x2)
    want, order = reference.smallest(reference.rounded(matrix, np.float32), k, mask)
    assert_distances(distances, want)
    assert_identical(indices < 0, order < 0)
    assert_sorted(distances, indices)
    assert_distances(distances, np.where(indices < 0, inf, np.take_along_axis(matrix, indices, -1)))
    is_tied = np.take_along_axis(matrix, indices, -1) == np.take_along_axis(matrix, order, -1)
    assert_identical(indices[is_tied | ~np.isfinite(want)], order[is_tied | ~np.isfinite(want)])


def _everything(x1, x2, mask, k):
    return cdist(x1, x2), pdist(x2), *nearest(x1, x2, k, x2_mask=mask)


def check_values(route, x1, x2, k=3):
    mask = uniform(1, x2.shape[:-1]) > -0.8
    matrix, pairs, *neighbours = route.call(_everything, x1, x2, mask, k=k)
    assert_distances(matrix, reference.cdist(x1, x2))
    assert_distances(pairs, reference.pdist(x2))
    assert_neighbours(neighbours, x1, x2, k, mask)


def check_gradients(route, x1, x2, squared=False):
    """Rows that are not finite get weight 0. A product's error is relative to a row's largest sum."""
    exact = reference.cdist(x1, x2)
    weights = np.where(np.isfinite(exact), uniform(2, exact.shape), 0).astype(np.float32)
    finite = (np.nan_to_num(x, posinf=0, neginf=0) for x in (x1, x2))
    want, bounds = reference.cdist_grad_with_bounds(*finite, 2, squared, weights)
    for got, values, bound in zip(
        route.gradients(cdist, x1, x2, weights=weights, squared=squared), want, bounds
    ):
        assert_close(got, values, atol=1e-5 * bound.max(-1, keepdims=True))


def check_hard_rows(route, x1, x2):
    check_values(route, x1, x2)
    if route.has_gradients:
        check_gradients(route, x1, x2)


def check_kinds(route, kinds, check=check_hard_rows, **settings):
    """In one case, since they have one shape and so share what is compiled."""
    for kind in kinds:
        print(kind)  # For the report of a failure.
        check(route, *hard_rows(kind), **settings)


def _batches(shape1, shape2):
    x1, x2 = uniform(1, shape1, shift=1000), uniform(2, shape2, shift=1000)
    x2[..., 7, :] = x1.reshape(-1, shape1[-1])[-1]
    return x1, x2


# Queries at and near the centre, and one row that is far shorter than the others.
_SHORT = np.float32([[0, 0], [1e-6, 0]]), np.float32([[1, 1], [-1, -1], [1, -1], [-1, 1], [-1.5e-6, 0]])

CASES = {
    "kinds": as_if_large(check_kinds, [kind for kind in HARD if kind not in ("huge", "tiny")]),
    "huge_and_tiny": as_if_large(check_kinds, ["huge", "tiny"]),
    "gradient-squared": as_if_large(
        check_kinds, ["offset", "tight_clusters", "inf"], check_gradients, squared=True
    ),
    "short_row": as_if_large(check_hard_rows, *_SHORT),
    "batches": as_if_large(check_hard_rows, *_batches((2, 1, 6, 5), (3, 30, 5))),
    "batch_of_queries": as_if_large(check_hard_rows, *_batches((2, 3, 2, 5), (30, 5))),
    "batch_of_one": as_if_large(check_hard_rows, *_batches((6, 5), (1, 1, 30, 5))),
}
