"""radius_graph: its order, its batches, its periodic cells and its cap."""

import sys
from functools import partial
from math import inf, nan

import numpy as np
import pytest

from mindspore_cdist import radius_graph
from tests import reference
from tests.support import assert_accurate, assert_close, assert_gradients, assert_identical, bfloat16, uniform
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


def padded(x, cell, batch, mask, **constants):
    edges, distances, shifts = radius_graph(x, cell=cell, batch=batch, mask=mask, **constants)
    return distances, edges, shifts


def check_padded(route, masks, radius=2.6, max_edges=None, filler=2.6, **constants):
    """One graph serves every mask. A masked row holds NaN, and -1 as its batch."""
    constants |= {"radius": radius, "max_edges": max_edges}
    for mask in np.array(masks, bool):
        x, batch, rows = (
            np.where(mask[:, None], atoms(), np.float32(nan)),
            np.where(mask, BATCH, -1),
            np.flatnonzero(mask),
        )
        edges, vectors, shifts = reference.radius_graph(
            x[mask], radius, BATCH[mask], CELLS, constants.get("max_neighbours"), 9
        )
        edges, sizes = rows[edges], np.linalg.norm(vectors, axis=1)
        spare = (max_edges or len(sizes)) - len(sizes)
        weights = uniform(1, len(sizes) + spare)
        got, gradients = route.differentiate(padded, x, CELLS, batch, mask, weights=weights, **constants)
        assert_identical(got[1], np.pad(edges, [(0, 0), (0, spare)], constant_values=-1))
        assert_accurate(got[0][: len(sizes)], sizes)
        assert_identical(got[0][len(sizes) :], np.full(spare, filler, np.float32))
        assert_identical(got[2], np.pad(shifts, [(0, spare), (0, 0)]))
        forces = (weights[: len(sizes)] / np.where(sizes > 0, sizes, 1))[:, None] * vectors
        by_cell = reference.segment_sum(shifts[:, :, None] * forces[:, None], BATCH[edges[1]], len(CELLS))
        by_x = reference.segment_sum(forces, edges[0], len(x)) - reference.segment_sum(
            forces, edges[1], len(x)
        )
        assert_close(gradients[0], by_x, atol=1e-5)
        assert_close(gradients[1], by_cell, atol=1e-5)


def check_too_many_edges(route):
    """Exactly as many fit. An empty edge is not infinitely long."""
    x, search = atoms(4), {"radius": inf, "max_edges": 8}
    edges, distances = route.call(without_cell, x, np.int32([0, 0, 0, 1]), **search)
    assert edges[:, 5:].tolist() == [[1, -1, -1], [2, -1, -1]] and distances[6:].tolist() == [1, 1]
    assert route.call(without_cell, x, np.int32([0, 0, 1, 1]), radius=inf, max_edges=4)[0].min() == 0
    with pytest.raises((ValueError, RuntimeError), match="there are 12 edges, but 'max_edges' is 8"):
        route.call(without_cell, x, np.int32([0, 0, 0, 0]), **search)


def check_only_empty_edges(route):
    edges, distances, shifts = route.call(with_cell, atoms(0), CELLS[0], radius=0, max_edges=2)
    assert (
        edges.tolist() == [[-1, -1]] * 2 and distances.tolist() == [1, 1] and shifts.tolist() == [[0] * 3] * 2
    )


MASKS = [[0, 1, 1, 0, 1, 1, 1, 0, 1], [0] * 9, [1] * 9]
CASES = {
    "mask": partial(check_padded, masks=MASKS, max_neighbours=5),
    "max_edges": partial(check_padded, masks=MASKS, max_edges=150),
    "max_edges-exceeded": check_too_many_edges,
    "max_edges-no_atoms": check_only_empty_edges,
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
