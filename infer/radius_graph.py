"""Inference for radius_graph."""

from __future__ import annotations

import math
from typing import NamedTuple

import mindspore as ms

from .filter import ScalarRule
from .metric import Metric, MetricOptions, check_metric
from .nearest import check_k
from .tensor import UNKNOWN_RANK, UNKNOWN_SIZE, Shape, TensorSpec, check_floats, check_integers, may_equal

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


def radius_rule(has_cell: bool) -> ScalarRule:
    return _FINITE_RADIUS if has_cell else _RADIUS


def radius_graph(
    x: object, radius: object, batch: object, cell: object, max_neighbours: object
) -> tuple[tuple[Metric, EdgeOptions], TensorSpec]:
    shape, dtype = check_floats(NAME, "x", x)
    if shape != UNKNOWN_RANK and len(shape) != 2:
        advice = _BATCH_HINT if len(shape) == 3 else ""
        raise ValueError(f"For '{NAME}', the rank of 'x' must be 2, but got {len(shape)}.{advice}")
    atoms, features = (UNKNOWN_SIZE,) * 2 if shape == UNKNOWN_RANK else shape
    radius_rule(cell is not None).check(radius)
    if batch is not None and not _may_be(given := check_integers(NAME, "batch", batch).shape, (atoms,)):
        raise ValueError(f"For '{NAME}', 'batch' must have shape {(atoms,)}, but got {given}.")
    if cell is not None:
        _check_cell(check_floats(NAME, "cell", cell).shape, features, batch is not None)
    most = 0 if max_neighbours is None else check_k(NAME, max_neighbours, name="max_neighbours")
    options = EdgeOptions(batch is not None, cell is not None, min(most, _NO_CAP))
    metric = check_metric(NAME, MetricOptions(), dtype)
    metric.check_constant("radius", radius)
    return (metric, options), TensorSpec((2, UNKNOWN_SIZE), ms.int64)


def _check_cell(shape: Shape, features: int, has_batch: bool) -> None:
    if features > 3 or features == 0:
        raise ValueError(f"For '{NAME}', with a 'cell', 'x' must have 1 to 3 features, but got {features}.")
    square = features, features
    if not (_may_be(shape, square) or (has_batch and _may_be(shape, (UNKNOWN_SIZE, *square)))):
        raise ValueError(
            f"For '{NAME}', 'cell' must be [M, M], or with 'batch' [G, M, M], "
            f"for M = {features}, but got {shape}."
        )


def _may_be(shape: Shape, wanted: Shape) -> bool:
    return shape == UNKNOWN_RANK or (len(shape) == len(wanted) and all(map(may_equal, shape, wanted)))
