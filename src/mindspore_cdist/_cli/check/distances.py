"""The checks of the distance operators."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import mindspore as ms
import numpy as np

import mindspore_cdist as api

from .. import reference
from ..reference import Array
from .errors import Errors, error_of, gradient_error, random_values, to_array, to_tensor, value_error
from .modes import in_dynamic_graph

_NORMS = (2.0, 0.0, 0.5, 1.0, 1.5, 3.0, math.inf)


def _hard_sets(dtype: str) -> Iterator[tuple[Array, Array]]:
    """Rows on which the expansion cancels: offset, clustered and nearly equal. They take a matrix product."""
    if dtype != "float32":
        return
    random = np.random.default_rng(0)
    noise, centres = random.normal(size=(281, 65)), 50 * random.normal(size=(9, 65))
    for rows in (
        noise + 1000,
        centres[random.integers(9, size=281)] + noise / 1000,
        centres[0] + (noise > 3),
    ):
        rows[140:150] = rows[:10]
        stored = to_array(to_tensor(rows, dtype))
        yield stored[:130], stored[130:]


def _cases(dtype: str, x1: Array, x2: Array) -> Iterator[tuple[float, Array, Array]]:
    """p=2 comes first, since some platforms refuse the rest."""
    yield from ((2.0, *pair) for pair in _hard_sets(dtype))
    yield from ((p, x1, x2) for p in _NORMS)


# Odd sizes reach both the body and the tail of a vector loop.
def _cdist(dtype: str) -> Iterator[Errors]:
    for p, x1, x2 in _cases(dtype, random_values(0, (2, 19, 37), dtype), random_values(1, (71, 37), dtype)):
        weights = random_values(2, (*x1.shape[:-1], len(x2)), dtype)
        function = partial(api.cdist, p=p)
        yield (
            value_error(function, [x1, x2], reference.cdist(x1, x2, p), dtype),
            gradient_error(
                function, [x1, x2], weights, reference.cdist_grad(x1, x2, p, weights=weights), dtype
            ),
        )


def _pdist(dtype: str) -> Iterator[Errors]:
    for p, x, _ in _cases(dtype, *[random_values(0, (41, 37), dtype)] * 2):
        pairs = np.triu_indices(len(x), 1)
        weights = np.triu(random_values(1, (len(x), len(x)), dtype), 1)
        function = partial(api.pdist, p=p)
        first, second = reference.cdist_grad(x, x, p, weights=weights)
        yield (
            value_error(function, [x], reference.cdist(x, x, p)[pairs], dtype),
            gradient_error(function, [x], weights[pairs], [first + second], dtype),
        )


def _nearest(dtype: str) -> Iterator[Errors]:
    k = 3
    for p, x1, x2 in _cases(dtype, random_values(0, (19, 37), dtype), random_values(1, (71, 37), dtype)):
        weights = random_values(2, (len(x1), k), dtype)
        function = partial(lambda a, b, p: api.nearest(a, b, k, p)[0], p=p)
        matrix = reference.cdist(x1, x2, p)
        smallest = np.sort(matrix)[:, :k]
        # Rounding may reorder near ties, so the indices are judged by the distances that they lead to.
        indices = api.nearest(to_tensor(x1, dtype), to_tensor(x2, dtype), k, p)[1].asnumpy()
        index_error = reference.elementwise_error(np.take_along_axis(matrix, indices, -1), smallest)
        spread = np.zeros_like(matrix)
        np.put_along_axis(spread, indices, weights, -1)
        gradients = reference.cdist_grad(x1, x2, p, weights=spread)
        yield (
            float(np.maximum(value_error(function, [x1, x2], smallest, dtype), index_error)),
            gradient_error(function, [x1, x2], weights, gradients, dtype),
        )


def _nearest_with(
    dtype: str, options: dict[str, Any], is_admitted: Array | None = None, shape: tuple[int, int] = (41, 5)
) -> Iterator[Errors]:
    """The points are whole numbers, so that no rounding can move one across the radius or reorder a tie."""
    x, k, largest = np.round(2 * random_values(0, shape, dtype)), 4, options.get("largest", False)
    matrix, weights = reference.cdist(x, x, 2), random_values(2, (len(x), k), dtype)
    keys = np.where(matrix <= options.get("radius", math.inf), -matrix if largest else matrix, math.inf)
    keys = keys if is_admitted is None else np.where(is_admitted, keys, math.inf)
    order = np.argsort(keys, kind="stable")[:, :k]
    best = np.take_along_axis(keys, order, -1)
    spread = np.zeros_like(matrix)
    np.put_along_axis(spread, order, np.where(best < math.inf, weights, 0), -1)
    indices = api.nearest(to_tensor(x, dtype), to_tensor(x, dtype), k, **options)[1].asnumpy()
    function = partial(lambda a, b: api.nearest(a, b, k, **options)[0])
    error = value_error(function, [x, x], -best if largest else best, dtype)
    yield (
        error if (indices == np.where(best < math.inf, order, -1)).all() else math.inf,
        gradient_error(function, [x, x], weights, reference.cdist_grad(x, x, weights=spread), dtype),
    )


def _masked(dtype: str) -> Iterator[Errors]:
    """The second size is large enough for a matrix product."""
    for rows, features in (41, 5), (600, 3):
        mask = np.random.default_rng(0).random((rows, rows)) < 0.15
        yield from _nearest_with(dtype, {"mask": ms.Tensor(mask)}, mask, (rows, features))


def _other_metric(
    dtype: str,
    metric: str,
    exact: Callable[[Array, Array], Array],
    gradients: Callable[[Array, Array, Array], list[Array]],
    low: int,
) -> Iterator[Errors]:
    """The second size is large enough for a matrix product."""
    for rows, columns, features in (19, 71, 37), (130, 151, 65):
        x1, x2 = (
            random_values(seed, (count, features), dtype, low) for seed, count in enumerate([rows, columns])
        )
        matrix, weights = exact(x1, x2), random_values(2, (rows, columns), dtype)
        function, pairs = partial(api.cdist, metric=metric), exact(x1, x1)[np.triu_indices(rows, 1)]
        errors = (
            value_error(function, [x1, x2], matrix, dtype),
            value_error(partial(api.pdist, metric=metric), [x1], pairs, dtype),
            value_error(
                lambda a, b: api.nearest(a, b, 3, metric=metric)[0], [x1, x2], np.sort(matrix)[:, :3], dtype
            ),
        )
        yield (
            float(np.max(errors)),
            gradient_error(function, [x1, x2], weights, gradients(x1, x2, weights), dtype),
        )


def _squared_pdist(dtype: str) -> Iterator[Errors]:
    x, pairs = random_values(0, (41, 37), dtype), np.triu_indices(41, 1)
    weights, matrix = np.triu(random_values(1, (41, 41), dtype), 1), reference.cdist(x, x, 2)
    function = partial(api.pdist, squared=True, out_dtype=getattr(ms, dtype))
    gradient = np.add(*reference.cdist_grad(x, x, weights=2 * matrix * weights))
    yield (
        value_error(function, [x], matrix[pairs] ** 2, dtype),
        gradient_error(function, [x], weights[pairs], [gradient], dtype),
    )


def _softmin(dtype: str) -> Iterator[Errors]:
    """The biases are far below 0, so that no result is near 0."""
    for p, x1, x2 in _cases(dtype, random_values(0, (19, 37), dtype), random_values(1, (71, 37), dtype)):
        weights, bias = random_values(2, (len(x1),), dtype), np.round(random_values(3, (len(x2),), dtype)) - 9
        matrix = reference.cdist(x1, x2, p)
        temperature = float(matrix.mean()) / 4
        y, shares = reference.softmin(matrix, temperature, bias)
        function = partial(lambda a, b, c, p, t: api.softmin(a, b, t, p, bias=c), p=p, t=temperature)
        pulls = weights[:, None] * shares
        gradients = [*reference.cdist_grad(x1, x2, p, weights=pulls), -temperature * pulls.sum(0)]
        yield (
            value_error(function, [x1, x2, bias], y, dtype),
            gradient_error(function, [x1, x2, bias], weights, gradients, dtype),
        )
    if dtype == "float32":
        yield _mean_shift(dtype)


def _mean_shift(dtype: str) -> Errors:
    """softmin's gradient, and its derivative: the Hessian is 2 - 4 / T times the covariance of the rows."""
    x1, x2, weights = (random_values(seed, (count, 3), dtype) for seed, count in enumerate([19, 71, 19]))
    shares = reference.softmin(reference.cdist(x1, x2, 2) ** 2, 4.0)[1]
    spread, rows = x2 - (shares @ x2)[:, None], to_tensor(x2, dtype)
    hvp = 2 * weights - np.einsum("ij,ijk,ijl,il->ik", shares, spread, spread, weights)
    gradient = ms.grad(lambda a: api.softmin(a, rows, 4.0, squared=True))
    return 0.0, gradient_error(gradient, [x1], weights, [hvp], dtype)


