"""gather, segment_sum and edge_vectors: their shapes, their empty places and their accuracy."""

from functools import partial
from math import inf, nan

import numpy as np
import pytest

from mindspore_cdist import edge_vectors, gather, segment_sum
from tests import reference
from tests.support import assert_accurate, assert_close, assert_identical, bfloat16, last_place, uniform
from tests.table.distances import name_of
from tests.table.radius_graphs import BATCH, CELLS, atoms

# The batch, the rows or the count, the places and the features.
SHAPES = {
    "matrix": ((), 4, (9,), (3,)),
    "batch": ((2, 3), 5, (4, 2), (2, 3)),
    "vector": ((), 40, (3,), ()),
    "one_place_each": ((3,), 4, (), ()),
    "scalar": ((), 4, (), ()),
    "rank_8": ((2, 1, 2), 3, (2, 1, 2), (1, 2)),
    "no_places": ((2,), 3, (0,), (2,)),
    "no_rows": ((), 0, (3,), (2,)),
    "no_features": ((), 3, (2,), (0,)),
    "no_batch": ((0,), 3, (2,), (2,)),
}
# A graph under portable() and an ONNX file refuse an index by a read or a broadcast that cannot work.
UNNAMED = "does not index into|broadcast|Eltwise"


def some_indices(seed, shape, rows, dtype=np.int64):
    return np.asarray(np.random.RandomState(seed).randint(-1, rows, shape), dtype)


def both(x, indices, values, count, batch_dims):
    return gather(x, indices, batch_dims), segment_sum(values, indices, count, batch_dims)


def both_in_a_loss(x, values, indices, batch_dims):
    """The gradients of the first result hold each operator's."""
    rows, sums = both(x, indices, values, x.shape[batch_dims], batch_dims)
    return rows + gather(sums + sums, indices, batch_dims), rows, sums


def operands(shapes, dtype=np.float32, index_dtype=np.int64):
    """Whole numbers, with NaN wherever nothing may be read."""
    batch, rows, places, features = shapes
    indices, rank = some_indices(3 * (places != ()), batch + places, rows, index_dtype), len(batch)
    x, values = (
        np.asarray(np.round(uniform(1, batch + middle + features, scale=3)), dtype)
        for middle in ((rows,), places)
    )
    values[indices < 0] = nan
    x[reference.segment_sum(np.ones(indices.shape), indices, rows, rank) == 0] = nan
    return x, values, indices, {"count": rows, "batch_dims": rank}


def check_both(route, shapes, dtype=np.float32, index_dtype=np.int64):
    x, values, indices, settings = operands(shapes, dtype, index_dtype)
    take = partial(reference.gather, indices=indices, batch_dims=settings["batch_dims"])
    add = partial(reference.segment_sum, indices=indices, **settings)
    if dtype == bfloat16 or not route.has_gradients:  # The CPU cannot multiply bfloat16.
        rows, sums = route.call(both, x, indices, values, **settings)
    else:
        weights = np.asarray(np.round(uniform(2, values.shape, scale=2)), dtype)
        (_, rows, sums), gradients = route.differentiate(
            both_in_a_loss, x, values, indices, weights=weights, batch_dims=settings["batch_dims"]
        )
        assert_close(gradients[0], add(weights))
        assert_close(gradients[1], take(2 * add(weights)))
    assert_identical(rows, take(x))
    assert sums.dtype == dtype
    assert_close(sums, add(values))


def each_gathered(indices, *tables):
    return tuple([gather(x, indices) for x in tables])


def check_copies(route, dtypes):
    indices = np.int32([2, -1, 0, 1, 2])
    tables = [
        np.array([np.iinfo(dtype).min, 1, np.iinfo(dtype).max], dtype)
        if np.dtype(dtype).kind in "iu"
        else np.array([-0.0, nan, inf]).astype(dtype)
        for dtype in dtypes
    ]
    for got, x in zip(route.call(each_gathered, indices, *tables), tables):
        assert_identical(got, reference.gather(x, indices))


def check_unequal_segments(route, dtype=np.float32):
    """Of every length up to 5,000, and of sizes so far apart that no sum may touch another."""
    lengths = [5000, 0, 1, 2, 4, 5, 16, 17, 256, 257, 3]
    indices = np.random.RandomState(0).permutation(np.repeat(np.arange(-1, len(lengths)), [300, *lengths]))
    scales = 10.0 ** (np.arange(len(lengths) + 1) % 3 * (9 if dtype == np.float32 else -1))
    values = (uniform(1, (len(indices), 2), scale=0.4, shift=0.5) * scales[indices, None]).astype(dtype)
    values[indices == 4, 0], values[indices == 10, 1] = nan, inf
    got = route.call(segment_sum, values, indices, count=len(lengths))
    assert_accurate(got, reference.segment_sum(values, indices, len(lengths)))


def check_gradient_in_half(route):
    """A sum in float16 would stop at 2,048."""
    (got, _) = route.gradients(gather, np.zeros(2, np.float16), np.zeros(3000, np.int32))
    assert_identical(got, np.float16([3000, 0]))


def check_refused(route, function, rows, bad):
    """Good indices come first, so that a graph is compiled for any. A bad one would reach another entry."""
    x, indices = uniform(1, (2, rows, 2)), np.int64([[0, 2, -1], [1, 1, 0]])
    route.call(function, x, indices)
    indices[0, 1] = bad
    with pytest.raises(Exception, match=rf"-1 or in \[0, 3\), but got {bad}|{UNNAMED}"):
        route.call(function, x, indices)


