"""Inference for radius_graph and edge_vectors."""

from __future__ import annotations

import math
from typing import NamedTuple

import mindspore as ms

from .filter import ScalarRule, check_mask
from .gather import check_indices
from .metric import Metric, MetricOptions, check_metric
from .nearest import check_k
from .tensor import (
    UNKNOWN_RANK,
    UNKNOWN_SIZE,
    Shape,
    TensorSpec,
    check_floats,
    check_integers,
    check_tensor,
    may_be_alike,
)

NAME = "RadiusGraph"
_BATCH_HINT = " For [B, N, M], pass x.reshape(B * N, M) and batch=ops.arange(B * N) // N."
_NO_CAP = 2**60  # More than any memory holds, and small enough to add to and to double.
_RADIUS = ScalarRule(NAME, "radius", "in [0, inf]", lambda radius: radius >= 0)
_FINITE_RADIUS = ScalarRule(
    NAME, "radius", "in [0, inf) with a 'cell'", lambda radius: 0 <= radius < math.inf
)


class EdgeOptions(NamedTuple):
    has_batch: bool
    has_cell: bool
    max_neighbours: int  # Of each centre, or 0 for all.
    has_mask: bool
    max_edges: int  # Or 0 for as many as there are.


class VectorOptions(NamedTuple):
    dtype: ms.Type
    has_batch: bool
    has_cell: bool


def radius_rule(has_cell: bool) -> ScalarRule:
    return _FINITE_RADIUS if has_cell else _RADIUS


def radius_graph(
    x: object,
    radius: object,
    batch: object,
    cell: object,
    max_neighbours: object,
    mask: object,
    max_edges: object,
) -> tuple[tuple[Metric, EdgeOptions], TensorSpec]:
    (atoms, _), dtype = _check_atoms(NAME, x, batch, cell)
    radius_rule(cell is not None).check(radius)
    if mask is not None:
        _check_shape(NAME, "mask", check_tensor(NAME, "mask", mask).shape, (atoms,))
        check_mask(NAME, "mask", mask, (atoms,))
    most = 0 if max_neighbours is None else check_k(NAME, max_neighbours, name="max_neighbours")
    size = 0 if max_edges is None else check_k(NAME, max_edges, name="max_edges")
    options = EdgeOptions(batch is not None, cell is not None, min(most, _NO_CAP), mask is not None, size)
    metric = check_metric(NAME, MetricOptions(), dtype)
    metric.check_constant("radius", radius)
    return (metric, options), TensorSpec((2, size or UNKNOWN_SIZE), ms.int64)


def edge_vectors(
    x: object, edges: object, shifts: object, cell: object, batch: object
) -> tuple[tuple[VectorOptions], TensorSpec]:
    operator = "EdgeVectors"
    (_, features), dtype = _check_atoms(operator, x, batch, cell)
    shape = check_indices(operator, "edges", edges)
    if not may_be_alike(shape, (2, UNKNOWN_SIZE)):
        raise ValueError(f"For '{operator}', 'edges' must be [2, E], but got {shape}.")
    output = UNKNOWN_SIZE if shape == UNKNOWN_RANK else shape[1], features
    if (shifts is None) != (cell is None):
        raise ValueError(f"For '{operator}', 'shifts' and 'cell' must be given together.")
    if shifts is not None:
        _check_shape(operator, "shifts", check_integers(operator, "shifts", shifts).shape, output)
    return (VectorOptions(dtype, batch is not None, cell is not None),), TensorSpec(output, dtype)


def _check_atoms(operator: str, x: object, batch: object, cell: object) -> TensorSpec:
    """Returns `x`, at rank 2."""
    shape, dtype = check_floats(operator, "x", x)
    if shape != UNKNOWN_RANK and len(shape) != 2:
        advice = _BATCH_HINT if len(shape) == 3 else ""
        raise ValueError(f"For '{operator}', the rank of 'x' must be 2, but got {len(shape)}.{advice}")
    atoms, features = (UNKNOWN_SIZE,) * 2 if shape == UNKNOWN_RANK else shape
    if batch is not None:
        _check_shape(operator, "batch", check_integers(operator, "batch", batch).shape, (atoms,))
    if cell is not None:
        _check_cell(operator, check_floats(operator, "cell", cell).shape, features, batch is not None)
    return TensorSpec((atoms, features), dtype)


def _check_cell(operator: str, shape: Shape, features: int, has_batch: bool) -> None:
    if features > 3 or features == 0:
        raise ValueError(
            f"For '{operator}', with a 'cell', 'x' must have 1 to 3 features, but got {features}."
        )
    square = features, features
    if not (may_be_alike(shape, square) or (has_batch and may_be_alike(shape, (UNKNOWN_SIZE, *square)))):
        raise ValueError(
            f"For '{operator}', 'cell' must be [M, M], or with 'batch' [G, M, M], "
            f"for M = {features}, but got {shape}."
        )


def _check_shape(operator: str, name: str, shape: Shape, wanted: Shape) -> None:
    if not may_be_alike(shape, wanted):
        raise ValueError(f"For '{operator}', '{name}' must have shape {wanted}, but got {shape}.")
