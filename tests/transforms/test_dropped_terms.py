"""The manual's lists of MindSpore's own operators that do, and do not, lose terms of a second derivative."""

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn, ops

from mindspore_cdist import diagflat, radius_graph, softmin
from tests.support import to_numpy, to_tensor, uniform

pytestmark = pytest.mark.cpu

X, TANGENT = uniform(1, (4, 4), np.float64, 0.4, 0.6), uniform(2, (4, 4), np.float64)
ROWS, PLACES = to_tensor(uniform(3, (4, 4), np.float64)), ms.Tensor([1, 0, 3, 3])


def indexed_twice(x):
    d = x[:, 0]
    return d[:, None] * ROWS + d[:, None] * ROWS * ROWS


DROPPING = {
    "reshape": lambda x: x.reshape(2, 8),
    "expand_dims": lambda x: ops.expand_dims(x, 0),
    "squeeze": lambda x: ops.squeeze(x[None], 0),
    "transpose": lambda x: x.T,
    "broadcast_to": lambda x: ops.broadcast_to(x, (2, 4, 4)),
    "tile": lambda x: ops.tile(x, (2, 1)),
    "cat": lambda x: ops.cat((x, x * x)),
    "sum": lambda x: x.sum(1),
    "mean": lambda x: x.mean(),
    "norm": lambda x: ops.norm(x, dim=1),
    "logsumexp": lambda x: ops.logsumexp(x, 1),
    "@": lambda x: x @ (x * ROWS),
    "matmul": lambda x: ops.matmul(x, x * ROWS),
    "bmm": lambda x: ops.bmm(x[None], ROWS[None]),
    "a second d[:, None]": indexed_twice,
    "gather along a later axis": lambda x: ops.gather(x, PLACES, 1),
}
KEEPING = {
    "elementwise": lambda x: ops.where(x > 0.3, ops.exp(x), ops.tanh(x) / x),
    "sum with keepdims": lambda x: x.sum(1, keepdims=True) * ROWS,
    "Dense": nn.Dense(4, 4, ROWS, has_bias=False, dtype=ms.float64),
    "gather of rows": lambda x: ops.gather(x, PLACES, 0),
    "unsorted_segment_sum": lambda x: ops.unsorted_segment_sum(x, PLACES, 4),
    # Ours, where a rule's result has another shape than the kernel's. The table of contexts has the rest.
    "softmin by a bias": lambda x: softmin(ROWS, ROWS, bias=x[:, 0] * 4),
    "softmin by a temperature": lambda x: softmin(ROWS, ROWS, x[0, 0] * 4),
    "diagflat of a scalar": lambda x: diagflat(x[0, 0] * 4, 1),
    "radius_graph by a cell": lambda x: radius_graph(
        ROWS[:, :2], 1.5, cell=x[:2, :2] + ops.eye(2, dtype=x.dtype)
    )[1],
}


def is_right(function):
    """Against differences of the first derivative, which is right."""
    gradient = ms.grad(lambda x: (function(x * x) ** 3).sum())
    got = to_numpy(ms.grad(lambda x: (gradient(x) * to_tensor(TANGENT)).sum())(to_tensor(X)))
    ahead, behind = (to_numpy(gradient(to_tensor(X + step * TANGENT))) for step in (1e-5, -1e-5))
    want = (ahead - behind) / 2e-5
    return np.abs(got - want).max() < 1e-6 * np.abs(want).max()


@pytest.mark.parametrize("name", DROPPING)
def test_drops_terms(name):
    assert not is_right(DROPPING[name])


@pytest.mark.parametrize("name", KEEPING)
def test_keeps_terms(name):
    assert is_right(KEEPING[name])
