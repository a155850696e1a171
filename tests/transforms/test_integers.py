"""Integers and bools are constants to a gradient. MindSpore crashes if it differentiates `[::-1]`."""

import mindspore as ms
import numpy as np
import pytest
from mindspore import ops

import mindspore_cdist as mc
from tests.support import assert_close, to_numpy, to_tensor, uniform

pytestmark = pytest.mark.cpu

X = uniform(1, (6, 3))


@ms.jit
def all_edges(x):
    """MindSpore gives a history to every result of a compiled function."""
    return mc.radius_graph(x, 9.0, max_edges=30)[0]


WEIGHTS = {
    "nearest": lambda x: mc.nearest(x, x, 2)[1][::-1],
    "ball_query": lambda x: mc.ball_query(x, x, 9.0, 2)[1][::-1],
    "farthest_points": lambda x: mc.farthest_points(ops.stack([x, -x]), 2)[::-1],
    "radius_graph": lambda x: mc.radius_graph(x, 1.0)[0][::-1],
    "max_edges": lambda x: mc.radius_graph(x, 9.0, max_edges=30)[0][::-1],
    "voxels": lambda x: mc.floor_divide(x, 0.25, out_dtype=ms.int64)[::-1],
    "quotients of indices": lambda x: mc.floor_divide(all_edges(x)[::-1], 2),
    "diagonal of indices": lambda x: mc.diagflat(all_edges(x)[::-1]),
    "rows of a constant": lambda x: mc.gather(to_tensor(X), all_edges(x)[::-1]),
    "rows of indices": lambda x: mc.gather(all_edges(x)[::-1].T, all_edges(x)),
    "rows of a mask": lambda x: mc.gather(x > 0, all_edges(x)),
    "degrees": lambda x: mc.segment_sum(ops.ones(30), all_edges(x)[::-1][0], 6),
    "constant vectors": lambda x: mc.edge_vectors(to_tensor(X), all_edges(x)[::-1]),
}


@pytest.mark.parametrize("name", WEIGHTS)
def test_as_weights(name, route):
    weights = to_numpy(WEIGHTS[name](to_tensor(X))).astype(float)
    gradient = ms.grad(lambda x: (WEIGHTS[name](x).float().square() * x.sum()).sum())(to_tensor(X))
    assert_close(to_numpy(gradient), np.full(X.shape, np.square(weights).sum()), rtol=1e-5)


def test_vectors_of_reversed_edges(route):
    gradient = ms.grad(lambda x: mc.edge_vectors(x, all_edges(x)[::-1]).square().sum())(to_tensor(X))
    assert_close(to_numpy(gradient), 4 * len(X) * (X - X.mean(0)), atol=1e-5)
