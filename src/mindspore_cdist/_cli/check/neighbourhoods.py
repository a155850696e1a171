"""The checks for point clouds and molecules, on whole numbers, which no rounding reorders."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial

import mindspore as ms
import numpy as np

import mindspore_cdist as api

from .. import reference
from .errors import Errors, gradient_error, random_values, to_tensor, value_error


def _ball_query(dtype: str) -> Iterator[Errors]:
    """Each query has its own radius."""
    x, radii, k = np.round(2 * random_values(0, (41, 3), dtype)), 1.1 + np.arange(41) % 4, 4
    matrix, weights = reference.cdist(x, x, 2), random_values(2, (len(x), k), dtype)
    is_inside = matrix <= radii[:, None]
    order = np.argsort(~is_inside, kind="stable")[:, :k]
    is_found, spread = np.take_along_axis(is_inside, order, -1), np.zeros_like(matrix)
    np.put_along_axis(spread, order, weights * is_found, -1)

    def search(a: ms.Tensor, b: ms.Tensor) -> tuple[ms.Tensor, ms.Tensor, ms.Tensor]:
        return api.ball_query(a, b, ms.Tensor(radii, ms.float32), k)

    _, indices, counts = (each.astype(ms.float32).asnumpy() for each in search(*[to_tensor(x, dtype)] * 2))
    is_right = (indices == np.where(is_found, order, -1)).all() and (counts == is_inside.sum(1)).all()
    distances = np.where(is_found, np.take_along_axis(matrix, order, -1), math.inf)
    gradients = reference.cdist_grad(x, x, weights=spread)
    yield (
        value_error(lambda a, b: search(a, b)[0], [x, x], distances, dtype) if is_right else math.inf,
        gradient_error(lambda a, b: search(a, b)[0], [x, x], weights, gradients, dtype),
    )


def _permutation(x: ms.Tensor) -> ms.Tensor:
    return api.farthest_points(x, x.shape[0])


def _farthest_points(dtype: str) -> Iterator[Errors]:
    """Runs in both modes. Many rows tie, which also checks that the device's argmax takes the first."""
    x, picks = np.round(random_values(0, (141, 2), dtype)), [0]
    matrix = reference.cdist(x, x, 2)
    np.fill_diagonal(matrix, -1)
    while len(picks) < len(x):
        picks.append(int(matrix[picks].min(0).argmax()))
    for sample in _permutation, ms.jit(_permutation):
        yield 0.0 if sample(to_tensor(x, dtype)).asnumpy().tolist() == picks else math.inf, 0.0


def _radius_graph(dtype: str) -> Iterator[Errors]:
    """Atoms in and out of a skewed cell that is smaller than the radius."""
    x, cell = np.round(random_values(0, (7, 3), dtype)), np.array([[2.0, 0, 0], [1, 3, 0], [-1, 1, 2]])
    box = np.array(list(np.ndindex(13, 13, 13))) - 6
    vectors = (x - x[:, None])[:, :, None] + box @ cell
    lengths = reference.norm(vectors, 2)
    lengths[range(len(x)), range(len(x)), len(box) // 2] = math.inf
    centres, neighbours, images = found = np.nonzero(lengths <= 3)
    weights = random_values(2, centres.shape, dtype)
    pulls = vectors[found] * (weights / np.maximum(lengths[found], 0.5))[:, None]
    by_x = (np.eye(len(x))[neighbours] - np.eye(len(x))[centres]).T @ pulls

    def distances(a: ms.Tensor, b: ms.Tensor) -> ms.Tensor:
        return api.radius_graph(a, 3, cell=b)[1]

    edges, _, shifts = api.radius_graph(to_tensor(x, dtype), 3, cell=to_tensor(cell, dtype))
    is_right = shifts is not None and np.array_equal(shifts.asnumpy(), box[images])
    is_right &= np.array_equal(edges.asnumpy(), [neighbours, centres])
    yield (
        value_error(distances, [x, cell], lengths[found], dtype) if is_right else math.inf,
        gradient_error(distances, [x, cell], weights, [by_x, box[images].T @ pulls], dtype),
    )

    def padded_vectors(a: ms.Tensor, b: ms.Tensor) -> ms.Tensor:
        edges, _, shifts = api.radius_graph(
            a, 3, cell=b, mask=ms.Tensor(np.arange(len(x)) > 0), max_edges=len(weights)
        )
        return api.edge_vectors(a, edges, shifts, b)

    kept, expected = (centres > 0) & (neighbours > 0), np.tile([1.0, 0, 0], (len(weights), 1))
    expected[: kept.sum()], dy = vectors[found][kept], random_values(3, expected.shape, dtype)
    ends = np.eye(len(x))[neighbours[kept]] - np.eye(len(x))[centres[kept]]
    gradients = [each.T @ dy[: kept.sum()] for each in (ends, box[images[kept]])]
    yield (
        value_error(padded_vectors, [x, cell], expected, dtype),
        gradient_error(padded_vectors, [x, cell], dy, gradients, dtype),
    )


def _messages(x: ms.Tensor, senders: ms.Tensor, receivers: ms.Tensor) -> ms.Tensor:
    return api.segment_sum(api.gather(x, senders, 1), receivers, x.shape[1], 1)


def _gather_and_segment_sum(dtype: str) -> Iterator[Errors]:
    """Runs in both modes, with empty places. Each segment has many values, which a device adds at once."""
    x, weights = (np.round(random_values(seed, (2, 9, 5), dtype)) for seed in (0, 1))
    ends = np.random.default_rng(0).integers(-1, 9, (2, 2, 300))
    senders, receivers = np.eye(10)[ends, :9]
    adjacency = receivers.swapaxes(1, 2) @ senders
    for function in _messages, ms.jit(_messages):
        bound = partial(function, senders=ms.Tensor(ends[0]), receivers=ms.Tensor(ends[1]))
        yield (
            value_error(bound, [x], adjacency @ x, dtype),
            gradient_error(bound, [x], weights, [adjacency.swapaxes(1, 2) @ weights], dtype),
        )


NEIGHBOURHOODS: dict[str, Callable[[str], Iterator[Errors]]] = {
    "ball_query": _ball_query,
    "farthest_points": _farthest_points,
    "radius_graph and edge_vectors": _radius_graph,
    "gather and segment_sum": _gather_and_segment_sum,
}
