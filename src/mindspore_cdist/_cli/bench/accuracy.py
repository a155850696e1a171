"""The error of a result against float64, on evenly spaced rows of it."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from .. import reference
from .data import Array
from .row import Row

_SAMPLED_ROWS = 16
_SAMPLED_PAIRS = 4096
_SAMPLED_PICKS = 64


class Sample:
    def __init__(self, row: Row, inputs: list[Array]) -> None:
        self._row = row
        self._inputs = inputs
        length, count = len(inputs[0]), _SAMPLED_ROWS
        if row.operation == "pdist":
            length, count = math.comb(length, 2), _SAMPLED_PAIRS
        if row.operation == "farthest_points" and inputs[0].ndim == 2:
            length = count = min(row.k, _SAMPLED_PICKS)
        self.indices: list[int] = np.linspace(0, length - 1, min(count, length), dtype=int).tolist()

    def error(self, values: Array) -> float:
        if self._row.operation == "farthest_points":
            x, picks = (self._inputs[0][0], values[0]) if values.ndim == 2 else (self._inputs[0], values)
            return reference.sampling_error(x.astype(np.float64), picks[:_SAMPLED_PICKS].astype(int))
        may_cancel = (
            self._row.operation.endswith(("backward", "derivative", "softmin")) or self._row.metric == "dot"
        )
        return (reference.scaled_error if may_cancel else reference.elementwise_error)(values, self._expected)

    @cached_property
    def _expected(self) -> Array:
        # Only ignored padding is infinite.
        inputs = [
            x if x.dtype == bool else np.nan_to_num(x.astype(np.float64), posinf=0) for x in self._inputs
        ]
        if self._row.operation == "pdist":
            first, second = (rows[self.indices] for rows in np.triu_indices(len(inputs[0]), 1))
            return reference.norm(inputs[0][first] - inputs[0][second], self._row.p)
        if self._row.operation.startswith("radius_graph"):
            edges = [self._edge_vectors(centre, *inputs) for centre in self.indices]
            if self._row.operation == "radius_graph":
                return np.array([reference.norm(vectors, 2).sum() for vectors in edges])
            return np.array(
                [-2 * (vectors / reference.norm(vectors, 2)[:, None]).sum(0) for vectors in edges]
            )
        if self._row.operation == "gather_backward":
            return np.array([inputs[1][inputs[2] == atom].sum(0) for atom in self.indices])
        if self._row.operation == "segment_sum_backward":
            return np.asarray(inputs[0][self._inputs[2][self.indices]])
        if self._row.operation == "diagflat":
            return np.asarray(np.diagflat(inputs[0])[self.indices])
        if self._row.operation == "floor_divide":
            return np.asarray(inputs[0][self.indices] // inputs[1][self.indices])
        # One row at a time, as the references hold every difference.
        return np.concatenate([self._between_sets(slice(i, i + 1), *inputs) for i in self.indices])

    def _edge_vectors(self, centre: int, x: Array, other: Array | None = None) -> Array:
        vectors = x - x[centre]
        if other is not None and other.ndim == 1:
            vectors = vectors[other == other[centre]]
        elif other is not None:
            vectors = vectors[:, None] + (np.array(list(np.ndindex(3, 3, 3))) - 1) @ other
        lengths = reference.norm(vectors, 2)
        return np.asarray(vectors[(lengths > 0) & (lengths <= (self._row.radius or 0))])

    def _between_sets(self, part: slice, x1: Array, x2: Array, *weights: Array) -> Array:
        operation, p = self._row.operation, self._row.p
        x1, x2 = x1[part], x2[part] if x2.ndim > 2 else x2
        if operation in ("nearest", "ball_query"):
            return self._neighbours(part, x1, x2, *weights)
        if operation in ("cdist_backward", "step_backward"):
            return reference.cdist_grad(x1, x2, p, weights=weights[0][part])[0]
        if operation == "cdist_second_derivative":
            return reference.penalty_gradient(x1, x2, weights[0][part])
        distances = reference.cdist(x1, x2, p)
        if operation in ("cdist", "cdist_among_others"):
            return distances
        if operation.startswith("softmin"):
            bias = weights[-1] if self._row.has_potentials else 0
            y, softmax = reference.softmin(distances**2, self._row.temperature, bias)
            if operation == "softmin":
                return y
            mean: Array = softmax @ x2
            derivative, dy = np.asarray(2 * (x1 - mean)), weights[0][part]
            if operation == "softmin_backward":
                return np.asarray(dy * derivative)
            spread: Array = x2 - mean  # The Hessian is 2 - 4 / T times the covariance.
            hvp = 2 * derivative - 4 / self._row.temperature * (derivative @ spread.T * softmax) @ spread
            return np.asarray(2 * dy**2 * hvp)
        neighbours = np.argsort(distances[0])[: self._row.k]
        return reference.cdist_grad(x1, x2[neighbours], p, weights=weights[0][part])[0]

    def _neighbours(self, part: slice, query: Array, x2: Array, *masks: Array) -> Array:
        row = self._row
        others = {"cosine": reference.cosine, "dot": reference.dot}
        distances = (
            others[row.metric](query, x2) if row.metric in others else reference.cdist(query, x2, row.p)
        )
        for mask in masks:
            distances = np.where(mask[part] if mask.ndim == 2 else mask, distances, np.inf)
        if row.exclude_self:
            distances[0, part] = np.inf
        distances[distances > (row.radius or np.inf)] = np.inf
        keys = distances == np.inf if row.operation == "ball_query" else distances
        return np.take_along_axis(distances, np.argsort(keys, kind="stable")[..., : row.k], -1)
