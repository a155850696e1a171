"""What the backward pass reads may be changed after the forward pass."""

import operator

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn, ops

from mindspore_cdist import cdist, nearest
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


def test_a_plain_tensor_that_is_written_in_place():
    def loss(x):
        codes = to_tensor(CODES)
        y = cdist(x, codes)
        codes.copy_(to_tensor(X[:4]))
        return y.sum()

    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        ms.grad(loss)(to_tensor(X))


@pytest.mark.parametrize("shape", [(1, 3), (4, 2), (2, 4, 3)], ids=str)
def test_a_plain_tensor_that_is_given_another_shape(shape):
    def loss(x):
        codes = to_tensor(CODES)
        y = cdist(x, codes).sum()
        codes.assign_value(ops.ones(shape))
        return y

    with pytest.raises((RuntimeError, ValueError), match="DistanceGrad"):
        to_numpy(ms.grad(loss)(to_tensor(X)))


@pytest.mark.parametrize("shift", [1, -2, 100_000_000])
def test_edited_indices(shift, route):
    def distances(x, codes):
        y, indices = nearest(x, codes)
        indices.asnumpy()[...] += shift
        return y

    assert_close(gradients(distances, X, CODES)[0], BY_NEAREST, atol=1e-5)


@pytest.mark.parametrize("dtype", [ms.bfloat16, ms.float16, ms.float64], ids=str)
@pytest.mark.parametrize("requires_grad", [False, True])
def test_a_parameter_of_each_dtype(dtype, requires_grad, route):
    codes = ms.Parameter(ms.Tensor([[0, 0]], dtype), requires_grad=requires_grad)

    def loss(x):
        return nearest(x, codes, out_dtype=ms.float32)[0] + cdist(x, codes, out_dtype=ms.float32)

    by_x, by_codes = ms.grad(loss, 0, [codes])(ms.Tensor([[0, 4]], dtype))
    assert by_x.float().tolist() == [[0, 2]]
    assert not requires_grad or by_codes[0].float().tolist() == [[0, -2]]
