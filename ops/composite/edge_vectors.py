"""edge_vectors, from gathers of the atoms and of the cells."""

from __future__ import annotations

from functools import partial
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from ..._infer.gather import Indexing
from ..._infer.radius_graph import VectorOptions
from ..framework import Function
from ..framework.linear import apply_linear
from .common import length
from .gather import IndexerBuilder
from .route import Route

_NAME = "EdgeVectors"
_BAD, _EMPTY, _FIRST, _SECOND = (Tensor(value, ms.int64) for value in (-2, -1, 0, 1))


def edge_vectors(build: IndexerBuilder, route: Route, options: VectorOptions) -> Function:
    xp, context, out_dtype = route.xp, route.context, options.dtype
    dtype = xp.widest_dtype(ms.float64 if out_dtype == ms.float64 else ms.float32)
    checked, gather, segment_sum = build(route, _NAME, Indexing(dtype))
    gather_integers = build(route, _NAME, Indexing(ms.int64)).gather

    def offsets(cell: Tensor, owners: Tensor, shifts: Tensor) -> Tensor:
        """``shifts @ cell``, elementwise, since a device may narrow a matrix product."""
        cells = xp.matrix_transpose(stacked(cell))
        return ops.squeeze(xp.sum(gather(cells, owners) * xp.expand_dims(shifts, -2), -1), -1)

    def offsets_vjp(dy: Tensor, owners: Tensor, shifts: Tensor, cell: Tensor) -> Tensor:
        terms = ops.expand_dims(shifts, 2) * ops.expand_dims(dy, 1)
        return ops.reshape(segment_sum(terms, owners, stacked(cell).shape[0]), cell.shape)

    def offsets_eagerly(cell: Tensor, owners: Tensor, shifts: Tensor) -> Tensor:
        """PyNative mode's second derivative would drop the terms that pass through a sum."""
        constants = {"owners": owners, "shifts": shifts}
        return apply_linear(partial(offsets, **constants), partial(offsets_vjp, **constants, cell=cell), cell)

    offsets_of = offsets_eagerly if context.is_eager and not context.is_tracing else offsets

    def stacked(cell: Tensor) -> Tensor:
        if ops.is_sequence_shape_unknown(cell.shape):
            return ops.reshape(cell, (-1, length(cell, -1), length(cell, -1)))
        return cell if cell.ndim == 3 else xp.expand_dims(cell, 0)

    def owners_of(cell: Tensor, batch: Tensor | None, centres: Tensor) -> Tensor:
        """Each edge's cell, or -1 if the edge is empty."""
        is_edge, has_rank = centres > _EMPTY, not ops.is_sequence_shape_unknown(cell.shape)
        if batch is None or (has_rank and cell.ndim == 2):
            return ops.select(is_edge, _FIRST, centres)
        owners = gather_integers(batch, centres)
        if not has_rank:
            owners = ops.select(ops.scalar_to_tensor(cell.ndim - 2, ms.int64) > _FIRST, owners, _FIRST)
        owners = ops.select(owners == _EMPTY, _BAD, owners)  # In `batch`, -1 is no empty place.
        return checked(ops.select(is_edge, owners, centres), stacked(cell))

    def vectors(x: Tensor, cell: Tensor | None, batch: Tensor | None, edges: Tensor, shifts: Any) -> Tensor:
        features = length(x, -1)
        if xp.has_static_shape(edges) and ops.isconstant(features) and 0 in (edges.shape[1], features):
            return ops.cast(ops.zeros((edges.shape[1], features), dtype), out_dtype)
        x, edges = ops.cast(x, dtype), ops.stop_gradient(checked(edges, x))
        neighbours, centres = gather_integers(edges, _FIRST), gather_integers(edges, _SECOND)
        centres = ops.stop_gradient(ops.select(neighbours > _EMPTY, centres, neighbours))
        y = gather(x, ops.stop_gradient(neighbours)) - gather(x, centres)
        if cell is not None:
            owners = ops.stop_gradient(owners_of(cell, batch, centres))
            y = y + offsets_of(ops.cast(cell, dtype), owners, ops.stop_gradient(ops.cast(shifts, dtype)))
        unit = ops.cast(xp.arange(features, ms.int64) == _FIRST, dtype)
        return xp.as_output(ops.cast(ops.select(xp.expand_dims(centres, -1) > _EMPTY, y, unit), out_dtype))

    return vectors