def _soft_squares(x1: ms.Tensor, x2: ms.Tensor, temperature: ms.Tensor) -> ms.Tensor:
    return api.softmin(x1, x2, temperature, squared=True, exclude_self=True)


def _matrix(x1: ms.Tensor, x2: ms.Tensor) -> ms.Tensor:
    return api.cdist(x1, x2)


def _least(x1: ms.Tensor, x2: ms.Tensor) -> ms.Tensor:
    return api.nearest(x1, x2)[0]


def _compiled(dtype: str) -> Iterator[Errors]:
    """In a graph, the data steers a loop over the near pairs."""
    for x1, x2 in islice(_hard_sets(dtype), 1):
        matrix = reference.cdist(x1, x2, 2)
        is_least = np.arange(len(x2)) == matrix.argmin(1)[:, None]
        for function, y, counts in (_matrix, matrix, True), (_least, matrix.min(1, keepdims=True), is_least):
            compiled, weights = ms.jit(function), random_values(2, y.shape, dtype)
            gradients = reference.cdist_grad(x1, x2, weights=weights * counts)
            yield (
                value_error(compiled, [x1, x2], y, dtype),
                gradient_error(compiled, [x1, x2], weights, gradients, dtype),
            )
    yield from _compiled_softmin(dtype)


def _weighted_sum(x1: ms.Tensor, x2: ms.Tensor, weights: ms.Tensor) -> ms.Tensor:
    return ms.mint.sum(api.cdist(x1, x2) * weights)