def in_batches(x, indices):
    return gather(x, indices, 1)


def in_three_segments(values, indices):
    return segment_sum(values, indices, 3, 1)


def vectors_of(x, edges, cell=None, shifts=None, batch=None):
    return edge_vectors(x, edges, shifts, cell, batch=batch)


def padded_edges(x, radius, **options):
    """radius_graph's edges and shifts, with three empty edges, and a row of NaN before the atoms."""
    edges, _, shifts = reference.radius_graph(x, radius, reach=9, **options)
    edges = np.pad(edges + 1, [(0, 0), (0, 3)], constant_values=-1)
    return np.pad(x, [(1, 0), (0, 0)], constant_values=nan), edges, np.pad(shifts, [(0, 3), (0, 0)])


def check_vectors(route, features=3, cell=None, batch=None, dtype=np.float32, count=None):
    x, edges, shifts = padded_edges(atoms(9, features).astype(dtype), 2.5, cell=cell, batch=batch)
    edges, shifts = edges[:, :count], shifts[:count]
    others = () if cell is None else (cell, shifts) if batch is None else (cell, shifts, np.append(-1, batch))
    weights = np.round(uniform(1, (edges.shape[1], features), scale=3)).astype(np.float32)
    got, gradients = route.differentiate(vectors_of, x, edges, *others, weights=weights)
    assert got.dtype == dtype
    assert_close(got, reference.edge_vectors(x, edges, *others))
    if gradients:
        add = partial(reference.segment_sum, count=len(x))
        assert_close(gradients[0], add(weights, edges[0]) - add(weights, edges[1]))
    if gradients and others:
        owners = np.minimum(edges[1], 0) if cell.ndim == 2 else np.append(others[2], -1)[edges[1]]
        want = reference.segment_sum(shifts[:, :, None] * weights[:, None], owners, cell.size // features**2)
        assert_close(gradients[2], want.reshape(cell.shape))


def check_short_edge_in_a_wide_cell(route, dtype, side):
    x, cell = (
        np.array([[0.001, 0.002], [side - 0.5, 3 * side]], dtype),
        np.array([[side, 0], [0, side]], dtype),
    )
    edges, shifts = np.int32([[1, 0], [0, 1]]), np.int32([[-1, -3], [1, 3]])
    want = np.array([[-0.5, 0], [0.5, 0]]) + reference.widened(x[0]) * [[-1], [1]]
    assert_close(route.call(vectors_of, x, edges, cell, shifts), want, atol=last_place(want, dtype))


def check_refused_edge(route):
    x, edges = uniform(1, (3, 2)), np.int64([[0, 1], [1, -1]])
    assert_close(route.call(vectors_of, x, edges), np.stack([x[0] - x[1], [1, 0]]))
    with pytest.raises(Exception, match=rf"EdgeVectors.*in \[0, 3\), but got 3|{UNNAMED}"):
        route.call(vectors_of, x, np.int64([[0, 3], [1, -1]]))


def check_refused_batch(route):
    x, edges, shifts = uniform(1, (2, 2)), np.int64([[0], [1]]), np.int32([[1, 0]])
    route.call(vectors_of, x, edges, uniform(2, (2, 2, 2)), shifts, np.int64([-1, 1]))
    with pytest.raises(Exception, match=rf"EdgeVectors.*in \[0, 2\)|{UNNAMED}"):
        route.call(vectors_of, x, edges, uniform(2, (2, 2, 2)), shifts, np.int64([1, -1]))


CASES = {
    **{name: partial(check_both, shapes=shapes) for name, shapes in SHAPES.items()},
    **{
        name_of(dtype): partial(check_both, shapes=SHAPES["matrix"], dtype=dtype, index_dtype=np.int32)
        for dtype in (bfloat16, np.float16, np.float64)
    },
    "scalar-bfloat16": partial(check_both, shapes=SHAPES["scalar"], dtype=bfloat16),
    "copies": partial(check_copies, dtypes=(bool, np.int8, np.int16, np.uint8, np.float16, np.float32)),
    "copies-int64": partial(check_copies, dtypes=(np.int32, np.int64)),
    "copies-uint64": partial(check_copies, dtypes=(np.uint16, np.uint32, np.uint64)),
    "unequal_segments": check_unequal_segments,
    "unequal_segments-float16": partial(check_unequal_segments, dtype=np.float16),
    "gradient-float16": check_gradient_in_half,
    "refused-gather": partial(check_refused, function=in_batches, rows=3, bad=3),
    "refused-segment_sum": partial(check_refused, function=in_three_segments, rows=3, bad=-2),
    "refused-edge": check_refused_edge,
    "refused-batch": check_refused_batch,
    "vectors": partial(check_vectors, cell=CELLS, batch=BATCH),
    "vectors-one_cell_in_2d": partial(check_vectors, features=2, cell=CELLS[0, :2, :2], batch=BATCH),
    "vectors-no_cell": partial(check_vectors, features=4),
    "vectors-no_edges": partial(check_vectors, cell=CELLS[0], count=0),
    **{
        f"vectors-{name_of(dtype)}": partial(check_vectors, cell=CELLS[0], dtype=dtype)
        for dtype in (bfloat16, np.float64)
    },
    "vectors-wide_cell": partial(check_short_edge_in_a_wide_cell, dtype=np.float32, side=4096),
    "vectors-wide_cell-float64": partial(check_short_edge_in_a_wide_cell, dtype=np.float64, side=2.0**30),
}
