"""What the backward pass reads may be changed after the forward pass."""

import operator

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn, ops

from mindspore_cdist import cdist, edge_vectors, nearest, radius_graph, softmin
from tests import reference
from tests.support import assert_close, gradients, to_numpy, to_tensor, uniform

pytestmark = pytest.mark.cpu

X, CODES = uniform(1, (6, 3)), uniform(2, (4, 3))
INDICES = reference.nearest(X, CODES)[1]
BY_NEAREST = reference.nearest_grad(X, CODES, INDICES, weights=np.ones((6, 1)))[0]
BY_BOTH = BY_NEAREST + reference.cdist_grad(X, CODES)[0]


class Quantiser(nn.Cell):
    def __init__(self, update, requires_grad=False):
        super().__init__()
        self.rows = to_tensor(X[:4])
        self.codes, self.update = ms.Parameter(to_tensor(CODES), requires_grad=requires_grad), update

    def construct(self, x):
        loss = nearest(x, self.codes)[0].sum() + cdist(x, self.codes).sum()
        self.update(self.codes, self.rows)
        return loss


@pytest.mark.parametrize("requires_grad", [False, True])
def test_a_codebook_that_is_assigned(requires_grad, mode, route):
    net = Quantiser(ops.assign, requires_grad)
    assert_close(to_numpy(ms.grad(net)(to_tensor(X))), BY_BOTH, atol=1e-5)
    assert_close(to_numpy(net.codes), X[:4])


UPDATES = {
    "set_data": lambda codes, rows: codes.set_data(rows),
    "copy_": lambda codes, rows: codes.copy_(rows),
    "assign_add": ops.assign_add,
    "scatter_update": lambda codes, rows: ops.scatter_update(codes, ms.Tensor([3, 2, 1, 0]), rows),
    "setitem": lambda codes, rows: operator.setitem(codes, ..., rows),
    "numpy": lambda codes, rows: codes.asnumpy().fill(0),
}


@pytest.mark.parametrize("update", UPDATES)
def test_each_way_to_update_a_codebook(update):
    assert_close(to_numpy(ms.grad(Quantiser(UPDATES[update]))(to_tensor(X))), BY_BOTH, atol=1e-5)


WRITES = {
    "setitem": lambda x: operator.setitem(x, slice(1), x[-1:] * 0),
    "setitem by a tensor": lambda x: operator.setitem(x, ms.Tensor([0]), x[-1:] * 0),
    "another shape": lambda x: x.assign_value(ops.ones((2, 4, 3))),
    "assign": lambda x: ops.assign(x, ops.zeros_like(x)),
    "copy_": lambda x: x.copy_(ops.zeros_like(x)),
    "numpy": lambda x: x.asnumpy().fill(0),
}


def gradient_after(write, operands, place):
    """By the first operand of softmin, when that one is written after the call."""

    def loss(x):
        tensors = [x * 1, *map(to_tensor, operands[1:])]
        y = softmin(*tensors[:2], bias=tensors[2], x2_mask=tensors[3])
        write(tensors[place])
        return y

    return to_numpy(ms.grad(loss)(to_tensor(operands[0])))


def operands_and_gradient(rows):
    codes, bias, mask = uniform(2, (rows, 3)), uniform(3, rows), np.arange(rows) != 1
    codes[0] = X[0] + 0.01  # So that one row of many matters.
    bias[0] = 10
    shares = reference.softmin(reference.cdist(X, codes), 1, bias, x2_mask=mask)[1]
    return (X, codes, bias, mask), reference.cdist_grad(X, codes, weights=shares)[0]


@pytest.mark.parametrize("write", WRITES)
def test_any_operand_may_be_written_in_any_way(write, route):
    operands, want = operands_and_gradient(4)
    for place in range(3 if write.startswith("setitem") else 4):
        assert_close(gradient_after(WRITES[write], operands, place), want, atol=1e-5)


def test_a_bank_too_large_to_copy_may_be_assigned_to_or_is_refused():
    operands, want = operands_and_gradient(30_000)
    for write in ("setitem", "setitem by a tensor", "another shape"):
        assert_close(gradient_after(WRITES[write], operands, 1), want, atol=1e-5)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        gradient_after(WRITES["copy_"], operands, 1)


def test_the_operands_of_a_compiled_block_may_be_written(route):
    codes = ms.Parameter(to_tensor(CODES), requires_grad=False)

    @ms.jit
    def block(x, queue):
        distances, indices = nearest(x, codes)
        return cdist(x, queue).sum() + distances.sum(), indices

    def loss(x):
        queue = to_tensor(CODES)
        total, indices = block(x, queue)
        indices.copy_(indices * 0)
        queue[:2] = 9.0
        ops.assign(codes, queue)
        return total

    assert_close(to_numpy(ms.grad(loss)(to_tensor(X))), BY_BOTH, atol=1e-5)


def test_the_distances_may_be_assigned_to(route):
    def loss(x):
        y = cdist(x, to_tensor(CODES))
        total = y.sum()
        y[0] = 9.0
        return total

    assert_close(to_numpy(ms.grad(loss)(to_tensor(X))), BY_BOTH - BY_NEAREST, atol=1e-5)


@pytest.mark.parametrize("shift", [1, -2, 100_000_000])
def test_edited_indices(shift, route):
    def distances(x, codes):
        y, indices = nearest(x, codes)
        indices.asnumpy()[...] += shift
        return y

    assert_close(gradients(distances, X, CODES)[0], BY_NEAREST, atol=1e-5)


def test_many_edges_may_be_edited(route):
    def loss(x):
        edges = radius_graph(x, 9.0)[0]
        vectors = edge_vectors(x, edges)
        ops.assign(edges, edges * 0)
        return vectors.square().mean()

    x = uniform(3, (200, 3))
    assert_close(to_numpy(ms.grad(loss)(to_tensor(x))), 4 * (x - x.mean(0)) / (3 * 199), atol=1e-6)


@pytest.mark.parametrize("dtype", [ms.bfloat16, ms.float16, ms.float64], ids=str)
@pytest.mark.parametrize("requires_grad", [False, True])
def test_a_parameter_of_each_dtype(dtype, requires_grad, route):
    codes = ms.Parameter(ms.Tensor([[0, 0]], dtype), requires_grad=requires_grad)

    def loss(x):
        return nearest(x, codes, out_dtype=ms.float32)[0] + cdist(x, codes, out_dtype=ms.float32)

    by_x, by_codes = ms.grad(loss, 0, [codes])(ms.Tensor([[0, 4]], dtype))
    assert by_x.float().tolist() == [[0, 2]]
    assert not requires_grad or by_codes[0].float().tolist() == [[0, -2]]
