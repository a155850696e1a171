"""softmin."""

import itertools
from functools import partial
from math import inf, nan

import mindspore as ms
import numpy as np

from mindspore_cdist import softmin
from tests import reference
from tests.support import (
    assert_close,
    assert_identical,
    bfloat16,
    flags,
    last_place,
    run,
    uniform,
    with_named_tensors,
)
from tests.table.distances import name_of
from tests.table.routes import as_if_large


def _biases(shape):
    return np.where(flags(5, shape, 0.8), uniform(6, shape, scale=3), -inf).astype(np.float32)


# For pairs [2, n, n]: the tensors and the constants.
SETTINGS = {
    "plain": lambda n: ({}, {}),
    "sinkhorn": lambda n: (
        {"temperature": np.array(0.05, np.float32), "bias": _biases((n,))},
        {"squared": True},
    ),
    "padding": lambda n: (
        {"mask": flags(1, (2, n, 1)), "x2_mask": flags(2, (n,))},
        {"p": 1, "temperature": 0.3},
    ),
    "one bias": lambda n: ({"bias": np.array(-2, np.float32)}, {"p": inf, "exclude_self": True}),
    "cosine": lambda n: ({"bias": _biases((2, 1))}, {"metric": "cosine", "temperature": 0.1}),
    "dot": lambda n: (
        {"bias": _biases((n,)), "mask": flags(1, (n, n))},
        {"metric": "dot", "temperature": 0.07},
    ),
    "everything": lambda n: (
        {
            "temperature": np.array(0.7, np.float32),
            "bias": _biases((2, n)),
            "mask": flags(1, (2, n, n), 3 / n),
            "x2_mask": flags(2, (2, n), 0.9),
        },
        {"exclude_self": True},
    ),
}


class Exact:
    """softmin and its gradients in long double, with the errors that the manual allows."""

    def __init__(self, x1, x2, temperature=1.0, p=2, bias=0, metric="minkowski", squared=False, **masks):
        self.x1, self.x2, self.p, self.squared, self.metric = x1, x2, p, squared, metric
        self.temperature, self.bias = reference.widened(temperature), reference.widened(bias)
        distances = reference.matrix(x1, x2, p, squared, metric)
        self.y, self.shares = reference.softmin(distances, self.temperature, bias, **masks)
        self.counts = reference.admitted(distances.shape, **masks) & (self._by_pair(self.bias) > -inf)
        # What a distance's error is relative to.
        sizes = -reference.dot(np.abs(x1), np.abs(x2)) if metric == "dot" else distances
        self.distances = np.where(self.shares > 0, sizes, 0)
        self.bias = np.where(np.isfinite(self.bias), self.bias, 0)
        self.unit = 1e-12 if x1.dtype == np.float64 else 1e-5
        self.smallest = 2 * np.finfo(np.float64 if x1.dtype == np.float64 else np.float32).tiny
        self.mean = (self.shares * self.distances).sum(-1)
        self.spread = 1 + np.abs(self.bias).max(initial=0)

    @staticmethod
    def _by_pair(of_columns):
        return np.atleast_1d(of_columns)[..., None, :]

    def assert_values(self, got):
        bound = self.unit * (np.abs(self.y) + self.temperature * self.spread + self.mean)
        with np.errstate(invalid="ignore"):
            assert_close(got, self.y, atol=bound + last_place(self.y, got.dtype))

    def _gradients(self, by_pairs, sizes):
        """Of the rows, and then their bounds."""
        if self.metric == "dot":
            return reference.dot_grad(self.x1, self.x2, by_pairs), reference.dot_grad(
                np.abs(self.x1), np.abs(self.x2), -sizes
            )
        if self.metric == "cosine":
            lengths = [
                np.linalg.norm(reference.widened(x), axis=-1, keepdims=True) for x in (self.x1, self.x2)
            ]
            totals = sizes.sum(-1)[..., None], sizes.sum(-2)[..., None]
            with np.errstate(divide="ignore"):
                bounds = [reference.sum_to(total, n.shape) / n for total, n in zip(totals, lengths)]
            return reference.cosine_grad(self.x1, self.x2, by_pairs), bounds
        rows = self.x1, self.x2, self.p, self.squared
        return reference.cdist_grad(*rows, by_pairs), reference.cdist_grad_with_bounds(*rows, sizes)[1]

    def assert_gradients(self, got, weights):
        """`got` holds those of x1, x2 and, if they were tensors, the temperature and the bias, by name."""
        by_pairs = reference.widened(weights)[..., None] * self.shares
        # A share is only as exact as its exponent. If it is denormal, alone or times dy, it may count as 0.
        exponents = self.spread + (self.distances + self.mean[..., None]) / self.temperature
        sizes = (
            np.abs(by_pairs) * exponents
            + np.maximum(np.abs(weights), 1)[..., None] * self.counts * self.smallest / self.unit
        )
        rows, bounds = self._gradients(by_pairs, sizes)
        logs = np.log(np.where(self.shares > 0, self.shares, 1)) - self._by_pair(self.bias)
        wanted = {
            "x1": (rows[0], bounds[0]),
            "x2": (rows[1], bounds[1]),
            "temperature": ((by_pairs * logs).sum(), (sizes * (1 + np.abs(logs))).sum()),
            "bias": [
                sign * self.temperature * reference.sum_to(terms.sum(-2), self.bias.shape)
                for sign, terms in ((-1, by_pairs), (1, sizes))
            ],
        }
        for name in got.keys() & wanted.keys():
            exact, bound = map(np.asarray, wanted[name])
            # So may a denormal term, or one that is the sum of two.
            atol = self.unit * bound + last_place(exact, got[name].dtype) + self.smallest
            assert_close(np.asarray(got[name]), exact, atol=atol, note=name)


