"""A gradient penalty by Parameters, through every way that MindSpore has of taking gradients."""

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn, ops

from mindspore_cdist import cdist, nearest, pdist
from tests import reference
from tests.support import assert_close, call, to_numpy, to_tensor, uniform

pytestmark = pytest.mark.cpu

X, CENTRES = uniform(1, (4, 3)), uniform(2, (5, 3))


class Energy(nn.Cell):
    def __init__(self):
        super().__init__()
        self.centres = ms.Parameter(to_tensor(CENTRES))

    def construct(self, x):
        centres = self.centres
        return cdist(x, centres).sum() + nearest(centres, x, 2, 3)[0].sum() + pdist(centres).sum()


class Penalty(nn.Cell):
    """On the gradients by both the input and the Parameter."""

    def __init__(self):
        super().__init__()
        self.energy = Energy()
        self.weights = ms.ParameterTuple(self.energy.trainable_params())

    def forces(self, x):
        return ms.grad(self.energy, 0, self.weights)(x)

    def construct(self, x):
        by_x, by_weights = self.forces(x)
        return (by_x * by_x).sum() + (by_weights[0] * by_weights[0]).sum()


class PenaltyByGradOperation(Penalty):
    def forces(self, x):
        by_inputs, by_weights = ops.GradOperation(get_all=True, get_by_list=True)(self.energy, self.weights)(
            x
        )
        return by_inputs[0], by_weights


class PenaltyByVjp(Penalty):
    def forces(self, x):
        energy, pull_back = ms.vjp(self.energy, x, weights=self.weights)
        by_inputs, by_weights = pull_back(ops.ones_like(energy))
        return by_inputs[0], by_weights


def exact_penalty(centres):
    x = reference.widened(X)
    by_x, by_centres = reference.cdist_grad(x, centres)
    searched = reference.nearest_grad(
        centres, x, reference.nearest(centres, x, 2, 3)[1], 3, weights=np.ones((5, 2))
    )
    by_centres = by_centres + searched[0] + reference.pdist_grad(centres, weights=np.ones(10))[0]
    return ((by_x + searched[1]) ** 2).sum() + (by_centres**2).sum()


def finite_differences():
    steps = 1e-7 * np.eye(CENTRES.size, dtype=np.longdouble).reshape(-1, *CENTRES.shape)
    derivatives = [(exact_penalty(CENTRES + step) - exact_penalty(CENTRES - step)) / 2e-7 for step in steps]
    return np.reshape(derivatives, CENTRES.shape)


def by_descent(train):
    def gradient(net, x):
        train(net, nn.SGD(net.weights, 1.0), x)
        return to_tensor(CENTRES) - net.weights[0]

    return gradient


def by_model(net, optimiser, x):
    rows = ms.dataset.NumpySlicesDataset(to_numpy(x)[None], ["x"])
    ms.Model(net, optimizer=optimiser).train(1, rows, dataset_sink_mode=False)


def by_forward_value_and_grad(net, x):
    return nn.ForwardValueAndGrad(net, net.weights, get_by_list=True)(x)[1][0]


WAYS = {
    "grad": lambda net, x: ms.grad(net, None, net.weights)(x)[0],
    "value_and_grad": lambda net, x: ms.value_and_grad(net, None, net.weights)(x)[1][0],
    "GradOperation": lambda net, x: ops.GradOperation(get_by_list=True)(net, net.weights)(x)[0],
    "vjp": lambda net, x: ms.vjp(net, x, weights=net.weights)[1](ms.Tensor(1.0))[1][0],
    "ForwardValueAndGrad": by_forward_value_and_grad,
    "TrainOneStepCell": by_descent(lambda net, optimiser, x: nn.TrainOneStepCell(net, optimiser)(x)),
    "with a sens": by_descent(lambda net, optimiser, x: nn.TrainOneStepCell(net, optimiser, 1.0)(x)),
    "Model": by_descent(by_model),
}


def check(way, net):
    want = finite_differences()
    assert_close(to_numpy(WAYS[way](net, to_tensor(X))), want, atol=1e-5 * np.abs(want).max())


@pytest.mark.parametrize("way", WAYS)
def test_each_outer_gradient(way, route):
    check(way, Penalty())


@pytest.mark.parametrize("way", ["grad", "TrainOneStepCell"])
@pytest.mark.parametrize("net", [PenaltyByGradOperation, PenaltyByVjp])
def test_each_inner_gradient(net, way, route):
    check(way, net())


@pytest.mark.parametrize("mode", ["graph"], indirect=True)
@pytest.mark.parametrize("way", ["grad", "TrainOneStepCell"])
def test_in_a_graph(way, mode, route):
    check(way, Penalty())


def test_a_parameter_as_an_argument(route):
    x = to_tensor(X)

    def penalty(centres):
        force = ms.grad(lambda a: cdist(a, centres).sum())(x)
        return (force * force).sum()

    got = to_numpy(ms.grad(penalty)(ms.Parameter(to_tensor(CENTRES))))
    assert np.abs(got).min() > 0
    assert_close(got, call(ms.grad(penalty), CENTRES), atol=1e-5)


def test_each_choice_of_inputs_after_another(route):
    def penalty(x, centres):
        force = ms.grad(lambda a, b: cdist(a, b, 3).sum())(x, centres)
        return (force * force).sum()

    by_both = call(ms.grad(penalty, (0, 1)), X, CENTRES)
    for position in (0, 1):
        assert_close(call(ms.grad(penalty, position), X, CENTRES), by_both[position], atol=1e-6)
