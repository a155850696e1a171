"""The operators by their definitions, in NumPy and in the inputs' own dtype.

`check` and `bench` pass float64, and the tests long double.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def _power(base: Array, exponent: Any) -> Any:
    """`base ** exponent`, which long double computes far more slowly."""
    return base**exponent if exponent in (0, 1, 2, 3) else np.exp2(exponent * np.log2(base))


@np.errstate(all="ignore")
def norm(differences: Array, p: float) -> Array:
    sizes, exponent = np.abs(differences), differences.dtype.type(p)
    if p in (1, 2):
        return np.asarray(sizes.sum(-1) if p == 1 else np.sqrt((sizes * sizes).sum(-1)))
    largest = sizes.max(-1, initial=0)  # Propagates NaN.
    if p == math.inf:
        return np.asarray(largest)
    scale = np.where(np.isfinite(largest) & (largest > 0), largest, 1)
    return np.asarray(scale * _power(sizes / scale[..., None], exponent).sum(-1) ** (1 / exponent))


@np.errstate(all="ignore")
def distance(a: Array, b: Array, p: float = 2, squared: bool = False) -> Array:
    """Between matching rows of `a` and `b`."""
    if p == 0:
        return np.asarray((a != b).sum(-1), a.dtype)
    return np.asarray(((a - b) ** 2).sum(-1)) if squared else norm(a - b, p)


def cdist(x1: Array, x2: Array, p: float = 2, squared: bool = False) -> Array:
    return distance(x1[..., :, None, :], x2[..., None, :, :], p, squared)


@np.errstate(all="ignore")
def pair_derivatives(x1: Array, x2: Array, p: float = 2, squared: bool = False) -> Array:
    """The derivative of y[..., i, j] by x1[..., i, k], as [..., i, j, k]."""
    differences = x1[..., :, None, :] - x2[..., None, :, :]
    if squared or p == 0:
        return np.asarray(2 * differences if squared else np.zeros_like(differences))
    sizes, norms = np.abs(differences), norm(differences, p)[..., None]
    if p == math.inf:
        return np.asarray(np.sign(differences) * (sizes == norms))
    ratios = np.divide(sizes, norms, out=np.ones_like(sizes), where=sizes != 0)
    return np.asarray(np.sign(differences) * _power(ratios, sizes.dtype.type(p) - 1))


def sum_to(values: Array, shape: tuple[int, ...]) -> Array:
    """Sums over the dimensions that broadcasting added to `shape`."""
    values = values.sum(tuple(range(values.ndim - len(shape))))
    return np.asarray(values.sum(tuple(axis for axis, size in enumerate(shape) if size == 1), keepdims=True))


def cdist_grad(x1: Array, x2: Array, p: float = 2, squared: bool = False, weights: Any = 1) -> list[Array]:
    """The gradients of sum(weights * cdist(x1, x2)) by both inputs."""
    terms = np.asarray(weights)[..., None] * pair_derivatives(x1, x2, p, squared)
    return [sum_to(terms.sum(-2), x1.shape), sum_to(-terms.sum(-3), x2.shape)]


@np.errstate(all="ignore")
def _unit_rows(x: Array) -> tuple[Array, Array]:
    """The rows over their lengths, and the lengths. A zero row stays zero."""
    lengths = norm(x, 2)[..., None]
    return np.where(np.isinf(lengths), np.nan, x / np.where(lengths == 0, 1, lengths)), lengths


def cosine(x1: Array, x2: Array) -> Array:
    (a, a_lengths), (b, b_lengths) = _unit_rows(x1), _unit_rows(x2)
    halves = cdist(a, b, squared=True) / 2
    return np.where(((a_lengths == 0) | (b_lengths == 0).swapaxes(-1, -2)) & ~np.isnan(halves), 1, halves)


@np.errstate(all="ignore")
def cosine_grad(x1: Array, x2: Array, weights: Array) -> list[Array]:
    """The gradients of sum(weights * cosine(x1, x2)), for finite rows."""
    (a, a_lengths), (b, b_lengths) = _unit_rows(x1), _unit_rows(x2)
    sums = weights @ b, weights.swapaxes(-1, -2) @ a
    return [
        sum_to(np.where(length == 0, 0, (u * (u * total).sum(-1, keepdims=True) - total) / length), u.shape)
        for u, length, total in zip((a, b), (a_lengths, b_lengths), sums)
    ]


@np.errstate(all="ignore")
def dot(x1: Array, x2: Array) -> Array:
    return np.asarray(0 - x1 @ x2.swapaxes(-1, -2))


def dot_grad(x1: Array, x2: Array, weights: Array) -> list[Array]:
    """The gradients of sum(weights * dot(x1, x2))."""
    return [sum_to(-weights @ x2, x1.shape), sum_to(-weights.swapaxes(-1, -2) @ x1, x2.shape)]


def penalty_gradient(x1: Array, x2: Array, weights: Array) -> Array:
    """The gradient to `x1` of `sum(g**2)`, where `g` is the first of `cdist_grad` at p=2."""
    g, directions = cdist_grad(x1, x2, weights=weights)[0][..., None, :], pair_derivatives(x1, x2)
    across = g - directions * (directions * g).sum(-1, keepdims=True)
    return np.asarray(2 * ((weights / cdist(x1, x2))[..., None] * across).sum(-2))


@np.errstate(all="ignore")
def softmin(distances: Array, temperature: Any, bias: Any = 0, counts: Any = True) -> tuple[Array, Array]:
    """Of the pairs of a distance matrix that `counts` flags. Each pair's share of its row comes second."""
    bias = np.atleast_1d(bias)[..., None, :]
    costs = np.where(counts & (bias != -math.inf), distances - temperature * bias, math.inf)
    least = costs.min(-1, keepdims=True, initial=math.inf)
    terms = np.where(costs == math.inf, 0, np.exp((least - costs) / temperature))
    sums = terms.sum(-1, keepdims=True)
    return (least - temperature * np.log(sums))[..., 0], np.where(terms == 0, 0, terms / sums)


def sampling_error(x: Array, picks: Array) -> float:
    """By what share a pick was nearer to the earlier ones than the farthest row was."""
    least, worst = np.full(len(x), np.inf), 0.0
    for last, pick in zip(picks, picks[1:]):
        least = np.minimum(least, norm(x - x.take(last, 0, mode="clip"), 2))
        worst = max(worst, 1 - least.take(pick, mode="clip") / least.max())
    return worst


def elementwise_error(actual: Array, expected: Array) -> float:
    """The largest error relative to its own element; absolute where that is zero."""
    actual, expected = (np.where(actual == expected, 0, values) for values in (actual, expected))  # inf too
    return float(np.max(np.abs(actual - expected) / np.where(expected == 0, 1, np.abs(expected))))


def scaled_error(actual: Array, expected: Array) -> float:
    """The largest error relative to the largest element: for sums, whose terms may cancel."""
    return float(np.max(np.abs(actual - expected)) / (np.max(np.abs(expected)) or 1))