def check_softmin(route, x1, x2, tensors, constants):
    """Values and gradients. Rows that are in no admitted pair hold NaN."""
    exact = Exact(x1, x2, **tensors, **constants)
    x1, x2 = x1.copy(), x2.copy()
    x1[reference.sum_to(exact.counts.sum(-1), x1.shape[:-1]) == 0] = nan
    x2[reference.sum_to(exact.counts.sum(-2), x2.shape[:-1]) == 0] = nan
    function, inputs = with_named_tensors(softmin, tensors, **constants), (x1, x2, *tensors.values())

    weights = uniform(4, exact.y.shape, x1.dtype).astype(np.float64 if x1.dtype == np.float64 else np.float32)
    y, gradients = route.differentiate(function, *inputs, weights=weights)
    assert y.dtype == x1.dtype
    exact.assert_values(y)
    if gradients:
        exact.assert_gradients(dict(zip(["x1", "x2", *tensors], gradients)), weights)


def check_setting(route, name, rows=9, features=4, dtype=np.float32):
    x1, x2 = uniform(1, (2, rows, features), dtype), uniform(2, (rows, features), dtype)
    x1[0, 1] = x2[2]
    check_softmin(route, x1, x2, *SETTINGS[name](rows))


def check_temperatures(route, rows=7, columns=40, features=5, dtype=np.float32, scale=1.0, underflow=1.0):
    """From a millionth of the distances to a million times them, and far beyond.

    A share may count as 0 if its product with `underflow` is denormal.
    """
    x1, x2 = (
        uniform(seed, (n, features), dtype, scale, 10 * scale) for seed, n in enumerate((rows, columns))
    )
    function = with_named_tensors(softmin, ["temperature", "bias"])
    weights = uniform(4, (rows,), dtype)
    for ratio in (1e-15, 1e-6, 1e-4, 1e-2, 1, 1e2, 1e4, 1e6, 1e15):
        for size in (1, 1000):
            temperature, bias = np.array(ratio * scale, dtype), size * _biases((columns,)).astype(dtype)
            exact = Exact(x1, x2, temperature, bias=bias)
            exact.smallest /= underflow
            y, gradients = route.differentiate(function, x1, x2, temperature, bias, weights=weights)
            exact.assert_values(y)
            if gradients:
                exact.assert_gradients(dict(zip(["x1", "x2", "temperature", "bias"], gradients)), weights)


