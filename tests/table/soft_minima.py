"""Checks of softmin, which every route must pass."""

from math import inf, nan

import numpy as np

from mindspore_cdist import softmin
from tests import reference
from tests.options import flags, with_named_tensors
from tests.support import Call, Gradients, assert_close, assert_identical, call, last_place, run, uniform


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
        self.x1, self.x2, self.p, self.squared, self.is_cosine = x1, x2, p, squared, metric == "cosine"
        self.temperature, self.bias = reference.widened(temperature), reference.widened(bias)
        distances = reference.cosine(x1, x2) if self.is_cosine else reference.cdist(x1, x2, p, squared)
        self.y, self.shares = reference.softmin(distances, self.temperature, bias, **masks)
        self.counts = reference.admitted(distances.shape, **masks) & (self._by_pair(self.bias) > -inf)
        self.distances = np.where(self.shares > 0, distances, 0)
        self.bias = np.where(np.isfinite(self.bias), self.bias, 0)
        self.unit = 1e-12 if x1.dtype == np.float64 else 1e-5
        self.mean = (self.shares * self.distances).sum(-1)
        self.spread = 1 + np.abs(self.bias).max(initial=0)

    @staticmethod
    def _by_pair(of_columns):
        return np.atleast_1d(of_columns)[..., None, :]

    def assert_values(self, got):
        bound = self.unit * (np.abs(self.y) + self.temperature * self.spread + self.mean)
        with np.errstate(invalid="ignore"):
            assert_close(got, self.y, atol=bound + last_place(self.y, got.dtype))

    def _gradients(self, pulls, sizes):
        """Of the rows, and then their bounds."""
        if self.is_cosine:
            lengths = [
                np.linalg.norm(reference.widened(x), axis=-1, keepdims=True) for x in (self.x1, self.x2)
            ]
            totals = sizes.sum(-1)[..., None], sizes.sum(-2)[..., None]
            bounds = [reference.sum_to(total, n.shape) / n for total, n in zip(totals, lengths)]
            return reference.cosine_grad(self.x1, self.x2, pulls), bounds
        rows = self.x1, self.x2, self.p, self.squared
        return reference.cdist_grad(*rows, pulls), reference.cdist_grad_with_bounds(*rows, sizes)[1]

    def assert_gradients(self, got, weights):
        """`got` holds those of x1, x2 and, if they were tensors, the temperature and the bias, by name."""
        pulls = reference.widened(weights)[..., None] * self.shares
        # A share is only as exact as its exponent. Below 1e-15 it may count as 0.
        exponents = self.spread + (self.distances + self.mean[..., None]) / self.temperature
        sizes = np.abs(pulls) * exponents + np.abs(weights)[..., None] * self.counts * 1e-15 / self.unit
        rows, bounds = self._gradients(pulls, sizes)
        logs = np.log(np.where(self.shares > 0, self.shares, 1)) - self._by_pair(self.bias)
        wanted = {
            "x1": (rows[0], bounds[0]),
            "x2": (rows[1], bounds[1]),
            "temperature": ((pulls * logs).sum(), (sizes * (1 + np.abs(logs))).sum()),
            "bias": [
                sign * self.temperature * reference.sum_to(terms.sum(-2), self.bias.shape)
                for sign, terms in ((-1, pulls), (1, sizes))
            ],
        }
        for name in got.keys() & wanted.keys():
            exact, bound = map(np.asarray, wanted[name])
            atol = self.unit * bound + last_place(exact, got[name].dtype)
            assert_close(np.asarray(got[name]), exact, atol=atol, note=name)


def check_softmin(x1, x2, tensors, constants, dynamic=None):
    """Values and gradients. Rows that are in no admitted pair hold NaN."""
    exact = Exact(x1, x2, **tensors, **constants)
    x1, x2 = x1.copy(), x2.copy()
    x1[reference.sum_to(exact.counts.sum(-1), x1.shape[:-1]) == 0] = nan
    x2[reference.sum_to(exact.counts.sum(-2), x2.shape[:-1]) == 0] = nan
    function, inputs = with_named_tensors(softmin, tensors, **constants), (x1, x2, *tensors.values())

    y = call(function, *inputs, dynamic=dynamic)
    assert y.dtype == x1.dtype
    exact.assert_values(y)

    weights = uniform(4, y.shape, x1.dtype).astype(np.float64 if x1.dtype == np.float64 else np.float32)
    gradients = run(Gradients(Call(function)), weights, *inputs, dynamic=dynamic)
    exact.assert_gradients(dict(zip(["x1", "x2", *tensors], gradients)), weights)


def check_setting(name, rows=9, features=4, dtype=np.float32, dynamic=None):
    x1, x2 = uniform(1, (2, rows, features), dtype), uniform(2, (rows, features), dtype)
    x1[0, 1] = x2[2]
    check_softmin(x1, x2, *SETTINGS[name](rows), dynamic)


def check_temperatures(rows=7, columns=40, features=5, dtype=np.float32, scale=1.0):
    """From a millionth of the distances to a million times them, and far beyond."""
    x1, x2 = (
        uniform(seed, (n, features), dtype, scale, 10 * scale) for seed, n in enumerate((rows, columns))
    )
    function = with_named_tensors(softmin, ["temperature", "bias"])
    forward, backward, weights = Call(function), Gradients(Call(function)), uniform(4, (rows,), dtype)
    for ratio in (1e-15, 1e-6, 1e-4, 1e-2, 1, 1e2, 1e4, 1e6, 1e15):
        for size in (1, 1000):
            temperature, bias = np.array(ratio * scale, dtype), size * _biases((columns,)).astype(dtype)
            exact = Exact(x1, x2, temperature, bias=bias)
            exact.assert_values(run(forward, x1, x2, temperature, bias))
            gradients = run(backward, weights, x1, x2, temperature, bias)
            exact.assert_gradients(dict(zip(["x1", "x2", "temperature", "bias"], gradients)), weights)


def check_empty_sets(dynamic=None):
    function = with_named_tensors(softmin, ["temperature", "bias"])
    for rows, columns in ((3, 0), (0, 3)):
        inputs = (
            uniform(1, (2, rows, 4)),
            uniform(2, (columns, 4)),
            np.array(2, np.float32),
            uniform(3, (columns,)),
        )
        y = call(function, *inputs, dynamic=dynamic)
        assert_identical(y, np.full((2, rows), inf, np.float32))
        for gradient, x in zip(
            run(Gradients(Call(function)), np.ones_like(y), *inputs, dynamic=dynamic), inputs
        ):
            assert_close(np.asarray(gradient), np.zeros_like(x))


def check_what_is_not_finite():
    """An infinite distance adds nothing. A NaN spoils only the rows that admit it."""
    x1 = np.float32([[0], [0], [0], [0], [0], [nan], [inf]])
    x2, bias = np.float32([[1], [inf], [nan], [2], [2], [nan]]), np.float32([0, 0, 0, nan, inf, -inf])
    mask = np.eye(7, 6, dtype=bool) | (np.arange(6) == 0) | (np.arange(6) == 5)
    y = call(with_named_tensors(softmin, ["bias", "mask"]), x1, x2, bias, mask)
    assert_identical(y, np.float32([1, 1, nan, nan, nan, nan, inf]))
