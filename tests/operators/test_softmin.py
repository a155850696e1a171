import mindspore as ms
import numpy as np
import pytest
from hypothesis import strategies as st
from mindspore import nn, ops
from scipy.special import logsumexp

from mindspore_cdist import cdist, nearest, softmin
from tests import reference
from tests.support import (
    Call,
    assert_accurate,
    assert_close,
    assert_identical,
    call,
    check_property,
    flags,
    gradients,
    row_sets,
    run,
    to_numpy,
    to_tensor,
    uniform,
    with_named_tensors,
)
from tests.table.routes import Route
from tests.table.soft_minima import Exact, check_softmin, check_temperatures

with_both = with_named_tensors(softmin, ["temperature", "bias"])


def test_scipy_agrees(route, mode):
    x1, x2, bias = (uniform(seed, shape, np.float64) for seed, shape in enumerate([(5, 3), (7, 3), (7,)]))
    want = -0.5 * logsumexp(bias - np.linalg.norm(x1[:, None] - x2, axis=-1) / 0.5, -1)
    assert_close(call(with_named_tensors(softmin, ["bias"], temperature=0.5), x1, x2, bias), want, atol=1e-14)


@pytest.mark.kernel
@pytest.mark.parametrize(("dtype", "scale"), [(np.float32, 1), (np.float32, 1e-20), (np.float64, 1e200)])
def test_any_temperature(dtype, scale, route):
    # By differences, autodiff multiplies a share by its distance: see docs/routes.md.
    columns, underflow = (600, 1) if route == "kernels" else (40, min(scale, 1))
    check_temperatures(Route(), columns=columns, dtype=dtype, scale=scale, underflow=underflow)


@pytest.mark.kernel
def test_the_coldest_is_the_nearest_distance(route):
    x1, x2 = uniform(1, (9, 3), scale=1e30), uniform(2, (300, 3), scale=1e30)
    least = call(cdist, x1, x2).min(-1)
    assert_accurate(least, reference.cdist(x1, x2).min(-1))
    if route == "kernels":  # Under portable() a distance's last bit depends on the shape of the call.
        assert_identical(call(nearest, x1, x2)[0][:, 0], least)
    for temperature in (1e-3, 1e-44, 1e-300):
        assert_identical(call(softmin, x1, x2, temperature=temperature), least)
        want = gradients(lambda a, b: nearest(a, b)[0], x1, x2)
        for got, exact in zip(gradients(softmin, x1, x2, temperature=temperature), want):
            assert_close(got, exact, atol=1e-6)


@pytest.mark.kernel
def test_any_options_on_any_shapes(mode):
    def check(sets, seed):
        (x1, x2), random = sets, np.random.default_rng(seed)
        constants = {
            "exclude_self": bool(random.integers(2)),
            **random.choice([{"p": 0}, {"p": 1}, {"p": 2}, {"p": 3}, {"squared": True}]),
        }
        if constants["exclude_self"]:
            x1, x2 = (x[..., : min(x1.shape[-2], x2.shape[-2]), :] for x in (x1, x2))
        batch = np.broadcast_shapes(x1.shape[:-2], x2.shape[:-2])

        def within(*shape):
            return [random.choice([size, size, 1]) for size in shape[random.integers(len(shape) + 1) :]]

        tensors = {
            "temperature": np.array(10 ** random.uniform(-2, 1)),
            "bias": uniform(seed, within(*batch, x2.shape[-2]), np.float64, 5),
            "mask": flags(seed, within(*batch, x1.shape[-2], x2.shape[-2]), 0.8),
            "x2_mask": flags(seed + 1, within(*batch, x2.shape[-2]), 0.8),
        }
        check_softmin(
            Route(), x1, x2, {name: x for name, x in tensors.items() if random.integers(4)}, constants
        )

    check_property(mode, check, row_sets(2), st.integers(0, 2**16))