def check_empty_sets(route):
    function = with_named_tensors(softmin, ["temperature", "bias"])
    for rows, columns in ((3, 0), (0, 3)):
        inputs = (
            uniform(1, (2, rows, 4)),
            uniform(2, (columns, 4)),
            np.array(2, np.float32),
            uniform(3, (columns,)),
        )
        y, gradients = route.differentiate(function, *inputs, weights=np.ones((2, rows), np.float32))
        assert_identical(y, np.full((2, rows), inf, np.float32))
        for gradient, x in zip(gradients or (), inputs):
            assert_close(np.asarray(gradient), np.zeros_like(x))


def check_what_is_not_finite(route):
    """An infinite distance adds nothing. A NaN spoils only the rows that admit it."""
    x1 = np.float32([[0], [0], [0], [0], [0], [nan], [inf]])
    x2, bias = np.float32([[1], [inf], [nan], [2], [2], [nan]]), np.float32([0, 0, 0, nan, inf, -inf])
    mask = np.eye(7, 6, dtype=bool) | (np.arange(6) == 0) | (np.arange(6) == 5)
    y = route.call(with_named_tensors(softmin, ["bias", "mask"]), x1, x2, bias, mask)
    assert_identical(y, np.float32([1, 1, nan, nan, nan, nan, inf]))


def check_out_dtype(route, dtype, result):
    x1, x2 = uniform(1, (5, 3), dtype), uniform(2, (9, 3), dtype)
    y = route.call(softmin, x1, x2, out_dtype=getattr(ms, name_of(result)))
    assert y.dtype == result
    Exact(x1.astype(result), x2.astype(result)).assert_values(y)


def check_tiny_weight(route, dtype, weight):
    """Its share adds nothing to the sum, but the derivative of the logarithm scales its gradient up again."""

    def weighted(x1, x2, weights):
        return softmin(x1, x2, bias=weights.log())

    x1, x2, weights = (
        np.array([[0]], dtype),
        np.array([[1], [0.5], [2]], dtype),
        np.array([0.5, weight, 0.5], dtype),
    )
    kernel = np.exp([-1, -0.5, -2])
    assert_close(route.gradients(weighted, x1, x2, weights)[2], -kernel / (kernel @ weights), rtol=1e-4)


def check_extremes(route, dtype, cases):
    """For a query at 0, and the rows in both orders."""
    x1, function = np.zeros((1, 1), dtype), with_named_tensors(softmin, ["temperature", "bias"], p=1)
    for (rows, temperature, bias), step in itertools.product(cases, (1, -1)):
        x2, bias = np.array(rows[::step], dtype)[:, None], np.array(bias[::step], dtype)
        temperature, weights = np.array(temperature, np.float64), np.ones(1, dtype)
        exact = Exact(x1, x2, temperature, p=1, bias=bias)
        y, gradients = route.differentiate(function, x1, x2, temperature, bias, weights=weights)
        exact.assert_values(y)
        if gradients:
            exact.assert_gradients(dict(zip(["x1", "x2"], gradients)), weights)
            assert_close(gradients[1][:, 0], exact.shares[0] * (x2[:, 0] > 0), atol=1e-5)


