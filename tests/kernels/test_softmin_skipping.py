"""softmin at sizes and temperatures where it skips pairs, and its second derivatives."""

from math import inf, nan

import mindspore as ms
import numpy as np
import pytest

from mindspore_cdist import softmin
from tests.kernels.searches import shortcut_counts
from tests.support import (
    assert_close,
    assert_identical,
    call,
    flags,
    gradients,
    run,
    to_numpy,
    to_tensor,
    uniform,
    with_named_tensors,
)
from tests.table.routes import Route
from tests.table.soft_minima import Exact, SecondOrder, check_second_order

pytestmark = pytest.mark.cpu

ROWS = 2100
# From the rows of x2, over the temperature.
BIASES = {
    "none": lambda x: 0 * x[..., 0],
    "steep": lambda x: 0.6 * x[..., 0] - 0.2 * (x**2).sum(-1),
    "one heavy row": lambda x: np.where(np.arange(ROWS) == 5, 0.7, 0 * x[..., 0]),
    "rough": lambda x: np.where(flags(3, x.shape[:-1], 0.9), uniform(4, x.shape[:-1], scale=0.05), -inf),
}
METRICS = {
    "squared": ({"squared": True}, 5e-4),
    "p=2": ({}, 3e-3),
    "p=1": ({"p": 1}, 3e-3),
    "p=3": ({"p": 3}, 2e-3),
    "cosine": ({"metric": "cosine"}, 1e-3),
}


def on_a_surface(seed, shape):
    x = uniform(seed, (*shape, 3))
    return x / np.linalg.norm(x, axis=-1, keepdims=True)


def took_the_tree(function, *arguments, passes=1, **settings):
    before = shortcut_counts()[0]
    result = function(*arguments, **settings)
    assert shortcut_counts()[0] - before >= passes * ROWS
    return result