@pytest.mark.kernel
@pytest.mark.parametrize(
    ("rows", "columns", "features"), [(700, 600, 2), (2, 9000, 3), (3000, 3, 3), (70, 300, 70)]
)
@pytest.mark.parametrize("metric", [{"squared": True}, {}, {"metric": "cosine"}, {"metric": "dot"}], ids=str)
def test_many_blocks_with_the_nearest_rows_last(rows, columns, features, metric):
    x1, x2 = uniform(1, (rows, features), scale=0.2), uniform(2, (columns, features), scale=3)
    x2 = x2[np.argsort(-np.linalg.norm(x2, axis=-1))]
    tensors = {"temperature": np.array(0.02, np.float32), "bias": uniform(3, (columns,), scale=20)}
    check_softmin(Route(), x1, x2, {**tensors, "x2_mask": np.arange(columns) >= columns // 3}, metric)


@pytest.mark.parametrize("temperature", [1e-4, 1e3])
def test_a_million_rows(temperature, route):
    few, many = uniform(1, (1, 2)), uniform(2, (10**6, 2))
    for x1, x2 in ((few, many), (many, few)):
        tensors = {"temperature": np.array(temperature, np.float32), "bias": uniform(3, (len(x2),))}
        check_softmin(Route(), x1, x2, tensors, {"squared": True})


@pytest.mark.parametrize("metric", [{"squared": True}, {"p": 1.5}, {"metric": "cosine"}], ids=str)
def test_gradients_match_finite_differences(metric, route):
    function = with_named_tensors(softmin, ["temperature", "bias"], **metric)
    inputs = [uniform(seed, shape, np.float64) for seed, shape in enumerate([(2, 4, 3), (5, 3), (), (2, 5)])]
    inputs[2] = np.array(0.4)
    weights = uniform(9, (2, 4), np.float64)
    for place, gradient in enumerate(gradients(function, *inputs, weights=weights)):
        step = 1e-6 * uniform(place + 5, inputs[place].shape, np.float64)
        after, before = (
            call(function, *inputs[:place], np.asarray(inputs[place] + sign * step), *inputs[place + 1 :])
            for sign in (1, -1)
        )
        assert (gradient * step).sum() == pytest.approx((weights * (after - before)).sum() / 2, rel=1e-6)


@pytest.mark.parametrize("mapped", ["temperature", "bias"])
def test_the_gradient_of_a_map_over_a_side_operand(mapped):
    x1, x2, temperatures, biases = (
        uniform(1, (300, 3)),
        uniform(2, (500, 3)),
        np.float32([0.5, 1, 2]),
        uniform(3, (3, 500)),
    )
    sides = (temperatures, biases[0]) if mapped == "temperature" else (np.array(temperatures[0]), biases)
    function = ms.vmap(with_both, (None, None, 0, None) if mapped == "temperature" else (None, None, None, 0))
    got = gradients(function, x1, x2, *sides)
    each = [
        gradients(
            with_both,
            x1,
            x2,
            *(np.asarray(x[i]) if len(x.shape) > rank else x for rank, x in enumerate(sides)),
        )
        for i in range(3)
    ]
    for total, parts in zip(got, zip(*each)):
        want = np.stack(parts) if total.ndim > parts[0].ndim else sum(parts)
        assert_close(np.asarray(total), np.asarray(want), atol=1e-5 * np.abs(want).max())


def test_one_graph_serves_every_temperature(route):
    x1, x2, compilations = uniform(1, (4, 3)), uniform(2, (5, 3)), []
    note = ops.constexpr(lambda: compilations.append(1) or 0.5, reuse_result=False)

    @ms.jit
    def function(a, b, temperature):
        return softmin(a, b, temperature) + note()

    for kind in (ms.Tensor, ms.mutable):
        for temperature in (0.25, 4.0):
            y = to_numpy(function(to_tensor(x1), to_tensor(x2), kind(temperature)))
            Exact(x1, x2, temperature).assert_values(y - 0.5)
    assert len(compilations) == 2


def test_an_optimiser_fits_a_mixture(mode):
    class Mixture(nn.Cell):
        def __init__(self):
            super().__init__()
            self.centres = ms.Parameter(ms.Tensor([[-1.0], [1.0]]), "centres")
            self.logits = ms.Parameter(ops.zeros(2), "logits")
            self.width = ms.Parameter(ms.Tensor(3.0), "width")

        def construct(self, x):
            costs = softmin(x, self.centres, self.width, bias=ops.log_softmax(self.logits), squared=True)
            return costs.mean() / self.width + ops.log(self.width) / 2

    random, mixture = np.random.default_rng(0), Mixture()
    groups = random.normal(-4, 1, (300, 1)), random.normal(4, 1, (100, 1))
    step, x = nn.TrainOneStepCell(mixture, nn.Adam(mixture.trainable_params(), 0.1)), np.vstack(groups)
    for _ in range(200):
        run(step, x.astype(np.float32))
    variance = np.vstack([group - group.mean() for group in groups]).var()
    assert_close(to_numpy(mixture.centres), np.array([[group.mean()] for group in groups]), atol=0.02)
    assert_close(to_numpy(ops.softmax(mixture.logits)), np.array([0.75, 0.25]), atol=0.01)
    assert mixture.width.item() == pytest.approx(2 * variance, rel=0.02)


def test_mixed_precision_leaves_the_temperature_whole(mode):
    cell = Call(softmin, temperature=1e-9, out_dtype=ms.float32).to_float(ms.float16)
    assert_close(
        run(cell, np.float32([[1]]), np.float32([[1], [1]])), np.array([-1e-9 * np.log(2)]), rtol=1e-5
    )


def test_constant_rows_and_a_constant_incoming_gradient(mode, route):
    x, rows = uniform(1, (3, 2)), uniform(2, (4, 2))
    constant = to_tensor(rows)

    def to_rows(x):
        return softmin(x, constant, p=1)

    shares = reference.softmin(reference.cdist(x, rows, 1), 1)[1]
    want = reference.cdist_grad(x, rows, 1, weights=shares)[0]
    assert_close(call(ms.grad(to_rows), x), want, atol=1e-5)