class SecondOrder(ms.nn.Cell):
    """Along tangents of the leading inputs, the changes in y and in the gradients of sum(weights * y)."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def weighted(self, weights, *inputs):
        return self.function(*inputs) * weights

    def along(self, t1, t2, t3, t4, weights, *inputs):
        gradients = ms.ops.GradOperation(get_all=True)(self.weighted)(weights, *inputs)[1:]
        return (
            (gradients[0] * t1).sum()
            + (gradients[1] * t2).sum()
            + (gradients[2] * t3).sum()
            + (gradients[3] * t4).sum()
        )

    def construct(self, *inputs):
        return ms.ops.GradOperation(get_all=True)(self.along)(*inputs)[4:9]


def exact_second_order(inputs, tangents, weights, masks, step=2e-8, **constants):
    """By differences of the exact gradients, in long double."""

    def at(sign):
        x1, x2, temperature, bias = (
            reference.widened(x) + sign * step * reference.widened(t) for x, t in zip(inputs, tangents)
        )
        exact = Exact(x1, x2, temperature, bias=bias, **masks, **constants)
        by_pairs = weights[..., None] * exact.shares
        logs = np.log(np.where(exact.shares > 0, exact.shares, 1)) - exact._by_pair(exact.bias)
        by_bias = -temperature * reference.sum_to(by_pairs.sum(-2), bias.shape)
        return (
            np.where(exact.y < inf, exact.y, 0),
            *exact._gradients(by_pairs, by_pairs)[0],
            (by_pairs * logs).sum(),
            by_bias,
        )

    return [np.asarray((8 * (a - b) - (c - d)) / (12 * step)) for a, b, c, d in zip(*map(at, (1, -1, 2, -2)))]


def check_second_order(route, rows=9, dtype=np.float32, **constants):
    """With masks, a padded row and a bias of -inf."""
    inputs = (
        uniform(1, (2, rows, 3), dtype),
        uniform(2, (rows, 3), dtype),
        np.array(0.4, dtype),
        _biases((2, rows)).astype(dtype),
    )
    masks = {
        "x2_mask": np.arange(rows) != 2,
        "mask": flags(1, (rows, rows), 0.8) & (np.arange(rows) != 4)[:, None],
    }
    tangents, weights = (
        [uniform(7 + i, x.shape, dtype) for i, x in enumerate(inputs)],
        uniform(4, (2, rows), dtype),
    )
    wanted = exact_second_order(inputs, tangents, weights, masks, **constants)
    inputs[1][2] = nan
    function = with_named_tensors(softmin, ["temperature", "bias", *masks], **constants)
    for got, want in zip(run(SecondOrder(function), *tangents, weights, *inputs, *masks.values()), wanted):
        assert_close(
            np.asarray(got), want, atol=(1e-9 if dtype == np.float64 else 2e-5) * (1 + np.abs(want).max())
        )


# A dtype, and for each call the rows, the temperature and the biases. Calls of one shape share a graph.
EXTREMES = {
    "opposite_biases": (np.float32, [([1e30, 0], 1e-20, [3e38, -3e38]), ([4e18, 1], 1e-20, [3e38, -3e38])]),
    "opposite_biases-float64": (np.float64, [([2e208, 1], 1e-100, [1.7e308, -1.7e308])]),
    "coldest-float32": (np.float32, [([2e-38, 2.1e-38, 2.2e-38], 1e-39, [0, 0, 0])]),
    "coldest-and_hottest": (
        np.float32,
        [([1e-20, 1e-15], 1e-45, [0, 1e29]), ([1e38, 3e38], 1e40, [-0.7] * 2)],
    ),
    "coldest-float64": (np.float64, [([3e-308, 3.1e-308], 1e-309, [0, 0])]),
    "cancelling_bias": (np.float32, [([3e38], 2, [2e38])]),
    "cancelling_bias-float64": (np.float64, [([1.5e308], 2, [1e308])]),
}

CASES = {
    **{name: partial(check_setting, name=name) for name in SETTINGS},
    **{
        f"{name}-large": as_if_large(check_setting, name, rows=30, features=9)
        for name in ("cosine", "dot", "everything")
    },
    **{
        f"everything-{name_of(dtype)}": partial(check_setting, name="everything", dtype=dtype)
        for dtype in (bfloat16, np.float16, np.float64)
    },
    **{
        f"{name_of(dtype)}-to-{name_of(result)}": partial(check_out_dtype, dtype=dtype, result=result)
        for dtype, result in [(np.float16, np.float32), (np.float32, np.float64)]
    },
    "gradient-second_order": check_second_order,
    "gradient-second_order-squared": partial(check_second_order, squared=True, exclude_self=True),
    "temperatures": check_temperatures,
    "empty_sets": check_empty_sets,
    "not_finite": check_what_is_not_finite,
    "gradient-tiny_weight": partial(check_tiny_weight, dtype=np.float32, weight=1e-35),
    "gradient-tiny_weight-float64": partial(check_tiny_weight, dtype=np.float64, weight=1e-300),
    **{name: partial(check_extremes, dtype=dtype, cases=cases) for name, (dtype, cases) in EXTREMES.items()},
}