@pytest.mark.kernel
@pytest.mark.parametrize(
    ("bias", "metric"),
    [*((bias, "squared") for bias in BIASES), *(("steep", metric) for metric in list(METRICS)[1:])],
)
def test_the_bounds_hold(bias, metric):
    """Only a sample of the queries has a weight, so that the reference stays quick."""
    (constants, temperature), x1, x2 = METRICS[metric], on_a_surface(1, (ROWS,)), on_a_surface(2, (ROWS,))
    x1[70], x2[9] = 40, 0
    tensors = {
        "temperature": np.array(temperature, np.float32),
        "bias": np.float32(BIASES[bias](x2) / temperature),
    }
    exact, weights = Exact(x1[::35], x2, **tensors, **constants), np.zeros(ROWS, np.float32)
    function, weights[::35] = with_named_tensors(softmin, tensors, **constants), uniform(5, ROWS // 35)
    exact.assert_values(took_the_tree(call, function, x1, x2, *tensors.values())[::35])
    got = took_the_tree(gradients, function, x1, x2, *tensors.values(), weights=weights, passes=2)
    exact.assert_gradients(dict(zip(["x1", "x2", *tensors], (got[0][::35], *got[1:]))), weights[::35])


def with_every_pair(function, inputs):
    """A mask of pairs turns the skipping off."""
    return to_numpy(function(*map(to_tensor, inputs), to_tensor(np.ones((ROWS, ROWS), bool))))


@pytest.mark.kernel
@pytest.mark.parametrize("spoiled", [False, True], ids=["padded", "nan"])
def test_batches_masks_and_second_derivatives_agree_with_measuring_every_pair(spoiled):
    x1, x2 = np.float64(on_a_surface(1, (2, ROWS))), np.float64(on_a_surface(2, (ROWS,)))
    x1[0], valid = x2 + 1e-3, flags(3, (2, ROWS), 0.8)
    x1[1, 7], x2[11], x2[12], valid[:, 11:13] = (
        nan if spoiled else inf,
        inf,
        nan,
        [[True, False], [True, spoiled]],
    )
    inputs = x1, x2, np.array(1e-4), uniform(4, (2, ROWS), np.float64, 9), valid
    tangents = [uniform(5 + i, np.shape(x), np.float64, 1e-4) for i, x in enumerate(inputs[:4])]
    function = with_named_tensors(
        softmin, ["temperature", "bias", "x2_mask", "mask"], squared=True, exclude_self=True
    )

    def everything(*tensors):
        second = SecondOrder(function)(
            *map(to_tensor, (*tangents, uniform(9, (2, ROWS), np.float64))), *tensors
        )
        return function(*tensors), *ms.grad(function, (0, 1, 2, 3))(*tensors), *second

    got = took_the_tree(call, everything, *inputs, np.array(True), passes=7)
    for part, want in zip(got, with_every_pair(everything, inputs)):
        assert_close(np.asarray(part), np.asarray(want), rtol=1e-9, atol=1e-9)


def test_a_tiny_weight_keeps_its_gradient():
    x1, x2, weights = on_a_surface(1, (ROWS,)), on_a_surface(2, (ROWS,)), np.ones(ROWS, np.float32)
    weights[::50] = 1e-30

    def weighted(x1, x2, weights):
        return softmin(x1, x2, 5e-4, bias=weights.log(), squared=True)

    got = took_the_tree(gradients, weighted, x1, x2, weights, passes=3)[2]
    kernel = np.exp(-((np.float64(x1)[:, None] - x2) ** 2).sum(-1) / 5e-4)
    assert_close(got[::50], -5e-4 * (kernel / (kernel @ weights)[:, None]).sum(0)[::50], rtol=1e-3, atol=1e-9)


def test_a_hot_call_skips_nothing():
    before = shortcut_counts()[0]
    gradients(softmin, on_a_surface(1, (ROWS,)), on_a_surface(2, (ROWS,)), temperature=0.5)
    assert shortcut_counts()[0] == before


@pytest.mark.kernel
@pytest.mark.parametrize(
    "metric",
    [{"p": 0}, {"p": 1}, {"p": 1.5}, {"p": 3}, {"p": inf}, {"metric": "cosine"}, {"metric": "dot"}],
    ids=str,
)
def test_second_derivatives(metric, mode):
    check_second_order(Route(), 9 if mode == "graph" else 140, np.float64, **metric)


def plain(x1, x2, temperature, bias):
    return softmin(x1, x2, temperature, bias=bias, squared=True)


INPUTS = (
    uniform(1, (4, 3), np.float64),
    uniform(2, (5, 3), np.float64),
    np.array(0.7),
    uniform(3, 5, np.float64),
)
TANGENTS = tuple(uniform(4 + i, x.shape, np.float64) for i, x in enumerate(INPUTS))


def test_jvp_and_its_mixtures_with_grad(mode):
    def along(*both):
        return ms.jvp(plain, both[:4], both[4:])[1]

    change, *hvps = run(SecondOrder(plain), *TANGENTS, np.ones(4), *INPUTS)
    assert_close(call(along, *INPUTS, *TANGENTS), change, atol=1e-12)
    for got, want in zip(call(ms.jit(ms.grad(along, (0, 1, 2, 3))), *INPUTS, *TANGENTS), hvps):
        assert_close(np.asarray(got), np.asarray(want), atol=1e-12)


def test_vmap_of_a_second_derivative():
    cell, many = SecondOrder(plain), np.stack([INPUTS[0], -INPUTS[0]])
    got = call(ms.vmap(cell, (None,) * 5 + (0, None, None, None)), *TANGENTS, np.ones(4), many, *INPUTS[1:])
    for part, want in zip(got, run(cell, *TANGENTS, np.ones(4), many[1], *INPUTS[1:])):
        assert_identical(np.asarray(part[1]), np.asarray(want))


def test_a_third_derivative_raises(mode):
    def first(x1):
        return ms.grad(plain)(x1, *rest).square().sum()

    def second(x1):
        return ms.grad(first)(x1).square().sum()

    rest = tuple(map(to_tensor, INPUTS[1:]))
    with pytest.raises((RuntimeError, ValueError), match="available to the second order"):
        call(ms.grad(second), INPUTS[0])
