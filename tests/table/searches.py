"""nearest: its order, its ties and each of its options."""

from functools import partial
from math import inf, nan

import mindspore as ms
import numpy as np

from mindspore_cdist import nearest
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
from tests.table.distances import NORMS, SHAPES, name_of
from tests.table.hard_rows import assert_sorted
from tests.table.routes import as_if_large

# For pairs [2, n, n]: the tensors and the constants.
OPTIONS = {
    "pair mask": lambda n: ({"mask": flags(1, (n, n))}, {}),
    "query mask": lambda n: ({"mask": flags(1, (2, n, 1))}, {"p": 1}),
    "column mask": lambda n: ({"mask": flags(1, (2, 1, n)), "x2_mask": flags(2, (n,))}, {"squared": True}),
    "exclude_self": lambda n: ({}, {"exclude_self": True}),
    "radius": lambda n: ({}, {"radius": 2.0}),
    "radii": lambda n: ({"radius": np.round(uniform(5, (2, n), scale=2, shift=2))}, {}),
    "largest": lambda n: ({}, {"largest": True}),
    "few pairs": lambda n: ({"mask": flags(1, (2, n, n), 2 / n)}, {"exclude_self": True}),
    "everything": lambda n: (
        {
            "mask": flags(1, (2, n, n)),
            "x2_mask": flags(2, (2, n), 0.9),
            "radius": np.float32(6.5 - np.arange(n) % 3),
        },
        {"exclude_self": True, "largest": True, "squared": True},
    ),
}


def lattice(rows, features=4):
    """Whole numbers, so that every route finds the same ties. x1 has a batch, and x2 is its first entry."""
    x1 = np.round(uniform(3, (2, rows, features), scale=1.6))
    x1[0, 3] = x1[0, 1]
    return x1, x1[0].copy()


def want_neighbours(x1, x2, k, p=2, squared=False, metric="minkowski", **options):
    matrix = reference.matrix(x1, x2, p, squared, metric)
    # Rounded, so that equal sums tie whatever the order of their terms.
    return reference.best(
        reference.rounded(matrix, np.float64 if x1.dtype == np.float64 else np.float32), k, **options
    )


def check_search(route, x1, x2, k, tensors=None, weights=None, **constants):
    """For rows on which no rounding can change the order.

    Given weights for the distances, it returns them as a matrix of pairs, and any gradients of x1 and x2.
    """
    tensors = tensors or {}
    want, order = want_neighbours(x1, x2, k, **tensors, **constants)
    search, inputs = with_named_tensors(nearest, tensors, k=k, **constants), (x1, x2, *tensors.values())
    if weights is None:
        (distances, indices), gradients = route.call(search, *inputs), None
    else:
        (distances, indices), gradients = route.differentiate(search, *inputs, weights=weights)
    assert_identical(indices, order)
    assert distances.dtype == x1.dtype
    assert_accurate(distances, want)
    return gradients and (reference.scattered(weights, order, x2.shape[-2]), gradients[:2])


def with_nan_where_unused(x1, x2, tensors):
    """NaN in the rows that are in no admitted pair."""
    counts = reference.admitted((*x1.shape[:-1], len(x2)), tensors.get("x2_mask"), tensors.get("mask"))
    x1, x2 = x1.copy(), x2.copy()
    x1[~counts.any(-1)], x2[~counts.any((0, 1))] = nan, nan
    return x1, x2


def check_option(route, name, rows=9, k=4, dtype=np.float32):
    """Values and gradients."""
    (x1, x2), (tensors, constants) = (x.astype(dtype) for x in lattice(rows)), OPTIONS[name](rows)
    padded, weights = with_nan_where_unused(x1, x2, tensors), uniform(4, (2, rows, k), dtype)
    if found := check_search(route, *padded, k, tensors, weights, **constants):
        norm = constants.get("p", 2), constants.get("squared", False)
        assert_gradients(found[1], *reference.cdist_grad_with_bounds(x1, x2, *norm, found[0]))