def _values_and_gradients(x1: ms.Tensor, x2: ms.Tensor, weights: ms.Tensor) -> Any:
    return (api.cdist(x1, x2), _least(x1, x2)) + ms.grad(_weighted_sum, (0, 1))(x1, x2, weights)


def dynamic_product(dtype: str) -> Iterator[Errors]:
    """The graph learns only when it runs that the call is large enough for a matrix product."""
    x1, x2 = next(_hard_sets(dtype))
    matrix, weights = reference.cdist(x1, x2, 2), random_values(2, (len(x1), len(x2)), dtype)
    y, least, *gradients = in_dynamic_graph(
        _values_and_gradients, *(x.astype(dtype) for x in (x1, x2, weights))
    )
    expected = reference.cdist_grad(x1, x2, weights=weights)
    yield error_of(y, matrix), reference.scaled_error(gradients[0], expected[0])
    yield error_of(least, matrix.min(1, keepdims=True)), reference.scaled_error(gradients[1], expected[1])


def _compiled_softmin(dtype: str) -> Iterator[Errors]:
    """Runs in a graph, which attaches the VJP differently. The sets lie apart, so no result is near 0."""
    x1, x2 = -random_values(0, (41, 3), dtype, low=64), random_values(1, (41, 3), dtype, low=64)
    temperature, weights = np.array(2.0), random_values(2, (41,), dtype, low=1)
    matrix = reference.cdist(x1, x2, 2)
    y, shares = reference.softmin(np.where(np.eye(41), np.inf, matrix**2), 2.0, np.zeros(41))
    pulls, function = weights[:, None] * shares, ms.jit(_soft_squares)
    by_temperature = np.array((pulls * np.log(np.where(shares > 0, shares, 1))).sum())
    gradients = [*reference.cdist_grad(x1, x2, weights=2 * matrix * pulls), by_temperature]
    yield (
        value_error(function, [x1, x2, temperature], y, dtype),
        gradient_error(function, [x1, x2, temperature], weights, gradients, dtype),
    )


DISTANCES: dict[str, Callable[[str], Iterator[Errors]]] = {
    "cdist": _cdist,
    "pdist": _pdist,
    "pdist, squared": _squared_pdist,
    "cosine": partial(
        _other_metric, metric="cosine", exact=reference.cosine, gradients=reference.cosine_grad, low=-100
    ),
    # Positive values, since a sum that cancels has no relative bound.
    "dot": partial(_other_metric, metric="dot", exact=reference.dot, gradients=reference.dot_grad, low=1),
    "nearest": _nearest,
    "nearest, mask": _masked,
    "nearest, exclude_self": partial(
        _nearest_with, options={"exclude_self": True}, is_admitted=~np.eye(41, dtype=bool)
    ),
    "nearest, radius": partial(_nearest_with, options={"radius": 2.5}),
    "nearest, largest": partial(_nearest_with, options={"largest": True}),
    "softmin": _softmin,
    "in a graph": _compiled,
}
