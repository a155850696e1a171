"""radius_graph: its order, its batches, its periodic cells and its cap."""

import sys
from functools import partial
from math import inf

import numpy as np

from mindspore_cdist import radius_graph
from tests import reference
from tests.support import assert_accurate, assert_gradients, assert_identical, bfloat16, uniform
from tests.table.distances import name_of
from tests.table.routes import as_if_large

# Skewed; smaller than the radius; of a system with no atoms; and a slab.
CELLS = np.float32(
    [
        [[3, 0, 0], [4, 3, 0], [-1, 2, 4]],
        [[1, 1, 0], [0, 2, 0], [0, 1, 2]],
        5 * np.eye(3),
        [[3, 0, 1], [0, 0, 0], [0, 2, 2]],
    ]
)
BATCH = np.int32([0, 0, 0, 0, 0, 1, 3, 3, 3])


def without_cell(x, batch=None, **constants):
    return radius_graph(x, batch=batch, **constants)[:2]


def with_cell(x, cell, batch=None, **constants):
    return radius_graph(x, cell=cell, batch=batch, **constants)


def within_a_tensor(x, cell, radius):
    return radius_graph(x, radius, cell=cell, max_neighbours=sys.maxsize)


def lengths(x, cell=None, batch=None, **constants):
    return radius_graph(x, cell=cell, batch=batch, **constants)[1]


def atoms(count=9, features=3):
    """Whole numbers: inside the cells, outside them and on their faces. One is a duplicate."""
    x = np.round(uniform(3, (count, features), scale=2.4))
    x[2:3] = x[:1]
    return x


def check_edges(route, x, cell=None, batch=None, reach=9, within=inf, **constants):
    """No edge is longer than `within`, which keeps the reference small."""
    tensors = [each for each in (x, cell, batch) if each is not None]
    got = route.call(without_cell if cell is None else with_cell, *tensors, **constants)
    constants["radius"] = min(constants["radius"], within)
    edges, vectors, shifts = reference.radius_graph(x, batch=batch, cell=cell, reach=reach, **constants)
    assert_identical(got[0], edges)
    assert got[1].dtype == x.dtype
    assert_accurate(got[1], np.linalg.norm(vectors, axis=1))
    if cell is not None:
        assert_identical(got[2], shifts)


def check_scale(route, dtype, exponent):
    """A power of two changes no edge, although the squares of these lengths are out of the dtype's range."""
    scale, x, cell = 2.0**exponent, atoms(), CELLS[0]
    edges, vectors, shifts = reference.radius_graph(x, 3, cell=cell, reach=9)
    tensors = [np.asarray(np.float64(each) * scale, dtype) for each in (x, cell, 3)]
    got = route.call(within_a_tensor, *tensors)
    assert_identical(got[0], edges)
    assert_accurate(got[1], np.linalg.norm(vectors, axis=1) * scale)
    assert_identical(got[2], shifts)


def check_scales(route, dtype, exponent):
    for sign in (-1, 1):
        check_scale(route, dtype, sign * exponent)


def check_gradients(route, is_periodic=True, radius=3):
    x, rest = (
        atoms() * np.float32(1 if radius else np.arange(9)[:, None]),
        {"cell": CELLS, "batch": BATCH} if is_periodic else {},
    )
    (neighbours, centres), vectors, shifts = reference.radius_graph(x, radius or 0.5, **rest, reach=9)
    weights, sizes = uniform(1, len(vectors)), np.linalg.norm(vectors, axis=1, keepdims=True)
    by_vectors = weights[:, None] * vectors / np.where(sizes > 0, sizes, 1)
    want, bounds = ([np.zeros(x.shape), np.zeros(CELLS.shape)] for _ in range(2))
    for (dx, dcell), apply in (want, np.positive), (bounds, np.abs):
        np.add.at(dx, neighbours, apply(by_vectors))
        np.add.at(dx, centres, apply(-by_vectors))
        np.add.at(dcell, BATCH[centres], apply(shifts[:, :, None] * by_vectors[:, None]))
    got = route.gradients(lengths, x, *rest.values(), weights=weights, radius=radius or 0.5)[:2]
    assert_gradients(got, want[: len(got)], bounds)


CASES = {
    "one_cloud-large": as_if_large(check_edges, atoms(40, 5), radius=3),
    "nearest": lambda route: check_edges(route, atoms(), batch=BATCH, radius=inf, max_neighbours=2),
    "periodic_batch-large": as_if_large(check_edges, atoms(), CELLS, BATCH, radius=3, max_neighbours=14),
    "periodic": lambda route: check_edges(route, atoms(), CELLS[0], radius=3),
    "one_cell_in_2d": lambda route: check_edges(route, atoms(9, 2), CELLS[0, :2, :2], BATCH, radius=3),
    **{
        name_of(dtype): partial(check_edges, x=atoms().astype(dtype), radius=3)
        for dtype in (bfloat16, np.float64)
    },
    "capped_far_beyond_the_cell": lambda route: check_edges(
        route, atoms(), CELLS, BATCH, radius=1000, max_neighbours=4, within=4
    ),
    "scales": partial(check_scales, dtype=np.float32, exponent=100),
    "scales-float64": partial(check_scales, dtype=np.float64, exponent=900),
    "no_features": partial(check_edges, x=atoms(3, 0), radius=1),
    "no_edges": partial(check_edges, x=atoms(2), radius=0.5),
    "no_atoms": partial(check_edges, x=atoms(0), cell=CELLS[0], radius=1),
    "gradient": check_gradients,
    "gradient-no_edges": partial(check_gradients, is_periodic=False, radius=0),
}
