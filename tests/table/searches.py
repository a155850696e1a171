"""Checks that every route must pass: of nearest's options, the cosine, and inputs that are used twice."""

from math import inf, nan

import numpy as np

from mindspore_cdist import cdist, diagflat, nearest, pdist, softmin
from tests import reference
from tests.support import (
    Call,
    Gradients,
    assert_accurate,
    assert_close,
    assert_identical,
    call,
    gradients,
    last_place,
    run,
    uniform,
)


def flags(seed, shape, share=0.6):
    return np.asarray(uniform(seed, shape) < 2 * share - 1)


# For pairs [2, n, n]: the tensors and the constants.
OPTIONS = {
    "pair mask": lambda n: ({"mask": flags(1, (n, n))}, {}),
    "query mask": lambda n: ({"mask": flags(1, (2, n, 1))}, {"p": 1}),
    "column mask": lambda n: ({"mask": flags(1, (2, 1, n)), "x2_mask": flags(2, (n,))}, {"squared": True}),
    "exclude_self": lambda n: ({}, {"exclude_self": True}),
    "radius": lambda n: ({}, {"radius": 2.0}),
    "largest": lambda n: ({}, {"largest": True}),
    "few pairs": lambda n: ({"mask": flags(1, (2, n, n), 2 / n)}, {"exclude_self": True}),
    "everything": lambda n: (
        {"mask": flags(1, (2, n, n)), "x2_mask": flags(2, (2, n), 0.9), "radius": np.array(6.5, np.float32)},
        {"exclude_self": True, "largest": True, "squared": True},
    ),
}


def lattice(rows, features=4):
    """Whole numbers, so that every route finds the same ties. x1 has a batch, and x2 is its first entry."""
    x1 = np.round(uniform(3, (2, rows, features), scale=1.6))
    x1[0, 3] = x1[0, 1]
    return x1, x1[0].copy()


def with_named_tensors(function, names, **constants):
    """`function`, with tensors for these of its keyword arguments after x1 and x2."""
    places = {name: place for place, name in enumerate(names)}

    def positional(x1, x2, *tensors):
        return function(x1, x2, **{name: tensors[place] for name, place in places.items()}, **constants)

    return positional


def want_neighbours(x1, x2, k, p=2, squared=False, metric="minkowski", **options):
    matrix = reference.cosine(x1, x2) if metric == "cosine" else reference.cdist(x1, x2, p, squared)
    return reference.best(matrix, k, **options)


def check_option(name, rows=9, k=4, dynamic=None):
    """Values and gradients. Rows that are in no admitted pair hold NaN."""
    (x1, x2), (tensors, constants) = lattice(rows), OPTIONS[name](rows)
    want, order = want_neighbours(x1, x2, k, **tensors, **constants)
    weights = uniform(4, want.shape)
    metric = {"p": constants.get("p", 2), "squared": constants.get("squared", False)}
    slopes = reference.nearest_grad(x1, x2, order, weights=weights, **metric)
    counts = reference.admitted((2, rows, rows), tensors.get("x2_mask"), tensors.get("mask"))
    x1[~counts.any(-1)], x2[~counts.any((0, 1))] = nan, nan

    search = with_named_tensors(nearest, tensors, k=k, **constants)
    distances, indices = call(search, x1, x2, *tensors.values(), dynamic=dynamic)
    assert_identical(indices, order)
    assert_accurate(distances, want)

    def found(*inputs):
        return search(*inputs)[0]

    got = run(Gradients(Call(found)), weights, x1, x2, *tensors.values(), dynamic=dynamic)
    for values, exact in zip(got, slopes):
        assert_close(values, exact, atol=1e-5 * np.abs(exact).max())


