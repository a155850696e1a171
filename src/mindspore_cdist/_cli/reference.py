"""The operators by their definitions, in NumPy, on float64 inputs, for `check` and `bench`."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def _differences(x1: Array, x2: Array) -> Array:
    return np.asarray(x1[..., :, None, :] - x2[..., None, :, :])


def norm(differences: Array, p: float) -> Array:
    return np.asarray(np.linalg.norm(differences, ord=p, axis=-1))


def cdist(x1: Array, x2: Array, p: float) -> Array:
    return norm(_differences(x1, x2), p)


def _unit_rows(x: Array) -> Array:
    return np.asarray(x / np.linalg.norm(x, axis=-1, keepdims=True))


def cosine(x1: Array, x2: Array) -> Array:
    return np.asarray(cdist(_unit_rows(x1), _unit_rows(x2), 2) ** 2 / 2)


def dot(x1: Array, x2: Array) -> Array:
    return np.asarray(-x1 @ x2.T)


def cosine_gradients(x1: Array, x2: Array, weights: Array) -> tuple[Array, Array]:
    def by_first(a: Array, b: Array, weights: Array) -> Array:
        units, pulls = _unit_rows(a), weights @ _unit_rows(b)
        return np.asarray((units * (units * pulls).sum(-1, keepdims=True) - pulls) / norm(a, 2)[..., None])

    return by_first(x1, x2, weights), by_first(x2, x1, weights.T)


def cdist_gradients(x1: Array, x2: Array, weights: Array, p: float) -> tuple[Array, Array]:
    """The gradients of `sum(weights * cdist(x1, x2, p))`, not yet summed over broadcast dimensions."""
    differences = _differences(x1, x2)
    sizes, distances = np.abs(differences), norm(differences, p)[..., None]
    slopes = np.zeros_like(sizes)
    if p == np.inf:
        slopes[sizes == distances] = 1
    elif p > 0:
        moving = sizes > 0
        slopes[moving] = (sizes[moving] / np.broadcast_to(distances, sizes.shape)[moving]) ** (p - 1)
    terms = weights[..., None] * np.sign(differences) * slopes
    return terms.sum(-2), -terms.sum(-3)


def penalty_gradient(x1: Array, x2: Array, weights: Array) -> Array:
    """The gradient to `x1` of `sum(g**2)`, where `g` is the first of `cdist_gradients` at p=2."""
    g = cdist_gradients(x1, x2, weights, 2)[0][..., None, :]
    distances = cdist(x1, x2, 2)[..., None]
    directions = _differences(x1, x2) / distances
    across = g - directions * (directions * g).sum(-1, keepdims=True)
    return np.asarray(2 * (weights[..., None] / distances * across).sum(-2))


def softmin(distances: Array, temperature: float, bias: Array | float = 0) -> tuple[Array, Array]:
    """And each pair's share of its row's sum."""
    exponents = bias - distances / temperature
    logs = np.logaddexp.reduce(exponents, -1)
    return -temperature * logs, np.exp(exponents - logs[..., None])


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
