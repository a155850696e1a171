"""Each operator with its reference and its shapes, for the shared tests in operators/test_common.py."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import mindspore_cdist as mc
from tests import reference
from tests.support import assert_accurate, assert_identical, flags, uniform, with_named_tensors
from tests.table.cosines import assert_cosines
from tests.table.samples import want_picks, with_tensors


class Operator(NamedTuple):
    call: Callable  # From tensors to a tensor or a tuple.
    exact: Callable  # The same for arrays.
    shapes: list  # For each call, the shapes of the main operands. The first call is an ordinary one.
    exact_gradients: Callable = None  # From the inputs, to those of the sum of the first result.
    others: Callable = lambda *operands: ()  # From the main operands, to the other inputs.
    mapped_axes: tuple = ()  # Each is an `in_axes` of vmap.
    assert_floats: Callable = assert_accurate
    mapped_as: tuple = (np.float32, 1e-6)  # The dtype under vmap, and its gradients' tolerance.
    has_ties: bool = False  # The operands are whole numbers.

    def inputs(self, shapes, dtype=np.float32, seed=0):
        """The operands are positive and apart, so that no result cancels."""
        operands = [uniform(seed + i, shape, dtype, shift=2 + 3 * i) for i, shape in enumerate(shapes)]
        operands = list(map(np.round, operands)) if self.has_ties else operands
        return (*operands, *self.others(*operands))

    def check(self, got, *inputs):
        got, want = (each if isinstance(each, tuple) else (each,) for each in (got, self.exact(*inputs)))
        assert len(got) == len(want)
        for values, exact in zip(got, want):
            assert values.dtype.kind == "i" or values.dtype == inputs[0].dtype
            (assert_identical if values.dtype.kind == "i" else self.assert_floats)(values, exact)


PAIRS = [
    ((3, 4), (5, 4)),
    ((1, 1), (2, 1)),
    ((70, 2), (2, 2)),
    ((9, 4), (2, 5, 4)),
    ((2, 1, 3, 4), (3, 5, 4)),
    ((2, 1, 2, 1, 2, 1, 2, 3), (4, 3)),
    ((2, 1, 2, 1, 2, 1, 2, 3), (1, 2, 1, 2, 1, 2, 3, 3)),
    ((0, 4), (5, 4)),
    ((3, 0), (5, 0)),
    ((0, 3, 4), (1, 5, 4)),
]
ANY_PAIRS = [*PAIRS, ((1, 1), (1, 1)), ((3, 4), (0, 4))]
CLOUDS = [((5, 3),), ((2, 1),), ((3, 4, 2),), ((2, 1, 2, 1, 2, 1, 3, 2),), ((4, 0),), ((0, 4, 3),)]
SETS = [*CLOUDS, ((1, 3),), ((0, 3),), ((2, 1, 3),)]
ARRAYS = [((2, 3),), ((),), ((0,),), ((2, 0, 3),), ((1,),), ((5,),), ((1, 2, 1, 1, 3, 1, 2, 1),)]
EACH_OF_FOUR = ((0, None, None, None), (None, None, 0, None), (None, None, None, 0), (0, 0, 0, 0))
BROADCASTS = [((2, 3), (3,)), ((4, 1), (5,)), ((0, 1), (2,)), ((), ())]
SQUARES = [((4, 4), (4, 4)), ((2, 1, 3, 4), (3, 3, 4)), ((1, 1), (1, 1)), ((0, 4), (0, 4))]


def with_p_3(function):
    def call(*inputs):
        return function(*inputs, p=3)

    return call


def by_metric(metric, exact, exact_grad, **fields):
    def exact_gradients(x1, x2):
        return exact_grad(x1, x2, np.ones(exact(x1, x2).shape))

    call = with_named_tensors(mc.cdist, [], metric=metric)
    shapes = [pair for pair in ANY_PAIRS if pair[0][-1] != 1]  # Rows of one feature have no angle.
    return Operator(
        call,
        exact,
        shapes,
        exact_gradients,
        mapped_axes=((0, None),),
        mapped_as=(np.float64, 1e-12),
        **fields,
    )


def pair_shape(x1, x2):
    return (*np.broadcast_shapes(x1.shape[:-2], x2.shape[:-2]), x1.shape[-2], x2.shape[-2])


def mask_and_radius(x1, x2):
    """They follow the data, so that the entries of a map differ."""
    seed, shape = int(x1.astype(float).sum()), pair_shape(x1, x2)
    return flags(seed, shape, 0.8), np.round(uniform(seed, shape[:-1], shift=6))


def exact_search(x1, x2, mask, radius):
    return reference.best(reference.cdist(x1, x2), 3, radius, mask=mask, exclude_self=True)


def exact_ball(x1, x2, mask, radius):
    return reference.ball(reference.cdist(x1, x2), radius, 3, True, mask=mask)


def gradients_of(search):
    return lambda x1, x2, *others: reference.nearest_grad(x1, x2, search(x1, x2, *others)[1])


def temperature_and_bias(x1, x2):
    return np.array(0.5 + x1.astype(float).sum() % 0.5, x1.dtype), (x2.sum(-1) % 1 - 3).astype(x1.dtype)


def exact_softmin(x1, x2, temperature, bias):
    return reference.softmin(reference.cdist(x1, x2), reference.widened(temperature), bias)


def softmin_gradients(x1, x2, temperature, bias):
    shares = exact_softmin(x1, x2, temperature, bias)[1]
    by_sides = (shares * (np.log(shares) - bias)).sum(), -temperature * shares.sum(0)
    return *reference.cdist_grad(x1, x2, weights=shares), *by_sides


def start_and_mask(x):
    seed = int(x.astype(float).sum())
    return np.full(x.shape[:-2], seed % 2), flags(seed, x.shape[:-1], 0.8)


def sample(x, start, mask):
    return with_tensors(x, start, mask, k=4)


def edge_list(x):
    return mc.radius_graph(x, 1.5)[:2]


def exact_edge_list(x):
    edges, vectors, _ = reference.radius_graph(x, 1.5)
    return edges, np.linalg.norm(vectors, axis=1)


def indices_into(x, rows):
    """One batch dimension, and five places."""
    return [np.random.RandomState(int(x.astype(float).sum())).randint(-1, rows, (len(x), 5))]


def gather_in_batches(x, indices):
    return mc.gather(x, indices, 1)


def into_as_many_segments(values, indices):
    return mc.segment_sum(values, indices, values.shape[1], 1)


def gather_gradients(x, indices):
    return [reference.segment_sum(np.ones(indices.shape + x.shape[2:]), indices, x.shape[1], 1)]


def periodic_vectors(x, cell, edges, shifts):
    return mc.edge_vectors(x, edges, shifts, cell)


def edges_and_shifts(x, cell):
    """No vector cancels, since the cell is longer than any difference of atoms."""
    random = np.random.RandomState(int(x.astype(float).sum()))
    return random.randint(-1, len(x), (2, 2 * len(x))), random.randint(
        1, 3, (2 * len(x), len(cell)), np.int32
    )


def vector_gradients(x, cell, edges, shifts):
    ones = np.ones(shifts.shape) * (edges >= 0).all(0)[:, None]
    by_ends = [reference.segment_sum(ones, ends, len(x)) for ends in edges]
    return by_ends[0] - by_ends[1], shifts.T @ ones


def at_each_offset(diagflat):
    def call(x):
        return tuple([diagflat(x, offset) for offset in (0, 1, -1, 7, -4)])

    return call


OPERATORS = {
    "cdist": Operator(mc.cdist, reference.cdist, ANY_PAIRS),
    "cdist at p=3": Operator(with_p_3(mc.cdist), with_p_3(reference.cdist), ANY_PAIRS),
    "cdist by cosine": by_metric(
        "cosine", reference.cosine, reference.cosine_grad, assert_floats=assert_cosines
    ),
    "cdist by dot": by_metric("dot", reference.dot, reference.dot_grad),
    "pdist": Operator(mc.pdist, reference.pdist, SETS),
    "pdist at p=3": Operator(with_p_3(mc.pdist), with_p_3(reference.pdist), SETS),
    "nearest": Operator(
        with_named_tensors(mc.nearest, [], k=2), lambda x1, x2: reference.nearest(x1, x2, 2), PAIRS
    ),
    "nearest with x2_mask": Operator(
        with_named_tensors(mc.nearest, ["x2_mask"], k=2),
        lambda x1, x2, mask: reference.best(reference.cdist(x1, x2), 2, x2_mask=mask),
        ANY_PAIRS,
        others=lambda x1, x2: [flags(3, x2.shape[:-1])],
    ),
    "nearest with a radius": Operator(
        with_named_tensors(mc.nearest, ["mask", "radius"], k=3, exclude_self=True),
        exact_search,
        SQUARES,
        gradients_of(exact_search),
        mask_and_radius,
        EACH_OF_FOUR,
    ),
    "ball_query": Operator(
        with_named_tensors(mc.ball_query, ["mask", "radius"], k=3, pad_with_first=True),
        exact_ball,
        ANY_PAIRS,
        gradients_of(exact_ball),
        mask_and_radius,
        ((None, None, None, 0), (0, 0, 0, 0)),
        has_ties=True,
    ),
    "softmin": Operator(
        with_named_tensors(mc.softmin, ["temperature", "bias"]),
        lambda *inputs: exact_softmin(*inputs)[0],
        ANY_PAIRS,
        softmin_gradients,
        temperature_and_bias,
        EACH_OF_FOUR,
        mapped_as=(np.float32, 1e-5),
    ),
    "farthest_points": Operator(
        sample,
        lambda x, start, mask: want_picks(x, 4, start, mask),
        [((2, 9, 2),), *CLOUDS],
        others=start_and_mask,
        mapped_axes=((0, 0, 0), (None, 0, None), (0, None, None)),
        has_ties=True,
    ),
    "radius_graph": Operator(edge_list, exact_edge_list, [((5, 3),), ((1, 2),), ((0, 3),), ((3, 0),)]),
    "gather": Operator(
        gather_in_batches,
        lambda x, indices: reference.gather(x, indices, 1),
        [((2, 4, 3),), ((1, 9),), ((3, 2, 1, 2),), ((2, 0, 3),), ((0, 4, 3),), ((2, 4, 0),)],
        gather_gradients,
        lambda x: indices_into(x, x.shape[1]),
        ((0, 0), (None, 0), (0, None)),
        assert_identical,
    ),
    "segment_sum": Operator(
        into_as_many_segments,
        lambda values, indices: reference.segment_sum(values, indices, 5, 1),
        [((2, 5, 3),), ((1, 5),), ((3, 5, 1, 2),), ((0, 5, 3),), ((2, 5, 0),)],
        lambda values, indices: [reference.gather(np.ones_like(values), indices, 1)],
        lambda values: indices_into(values, 5),
        ((0, 0), (None, 0), (0, None)),
    ),
    "edge_vectors": Operator(
        periodic_vectors,
        lambda x, cell, edges, shifts: reference.edge_vectors(x, edges, cell, shifts),
        [((4, 3), (3, 3)), ((1, 2), (2, 2)), ((0, 3), (3, 3))],
        vector_gradients,
        edges_and_shifts,
        ((0, None, None, None), (0, 0, 0, 0)),
    ),
    "diagflat": Operator(
        at_each_offset(mc.diagflat),
        at_each_offset(reference.diagflat),
        ARRAYS,
        assert_floats=assert_identical,
    ),
    "floor_divide": Operator(
        mc.floor_divide, reference.floor_divide, BROADCASTS, assert_floats=assert_identical
    ),
}
