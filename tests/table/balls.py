"""ball_query: its order, its counts, its padding and its options."""

from functools import partial
from math import inf, nan

import numpy as np

from mindspore_cdist import ball_query
from tests import reference
from tests.support import (
    assert_accurate,
    assert_gradients,
    assert_identical,
    bfloat16,
    flags,
    uniform,
    with_named_tensors,
)
from tests.table.distances import SHAPES, name_of
from tests.table.routes import as_if_large
from tests.table.searches import lattice, with_nan_where_unused

# For pairs [2, n, n]: the tensors and the constants.
OPTIONS = {
    "plain": lambda n: ({}, {"radius": 2}),
    "query mask": lambda n: ({"mask": flags(1, (2, n, 1))}, {"radius": 4.0, "p": 1, "pad_with_first": True}),
    "everything": lambda n: (
        {
            "mask": flags(1, (2, n, n)),
            "x2_mask": flags(2, (2, n), 0.9),
            "radius": np.float32(np.arange(n) % 9),
        },
        {"exclude_self": True, "squared": True, "pad_with_first": True},
    ),
}


def check_ball(route, x1, x2, k, tensors=None, weights=None, **constants):
    """For rows that no rounding can move across the radius. Returns the indices, and any gradients."""
    tensors = tensors or {}
    options = {**tensors, **constants}
    norm = {name: options.pop(name) for name in ("p", "squared", "metric") if name in options}
    want = reference.ball(reference.matrix(x1, x2, **norm), k=k, **options)
    search, inputs = with_named_tensors(ball_query, tensors, k=k, **constants), (x1, x2, *tensors.values())
    if weights is None:
        (distances, indices, counts), gradients = route.call(search, *inputs), None
    else:
        (distances, indices, counts), gradients = route.differentiate(search, *inputs, weights=weights)
    assert_identical(indices, want[1])
    assert_identical(counts, want[2])
    assert distances.dtype == x1.dtype
    assert_accurate(distances, want[0])
    return indices, gradients


def check_option(route, name, rows=12, dtype=np.float32, has_gradients=True):
    (x1, x2), (tensors, constants) = (x.astype(dtype) for x in lattice(rows)), OPTIONS[name](rows)
    weights = uniform(4, (2, rows, 3), dtype) if has_gradients else None
    order, got = check_ball(route, *with_nan_where_unused(x1, x2, tensors), 3, tensors, weights, **constants)
    if got:
        problem = x1, x2, constants.get("p", 2), constants.get("squared", False)
        want = reference.cdist_grad(*problem, reference.scattered(weights, order, rows))
        # A padded place's weight may cancel its first row's.
        sizes = reference.scattered(np.abs(weights), order, rows)
        assert_gradients(got[:2], want, reference.cdist_grad_with_bounds(*problem, sizes)[1])


def check_infinite_radius(route):
    """It admits inf, and never NaN. `k` exceeds the rows."""
    x2 = np.float32([[nan], [3], [inf], [1]])
    check_ball(route, np.float32([[0], [nan]]), x2, 6, radius=inf, p=1)


def check_shapes(route, shapes):
    x1, x2 = (np.round(uniform(seed, shape, scale=2)) for seed, shape in enumerate(shapes))
    check_ball(route, x1, x2, 2, radius=3)


CASES = {
    "plain": partial(check_option, name="plain", has_gradients=False),
    "query mask": partial(check_option, name="query mask", has_gradients=False),
    "everything-large": as_if_large(check_option, "everything", rows=30),
    **{
        f"plain-{name_of(dtype)}": partial(check_option, name="plain", dtype=dtype, has_gradients=False)
        for dtype in (bfloat16, np.float64)
    },
    "dot": lambda route: check_ball(route, *lattice(9), 3, radius=-1, metric="dot"),
    "cosine": lambda route: check_ball(route, *lattice(9), 3, radius=0.61, metric="cosine"),
    "infinite_radius": check_infinite_radius,
    **{name: partial(check_shapes, shapes=SHAPES[name]) for name in ("mixed_ranks", "no_queries", "no_rows")},
}