def check_gradient_of_an_empty_place(route):
    """Row 0 is masked NaN, and the place is empty because of the radius, so its distance was finite."""
    x1, x2 = np.float32([[0, 0]]), np.float32([[nan, nan], [3, 4], [30, 40]])
    search = with_named_tensors(nearest, ["x2_mask"], k=2, radius=6.0)
    dx1, dx2 = route.gradients(search, x1, x2, np.array([False, True, True]), weights=np.float32([[1, 1]]))[
        :2
    ]
    assert_accurate(np.concatenate([dx1, dx2]), np.float32([[-3, -4], [0, 0], [3, 4], [0, 0]]) / 5)


def check_ties_and_radius(route, rows=30, **norm):
    """Many rows lie exactly on the radius."""
    x1, x2 = lattice(rows)
    radius = 5 if norm.get("squared") else 2
    check_search(route, x1, x2, rows // 6, radius=inf, **norm)
    check_search(route, x1, x2, rows, radius=radius, **norm)


def check_rows_on_the_radius(route, **norm):
    x2 = np.float32([[2, 3, 6], [7, 0, 0], [6, 2, 3], [0, 7, 1], [1, 4, 8], [4, 4, 7], [9, 0, 0]])
    for radius in (7, 9):
        check_search(route, 0 * x2[:1], x2, 7, radius=radius**2 if norm else radius, **norm)


def check_roots_on_the_radius(route):
    check_search(
        route,
        np.zeros((1, 2), np.float32),
        np.float32([[1, 25], [36, 0], [9, 9], [4, 16]]),
        4,
        p=0.5,
        radius=36,
    )


def check_images(route, **options):
    """Long rows of a few grey levels, whose distances often tie."""
    x = np.round(uniform(1, (70, 64), scale=0.6, shift=0.5) ** 3 * 2)
    check_search(route, x[:40], x[10:], 6, **options)


def check_sorted_as_returned(route, rows=40, **options):
    """The distances are a few last places apart, so that a second way of measuring them would disagree."""
    x2 = uniform(2, (rows, 20), np.float64)
    x2 = (x2 / np.linalg.norm(x2, options.get("p", 2), -1, keepdims=True)).astype(np.float32)
    x1 = uniform(1, (30, 20), scale=1e-7)
    distances, indices = route.call(nearest, x1, x2, k=8, **options)
    assert_sorted(distances, indices, options.get("largest", False))
    exact = reference.cdist(x1, x2, options.get("p", 2))
    assert_accurate(distances, np.take_along_axis(exact, indices, -1))


def check_both_ends(route, dtype, largest):
    """The largest floats, the smallest normal ones, inf, NaN and a row that is left out, all in one row."""
    info = np.finfo(dtype)
    steps = np.arange(5, dtype=dtype)
    x2 = np.concatenate(
        [
            [nan, inf],
            info.max * (1 - steps * info.epsneg),
            info.tiny * (2 - steps * info.eps),
            [0, -inf, nan, 1],
        ]
    )
    x2, x2_mask = x2.astype(dtype)[:, None], np.arange(len(x2)) != 0
    check_search(route, np.zeros((1, 1), dtype), x2, len(x2), {"x2_mask": x2_mask}, p=1, largest=largest)


def check_what_is_not_finite(route, k, p=1):
    """Many ties, rows at distance inf and NaN, and a mask that leaves one batch entry too few rows."""
    random = np.random.RandomState(0)
    x1, x2 = (random.randint(0, 2, shape).astype(np.float32) for shape in ((40, 2), (3, 50, 2)))
    x2[:, 1, 0], x2[:, 4, 0], x1[2, 1] = nan, inf, nan
    mask = random.rand(3, 50) < 0.9
    mask[1, 9:], mask[1, :9] = False, True
    check_search(route, x1, x2, k, {"x2_mask": mask}, p=p)


def check_padding(route, rows):
    x1, x2 = uniform(1, (2, 3, 4)), uniform(2, (rows, 4))
    check_search(route, x1, x2, 5, radius=inf)
    check_search(route, x1, x2, 5, {"mask": flags(1, (3, rows))}, largest=True)


def check_shapes(route, shapes):
    x1, x2 = (np.round(uniform(seed, shape, scale=2)) for seed, shape in enumerate(shapes))
    check_search(route, x1, x2, 2, radius=inf)


def check_mask_of_whole_entries(route, mask):
    check_search(route, *lattice(5), 2, {"x2_mask": np.array(mask)})


def check_radius_before_rounding(route):
    def within(x1, x2, out_dtype):
        return tuple(
            [nearest(x1, x2, 3, radius=radius, out_dtype=out_dtype)[1] for radius in (0, 1, 1.0002, 0.1)]
        )

    x2 = np.array([[0, 0], [1, 2**-6], [1, 0]])  # float16 rounds the second distance, 1.00012, to 1.
    for dtype in (np.float16, np.float32):
        got = route.call(within, np.zeros((1, 2), dtype), x2.astype(dtype), out_dtype=ms.float16)
        assert [indices[0].tolist() for indices in got] == [[0, -1, -1], [0, 2, -1], [0, 2, 1], [0, -1, -1]]
    assert route.call(nearest, np.float32([[0]]), np.float32([[0.1]]), radius=0.1)[1].item() == -1


def check_radius_is_not_rounded(route):
    x = np.float32([[1]])
    for largest in (False, True):
        search = route.compiled(
            with_named_tensors(nearest, ["radius"], largest=largest), x, 0 * x, np.array(1.0)
        )
        assert [search(x, 0 * x, np.array(each))[1].item() for each in (1.0, 1 - 1e-12)] == [0, -1]


def check_float64_result(route):
    """Only its digits tell these rows apart, and show that the first is beyond the radius."""
    x1, x2 = np.float32([[0, 0]]), np.float32([[1, 2e-5], [1, 1e-5], [1, 0]])
    distances, indices = route.call(nearest, x1, x2, k=3, radius=1 + 2**-33, out_dtype=ms.float64)
    assert indices.tolist() == [[2, 1, -1]]
    assert_accurate(distances, np.append(reference.cdist(x1, x2[:0:-1]), [[inf]], 1))


CASES = {
    **{name: partial(check_option, name=name) for name in OPTIONS},
    **{
        f"{name}-large": as_if_large(check_option, name, rows=40)
        for name in ("query mask", "column mask", "few pairs", "radii", "everything")
    },
    **{
        f"everything-{name_of(dtype)}": partial(check_option, name="everything", dtype=dtype)
        for dtype in (bfloat16, np.float16, np.float64)
    },
    **{
        f"ties-{name}": partial(check_ties_and_radius, **NORMS[name])
        for name in ("p=0", "p=1", "p=2", "p=3", "p=inf", "squared")
    },
    **{
        f"ties-{name}-large": as_if_large(check_ties_and_radius, 42, **NORMS[name])
        for name in ("p=2", "squared")
    },
    "gradient-empty_place": check_gradient_of_an_empty_place,
    "on_the_radius": check_rows_on_the_radius,
    "on_the_radius-squared": partial(check_rows_on_the_radius, squared=True),
    "on_the_radius-p=0.5": check_roots_on_the_radius,
    "images": check_images,
    "images-large": as_if_large(check_images, radius=7),
    "sorted": check_sorted_as_returned,
    "sorted-large": as_if_large(check_sorted_as_returned, 60),
    "sorted-p=1.5-largest": partial(check_sorted_as_returned, p=1.5, largest=True),
    **{
        f"ends-{'largest' if largest else 'nearest'}-{name_of(dtype)}": partial(
            check_both_ends, dtype=dtype, largest=largest
        )
        for dtype in (np.float32, np.float64)
        for largest in (False, True)
    },
    **{f"not_finite-k={k}": as_if_large(check_what_is_not_finite, k) for k in (1, 12, 50)},
    **{f"padding-{rows}_rows": partial(check_padding, rows=rows) for rows in (0, 1, 4)},
    **{name: partial(check_shapes, shapes=shapes) for name, shapes in SHAPES.items()},
    **{
        f"x2_mask-rank_{np.ndim(mask)}": partial(check_mask_of_whole_entries, mask=mask)
        for mask in (True, [False], [[True], [False]])
    },
    "radius-before_rounding": check_radius_before_rounding,
    "radius-unrounded": check_radius_is_not_rounded,
    "float32-to-float64": check_float64_result,
}