def check_padding(rows, dynamic=None):
    x1, x2 = uniform(1, (2, 3, 4)), uniform(2, (rows, 4))

    def both_ways(x1, x2, mask):
        return nearest(x1, x2, 5, radius=inf), nearest(x1, x2, 5, mask=mask, largest=True)

    mask = flags(1, (3, rows))
    wanted = want_neighbours(x1, x2, 5), want_neighbours(x1, x2, 5, mask=mask, largest=True)
    for (distances, indices), (want, order) in zip(call(both_ways, x1, x2, mask, dynamic=dynamic), wanted):
        assert_identical(indices, order)
        assert_accurate(distances, want)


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
    return cdist(x1, x2, metric="cosine"), pdist(x2, metric="cosine"), nearest(x1, x2, 3, metric="cosine")


def assert_all_cosines(got, x1, x2):
    matrix, pairs, (distances, indices) = got
    exact = reference.cosine(x1, x2)
    assert_cosines(matrix, exact)
    assert_cosines(pairs, reference.cosine(x2, x2)[(..., *np.triu_indices(x2.shape[-2], 1))])
    assert_cosines(distances, np.sort(exact)[..., :3])
    assert_cosines(distances, np.take_along_axis(exact, indices, -1))
    assert (matrix[..., 0, np.isfinite(x2).all(-1)] == 1).all()
    assert indices[0].tolist() == [0, 1, 2]


def check_cosines(rows=9, features=5, dynamic=None, **scales):
    x1, x2 = directions(rows, features, **scales)
    x1[6, 1], x2[7, 0] = inf, nan
    assert_all_cosines(call(cosines, x1, x2, dynamic=dynamic), x1, x2)


def check_cosine_gradients(rows=9, features=5, dynamic=None):
    """A row of NaN with weight 0 adds nothing. An error is relative to the weights over the row's length."""
    x1, x2 = directions(rows, features, largest_exponent=40)
    above = np.triu_indices(rows, 1)
    weights, mask = uniform(1, (rows, rows)), np.arange(rows) != 7
    weights[7], weights[:, 7] = 0, 0
    picks = call(nearest, x1, x2, k=rows, metric="cosine")[1]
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

    def found(x1, x2, mask):
        return nearest(x1, x2, 3, metric="cosine", x2_mask=mask)[0]

    got = [
        run(Gradients(Call(cdist, metric="cosine")), weights, x1, x2, dynamic=dynamic),
        run(Gradients(Call(pdist, metric="cosine")), weights[above], x2, dynamic=dynamic),
        run(Gradients(Call(found)), of_picks, x1, x2, mask, dynamic=dynamic),
    ]
    for slopes, want in zip(got, wanted):
        for values, exact, bound in zip(slopes, want, bounds[-len(want) :]):
            assert_close(values, exact, atol=bound)


def check_pdist_options(dtype, out_dtype, wide):
    x, weights = uniform(1, (6, 5), dtype), uniform(2, (15,), wide)
    got = call(pdist, x, squared=True, out_dtype=out_dtype)
    assert got.dtype == wide
    assert_close(got, reference.pdist(x) ** 2, rtol=1e-5)
    (gradient,) = run(Gradients(Call(pdist, squared=True, out_dtype=out_dtype)), weights, x)
    (want, _), (bound, _) = reference.cdist_grad_with_bounds(x, x, 2, True, reference.square_form(weights, 6))
    assert_close(gradient, want, atol=1e-5 * bound + last_place(want, dtype))


def check_shared_inputs():
    """Each input is also used before the operator, in a second call of it, and after it."""
    x1, x2 = uniform(1, (5, 3)), uniform(2, (5, 3))
    operators = (
        lambda a, b: cdist(a, b),
        lambda a, b: cdist(a, b, 1),
        lambda a, b: cdist(a, b, metric="cosine"),
        lambda a, b: pdist(a) + pdist(b),
        lambda a, b: nearest(a, b, 2)[0],
        lambda a, b: softmin(a, b),
        lambda a, b: diagflat(a) + diagflat(b),
    )
    for operator in operators:

        def among_others(a, b, operator=operator):
            return (2 * a + 3 * b).sum() + operator(a, b).sum() + operator(a, b).sum() + (a + b).sum()

        alone = gradients(operator, x1, x2)
        for got, once, others in zip(gradients(among_others, x1, x2), alone, (3, 4)):
            assert_close(got, 2 * once + others, atol=1e-5)
