"""radius_graph by brute force.

periodic.py lists each atom's images, rows.py pairs each centre with those of its system, and search.py
measures these candidates a chunk at a time. None of that has a gradient: edges.py gives the lengths theirs.
"""

from __future__ import annotations

from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from ...._infer.metric import Metric
from ...._infer.radius_graph import NAME, EdgeOptions
from ...framework import Function
from ...framework.scalar import as_float_scalar
from ..common import is_static, length
from ..route import Route
from .checks import MOST_IMAGES, requirement, value_checks
from .edges import with_gradient
from .padding import among_rows, empty_edges, padding
from .periodic import image_list
from .rows import candidate_rows, indices, shifted_pair
from .scaling import unit_of_length
from .search import edge_search

_ZERO, _TWO = Tensor(0, ms.int64), Tensor(2, ms.int64)


def radius_graph(route: Route, metric: Metric, options: EdgeOptions) -> Function:
    xp = route.require_loops(NAME, "Build the graph outside the network, and pass the edges in.")
    route.check(metric)
    working, out_dtype, dtype = metric.working_dtype, metric.out_dtype, xp.widest_dtype(metric.working_dtype)
    size, is_exported = options.max_edges, bool(route.context.export)
    most, require = min(options.max_neighbours, MOST_IMAGES), requirement(xp, is_exported)
    checks_of, images_of = value_checks(working), image_list(xp, dtype, working, most, require)
    rows_of, search = candidate_rows(xp), edge_search(route, xp, working, most, options.has_batch)
    differentiable = with_gradient(route.context, xp, dtype)
    # Positions need rescaling only if there is no wider dtype, which would hold any square.
    unit_of = unit_of_length(xp, dtype) if dtype == working else None

    def cells_of(x: Tensor, cell: Tensor | None, batch: Tensor | None) -> Any:
        """The cells at a known rank, and each atom's index among them."""
        if cell is None:
            return None, None
        cell, atoms, features = ops.cast(cell, dtype), length(x, -2), length(x, -1)
        if not ops.is_sequence_shape_unknown(cell.shape):
            return cell, batch if cell.ndim == 3 else ops.zeros((atoms,), ms.int64)
        # A select, since MindSpore never finishes simplifying a product of constant products.
        has_many = ops.scalar_to_tensor(cell.ndim, ms.int64) > _TWO
        owners = ops.zeros((atoms,), ms.int64) if batch is None else ops.select(has_many, batch, _ZERO)
        return ops.reshape(cell, (-1, features, features)), owners

    def find(x: Tensor, cells: Any, cell_indices: Any, batch: Tensor | None, radius: Tensor) -> Any:
        steps = None if batch is None else shifted_pair(xp, batch)
        checks, unit = checks_of(x, steps, radius, cells is not None), None
        if unit_of is not None:
            unit = unit_of(x, cells)
            x, cells, radius = x / unit, None if cells is None else cells / unit, radius / unit
        atoms = indices(xp, length(x, -2))
        if cells is None:
            zero, lattice, images, offsets = require(checks), None, (atoms, x, None, atoms), None
        else:
            zero, x, lattice, images, offsets = images_of(x, atoms, cells, cell_indices, radius, checks)
        rows = rows_of(atoms, steps, offsets, xp.size(images[0], -1), zero)
        edges, y, shifts = search(x, lattice, images, radius, *rows)
        return ops.cast(edges, ms.int64), y if unit is None else y * unit, shifts

    find_among, pad, fill = (
        among_rows(xp, find),
        padding(xp, size, is_exported),
        empty_edges(working, out_dtype),
    )

    def edge_list(
        x: Tensor, cell: Tensor | None, batch: Tensor | None, mask: Tensor | None, radius: Any
    ) -> Any:
        features = length(x, -1)
        if is_static(x) and x.shape[0] == 0:
            edges, y = ops.zeros((2, size), ms.int64), ops.zeros((size,), working)
            edges, y = fill(edges, y, ops.zeros((size,), ms.bool_), radius) if size else (edges, y)
            return (
                edges,
                ops.cast(y, out_dtype),
                None if cell is None else ops.zeros((size, features), ms.int32),
            )
        x = ops.zeros((x.shape[0], 1), dtype) if is_static(x) and features == 0 else ops.cast(x, dtype)
        # The search needs known ranks, or a graph would take its tuples for stacks of like tensors.
        shape = length(x, -2), length(x, -1)
        batch = None if batch is None else ops.stop_gradient(ops.reshape(batch, (-1,)))
        if mask is not None:
            mask = ops.stop_gradient(ops.reshape(mask, (shape[0],)))
            batch = None if batch is None else ops.stop_gradient(ops.select(mask, batch, _ZERO))
        cells, cell_indices = cells_of(x, cell, batch)
        frozen = None if cells is None else ops.stop_gradient(ops.reshape(cells, (-1, features, features)))
        operands = ops.stop_gradient(ops.reshape(x, shape)), frozen, cell_indices, batch
        limit = ops.stop_gradient(as_float_scalar(radius, working))
        edges, y, shifts = find(*operands, limit) if mask is None else find_among(mask, *operands, limit)
        is_edge = None
        if size:
            edges, y, shifts, is_edge = pad(edges, y, shifts)
            is_edge = ops.stop_gradient(is_edge)
        edges = ops.stop_gradient(edges)
        if cells is not None:
            shifts = shifts if is_static(x) and features == 3 else xp.take(shifts, xp.arange(features), 1)
            shifts = ops.stop_gradient(shifts)
            if cells.ndim == 3:  # A graph must check these indices before it gathers by them.
                cells = xp.take_rows(cells, xp.depend(cell_indices, edges))
        y = differentiable(x, cells, edges, shifts, ops.stop_gradient(y))
        edges, y = fill(edges, y, is_edge, radius) if size else (edges, y)
        shifts = None if shifts is None else ops.stop_gradient(ops.cast(shifts, ms.int32))
        return edges, y if working == out_dtype else ops.cast(y, out_dtype), shifts

    return edge_list
